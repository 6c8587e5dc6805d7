"""`freshbench retire`."""

from typing import Annotated, cast

import typer

from freshbench.cli import options
from freshbench.cli.output import emit, say
from freshbench.model.errors import InputError, storable
from freshbench.model.release import RetirementReason
from freshbench.pipeline.release.retire_reveal import retire
from freshbench.store import Workspace


def command(
    name: options.TaskName,
    reason: Annotated[
        str | None, options.choice("saturated", "broken", "leaked", help="The reason to retire the task.")
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="An explanation to publish with the reason.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take back a retirement that is not published yet.")] = False,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Existing releases do not change. The next release leaves the task out, and records the reason in its manifest.

    Example: freshbench retire fb-1a2b --reason saturated --note "Every system solves it."
    """
    if undo == bool(reason):
        raise InputError(
            "Exactly one of --reason and --undo is needed.",
            "Give either --undo or a --reason: saturated, broken or leaked.",
        )
    task_id = retire(Workspace.open(workspace), name, cast(RetirementReason | None, reason), storable(note))
    if json:
        emit({"id": task_id, "leaves": not undo})
    else:
        say(f"{task_id} {'stays in' if undo else 'will be left out of'} the next release.")
