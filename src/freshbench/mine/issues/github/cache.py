"""Stores GitHub's responses, so that a build can resume, run offline, and later ask only for what changed."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Self, TypeVar

from freshbench.model.record import Instant, Record, Value, digest_of
from freshbench.model.tracker import IssueRef, Post, PullCommit
from freshbench.store.files import read_record, write_record

R = TypeVar("R", bound=Record)


class RepoInfo(Record):
    names: tuple[str, ...]
    """The name that was asked for, and then today's name if it differs."""
    licence: str | None = None

    def ref(self, repo: str, number: int) -> IssueRef:
        """The reference under which a post is stored, which is the same for every name of the repository."""
        return IssueRef(repo="" if repo.lower() in self.names else repo.lower(), key=str(number))


class CachedPost(Record):
    """One issue or pull request, or the answer that it does not exist."""

    ref: IssueRef
    fetched_at: Instant
    updated_at: Instant | None = None
    """GitHub's date of this version. None where a part was refused, so that it is asked for again."""
    post: Post | None = None
    why_missing: str = ""
    created_at: Instant | None = None
    """The creation date of a post that was deleted after it was read. The post was public all the same."""
    merged: bool = False
    merge_commit: str | None = None
    commits: tuple[PullCommit, ...] = ()
    unlisted_commits: int = 0


class MergedPull(Value):
    ref: IssueRef
    merged_at: Instant
    closes: tuple[IssueRef, ...]
    closes_hidden: bool
    """Whether it also closes an issue that the token may not read."""


class PullListing(Record):
    rows: tuple[MergedPull, ...]
    since: Instant
    fetched_at: Instant


class PullListings(Record):
    whole: PullListing | None = None
    """Holds every pull request that was merged between its two dates."""
    unfinished: PullListing | None = None
    """What later runs read before they were stopped. It is kept apart so that it never spoils `whole`."""

    def rows(self) -> dict[IssueRef, MergedPull]:
        return {row.ref: row for listing in (self.whole, self.unfinished) if listing for row in listing.rows}

    def begun(self, rows: Iterable[MergedPull], since: datetime, now: datetime) -> Self:
        """The listings with more rows from a scan that is still running."""
        earlier = self.unfinished.rows if self.unfinished else ()
        kept = {row.ref: row for row in (*earlier, *rows)}
        unfinished = PullListing(rows=tuple(kept.values()), since=since, fetched_at=now)
        return type(self)(whole=self.whole, unfinished=unfinished)

    def finished(self, rows: Iterable[MergedPull], since: datetime, now: datetime) -> Self:
        """The listings after a scan has read every pull request merged from `since` on."""
        older = [row for row in self.rows().values() if row.merged_at < since]
        if self.whole and self.whole.since < since <= self.whole.fetched_at:
            since = self.whole.since
        return type(self)(whole=PullListing(rows=(*older, *rows), since=since, fetched_at=now))


class ResponseCache:
    def __init__(self, folder: Path, url: str, repo: str) -> None:
        self.repo = repo
        self._folder = folder / digest_of(url, repo)[:16]
        self.lock_file = self._folder / "lock"

    def about(self) -> RepoInfo:
        return _read(self._folder / "about.json", RepoInfo) or RepoInfo(names=(self.repo,))

    def listings(self) -> PullListings:
        return _read(self._folder / "merged.json", PullListings) or PullListings()

    def entry(self, ref: IssueRef) -> CachedPost | None:
        return _read(self._path(ref), CachedPost)

    def save(self, record: RepoInfo | PullListings | CachedPost) -> None:
        if isinstance(record, CachedPost):
            write_record(self._path(record.ref), record)
        else:
            write_record(self._folder / ("about.json" if isinstance(record, RepoInfo) else "merged.json"), record)

    def _path(self, ref: IssueRef) -> Path:
        return self._folder / "posts" / f"{ref.key}{'-' + digest_of(ref.repo)[:16] if ref.repo else ''}.json"


def _read(path: Path, kind: type[R]) -> R | None:
    return read_record(path, kind) if path.exists() else None
