"""Chooses the consecutive changes that make a series.

The reference of a series is the upstream diff from its first base to its last fix. So a change that may not be part of
a task, such as one that was public before the cutoff, ends the series.
"""

from collections.abc import Collection, Iterator, Sequence

from freshbench.git.repository import Repository, Span
from freshbench.model.config import SeriesSizes
from freshbench.model.screening import FLAGGED
from freshbench.model.status import Reason
from freshbench.model.task import CandidateTask, Task

Group = list[Task]


def tagged_commits(repo: Repository) -> set[str]:
    """The commits of the tags that have a digit in their name, which are taken to be releases."""
    names = "--format=%(objectname) %(*objectname)", "refs/tags/*[0-9]*", "refs/tags/**/*[0-9]*"
    return set(repo.text("for-each-ref", *names).split())


def group_between(changes: Sequence[Task], span: Span) -> Group:
    """The changes that lead from one commit to another. Empty if one of them is not among `changes`."""
    by_fix = {task.change.fix_commit: task for task in changes}
    base, commit = span
    group: Group = []
    while commit != base:
        if commit not in by_fix:
            return []
        group.insert(0, by_fix[commit])
        commit = by_fix[commit].change.base_commit
    return group


def new_groups(
    changes: Sequence[Task], releases: Collection[str], stands_alone: Collection[str], sizes: SeriesSizes
) -> Iterator[Group]:
    """`changes` are the members that are free to use. `stands_alone` has the ids of those that need no other."""
    for run in _runs(changes):
        for group in _divided(run, releases, sizes):
            tested = _tested(group)
            if _lines(tested) >= sizes.min_lines and (len(tested) > 1 or tested[0].id in stands_alone):
                yield group[group.index(tested[0]) : group.index(tested[-1]) + 1]


def _runs(changes: Sequence[Task]) -> Iterator[Group]:
    """The longest chains of usable changes, in which each starts at the commit of the one before."""
    usable = list(filter(_is_usable, changes))
    fixes = {task.change.fix_commit for task in usable}
    following = {task.change.base_commit: task for task in reversed(usable)}
    for task in usable:
        base = task.change.base_commit
        if base not in fixes or following[base] is not task:
            run = [task]
            while run[-1].change.fix_commit in following:
                run.append(following[run[-1].change.fix_commit])
            yield run


def _is_usable(task: Task) -> bool:
    """A change that resembles older code would hold the whole series for review."""
    if not isinstance(task, CandidateTask):
        return task.reason == Reason.NO_SOURCE
    screenings = filter(None, [task.screening, task.corpus_screening])
    return task.unfinished and not any(screening.verdict in FLAGGED for screening in screenings)


def _divided(run: Group, releases: Collection[str], sizes: SeriesSizes) -> Iterator[Group]:
    """A group ends where it is full, or at the first release at which it is large enough."""
    group: Group = []
    for task in run:
        if not _fits([*group, task], sizes):
            yield group
            group = []
        if group or _tested([task]):
            group.append(task)
        if task.change.fix_commit in releases and _lines(_tested(group)) >= sizes.min_lines:
            yield group
            group = []
    yield group


def _fits(group: Group, sizes: SeriesSizes) -> bool:
    members, tested = [task for task in group if isinstance(task, CandidateTask)], _tested(group)
    return (
        len(tested) <= sizes.changes
        and len({task.candidate.layout.ecosystem for task in tested}) <= 1
        and len({path for task in members for path in task.candidate.source_files}) <= sizes.source_files
        and _lines(members) <= sizes.source_lines
    )


def _tested(group: Group) -> list[CandidateTask]:
    return [task for task in group if isinstance(task, CandidateTask) and task.candidate.test_patch]


def _lines(members: Sequence[CandidateTask]) -> int:
    return sum(task.profile.size.added + task.profile.size.removed for task in members if task.profile)
