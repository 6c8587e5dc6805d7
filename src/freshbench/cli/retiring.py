"""The commands by which a maintainer changes what later releases hold."""

from pathlib import Path
from typing import Annotated, cast

import typer

from freshbench.cli import options


def retire(
    name: options.TaskName,
    reason: Annotated[str | None, typer.Option(metavar="saturated|broken|leaked", help="Why.")] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Published with the reason.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take it back, before the next release.")] = False,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Have a published task leave with the next release.

    Example: freshbench retire fb-1a2b --reason saturated --note "Every system solves it."
    """
    from freshbench.cli.output import emit, say
    from freshbench.model.errors import InputError, storable
    from freshbench.model.lineage import Cause
    from freshbench.pipeline import retiring
    from freshbench.store import Workspace

    if undo == bool(reason):
        raise InputError("Say why it leaves.", "Give either --undo or a --reason: saturated, broken or leaked.")
    store = Workspace.open(workspace)
    if reason:
        cause = cast(Cause, options.one_of(reason, "--reason", "saturated", "broken", "leaked"))
        task_id = retiring.retire(store, name, cause, storable(note)).id
    else:
        task_id = retiring.spare(store, name)
    if json:
        emit({"id": task_id, "leaves": not undo})
    else:
        say(f"{task_id} {'stays in' if undo else 'leaves with'} the next release.")


def reveal(
    version: Annotated[str, typer.Argument(help="The release whose holdout it is.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, to publish like a release.")],
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Write out a private holdout, so that anyone can check it against the release."""
    from freshbench.cli.output import emit, say
    from freshbench.pipeline import retiring
    from freshbench.store import Workspace

    private = retiring.reveal(Workspace.open(workspace), version, out)
    if json:
        emit({"path": out.absolute(), "tasks": list(private.by_id)})
    else:
        say(
            f"Revealed at {out} (tasks: {len(private.tasks)}). To check it: freshbench verify {version} --holdout {out}"
        )
