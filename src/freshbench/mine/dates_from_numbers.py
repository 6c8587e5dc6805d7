"""Dates an unread issue or pull request by its number alone. GitHub numbers both from one counter."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from freshbench.git.history import Commit
from freshbench.mine import merge_markers
from freshbench.mine.other_refs import OtherRefs
from freshbench.model.dates import PublicDate
from freshbench.model.record import Instant, Value
from freshbench.model.task import Task
from freshbench.model.tracker import IssueRef

# A number can be mistyped, or another repository's. A true number is soon followed by a similar one.
_SOON = 20
_NEARLY = 50
# So many pull requests in a row, all with numbers under three quarters of the highest, show that it was another
# repository's: that of a project from which this one was split, or whose history was merged in.
_LONG_RUN = 100


class _LandedPull(NamedTuple):
    number: int
    at: datetime
    """It is never before the dates of the commit's parents, whatever the commit's own date is."""


class NumberTimeline(Value):
    """When the numbers of a repository's pull requests passed each value."""

    steps: tuple[tuple[int, Instant], ...] = ()
    """Each pull request that had the highest number so far when it landed, and that time. Oldest first."""

    def opened_by(self, number: str) -> datetime | None:
        """A time by which GitHub's issue of that number existed: when a later pull request first landed."""
        if not (number.isdecimal() and len(number) < 10):
            return None
        return next((landed_at for later, landed_at in self.steps if later > int(number)), None)


def dated_by_numbers(task: Task, numbers: NumberTimeline, pull_number: str | None) -> Task:
    """The task with the dates that follow from the numbers of its pull request and issues, if they were not read."""
    change = task.change
    # A squash is dated when it lands, so only its number shows that the pull request was open long before.
    if pull_number and not any(link.ref == IssueRef(key=pull_number) for link in task.tracking.links):
        opened_by = numbers.opened_by(pull_number)
        if opened_by:
            date = PublicDate.by_number(f"pull request #{pull_number}", opened_by, solution=True)
            change = change.with_earlier_dates([date])
    unread = tuple(
        issue if issue.ref.repo else issue.model_copy(update={"opened_by": numbers.opened_by(issue.ref.key)})
        for issue in task.tracking.unread
    )
    tracking = task.tracking.model_copy(update={"unread": unread})
    return task.updated(change=change, tracking=tracking).bounded_by_issue_numbers()


def number_timeline(other_refs: OtherRefs) -> NumberTimeline:
    history = other_refs.history
    landed = []
    for commit in _native(history):
        if merge_markers.by_github(commit) or (commit.is_merge and merge_markers.pull_request_source(commit)):
            number = merge_markers.pull_number(commit)
            if number and len(number) < 10:
                at = max(history[oid].committer.at for oid in (commit.oid, *commit.parents))
                landed.append(_LandedPull(int(number), at))
    landed.sort(key=lambda pull: pull.at)
    steps: list[tuple[int, datetime]] = []
    for index, pull in enumerate(landed):
        ceiling = max(later.number for later in landed[index : index + _LONG_RUN])
        if steps and index + _LONG_RUN <= len(landed) and ceiling < 0.75 * steps[-1][0]:
            steps = [step for step in steps if step[0] <= ceiling]
        is_highest = not steps or pull.number > steps[-1][0]
        if is_highest and (_has_ref(pull, other_refs) or _is_plausible(landed, index)):
            steps.append((pull.number, pull.at))
    return NumberTimeline(steps=tuple(steps))


def _native(history: Mapping[str, Commit]) -> list[Commit]:
    """The history without other projects that were merged into it, as those have their own numbers."""
    root = history[list(history)[-1]]
    while root.parents:
        root = history[root.parents[0]]
    native = {root.oid: root}
    for commit in history.values():
        if any(parent in native for parent in commit.parents):
            native[commit.oid] = commit
    return list(native.values())


def _has_ref(landed: _LandedPull, other_refs: OtherRefs) -> bool:
    """Whether the clone has the pull request's ref, and the ref's last commit is no newer than the landing."""
    tips = (other_refs.commit(pull.tip) for pull in other_refs.pulls.get(str(landed.number), ()))
    return any(tip and tip.committer.at <= landed.at for tip in tips)


def _is_plausible(landed: list[_LandedPull], index: int) -> bool:
    """Whether the next landings have numbers that are nearly as high, and the latest landings too.

    The latest matter because a fork keeps its parent's history but counts from 1 again.
    """
    floor = landed[index].number - _NEARLY
    groups = (landed[index + 1 : index + 1 + _SOON], landed[max(index + 1, len(landed) - _SOON) :])
    return all(any(pull.number >= floor for pull in group) for group in groups if group)
