"""`freshbench list`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.explain import summary
from freshbench.cli.notices import Notices
from freshbench.cli.output import emit, say
from freshbench.formats.terminal import columns
from freshbench.model.languages import PYTHON, chosen_languages
from freshbench.model.status import VALID
from freshbench.pipeline.difficulty import DifficultyEstimator
from freshbench.store import Workspace


def command(
    all: Annotated[bool, typer.Option("--all", help="Also list the changes that were rejected or failed.")] = False,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    release: options.Release = None,
    language: options.Languages = None,
) -> None:
    """Prints one line for each accepted or held task. With --json, each task also has its difficulty, its problem
    statement, and its FAIL_TO_PASS and PASS_TO_PASS tests.

    Example: freshbench list --all
    """
    languages = options.split_at_commas(language)
    if release is not None:
        _list_release(workspace, release, languages, json=json)
        return
    store = Workspace.open(workspace)
    rows = [row for row in store.rows() if all or row.status in VALID]
    if languages or any(row.language and row.language != PYTHON for row in rows):
        rows = store.with_languages(rows)
    if languages:
        chosen = chosen_languages(languages, (row.language for row in rows))
        rows = [row for row in rows if row.language in chosen]
    if json:
        estimates = DifficultyEstimator(store, Notices()).of_workspace()
        emit([summary(task, estimates) for task in store.tasks_of(rows)])
        return
    lines = [("id", "repo", "commit", "first public", "status", "reason", "subject")]
    for row in rows:
        reason = (row.reason or "")[:30]
        day = row.first_public_at[:10]
        lines.append((row.id, row.repo, row.commits[-1][:10], day, row.status, reason, _subject(row.kind, row.subject)))
    say(
        _table(lines, [row.language for row in rows])
        if rows
        else "No tasks. `freshbench status` shows why the changes were dropped."
    )


def _list_release(workspace: Path, name: str, languages: Sequence[str], *, json: bool) -> None:
    # Slow to import, and only --release needs them.
    from freshbench.pipeline.release.select import find_release
    from freshbench.release.slices import in_languages

    release = find_release(Workspace(workspace), name)
    tasks = list(map(release.dated, in_languages(release.tasks, languages)))
    if json:
        estimates = DifficultyEstimator(Workspace(workspace), Notices()).of_release(release)
        emit([{**summary(task, estimates), "sets": release.sets[task.id]} for task in tasks])
        return
    lines = [("id", "repo", "commit", "first public", "sets", "subject")]
    for task in tasks:
        sets = ", ".join(release.sets[task.id])
        day = task.change.first_public_at.date().isoformat()
        lines.append(
            (task.id, task.repo, task.change.fix_commit[:10], day, sets, _subject(task.kind, task.change.subject))
        )
    say(_table(lines, [task.language for task in tasks]))


def _subject(kind: str, subject: str) -> str:
    return subject[:60] if kind == "change" else f"[{kind}] {subject}"[:60]


def _table(lines: Sequence[Sequence[str]], languages: Sequence[str | None]) -> str:
    """Adds the language before the subject, unless all tasks are in Python."""
    if not set(filter(None, languages)) - {PYTHON}:
        return columns(lines)
    cells = zip(lines, ["language", *languages], strict=True)
    return columns((*line[:-1], language or "", line[-1]) for line, language in cells)
