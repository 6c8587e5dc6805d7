"""`freshbench init`."""

from typing import TYPE_CHECKING, Annotated

import typer

from freshbench.cli import options

if TYPE_CHECKING:
    pass
from freshbench.cli.commands.build import _REPO_HELP


def command(
    repos: Annotated[list[str], typer.Argument(metavar="REPO...", help=_REPO_HELP)],
    cutoff: options.Cutoff = None,
    config: options.ConfigFile = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Example: freshbench init pallets/click --cutoff 2025-12-31"""
    from freshbench.cli.output import emit, say
    from freshbench.cli.settings import write_template

    path = config or options.CONFIG
    write_template(path, repos, cutoff, workspace, force=force)
    if json:
        emit({"config": str(path.absolute())})
    else:
        say(f"Wrote {path}. Next: freshbench build" + (f" --config {path}" if config else ""))
