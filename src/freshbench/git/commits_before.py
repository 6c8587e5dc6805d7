"""Judges which commits existed before a date, although some clocks were wrong."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from freshbench.git.history import reachable


def existed_before(dates: Mapping[str, int], parents: Mapping[str, Sequence[str]], limit: datetime) -> set[str]:
    """The commits that existed before `limit`, even if some clocks were wrong. `dates` are committer dates in seconds.

    A commit cannot exist before its parents. So if commits dated before `limit` descend from commits dated after it,
    one side has a wrong clock, and the side with more commits is believed. A tie goes to the ancestors, unless their
    date lies in the future. A descendant that even predates the history beneath those ancestors has shown its clock
    to be wrong, and is not counted.
    """
    old = {commit for commit, date in dates.items() if date < limit.timestamp()}
    children = defaultdict[str, list[str]](list)
    for commit, own in parents.items():
        for parent in own:
            children[parent].append(commit)

    def new_parents(commit: str) -> Iterable[str]:
        return (parent for parent in parents[commit] if parent not in old)

    now = datetime.now(UTC).timestamp()
    misdated: set[str] = set()
    for disputed in {parent for commit in old for parent in new_parents(commit) if dates[parent] <= now}:
        ancestors = reachable(disputed, new_parents)
        descendants = reachable(disputed, children.__getitem__) & old
        floor = max((dates[parent] for commit in ancestors for parent in parents[commit] if parent in old), default=0)
        if len(ancestors) >= sum(dates[commit] >= floor for commit in descendants):
            misdated |= descendants
    return old - misdated
