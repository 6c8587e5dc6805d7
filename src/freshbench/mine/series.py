"""Joins the commits of a rebased series, which the graph shows as separate landings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

from freshbench.git.diffs import Span
from freshbench.git.history import Commit
from freshbench.mine import messages
from freshbench.mine.graph import Landing

# A rebase writes its commits within moments of each other; a person who types them takes longer.
_MOMENT = timedelta(seconds=5)


def spans_to_read(line: Sequence[Landing]) -> Iterator[Span]:
    """The commits whose files `join_series` may ask about."""
    for before, after in pairwise(line):
        if _landed_together(before, after):
            yield from (before.span, after.span)


def join_series(
    line: Sequence[Landing], tests_follow: Callable[[Span, Span], bool], rebased_from: Mapping[str, str]
) -> list[Landing]:
    """`tests_follow` says whether one commit has only source and the next only tests.

    `rebased_from` gives the pull request that a commit was rebased from, where a tracker knows it.
    """
    joined = list(line[:1])
    for before, after in pairwise(line):
        pulls = {None if one.not_one_change else rebased_from.get(one.last.oid) for one in (before, after)}
        if None not in pulls:
            together = len(pulls) == 1
        else:
            # People rebase their own unrelated work in batches, so there the time alone proves nothing.
            together = _landed_together(before, after) and (
                _landed_by_another(after.last) or tests_follow(before.span, after.span)
            )
        if together:
            joined[-1] = replace(joined[-1], commits=joined[-1].commits + after.commits)
        else:
            joined.append(after)
    return joined


def _landed_together(before: Landing, after: Landing) -> bool:
    first, second = before.last, after.last
    return (
        not (before.not_one_change or first.is_merge or second.is_merge)
        and first.author.same_person(second.author)
        and first.committer.same_person(second.committer)
        and abs(second.committer.at - first.committer.at) <= _MOMENT
        and any(_landed_by_another(c) or c.author.at != c.committer.at for c in (first, second))
        and not _separate_pull_requests(first, second)
    )


def _landed_by_another(commit: Commit) -> bool:
    return not commit.author.same_person(commit.committer)


def _separate_pull_requests(first: Commit, second: Commit) -> bool:
    """A merge queue or a round of backports lands several squashes in one second."""
    numbers = {messages.number(first), messages.number(second)}
    return len(numbers) == 2 and (None not in numbers or messages.by_forge(first))
