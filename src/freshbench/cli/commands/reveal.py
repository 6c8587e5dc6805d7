"""`freshbench reveal`."""

from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options


def command(
    version: Annotated[str, typer.Argument(help="The release whose holdout it is.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, to publish like a release.")],
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    from freshbench.cli.output import emit, say
    from freshbench.pipeline.release import retire as retiring
    from freshbench.store import Workspace

    private = retiring.reveal(Workspace.open(workspace), version, out)
    if json:
        emit({"path": out.absolute(), "tasks": list(private.by_id)})
    else:
        say(
            f"Revealed at {out} (tasks: {len(private.tasks)}). To check it: freshbench verify {version} --holdout {out}"
        )
