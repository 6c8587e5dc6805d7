"""The mining stage: every change of a window, each with a candidate or the reason why it has none."""

import traceback
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta

from freshbench.git import Repository
from freshbench.git.diffs import Span, read_edits
from freshbench.git.history import Commit, read_history
from freshbench.mine.background import Background
from freshbench.mine.candidates import Candidates
from freshbench.mine.changes import describe, landed_in, task_id
from freshbench.mine.dating import Elsewhere
from freshbench.mine.graph import Landing, find_lines
from freshbench.mine.profile import Profiler
from freshbench.mine.repeats import Repeats
from freshbench.mine.roles import is_source
from freshbench.mine.series import join_series, spans_to_read
from freshbench.mine.tracker.linking import Linker
from freshbench.model.change import Layout
from freshbench.model.config import Sizes
from freshbench.model.dates import Window
from freshbench.model.decide import decide
from freshbench.model.errors import Rejection, storable
from freshbench.model.freshness import Gate
from freshbench.model.status import Reason, Status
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
    runner_files: Sequence[str] = (),
    only: Collection[str] = (),
    gate: Gate | None = None,
    linker: Linker | None = None,
    former_tips: Sequence[str] = (),
) -> list[Task]:
    """One task for each change that is reachable from `tip` and landed in `window`, oldest first.

    `only` keeps the changes that hold one of those commits, and alters no verdict. Without a `linker`, git alone is
    read. `former_tips` lead to commits that a force-push has replaced, which date their copies.
    """
    linker = linker or Linker([], name=name, since=window.start)
    history = read_history(repo, tip)
    tip = next(reversed(history))
    candidates = Candidates(repo, sizes, test_paths, runner_files)
    layout = candidates.layout(tip)
    landings = _landings(repo, history, tip, layout, name, window, linker)

    tasks: dict[Landing, Task] = {}
    for landing in landings:
        landed_at = landed_in(landing, window)
        if landed_at and (not only or any(commit.oid in only for commit in landing.commits)):
            change = describe(landing, landed_at)
            task = Task(id=task_id(salt, change.fix_commit), repo=name, change=change, cutoff=window.start)
            tasks[landing] = _gate(task.updated(gate=gate or Gate()), landing)

    changelogs: dict[Landing, dict[str, str]] = {}
    if wanted := [landing for landing, task in tasks.items() if task.unfinished]:
        recent = [one for one in landings if _is_recent(one, window) and not one.not_one_change]
        repeats = Repeats(repo, history, layout, everything=landings, recent=recent, wanted=wanted)
        edits = read_edits(repo, (landing.span for landing in wanted))
        for landing in wanted:
            with _alone(tasks, landing):
                if revert := repeats.revert(landing):
                    raise revert
                candidate, changelogs[landing] = candidates.make(landing, edits[landing.span])
                if duplicate := repeats.duplicate(landing):
                    raise duplicate
                tasks[landing] = tasks[landing].updated(candidate=candidate)

    if landed := {landing: task.change.landed_at for landing, task in tasks.items() if not landing.not_one_change}:
        elsewhere = Elsewhere(repo, history, layout, everything=landings, wanted=list(landed), former_tips=former_tips)
        background = Background(repo, tip, elsewhere, linker, landed, changelogs)
        profiler = Profiler(repo, linker.licence)
        for landing in landed:
            with _alone(tasks, landing):
                task = _gate(background.dated(tasks[landing], landing), landing)
                tasks[landing] = _profiled(background.described(task, landing), profiler) if task.candidate else task
    return sorted(tasks.values(), key=lambda task: task.change.landed_at)


def _is_recent(landing: Landing, window: Window) -> bool:
    return window.start - landing.last.committer.at <= _LOOK_BACK


def _landings(
    repo: Repository, history: Mapping[str, Commit], tip: str, layout: Layout, name: str, window: Window, linker: Linker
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

    landings = [landing for line in lines for landing in join_series(line, tests_follow, linker.rebased_in)]
    return sorted(landings, key=lambda landing: landing.last.position)


def _gate(task: Task, landing: Landing) -> Task:
    """The verdicts that need only the dates and the graph."""
    if landing.not_one_change:
        task = task.rejected(Rejection(Reason.NOT_ONE_CHANGE, landing.not_one_change))
    task = decide(task)
    # The funnel counts the candidates that only an old issue keeps out.
    return task if task.unfinished or task.has_only_an_old_issue else task.updated(candidate=None)


def _profiled(task: Task, profiler: Profiler) -> Task:
    assert task.candidate
    labels = [label for link in task.tracking.links for label in link.labels]
    return task.updated(profile=profiler(task.change, task.candidate, labels))


@contextmanager
def _alone(tasks: dict[Landing, Task], landing: Landing) -> Iterator[None]:
    """Whatever one odd change does, the others still get their verdicts."""
    try:
        yield
    except Rejection as rejection:
        tasks[landing] = tasks[landing].rejected(rejection)
    except Exception:
        log = storable(traceback.format_exc())
        failure = {"status": Status.ERROR, "reason": "mining failed", "detail": "This change could not be read."}
        tasks[landing] = tasks[landing].updated(**failure, log=log, candidate=None)
