"""Chooses the holdout, a release's private tasks, and holds back the public tasks that would leak one of them.

A release commits to its holdout with salted digests, so that anyone can check the holdout once it is revealed.
"""

import hashlib
import hmac
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from functools import cached_property

from freshbench.model.audit import Finding
from freshbench.model.errors import InputError
from freshbench.model.record import Value, digest_of
from freshbench.model.task import Task, ValidTask
from freshbench.release.holdout_leaks import HoldoutLeakSearch
from freshbench.release.manifest import Manifest, Release
from freshbench.release.series import ReleaseSeries


class WaitingTask(Value):
    """An accepted task that joins a release once these holdouts are revealed."""

    id: str
    repo: str
    holdouts: tuple[str, ...]


class HoldoutPlanner:
    """Says which of the `offered` tasks the next release must keep back. `current` is every record of the workspace."""

    def __init__(self, current: Sequence[Task], offered: Sequence[ValidTask], series: ReleaseSeries | None) -> None:
        self._current = current
        self._offered = offered
        self._series = series
        holdouts = series.private if series else []
        self._unrevealed = {holdout.manifest.version: holdout.tasks for holdout, revealed in holdouts if not revealed}

    def require_holdouts_private(self) -> None:
        """A holdout that a published task leaks is no secret, and a new release must not vouch for it."""
        for version, tasks in self._unrevealed.items():
            for task in tasks:
                leaking = self._search.leaks_of(task).certain & self._published.keys()
                if leaking:
                    raise InputError(
                        f"The holdout of {version} is not private: "
                        f"the published task {min(leaking)} contains the fix or the tests of {task.id}.",
                        f"Run `freshbench reveal {version} --out DIR`, and publish again. "
                        "Treat scores on that holdout as scores on public tasks.",
                    )

    def waiting(self, version: str = "", new_holdout: Sequence[ValidTask] = ()) -> list[WaitingTask]:
        """The offered tasks that would leak an unrevealed holdout, or the new holdout of `version`."""
        blocked = {name: self._search.suspects(*tasks) for name, tasks in self._unrevealed.items()}
        blocked[version] = self._search.suspects(*new_holdout) if new_holdout else set()
        blocked[version] -= {task.id for task in new_holdout}
        waiting = []
        for task in sorted(self._offered, key=lambda task: task.id):
            holdouts = tuple(name for name in blocked if task.id in blocked[name])
            if holdouts:
                waiting.append(WaitingTask(id=task.id, repo=task.repo, holdouts=holdouts))
        return waiting

    def leaked_by(self, planned: Set[str]) -> Callable[[ValidTask], Set[str]]:
        """A function that gives the published or `planned` tasks that would leak a task."""
        public = planned | self._published.keys()
        return lambda task: self._search.suspects(task) & public

    @cached_property
    def _published(self) -> dict[str, Task]:
        if self._series is None or self._series.latest is None:
            return {}
        revealed = [holdout for holdout, is_revealed in self._series.private if is_revealed]
        tasks: list[Task] = [task for release in (*self._series.releases(), *revealed) for task in release.tasks]
        # The release that had a retired task may have been moved away.
        retired = {entry.fix_commit for entry in self._series.latest.manifest.retired}
        tasks += [task for task in self._current if task.change.fix_commit in retired]
        return {task.id: task for task in tasks}

    @cached_property
    def _search(self) -> HoldoutLeakSearch:
        tasks = self._published | {task.id: task for task in self._offered}
        return HoldoutLeakSearch(tasks.values(), self._series.mirrors() if self._series else ())


def salt_of(secret: str, version: str, task_id: str) -> str:
    """Without a salt, anyone who rebuilt a task from the public history could confirm that it is held out."""
    return hmac.new(secret.encode(), f"holdout {version} {task_id}".encode(), hashlib.sha256).hexdigest()


def pick_holdout(
    tasks: Sequence[ValidTask], share: float, secret: str, version: str, leaked_by: Callable[[ValidTask], Set[str]]
) -> list[ValidTask]:
    """A `share` of the tasks, at least one and never all, such that no task outside the holdout leaks one inside.

    Each repository therefore gives the end of its history, in proportion to its size. The secret breaks ties, with
    other salts than the ones that are revealed later.
    """
    if len(tasks) < 2:
        return []
    count = min(max(round(share * len(tasks)), 1), len(tasks) - 1)
    ordered = sorted(tasks, key=lambda task: salt_of(secret, f"{version} order", task.id))
    by_id = {task.id: task for task in ordered}
    repo_sizes = Counter(task.repo for task in tasks)

    def group_of(task: ValidTask) -> set[str]:
        """The task, the tasks that leak it, the tasks that leak those, and so on."""
        group = {task.id}
        pending = [task]
        while pending and group <= by_id.keys():
            new = leaked_by(pending.pop()) - group
            group |= new
            pending += [by_id[task_id] for task_id in new if task_id in by_id]
        return group

    def private_share_after(step: set[str]) -> float:
        """The part of the step's repository that would be private."""
        repo = by_id[min(step)].repo
        return sum(by_id[task_id].repo == repo for task_id in held | step) / repo_sizes[repo]

    groups = [group for group in map(group_of, ordered) if group < by_id.keys()]
    held = set[str]()
    while len(held) < count:
        steps = [group - held for group in groups if not group <= held and len(group | held) < len(tasks)]
        if not steps:
            break
        fewest = min(map(len, steps))
        if held and len(held) + fewest > count:
            break
        held |= min((step for step in steps if len(step) == fewest), key=private_share_after)
    return [task for task in ordered if task.id in held]


def commitments(holdout: Manifest) -> tuple[str, ...]:
    """The salted digests that the public manifest lists."""
    return tuple(sorted(digest_of(holdout.salts.get(entry.id), entry.stable) for entry in holdout.tasks))


def commitment_faults(public: Manifest, holdout: Manifest) -> Iterator[Finding]:
    """Every committed task must be revealed, or a maintainer could keep back the tasks that spoil a score."""
    committed = set(public.holdout)
    revealed = set(commitments(holdout))
    if holdout.holdout_of != public.named:
        yield Finding(kind="holdout", location="holdout_of", evidence=f"It is not the holdout of {public.version}.")
    for digest in sorted(committed - revealed):
        yield Finding(kind="holdout", location=digest, evidence="No revealed task has this digest of the manifest.")
    for digest in sorted(revealed - committed):
        yield Finding(kind="holdout", location=digest, evidence="The manifest has no digest of this revealed task.")


def named_in_manifest(public: Manifest, holdout: Release) -> Iterator[Finding]:
    """A finding for each private task whose id or commit the public manifest lists."""
    named = {*public.left_out, *public.corrected, *(entry.id for entry in public.tasks)}
    for entry in public.retired:
        named |= {entry.id, entry.fix_commit}
    for task in holdout.tasks:
        if task.id in named or task.change.fix_commit in named:
            yield Finding(kind="holdout", location=task.id, evidence=f"The manifest of {public.version} names it.")
