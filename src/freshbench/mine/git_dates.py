"""Finds in git alone the dates at which a change was public before it landed.

They come from its pull request's ref, from equal patches on any ref, and from "cherry picked from" lines.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from operator import attrgetter

from freshbench.git.history import Commit, read_commits, resolve
from freshbench.mine.changes import Landing
from freshbench.mine.equal_patches import EqualPatchSearch
from freshbench.mine.merge_markers import copied_from
from freshbench.mine.other_refs import OtherRefs
from freshbench.mine.patch_similarity import DeltaCache
from freshbench.mine.pull_request_refs import PullRefs
from freshbench.model.dates import PublicDate

# How many dates of each kind are kept. Only the earliest decides, and the others are evidence.
_MOST_DATES = 20


class GitDates:
    """Dates each change in `wanted`, whatever else is wanted. `everything` is all landings of the history."""

    def __init__(
        self, other_refs: OtherRefs, deltas: DeltaCache, everything: list[Landing], wanted: list[Landing]
    ) -> None:
        self._repo = deltas.repo
        self._other_refs = other_refs
        self._ends = {landing.last.oid: landing for landing in everything if not landing.not_one_change}
        copies = EqualPatchSearch(other_refs, deltas, everything)
        deltas.load_edits(copies.spans)
        self.pulls = PullRefs(other_refs, deltas, everything)
        self.pulls.prepare(wanted)
        work = {landing: [*landing.commits, *self.pulls.find(landing).commits] for landing in wanted}
        self._copies = copies.find({landing: work[landing] for landing in work if deltas.has_source(landing.span)})
        self.origins: dict[str, Commit | None] = {}
        """The commit of each hash that was read from a "cherry picked from" line, or None if the clone lacks it."""
        self._load_origins(commit for commits in work.values() for commit in commits)

    def public_dates(self, landing: Landing, number: str | None) -> list[PublicDate]:
        """The dates of the pull request's commits and of the change's copies, oldest first. `number` is a hint."""
        pull = self.pulls.find(landing, number)
        work = {commit.oid: commit for commit in (*landing.commits, *pull.commits)}
        copies = {commit.oid: ("the equal patch", commit) for commit in self._copies.get(landing, ())}
        for commit in self._cherry_picked(list(work.values())):
            copies[commit.oid] = ("the cherry-picked commit", commit)
        on_ref = [
            PublicDate(at=at, kind="pull_ref", what=f"{role} date of {commit.oid[:12]} on {pull.ref}")
            for commit in pull.commits
            for at, role in _dates(commit)
        ]
        equal = [
            PublicDate(at=at, kind="equal_patch", what=f"{role} date of {noun} {oid[:12]} {self._place(oid)}")
            for oid, (noun, commit) in sorted(copies.items())
            if oid not in work
            for at, role in _dates(commit)
        ]
        kept = [date for dates in (on_ref, equal) for date in sorted(dates, key=attrgetter("at"))[:_MOST_DATES]]
        return sorted(kept, key=attrgetter("at"))

    def _place(self, oid: str) -> str:
        if oid in self._other_refs.history:
            return "in the mined history"
        return f"on {self._other_refs.ref_of[oid]}" if oid in self._other_refs.ref_of else "on no ref"

    def _cherry_picked(self, commits: Sequence[Commit]) -> Iterator[Commit]:
        """The commits from which these were cherry-picked, the commits that those were made of, and so on."""
        seen = {commit.oid for commit in commits}
        while commits:
            self._load_origins(commits)
            names = [name for commit in commits for name in copied_from(commit)]
            origins = filter(None, (self.origins[name] for name in names))
            commits = [part for origin in origins for part in self._made_of(origin) if part.oid not in seen]
            seen.update(commit.oid for commit in commits)
            yield from commits

    def _made_of(self, commit: Commit) -> list[Commit]:
        landing = self._ends.get(commit.oid)
        if landing and (commit.is_merge or len(landing.commits) == 1):
            return [*landing.commits, *self.pulls.find(landing).commits]
        return [commit]

    def _load_origins(self, commits: Iterable[Commit]) -> None:
        names = [name for commit in commits for name in copied_from(commit) if name not in self.origins]
        oids = resolve(self._repo, names)
        loose = read_commits(self._repo, [oid for oid in oids.values() if not self._other_refs.commit(oid)])
        for name in names:
            oid = oids.get(name, "")
            self.origins[name] = self._other_refs.commit(oid) or loose.get(oid)


def _dates(commit: Commit) -> Iterable[tuple[datetime, str]]:
    """The commit's two dates with their roles, or just the author date if they are equal."""
    return ({commit.committer.at: "committer"} | {commit.author.at: "author"}).items()
