"""`freshbench list`."""

from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options


def command(
    all: Annotated[bool, typer.Option("--all", help="Rejected and failed changes too.")] = False,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    release: options.Release = None,
) -> None:
    from freshbench.cli.explain import summary
    from freshbench.cli.output import columns, emit, say
    from freshbench.model.status import VALID
    from freshbench.store import Workspace

    if release is not None:
        _list_released(workspace, release, json=json)
        return
    store = Workspace.open(workspace)
    rows = [row for row in store.rows() if all or row.status in VALID]
    if json:
        emit([summary(task) for task in store.records.tasks_of(rows)])
    elif rows:
        cells = (
            (
                r.id,
                r.repo,
                r.commits[-1][:10],
                r.first_public_at[:10],
                r.status,
                (r.reason or "")[:30],
                r.subject[:60],
            )
            for r in rows
        )
        say(columns([("id", "repo", "commit", "first public", "status", "reason", "subject"), *cells]))
    else:
        say("No tasks. `freshbench status` shows where the changes went.")


def _list_released(workspace: Path, release: str, *, json: bool) -> None:
    from freshbench.cli.explain import summary
    from freshbench.cli.output import columns, emit, say
    from freshbench.pipeline.release.select import find_release
    from freshbench.store import Workspace

    edition = find_release(Workspace(workspace), release)
    tasks = [edition.dated(proven) for proven in edition.tasks]
    if json:
        emit([{**summary(task), "sets": edition.sets[task.id]} for task in tasks])
        return
    cells = [("id", "repo", "commit", "first public", "sets", "subject")]
    for task in tasks:
        change, sets = task.change, ", ".join(edition.sets[task.id])
        day = change.first_public_at.date().isoformat()
        cells.append((task.id, task.repo, change.fix_commit[:10], day, sets, change.subject[:60]))
    say(columns(cells))
