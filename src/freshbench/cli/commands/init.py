"""`freshbench init`."""

from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.output import emit, say
from freshbench.cli.progress import shown
from freshbench.pipeline.init import write_template
from freshbench.pipeline.settings import DEFAULT_FILE


def command(
    repos: Annotated[list[str], typer.Argument(metavar="REPO...", help=options.REPO_HELP)],
    cutoff: options.Cutoff = None,
    config: options.ConfigFile = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """The file holds no secret, so you can commit it. `freshbench build` reads it from the current folder.

    Example: freshbench init pallets/click --cutoff 2025-12-31
    """
    path = config or DEFAULT_FILE
    with shown() as progress:
        write_template(path, repos, cutoff, workspace, progress, force=force)
    if json:
        emit({"config": str(path.absolute())})
    else:
        say(f"Wrote {path}. Next: freshbench build" + (f" --config {path}" if config else ""))
