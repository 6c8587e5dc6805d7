"""Chooses a release's two sets of tasks: the anchor, which is drawn once, and the frontier, which rolls.

A manifest's digest covers the sentences that say why a task is out. Rewording one would make `publish` refuse an
existing version as different.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from datetime import UTC, datetime
from typing import NamedTuple, TypeGuard

from freshbench.model.change import SPEEDUP_KEY
from freshbench.model.dates import Window, show
from freshbench.model.difficulty import Difficulty, DifficultyEstimates
from freshbench.model.release import DateCorrection, PendingRetirement, ReleasePolicy, Retirement
from freshbench.model.status import Status
from freshbench.model.task import Task, ValidTask
from freshbench.release.manifest import SPLIT, AnchorSet, Release, content_digest, list_digest
from freshbench.release.retirement import correct_dates, retirement_for
from freshbench.release.series import ReleaseSeries

Estimator = Callable[[Sequence[ValidTask]], DifficultyEstimates]


class ReleaseSets(NamedTuple):
    """The records of a release, and the fields of its manifest that describe its sets."""

    tasks: list[ValidTask]
    splits: dict[str, tuple[str, ...]]
    anchor: AnchorSet | None
    frontier: Window | None
    retired: tuple[Retirement, ...]
    corrected: dict[str, DateCorrection]
    left_out: dict[str, str]
    difficulty: DifficultyEstimates


def new_tasks(current: Sequence[Task], series: ReleaseSeries) -> tuple[list[ValidTask], set[str]]:
    """The accepted tasks that may join, and the ids of those among them that no release has named.

    Tasks are matched by commit, because ids differ between workspaces. A holdout stays out until it is revealed.
    """
    unavailable = set[str]()
    named = set[str]()
    if series.latest:
        retired = series.latest.manifest.retired
        unavailable = {task.change.key for task in series.latest.tasks}
        unavailable |= {entry.fix_commit for entry in retired if entry.reason != "aged_out" and not entry.is_open}
        named = {*series.latest.manifest.left_out, *(entry.fix_commit for entry in retired)}
        for holdout, is_revealed in series.private:
            commits = {task.change.key for task in holdout.tasks}
            named |= commits
            if not is_revealed:
                unavailable |= commits
    offered = [task for task in current if _is_accepted(task) and task.change.key not in unavailable]
    return offered, {task.id for task in offered if task.id not in named and task.change.key not in named}


_HARDEST_FIRST = ("series", "speedup", "change")


def displaced_tasks(offered: Sequence[ValidTask], series: ReleaseSeries) -> set[str]:
    """The ids of the tasks that yield a change to another: to one that was released, or else to a harder kind."""
    owners = series.owners()
    displaced = set()
    for task in sorted(offered, key=lambda task: (_HARDEST_FIRST.index(task.kind), task.change.landed_at, task.id)):
        key = task.change.key
        rivals = {owners.get(commit, key) for commit in task.change.commits} - {key}
        if rivals and (task.kind != "change" or any(".." in rival or SPEEDUP_KEY in rival for rival in rivals)):
            displaced.add(task.id)
        else:
            owners |= dict.fromkeys(task.change.commits, key)
    return displaced


def choose_sets(
    version: str,
    current: Sequence[Task],
    joining: Sequence[ValidTask],
    previous: Release | None,
    policy: ReleasePolicy,
    retirements: Mapping[str, PendingRetirement],
    estimate: Estimator,
    *,
    new_anchor: bool,
) -> ReleaseSets:
    """`current` is every record of the workspace, and `joining` is the tasks among them that may be added."""
    earlier_anchor = previous.manifest.anchor if previous else None
    has_new_anchor = new_anchor or earlier_anchor is None
    frozen = set(previous.manifest.members("anchor") if previous and not has_new_anchor else ())
    staying, leaving, corrected = _carry_over(current, previous, retirements, frozen) if previous else ([], {}, {})
    records = [*staying, *(task for task in joining if task.id not in retirements)]
    records.sort(key=lambda task: task.id)
    pool = [corrected[task.id].apply(task) if task.id in corrected else task for task in records]
    difficulty = estimate(pool)

    # By task id, why the task is not in the frontier.
    excluded: dict[str, str] = {}
    if pool:
        cutoff = max(task.cutoff for task in current or pool)
        too_old = [task.id for task in pool if not task.is_fresh(cutoff)]
        excluded = dict.fromkeys(too_old, f"It was public before the cutoff, {show(cutoff)}.")
    fresh = [task for task in pool if task.id not in excluded]
    window = rolling_window(max(task.gated_at for task in fresh), policy.frontier_months) if fresh else None
    if window:
        excluded.update(_outside_frontier(fresh, window, policy.frontier_cap, difficulty))
    frontier = {task.id for task in pool} - excluded.keys()
    anchor = draw_anchor(fresh, policy.anchor_size) if has_new_anchor else frozen - leaving.keys()

    kept = anchor | frontier
    members = {SPLIT: kept, "anchor": anchor, "frontier": frontier}
    splits = {name: tuple(sorted(ids)) for name, ids in members.items()}
    retired = (*previous.manifest.retired, *_retired(version, previous, members, leaving, excluded)) if previous else ()
    accounted_for = kept | {entry.id for entry in retired}

    digest = list_digest(content_digest(task) for task in records if task.id in anchor)
    anchor_set = earlier_anchor.model_copy(update={"digest": digest}) if earlier_anchor else None
    if has_new_anchor and (anchor or earlier_anchor):
        number = earlier_anchor.version + 1 if earlier_anchor else 1
        anchor_set = AnchorSet(version=number, drawn_in=version, drawn=splits["anchor"], digest=digest)
    return ReleaseSets(
        tasks=[task for task in records if task.id in kept],
        splits=splits,
        anchor=anchor_set,
        frontier=window,
        retired=retired,
        corrected={task_id: dates for task_id, dates in corrected.items() if task_id in kept},
        left_out={
            task.id: excluded[task.id] for task in joining if task.id in excluded and task.id not in accounted_for
        },
        difficulty=difficulty,
    )


def draw_anchor(tasks: Sequence[ValidTask], size: int) -> set[str]:
    """A stratified sample, taken at even steps, so that each stratum gets its share to within one task.

    Ids are salted, so their order within a stratum is random.
    """

    def stratum(task: ValidTask) -> tuple[str, ...]:
        if task.profile is None:
            return task.repo, "", "", task.id
        return task.repo, task.profile.category, task.profile.size.label, task.id

    ordered = sorted(tasks, key=stratum)
    size = min(size, len(tasks))
    return {ordered[(2 * step + 1) * len(ordered) // (2 * size)].id for step in range(size)}


def rolling_window(newest: datetime, months: int) -> Window:
    """Whole months, ending with the month of the newest task. Today's date plays no part."""

    def first_of(month: int) -> datetime:
        return datetime(month // 12, month % 12 + 1, 1, tzinfo=UTC)

    next_month = newest.year * 12 + newest.month
    return Window(start=first_of(next_month - months), end=first_of(next_month))


def _carry_over(
    current: Sequence[Task], previous: Release, retirements: Mapping[str, PendingRetirement], frozen: Set[str]
) -> tuple[list[ValidTask], dict[str, PendingRetirement], dict[str, DateCorrection]]:
    """The records of the published tasks that stay, the reasons of those that leave, and any earlier dates."""
    current_by_commit = {task.change.key: task for task in current}
    staying = []
    leaving = {}
    corrected = dict(previous.manifest.corrected)
    for published in previous.tasks:
        task = current_by_commit.get(published.change.key)
        retirement = retirements.get(published.id) or (retirement_for(published, task) if task else None)
        if retirement:
            leaving[published.id] = retirement
        elif task is None:
            staying.append(published)
        elif _is_accepted(task) and task.id == published.id and task.id not in frozen:
            staying.append(task)
            # The later build may lack a date that was known.
            correct_dates(corrected, task, published)
        else:
            staying.append(published)
            correct_dates(corrected, published, task)
    return staying, leaving, corrected


def _retired(
    version: str,
    previous: Release,
    members: Mapping[str, Set[str]],
    leaving: Mapping[str, PendingRetirement],
    excluded: Mapping[str, str],
) -> Iterator[Retirement]:
    """An entry for each task of the previous release that is no longer in one of its sets."""
    for task in previous.tasks:
        left = tuple(name for name in previous.sets[task.id] if task.id not in members[name])
        if not left:
            continue
        cause = leaving.get(task.id)
        if cause is None:
            detail = " ".join(excluded[task.id] if name == "frontier" else "A new anchor was drawn." for name in left)
            cause = PendingRetirement(id=task.id, reason="aged_out", detail=detail)
        fields = cause.model_dump(exclude={"format"})
        yield Retirement(
            **fields,
            repo=task.repo,
            fix_commit=task.change.key,
            combines=task.change.combines,
            sets=left,
            release=version,
        )


def _outside_frontier(
    tasks: Sequence[ValidTask], window: Window, cap: int, difficulty: DifficultyEstimates
) -> Iterator[tuple[str, str]]:
    def worth(task: ValidTask) -> int:
        return _worth_to_frontier(difficulty.tasks.get(task.id))

    awaiting_review = difficulty.awaiting_review
    chosen = defaultdict[str, list[ValidTask]](list)
    for task in sorted(tasks, key=lambda task: (worth(task), task.gated_at, task.id), reverse=True):
        rivals = chosen[task.repo]
        if task.gated_at not in window:
            yield task.id, f"It was public before {show(window.start)}, where the frontier starts."
        elif len(rivals) < cap:
            rivals.append(task)
        elif worth(rivals[0]) == worth(task):
            yield task.id, f"Newer tasks fill its repository's cap of {cap}."
        elif task.id in awaiting_review:
            yield task.id, f"It awaits a fairness review, and other tasks fill its repository's cap of {cap}."
        else:
            yield task.id, f"Its repository's cap of {cap} is full, and tasks that may separate the best come first."


def _worth_to_frontier(difficulty: Difficulty | None) -> int:
    """A task that may yet separate the best systems comes after one that does, and before one that does not."""
    if difficulty is None:
        return 2
    if difficulty.needs_review:
        return 0
    if difficulty.separates_top:
        return 3
    # The best systems may all fail a fair task, and the next ones differ on it.
    return 2 if difficulty.separates_top is None or difficulty.unsolved else 1


def _is_accepted(task: Task) -> TypeGuard[ValidTask]:
    return isinstance(task, ValidTask) and task.status == Status.ACCEPTED
