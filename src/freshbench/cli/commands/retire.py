"""`freshbench retire`."""

from typing import Annotated, cast

import typer

from freshbench.cli import options


def command(
    name: options.TaskName,
    reason: Annotated[str | None, typer.Option(metavar="saturated|broken|leaked", help="Why.")] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Published with the reason.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take it back, before the next release.")] = False,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Example: freshbench retire fb-1a2b --reason saturated --note "Every system solves it." """
    from freshbench.cli.output import emit, say
    from freshbench.model.errors import InputError, storable
    from freshbench.model.lineage import Cause
    from freshbench.pipeline.release import retire as retiring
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
