"""Groups the commits of a history into changes: merges, squashes, rebased series and direct commits.

A *landing* is a group of commits that reached a branch together. Every commit belongs to exactly one landing. Most
landings are changes. The others are root commits, and merges that only carry other changes, such as the merge of a
release branch. A *line* is the first-parent sequence of landings on one branch.
"""

import hashlib
import hmac
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal

from freshbench.git.history import Commit, ancestors_of
from freshbench.git.repository import Span
from freshbench.mine import merge_markers
from freshbench.mine.patch_similarity import DeltaCache
from freshbench.model.change import Change
from freshbench.model.dates import PublicDate, Window
from freshbench.model.tracker import ForgeFacts

# A rebase writes its commits within moments of each other. A person who types them takes longer.
_MOMENT = timedelta(seconds=5)
# How far before the window the files of commits are compared. Screening finds older code that comes back.
_LOOK_BACK = timedelta(days=730)


@dataclass(frozen=True, eq=False)
class Landing:
    """Commits that reached a branch together."""

    commits: tuple[Commit, ...]
    """Oldest first. The last commit is the merge, the squash, or the end of the series."""
    base: str
    carried_at: datetime | None = None
    """If the commits landed on another branch, when a merge carried them to the mined branch."""
    not_one_change: str = ""
    """A sentence that says why the landing is not a change. Empty if it is a change."""

    @property
    def last(self) -> Commit:
        return self.commits[-1]

    @property
    def span(self) -> Span:
        return self.base, self.last.oid

    @property
    def pull_number(self) -> str | None:
        """The number of the pull request, according to the last commit's message."""
        return merge_markers.pull_number(self.last, alone=len(self.commits) == 1)

    def is_recent_change(self, window: Window) -> bool:
        return not self.not_one_change and window.start - self.last.committer.at <= _LOOK_BACK


def find_landings(
    deltas: DeltaCache, history: dict[str, Commit], name: str, window: Window, forge: ForgeFacts
) -> list[Landing]:
    """All landings of the history, parents first. `name` is the repository's name."""
    tip = next(reversed(history))
    listing = deltas.repo.text("for-each-ref", f"--points-at={tip}", "--format=%(refname:lstrip=2)", "refs/heads")
    branches = listing.split()
    # A topic branch that was just fast-forwarded points at the tip too, but it is not the mined branch.
    long_lived = [branch for branch in branches if merge_markers.is_long_lived(branch)]
    walk = _Walk(history, long_lived or branches, owner=name.rpartition("/")[0].rpartition("/")[2])
    lines = walk.lines(tip)
    deltas.load_edits(landing.span for line in lines for landing in line if landing.is_recent_change(window))
    landings = [landing for line in lines for landing in _join_series(line, deltas, window, forge)]
    return sorted(landings, key=lambda landing: landing.last.position)


@dataclass
class _Walk:
    """Shares out the commits among the mined branch and the branches that were merged into it."""

    history: Mapping[str, Commit]
    branches: Collection[str]
    owner: str
    """The account that holds the repository."""
    pending: list[tuple[str, set[str], datetime | None]] = field(default_factory=list)

    def lines(self, tip: str) -> list[list[Landing]]:
        self.pending.append((tip, set(self.history), None))
        lines = []
        # This is a loop and not a recursion, because a history of `git pull` merges nests very deeply.
        while self.pending:
            lines.append(self._line(*self.pending.pop()))
        return lines

    def _line(self, head: str, pool: set[str], carried_at: datetime | None) -> list[Landing]:
        """The landings of one branch, oldest first. They use up `pool`, the unclaimed ancestors of `head`."""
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
            return Landing((commit,), base, carried_at, "" if base else "It is a root commit, so it has no base.")
        brought = {}
        for side in sides:
            brought[side] = {ancestor.oid for ancestor in ancestors_of(side, self.history, pool.__contains__)}
            pool -= brought[side]
        commits = sorted((self.history[oid] for oids in brought.values() for oid in oids), key=lambda own: own.position)
        why = self._carries(commit, commits)
        if not why:
            return Landing((*commits, commit), base, carried_at)
        arrival = carried_at or commit.committer.at
        self.pending.extend((side, oids, arrival) for side, oids in brought.items() if oids)
        return Landing((commit,), base, carried_at, why)

    def _parents(self, commit: Commit) -> tuple[str, ...]:
        """The commit's parents, starting with the one on its own line.

        When a topic branch merges the trunk and is then fast-forwarded, the trunk is the merge's second parent.
        """
        names = merge_markers.branch_merge(commit) if len(commit.parents) == 2 else None
        if (
            names
            and (merge_markers.is_trunk(names.source) or names.source in self.branches)
            and names.target
            and not self._long_lived(names.target)
            and not merge_markers.lands_pull_request(commit)
            # With a remote, the source may be a contributor's fork, pulled into a branch made for the review.
            and not names.remote
        ):
            return commit.parents[::-1]
        return commit.parents or ("",)

    def _long_lived(self, branch: str) -> bool:
        return merge_markers.is_long_lived(branch) or branch in self.branches

    def _carries(self, merge: Commit, brought: list[Commit]) -> str:
        """Why the merge only carries other changes, or "" if the merge is a change of its own."""
        apart = "The changes that it brings are mined separately."
        if not brought:
            return "It only brings a branch up to date with commits that landed elsewhere."
        if len(merge.parents) > 2:
            return f"It merges {len(merge.parents) - 1} branches at once. {apart}"
        inner = [commit for commit in brought if merge_markers.lands_pull_request(commit)]
        if inner:
            return f"It merges a branch that holds other pull requests, such as {inner[0].oid[:12]}. {apart}"
        source = self._source(merge)
        if source and self._long_lived(source):
            return f"It merges the long-lived branch {source}. {apart}"
        if len(self._topics(brought)) > 1:
            return f"It merges a branch that gathers several other branches. {apart}"
        return ""

    def _source(self, merge: Commit) -> str:
        """The name of the merged branch, if it is this repository's. A fork's `main` is a topic branch."""
        origin = merge_markers.pull_request_source(merge)
        if origin:
            return origin[1] if origin[0].casefold() == self.owner.casefold() else ""
        names = merge_markers.branch_merge(merge)
        return names.source if names and self._parents(merge) == merge.parents else ""

    def _topics(self, brought: list[Commit]) -> set[str]:
        """The topic branches that `brought` merges. Without a forge, changes land by such merges."""
        inside = {commit.oid for commit in brought}
        merges = [commit for commit in brought if commit.is_merge and commit.parents[1] in inside]
        return {
            names.source
            for names in map(merge_markers.branch_merge, merges)
            if names and not names.remote and not self._long_lived(names.source)
            if not names.source.endswith(names.target or "\0")
        }


def _join_series(line: Sequence[Landing], deltas: DeltaCache, window: Window, forge: ForgeFacts) -> list[Landing]:
    """Join the commits of each rebased series, which the graph shows as separate landings."""
    joined = list(line[:1])
    for before, after in pairwise(line):
        pair = before, after
        pulls = {None if landing.not_one_change else forge.rebased_from.get(landing.last.oid) for landing in pair}
        if None not in pulls:
            together = len(pulls) == 1
        else:
            # People rebase their own unrelated work in batches, so for those commits the time alone proves nothing.
            together = _landed_together(before, after) and (
                _landed_by_another(after.last) or _tests_follow_source(pair, deltas, window)
            )
        if together:
            joined[-1] = replace(joined[-1], commits=joined[-1].commits + after.commits)
        else:
            joined.append(after)
    return joined


def _tests_follow_source(pair: Sequence[Landing], deltas: DeltaCache, window: Window) -> bool:
    recent = [landing.span for landing in pair if landing.is_recent_change(window)]
    return [(deltas.has_source(span), deltas.has_tests(span)) for span in recent] == [(True, False), (False, True)]


def _landed_together(before: Landing, after: Landing) -> bool:
    """Whether one rebase seems to have written both commits."""
    first, second = before.last, after.last
    return (
        not (before.not_one_change or first.is_merge or second.is_merge)
        and first.author.same_person(second.author)
        and first.committer.same_person(second.committer)
        and abs(second.committer.at - first.committer.at) <= _MOMENT
        and any(_landed_by_another(commit) or commit.author.at != commit.committer.at for commit in (first, second))
        and not _separate_pull_requests(first, second)
    )


def _landed_by_another(commit: Commit) -> bool:
    return not commit.author.same_person(commit.committer)


def _separate_pull_requests(first: Commit, second: Commit) -> bool:
    """A merge queue or a round of backports lands several squashes in one second."""
    numbers = {merge_markers.number(first), merge_markers.number(second)}
    return len(numbers) == 2 and (None not in numbers or merge_markers.by_forge(first))


def landed_in(landing: Landing, window: Window) -> datetime | None:
    """When the landing reached the mined branch, or None if that is outside the window.

    Older work that a merge carries in during the window counts too, so that its rejection is on record.
    """
    own = landing.last.committer.at
    moment = landing.carried_at if own < window.start and landing.carried_at else own
    return moment if moment in window else None


def change_of(landing: Landing, landed_at: datetime) -> Change:
    """The record of a landing, dated only by its own commits."""
    dates = []
    for commit in landing.commits:
        dates.append(PublicDate(at=commit.author.at, kind="author", what=f"author date of {commit.oid[:12]}"))
        dates.append(PublicDate(at=commit.committer.at, kind="committer", what=f"committer date of {commit.oid[:12]}"))
    return Change(
        kind=_kind(landing),
        fix_commit=landing.last.oid,
        base_commit=landing.base,
        commits=tuple(commit.oid for commit in landing.commits),
        subject=landing.last.subject,
        landed_at=landed_at,
        first_public_at=dates[0].at,
        dated_by=dates[0].what,
        solution_public_at=dates[0].at,
        pull_number=landing.pull_number,
    ).with_dates(dates)


def _kind(landing: Landing) -> Literal["merge", "squash", "series", "direct"]:
    if landing.last.is_merge:
        return "merge"
    if len(landing.commits) > 1:
        return "series"
    return "squash" if merge_markers.lands_pull_request(landing.last) else "direct"


def task_id(salt: str, fix_commit: str) -> str:
    """The id is keyed with a secret salt, so that nobody can find the commit by hashing a public history."""
    return "fb-" + hmac.new(salt.encode(), fix_commit.encode(), hashlib.sha256).hexdigest()[:12]
