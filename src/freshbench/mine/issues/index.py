"""Indexes the issues and pull requests that the sources returned, by reference and by commit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from freshbench.git.history import Commit
from freshbench.mine.issues.references import ReferenceParser
from freshbench.model.tracker import FetchResult, IssueRef, Post, PullCommit, PullRequest, UnreadIssue


class IndexedPost(NamedTuple):
    ref: IssueRef
    """The post's reference, in which any name of the mined repository is replaced by ""."""
    source: str
    post: Post


class IssueIndex:
    """Several sources may hold one post. A `source_index` is the position of a source in the list of sources."""

    def __init__(self, parser: ReferenceParser) -> None:
        self._parser = parser
        self._posts: dict[IssueRef, dict[int, IndexedPost]] = defaultdict(dict)
        self._missing: dict[IssueRef, dict[int, UnreadIssue]] = defaultdict(dict)
        self._merged: dict[str, list[IssueRef]] = defaultdict(list)
        self._authored: dict[datetime, list[tuple[PullRequest, PullCommit]]] = defaultdict(list)
        self._fixed: dict[str, list[tuple[str, IndexedPost]]] = defaultdict(list)

    def add(self, source_index: int, result: FetchResult) -> None:
        for missing in result.missing:
            self._missing[self._parser.normal(missing.ref)][source_index] = missing
        for post in (*result.pull_requests, *result.issues):
            indexed = IndexedPost(self._parser.normal(post.ref), result.source, post)
            if self._posts[indexed.ref].setdefault(source_index, indexed) is not indexed:
                continue
            for fix in post.fixed_by:
                self._fixed[_short(fix)].append((fix.lower(), indexed))
            if isinstance(post, PullRequest) and not indexed.ref.repo:
                self._merged[post.merge_commit or ""].append(indexed.ref)
                for commit in post.commits:
                    self._authored[commit.authored_at].append((post, commit))

    @property
    def has_merged_pulls(self) -> bool:
        return bool(self._merged)

    def holds(self, source_index: int, ref: IssueRef) -> bool:
        return source_index in self._posts.get(ref, {})

    def posts(self, ref: IssueRef) -> list[IndexedPost]:
        """The post from each source that has it. The version with the most information comes first."""
        found = self._posts.get(ref, {}).values()
        return sorted(
            found, key=lambda indexed: (not isinstance(indexed.post, PullRequest), not indexed.post.edits_known)
        )

    def pulls(self, ref: IssueRef) -> list[IndexedPost]:
        """Those of `posts` that are pull requests."""
        return [indexed for indexed in self.posts(ref) if indexed.post.kind == "pull request"]

    def missing(self, ref: IssueRef) -> UnreadIssue | None:
        """Why the post was not read. While any source could not be asked, a "no" from the others is not final."""
        answers = self._missing.get(ref, {}).values()
        return min(answers, key=lambda missing: (missing.for_good, missing.created_at is None), default=None)

    def merged_as(self, oid: str) -> list[IssueRef]:
        """The pull requests whose merge commit this is."""
        return self._merged.get(oid, [])

    def copies(self, commit: Commit) -> Iterator[tuple[PullRequest, PullCommit]]:
        """The pull requests that hold this commit, or the commit from which it was rebased or cherry-picked."""
        for pull, theirs in self._authored.get(commit.author.at, ()):
            if theirs.oid == commit.oid or _same_subject(theirs.subject, commit.subject):
                yield pull, theirs

    def fixed_by(self, fixes: Iterable[str]) -> Iterator[tuple[str, IndexedPost]]:
        """The issues that say one of `fixes` closed them. `fixes` are whole hashes, or numbers such as "#12"."""
        for fix in fixes:
            for written, indexed in self._fixed.get(_short(fix), ()):
                if fix.startswith(written):
                    yield fix, indexed


def _short(fix: str) -> str:
    return fix if fix.startswith("#") else fix[:7].lower()


def _same_subject(headline: str, subject: str) -> bool:
    """GitHub cuts a long subject short and ends it with an ellipsis."""
    cut = headline.removesuffix("…").removesuffix("...")
    return headline.strip() == subject or (cut != headline and bool(cut) and subject.startswith(cut.rstrip()))
