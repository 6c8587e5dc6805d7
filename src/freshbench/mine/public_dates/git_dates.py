"""Dates a change by its pull request's ref, by equal patches on other refs, and by cherry-pick lines."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from freshbench.git import Repository
from freshbench.git.history import Commit, read_commits, resolve
from freshbench.mine.changes import Landing
from freshbench.mine.commit_messages import copied_from
from freshbench.mine.deltas import DeltaCache
from freshbench.mine.public_dates.equal_patches import EqualPatchSearch
from freshbench.mine.public_dates.issue_numbers import NumberTimeline, number_timeline
from freshbench.mine.public_dates.other_refs import OtherRefs
from freshbench.mine.public_dates.pull_request_refs import PullRefs
from freshbench.model.change import Layout
from freshbench.model.freshness import PublicDate

# How many dates of each kind are kept. Only the earliest decides, and the others are evidence.
_MOST_DATES = 20


class GitDates:
    """Dates each landing in `wanted`, whatever else is wanted. `everything` is all landings of `history`.

    In the methods, `number` is the number that the landing's pull request is believed to have.
    """

    def __init__(
        self,
        repo: Repository,
        history: Mapping[str, Commit],
        layout: Layout,
        *,
        everything: Sequence[Landing],
        wanted: Sequence[Landing],
        former_tips: Sequence[str] = (),
    ) -> None:
        self._repo = repo
        self._history = history
        self._other_refs = OtherRefs(repo, history, former_tips)
        self._ends = {landing.last.oid: landing for landing in everything if not landing.not_one_change}
        deltas = DeltaCache(repo, layout)
        copies = EqualPatchSearch(repo, self._other_refs, deltas, everything)
        deltas.load_edits(copies.spans)
        self._pulls = PullRefs(self._other_refs, deltas, everything)
        changes = [landing for landing in wanted if not landing.not_one_change]
        self._pulls.prepare(changes)
        work = {landing: [*landing.commits, *self.pull_commits(landing, None)] for landing in changes}
        self._copies = copies.find({landing: work[landing] for landing in work if deltas.has_source(landing.span)})
        self._origins: dict[str, Commit | None] = {}
        self._load_origins(commit for commits in work.values() for commit in commits)

    def pull_commits(self, landing: Landing, number: str | None) -> list[Commit]:
        """The commits of the pull request's own ref that are not in the mined history, oldest first."""
        pull = self._pulls.find(landing, number)
        return list(pull.commits) if pull else []

    def pull_number(self, landing: Landing, number: str | None) -> str | None:
        """The number of the pull request whose ref holds the change. It may differ from `number`."""
        pull = self._pulls.find(landing, number)
        return pull.number if pull else None

    def public_dates(self, landing: Landing, number: str | None) -> list[PublicDate]:
        """The dates of the pull request's commits and of the copies of the change, oldest first."""
        pull = self._pulls.find(landing, number)
        ref = pull.ref if pull else ""
        branch = pull.commits if pull else []
        work = {commit.oid: commit for commit in (*landing.commits, *branch)}
        copies = {commit.oid: ("the equal patch", commit) for commit in self._copies.get(landing, ())}
        copies |= {
            commit.oid: ("the cherry-picked commit", commit) for commit in self._cherry_picked(list(work.values()))
        }
        on_ref = [
            PublicDate(at=at, kind="pull_ref", what=f"{role} date of {commit.oid[:12]} on {ref}")
            for commit in branch
            for at, role in _dates(commit)
        ]
        equal = [
            PublicDate(at=at, kind="equal_patch", what=f"{role} date of {noun} {oid[:12]} {self._place(oid)}")
            for oid, (noun, commit) in sorted(copies.items())
            if oid not in work
            for at, role in _dates(commit)
        ]
        return _by_date([*_by_date(on_ref)[:_MOST_DATES], *_by_date(equal)[:_MOST_DATES]])

    def number_timeline(self) -> NumberTimeline:
        return number_timeline(self._history, self._other_refs)

    def cherry_pick_origins(self) -> dict[str, str | None]:
        """The commit of each hash that was read from a "cherry picked from" line, or None if the clone lacks it."""
        return {name: commit.oid if commit else None for name, commit in self._origins.items()}

    def _place(self, oid: str) -> str:
        if oid in self._history:
            return "in the mined history"
        return f"on {self._other_refs.ref_of[oid]}" if oid in self._other_refs.ref_of else "on no ref"

    def _cherry_picked(self, commits: Sequence[Commit]) -> Iterator[Commit]:
        """The commits from which these were cherry-picked, the commits that those were made of, and so on."""
        seen = {commit.oid for commit in commits}
        while commits:
            self._load_origins(commits)
            names = [name for commit in commits for name in copied_from(commit)]
            origins = filter(None, (self._origins[name] for name in names))
            commits = [part for origin in origins for part in self._made_of(origin) if part.oid not in seen]
            seen.update(commit.oid for commit in commits)
            yield from commits

    def _made_of(self, commit: Commit) -> list[Commit]:
        landing = self._ends.get(commit.oid)
        if landing and (commit.is_merge or len(landing.commits) == 1):
            return [*landing.commits, *self.pull_commits(landing, None)]
        return [commit]

    def _load_origins(self, commits: Iterable[Commit]) -> None:
        names = [name for commit in commits for name in copied_from(commit) if name not in self._origins]
        oids = resolve(self._repo, names)
        loose = read_commits(self._repo, [oid for oid in oids.values() if not self._other_refs.commit(oid)])
        for name in names:
            oid = oids.get(name, "")
            self._origins[name] = self._other_refs.commit(oid) or loose.get(oid)


def _dates(commit: Commit) -> Iterable[tuple[datetime, str]]:
    """The commit's two dates with their roles, or just the author date if they are equal."""
    return ({commit.committer.at: "committer"} | {commit.author.at: "author"}).items()


def _by_date(public_dates: Iterable[PublicDate]) -> list[PublicDate]:
    return sorted(public_dates, key=lambda date: date.at)
