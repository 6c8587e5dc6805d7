"""The `review` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from freshbench.cli import options

if TYPE_CHECKING:
    from freshbench.model.task import Task
    from freshbench.pipeline.review import Verdict
    from freshbench.store import Workspace


def command(
    names: Annotated[list[str] | None, typer.Argument(metavar="[TASK]...", help="Default: every held task.")] = None,
    approve: Annotated[bool, typer.Option("--approve", help="Accept them despite their doubts.")] = False,
    reject: Annotated[bool, typer.Option("--reject", help="Reject them.")] = False,
    statement: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new statement for one task; - reads standard input.")
    ] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the file of decisions.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Forget what was decided, a rewrite too.")] = False,
    clear: Annotated[
        bool, typer.Option("--clear", help="Remove the earlier dates, overlaps and leaks that are kept against them.")
    ] = False,
    listing: Annotated[bool, typer.Option("--list", help="Print the evidence, and ask nothing.")] = False,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Example: freshbench review fb-1a2b --statement better.md"""
    from freshbench.cli import reviewing
    from freshbench.cli.output import emit, say
    from freshbench.model.errors import InputError
    from freshbench.pipeline.following import catch_up
    from freshbench.pipeline.review import decide, forget
    from freshbench.store import Workspace

    acting = approve or reject or reset or clear or statement is not None
    if approve + reject + reset + clear + listing > 1 or (statement and (reject or reset or clear or listing)):
        raise InputError("Those flags contradict each other.", "Give one; only --statement and --approve go together.")
    if note is not None and (reset or clear or not acting):
        raise InputError("--note belongs to a decision.", "Add --approve, --reject or --statement.")
    if (acting and not names) or (statement and len(names or ()) > 1):
        raise InputError(
            f"Name {'one task' if statement else 'the tasks'} to decide on.", "`freshbench review --list` shows them."
        )
    store = Workspace.open(workspace)
    if clear:
        _clear(store, names or [], json=json)
        return
    catch_up(store)
    tasks = _chosen(store, names or [])
    text = reviewing.read_statement(statement) if statement else None
    if reset:
        tasks = [forget(store, task) for task in tasks]
    elif acting:
        verdict: Verdict | None = "approve" if approve else "reject" if reject else None
        tasks = [decide(store, task, verdict=verdict, statement=text, note=note) for task in tasks]
    if json:
        emit([reviewing.as_json(task) for task in tasks])
    elif acting:
        say("\n".join([*map(reviewing.outcome, tasks), reviewing.where(store, tasks)]))
    elif not tasks:
        say("No task is held.")
    elif listing:
        say("\n\n".join(map(reviewing.evidence, tasks)))
    else:
        reviewing.walk(store, tasks)
    if statement and reviewing.fails_its_gates(tasks[0]):
        raise typer.Exit(1)


def _clear(store: "Workspace", names: list[str], *, json: bool) -> None:
    from freshbench.cli.explain import summary
    from freshbench.cli.output import emit, say
    from freshbench.pipeline.kept_evidence import clear_evidence

    tasks = [clear_evidence(store, task.id) for task in _named(store, names)]
    if json:
        emit([summary(task) for task in tasks])
        return
    say(f"Cleared the evidence against {', '.join(task.id for task in tasks)}.")
    say("Next: freshbench build. It judges them again, by what its own issues and corpora show.")


def _chosen(store: "Workspace", names: list[str]) -> list["Task"]:
    from freshbench.model.status import Status
    from freshbench.pipeline.review import require_reviewable

    tasks = _named(store, names) if names else store.tasks(Status.HELD)
    for task in tasks:
        require_reviewable(task)
    return tasks


def _named(store: "Workspace", names: list[str]) -> list["Task"]:
    from freshbench.model.errors import InputError
    from freshbench.pipeline.find_task import NotMined, find

    tasks = {}
    for name in names:
        if isinstance(found := find(store, name), NotMined):
            raise InputError(f"{name} was not mined. {found.detail}", "`freshbench list` shows the tasks.")
        tasks[found.id] = found
    return list(tasks.values())
