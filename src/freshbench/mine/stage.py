"""The mining stage: every change of a window, each with a candidate or the reason why it has none."""

import traceback
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta

from freshbench.git import Repository
from freshbench.git.diffs import Edit, Span, read_edits
from freshbench.git.history import Commit, read_history
from freshbench.mine.candidates import Candidates
from freshbench.mine.changes import describe, landed_in, task_id
from freshbench.mine.graph import Landing, find_lines
from freshbench.mine.repeats import Repeats
from freshbench.mine.roles import is_source
from freshbench.mine.series import join_series, spans_to_read
from freshbench.model.change import Layout
from freshbench.model.config import Sizes
from freshbench.model.dates import Window, show
from freshbench.model.errors import Rejection, storable
from freshbench.model.status import Reason
from freshbench.model.task import Task

# How far before the window content is compared. Older code that comes back is for screening to find.
_LOOK_BACK = timedelta(days=730)


def mine(
    repo: Repository,
    *,
    name: str,
    tip: str,
    window: Window,
    salt: str,
    sizes: Sizes,
    test_paths: Sequence[str] = (),
    only: Collection[str] = (),
) -> list[Task]:
    """One task for each change that is reachable from `tip` and landed in `window`, oldest first.

    `only` keeps the changes that hold one of those commits, and alters no verdict.
    """
    history = read_history(repo, tip)
    tip = next(reversed(history))
    candidates = Candidates(repo, sizes, test_paths)
    layout = candidates.layout(tip)
    landings = _landings(repo, history, tip, layout, name, window)

    tasks: dict[Landing, Task] = {}
    for landing in landings:
        landed_at = landed_in(landing, window)
        if landed_at and (not only or any(commit.oid in only for commit in landing.commits)):
            change = describe(landing, landed_at)
            task = Task(id=task_id(salt, change.fix_commit), repo=name, change=change, cutoff=window.start)
            tasks[landing] = _gate(task, landing)

    if wanted := [landing for landing, task in tasks.items() if task.unfinished]:
        recent = [one for one in landings if _is_recent(one, window) and not one.not_one_change]
        repeats = Repeats(repo, history, layout, everything=landings, recent=recent, wanted=wanted)
        edits = read_edits(repo, (landing.span for landing in wanted))
        for landing in wanted:
            tasks[landing] = _judge(tasks[landing], landing, edits[landing.span], candidates, repeats)
    return sorted(tasks.values(), key=lambda task: task.change.landed_at)


def _is_recent(landing: Landing, window: Window) -> bool:
    return window.start - landing.last.committer.at <= _LOOK_BACK


def _landings(
    repo: Repository, history: Mapping[str, Commit], tip: str, layout: Layout, name: str, window: Window
) -> list[Landing]:
    """All of the history's, parents first."""
    branches = repo.text("for-each-ref", f"--points-at={tip}", "--format=%(refname:lstrip=2)", "refs/heads")
    owner = name.rpartition("/")[0].rpartition("/")[2]
    lines = find_lines(history, tip, branches=branches.split(), owner=owner)
    recent = ([landing for landing in line if _is_recent(landing, window)] for line in lines)
    edits = read_edits(repo, (span for line in recent for span in spans_to_read(line)))

    def holds(span: Span) -> tuple[bool, bool]:
        own = edits.get(span, ())
        return any(is_source(edit, layout) for edit in own), any(layout.is_test(edit.path) for edit in own)

    def tests_follow(first: Span, second: Span) -> bool:
        return holds(first) == (True, False) and holds(second) == (False, True)

    landings = [landing for line in lines for landing in join_series(line, tests_follow)]
    return sorted(landings, key=lambda landing: landing.last.position)


def _gate(task: Task, landing: Landing) -> Task:
    """The verdicts that need only the graph."""
    change = task.change
    if change.first_public_at < task.cutoff:
        detail = f"The {change.dated_by} is {show(change.first_public_at)}, and the cutoff ends at {show(task.cutoff)}."
        return task.rejected(Rejection(Reason.BEFORE_CUTOFF, detail))
    if landing.not_one_change:
        return task.rejected(Rejection(Reason.NOT_ONE_CHANGE, landing.not_one_change))
    return task


def _judge(task: Task, landing: Landing, edits: Sequence[Edit], candidates: Candidates, repeats: Repeats) -> Task:
    if revert := repeats.revert(landing):
        return task.rejected(revert)
    try:
        candidate = candidates.make(landing, edits)
    except Rejection as rejection:
        return task.rejected(rejection)
    except Exception:  # whatever one odd change does, the others still get their verdicts
        log = storable(traceback.format_exc())
        return task.updated(reason="mining failed", detail="This change could not be read.", log=log)
    if duplicate := repeats.duplicate(landing):
        return task.rejected(duplicate)
    return task.updated(candidate=candidate)
