"""`freshbench reveal`."""

from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.output import emit, say
from freshbench.pipeline.release.retire_reveal import reveal
from freshbench.store import Workspace


def command(
    version: Annotated[str, typer.Argument(help="The release whose holdout to reveal.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Copy the holdout to this new folder.")],
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """The copy has the format of a release, and anyone can check it against the digests that the release lists. The
    revealed tasks, and the tasks that were waiting for them, can join the next release.

    Example: freshbench reveal 2026.1 --out holdout-2026.1
    """
    holdout = reveal(Workspace.open(workspace), version, out)
    if json:
        emit({"path": out.absolute(), "tasks": list(holdout.by_id)})
    else:
        say(
            f"Revealed at {out} (tasks: {len(holdout.tasks)}). To check it: freshbench verify {version} --holdout {out}"
        )
