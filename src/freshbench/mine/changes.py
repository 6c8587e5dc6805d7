"""Divides a commit graph into landings, so that each commit belongs to exactly one."""

import hashlib
import hmac
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal

from freshbench.git.diffs import Span
from freshbench.git.history import Commit
from freshbench.mine import commit_messages
from freshbench.model.change import Change
from freshbench.model.dates import Window
from freshbench.model.freshness import PublicDate


@dataclass(frozen=True, eq=False)
class Landing:
    """Commits that joined a line of development together."""

    commits: tuple[Commit, ...]
    """Oldest first. The last one landed them."""
    base: str
    carried_at: datetime | None = None
    """When a merge of another branch brought it to the mined one, if that is how it came."""
    not_one_change: str = ""
    """Why it is no unit of work, as a sentence; empty when it is one."""

    @property
    def last(self) -> Commit:
        return self.commits[-1]

    @property
    def span(self) -> Span:
        return self.base, self.last.oid


def find_lines(
    history: Mapping[str, Commit], tip: str, *, branches: Collection[str], owner: str
) -> list[list[Landing]]:
    """The landings of the mined branch, and of each branch that a merge carried into it, oldest first.

    `branches` are those that point at `tip`, and `owner` is the account that holds the repository.
    """
    # A topic branch that was just fast-forwarded points there too, and is not the mined one.
    names = list(filter(commit_messages.is_long_lived, branches)) or branches
    walk = _Walk(history, names, owner)
    walk.pending.append((tip, set(history), None))
    lines = []
    # A list of work and not recursion: a history of `git pull` merges nests very deeply.
    while walk.pending:
        lines.append(walk.line(*walk.pending.pop()))
    return lines


@dataclass
class _Walk:
    history: Mapping[str, Commit]
    branches: Collection[str]
    owner: str
    pending: list[tuple[str, set[str], datetime | None]] = field(default_factory=list)

    def line(self, head: str, pool: set[str], carried_at: datetime | None) -> list[Landing]:
        """Share out `pool`, the ancestors of `head` that no outer line has claimed."""
        chain = []
        while head in pool:
            pool.remove(head)
            commit = self.history[head]
            head, *sides = self._parents(commit)
            chain.append((commit, head, sides))
        return [self._landing(*link, pool, carried_at) for link in reversed(chain)]

    def _landing(
        self, commit: Commit, base: str, sides: list[str], pool: set[str], carried_at: datetime | None
    ) -> Landing:
        if not sides:
            return Landing((commit,), base, carried_at, "" if base else "It starts a history: it has no base.")
        brought = {side: self._claim(side, pool) for side in sides}
        commits = self._ordered(oid for oids in brought.values() for oid in oids)
        why = self._carries(commit, commits)
        if not why:
            return Landing((*commits, commit), base, carried_at)
        arrival = carried_at or commit.committer.at
        self.pending.extend((side, oids, arrival) for side, oids in brought.items() if oids)
        return Landing((commit,), base, carried_at, why)

    def _parents(self, commit: Commit) -> tuple[str, ...]:
        """The line's own parent first.

        A topic branch that merges the trunk and is then fast-forwarded leaves the trunk second.
        """
        names = commit_messages.branch_merge(commit) if len(commit.parents) == 2 else None
        if (
            names
            and (commit_messages.is_trunk(names.source) or names.source in self.branches)
            and names.target
            and not self._long_lived(names.target)
            and not commit_messages.lands_pull_request(commit)
            # With a remote it may be a contributor's fork, pulled into a branch made for the review.
            and not names.remote
        ):
            return commit.parents[::-1]
        return commit.parents or ("",)

    def _claim(self, head: str, pool: set[str]) -> set[str]:
        claimed = set()
        stack = [head]
        while stack:
            if (oid := stack.pop()) in pool:
                pool.remove(oid)
                claimed.add(oid)
                stack.extend(self.history[oid].parents)
        return claimed

    def _ordered(self, oids: Iterable[str]) -> list[Commit]:
        return sorted((self.history[oid] for oid in oids), key=lambda commit: commit.position)

    def _long_lived(self, branch: str) -> bool:
        return commit_messages.is_long_lived(branch) or branch in self.branches

    def _carries(self, merge: Commit, brought: list[Commit]) -> str:
        """Why a merge is only the carrier of other changes; empty when it lands one of its own."""
        apart = "The changes that it brings are judged one by one."
        if not brought:
            return "It only brings a branch up to date with commits that landed elsewhere."
        if len(merge.parents) > 2:
            return f"It merges {len(merge.parents) - 1} branches at once. {apart}"
        if inner := [commit for commit in brought if commit_messages.lands_pull_request(commit)]:
            return f"It merges a branch that holds other pull requests, such as {inner[0].oid[:12]}. {apart}"
        if (source := self._source(merge)) and self._long_lived(source):
            return f"It merges the long-lived branch {source}. {apart}"
        if len(self._topics(brought)) > 1:
            return f"It merges a branch that gathers several other branches. {apart}"
        return ""

    def _source(self, merge: Commit) -> str:
        """The branch of this repository that was merged. A fork's `main` is somebody's topic branch."""
        if origin := commit_messages.pull_request_source(merge):
            return origin[1] if origin[0].casefold() == self.owner.casefold() else ""
        names = commit_messages.branch_merge(merge)
        return names.source if names and self._parents(merge) == merge.parents else ""

    def _topics(self, brought: list[Commit]) -> set[str]:
        """Topic branches merged inside, which is how changes land where there is no forge."""
        inside = {commit.oid for commit in brought}
        merges = [commit for commit in brought if commit.is_merge and commit.parents[1] in inside]
        return {
            names.source
            for names in map(commit_messages.branch_merge, merges)
            if names and not names.remote and not self._long_lived(names.source)
            if not names.source.endswith(names.target or "\0")
        }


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
    numbers = {commit_messages.number(first), commit_messages.number(second)}
    return len(numbers) == 2 and (None not in numbers or commit_messages.by_forge(first))


def landed_in(landing: Landing, window: Window) -> datetime | None:
    """When it landed, if that is in the window.

    Older work that a merge carries in during the window counts too, so that its fate is on record.
    """
    own = landing.last.committer.at
    moment = landing.carried_at if own < window.start and landing.carried_at else own
    return moment if moment in window else None


def describe(landing: Landing, landed_at: datetime) -> Change:
    """Dated by its own commits alone."""
    dates = [date for commit in landing.commits for date in _dates(commit)]
    return Change(
        kind=_kind(landing),
        fix_commit=landing.last.oid,
        base_commit=landing.base,
        commits=tuple(commit.oid for commit in landing.commits),
        subject=landing.last.subject,
        landed_at=landed_at,
        first_public_at=dates[0].at,
        dated_by=dates[0].what,
        pull_number=pull_number(landing),
    ).seen(dates)


def pull_number(landing: Landing) -> str | None:
    return commit_messages.pull_number(landing.last, alone=len(landing.commits) == 1)


def _dates(commit: Commit) -> list[PublicDate]:
    return [
        PublicDate(at=commit.author.at, kind="author", what=f"author date of {commit.oid[:12]}"),
        PublicDate(at=commit.committer.at, kind="committer", what=f"committer date of {commit.oid[:12]}"),
    ]


def _kind(landing: Landing) -> Literal["merge", "squash", "series", "direct"]:
    if landing.last.is_merge:
        return "merge"
    if len(landing.commits) > 1:
        return "series"
    return "squash" if commit_messages.lands_pull_request(landing.last) else "direct"


def task_id(salt: str, fix_commit: str) -> str:
    """The id is keyed with a secret salt, so that nobody can find the commit by hashing a public history."""
    return "fb-" + hmac.new(salt.encode(), fix_commit.encode(), hashlib.sha256).hexdigest()[:12]
