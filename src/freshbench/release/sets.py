"""Which tasks a release holds: the anchor is drawn once, and the frontier rolls."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from freshbench.model.dates import Window, show
from freshbench.model.lineage import SETS, Correction, Notice, Policy, Retirement
from freshbench.model.status import Status
from freshbench.model.task import Task
from freshbench.release.edition import Release
from freshbench.release.standing import correction_from, notice_from


class Sets(NamedTuple):
    tasks: list[Task]
    anchor: tuple[str, ...]
    frontier: tuple[str, ...]
    window: Window | None
    is_drawn: bool
    """Whether the anchor is new."""
    retired: list[Retirement]
    corrected: dict[str, Correction]
    left_out: dict[str, str]


def newcomers(current: Sequence[Task], previous: Release | None) -> list[Task]:
    """The accepted tasks that may join. They are told apart by commit, as ids differ between workspaces."""
    taken = set[str]()
    if previous:
        taken = {proven.change.fix_commit for proven in previous.tasks}
        taken |= {one.fix_commit for one in previous.manifest.retired if one.reason != "aged_out" and not one.is_open}
    return [task for task in current if task.status == Status.ACCEPTED and task.change.fix_commit not in taken]


def compose(
    version: str,
    current: Sequence[Task],
    joining: Sequence[Task],
    previous: Release | None,
    policy: Policy,
    notices: Mapping[str, Notice],
    *,
    new_anchor: bool = False,
) -> Sets:
    """`current` is every record of the workspace, and `joining` those of them that are on offer."""
    is_drawn = new_anchor or not (previous and previous.manifest.anchor)
    frozen = set(previous.manifest.members("anchor") if previous and not is_drawn else ())
    staying, leaving, corrected = _carried(current, previous, notices, frozen)
    records = sorted([*staying, *(task for task in joining if task.id not in notices)], key=lambda task: task.id)
    pool = [corrected[task.id].of(task) if task.id in corrected else task for task in records]
    cutoff = max((task.cutoff for task in current or pool), default=None)
    causes = {
        t.id: f"It was public before the cutoff, {show(cutoff)}." for t in pool if cutoff and not t.is_fresh(cutoff)
    }
    fresh = [task for task in pool if task.id not in causes]
    anchor = draw(fresh, policy.anchor_size) if is_drawn else frozen - leaving.keys()
    window = rolling_window(max(task.gated_at for task in fresh), policy.frontier_months) if fresh else None
    causes |= dict(_beyond_the_frontier(fresh, window, policy.frontier_cap)) if window else {}
    members = {"anchor": anchor, "frontier": {task.id for task in pool} - causes.keys()}

    retired = []
    for task_id, before in previous.sets.items() if previous else ():
        assert previous
        if left := tuple(name for name in SETS if name in before and task_id not in members[name]):
            task, notice = previous.by_id[task_id], leaving.get(task_id)
            aged = " ".join(
                causes[task_id] if name == "frontier" else "A new anchor was drawn." for name in left if not notice
            )
            retired.append(
                Retirement(
                    id=task_id,
                    repo=task.repo,
                    fix_commit=task.change.fix_commit,
                    sets=left,
                    reason=notice.reason if notice else "aged_out",
                    detail=notice.detail if notice else aged,
                    release=version,
                    is_open=bool(notice and notice.is_open),
                )
            )
    kept = members["anchor"] | members["frontier"]
    accounted = {one.id for one in previous.manifest.retired} if previous else set()
    return Sets(
        tasks=[task for task in records if task.id in kept],
        anchor=tuple(sorted(anchor)),
        frontier=tuple(sorted(members["frontier"])),
        window=window,
        is_drawn=is_drawn,
        retired=retired,
        corrected={name: dates for name, dates in corrected.items() if name in kept},
        left_out={t.id: causes[t.id] for t in joining if t.id in causes and t.id not in kept and t.id not in accounted},
    )


def _carried(
    current: Sequence[Task], previous: Release | None, notices: Mapping[str, Notice], frozen: set[str]
) -> tuple[list[Task], dict[str, Notice], dict[str, Correction]]:
    """The record that each released task goes on with, or the cause of its end, and any earlier dates for it."""
    now = {task.change.fix_commit: task for task in current}
    staying, leaving, corrected = [], {}, dict(previous.manifest.corrected if previous else {})
    for released in (proven for proven in (previous.tasks if previous else ())):
        task = now.get(released.change.fix_commit)
        if notice := notices.get(released.id) or (notice_from(released, task) if task else None):
            leaving[released.id] = notice
            continue
        # A later build may know an earlier date, or lack one that was known.
        follows = task and task.id == released.id and task.status == Status.ACCEPTED and task.id not in frozen
        record, other = (task, released) if task and follows else (released, task)
        staying.append(record)
        known = corrected[record.id].of(record) if record.id in corrected else record
        if correction := correction_from(known, other) if other else None:
            corrected[record.id] = correction
    return staying, leaving, corrected


def draw(tasks: Sequence[Task], size: int) -> set[str]:
    """At even steps through the sorted strata, so that each gets its share to within one task.

    Ids are salted, so their order within a stratum is random.
    """

    def stratum(task: Task) -> tuple[str, ...]:
        return task.repo, *((task.profile.category, task.profile.size.label) if task.profile else ("", "")), task.id

    ordered, size = sorted(tasks, key=stratum), min(size, len(tasks))
    return {ordered[(2 * step + 1) * len(ordered) // (2 * size)].id for step in range(size)}


def rolling_window(newest: datetime, months: int) -> Window:
    """Whole months, ending with that of the newest task. Today's date plays no part."""

    def first_of(month: int) -> datetime:
        return datetime(month // 12, month % 12 + 1, 1, tzinfo=UTC)

    after = newest.year * 12 + newest.month
    return Window(start=first_of(after - months), end=first_of(after))


def _beyond_the_frontier(tasks: Sequence[Task], window: Window, cap: int) -> Iterator[tuple[str, str]]:
    taken = Counter[str]()
    for task in sorted(tasks, key=lambda task: (task.gated_at, task.id), reverse=True):
        taken[task.repo] += 1
        if task.gated_at not in window:
            yield task.id, f"It was public before {show(window.start)}, where the frontier starts."
        elif taken[task.repo] > cap:
            yield task.id, f"Newer tasks fill its repository's cap of {cap}."
