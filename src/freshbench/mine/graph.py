"""Divides a commit graph into landings, so that each commit belongs to exactly one."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from freshbench.git.diffs import Span
from freshbench.git.history import Commit
from freshbench.mine import messages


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
    names = list(filter(messages.is_long_lived, branches)) or branches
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
        names = messages.branch_merge(commit) if len(commit.parents) == 2 else None
        if (
            names
            and (messages.is_trunk(names.source) or names.source in self.branches)
            and names.target
            and not self._long_lived(names.target)
            and not messages.lands_pull_request(commit)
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
        return messages.is_long_lived(branch) or branch in self.branches

    def _carries(self, merge: Commit, brought: list[Commit]) -> str:
        """Why a merge is only the carrier of other changes; empty when it lands one of its own."""
        apart = "The changes that it brings are judged one by one."
        if not brought:
            return "It only brings a branch up to date with commits that landed elsewhere."
        if len(merge.parents) > 2:
            return f"It merges {len(merge.parents) - 1} branches at once. {apart}"
        if inner := [commit for commit in brought if messages.lands_pull_request(commit)]:
            return f"It merges a branch that holds other pull requests, such as {inner[0].oid[:12]}. {apart}"
        if (source := self._source(merge)) and self._long_lived(source):
            return f"It merges the long-lived branch {source}. {apart}"
        if len(self._topics(brought)) > 1:
            return f"It merges a branch that gathers several other branches. {apart}"
        return ""

    def _source(self, merge: Commit) -> str:
        """The branch of this repository that was merged. A fork's `main` is somebody's topic branch."""
        if origin := messages.pull_request_source(merge):
            return origin[1] if origin[0].casefold() == self.owner.casefold() else ""
        names = messages.branch_merge(merge)
        return names.source if names and self._parents(merge) == merge.parents else ""

    def _topics(self, brought: list[Commit]) -> set[str]:
        """Topic branches merged inside, which is how changes land where there is no forge."""
        inside = {commit.oid for commit in brought}
        merges = [commit for commit in brought if commit.is_merge and commit.parents[1] in inside]
        return {
            names.source
            for names in map(messages.branch_merge, merges)
            if names and not names.remote and not self._long_lived(names.source)
            if not names.source.endswith(names.target or "\0")
        }
