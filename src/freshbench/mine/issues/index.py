"""All that the trackers have answered, by reference and by commit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from freshbench.git.history import Commit
from freshbench.mine.issues.references import MentionParser
from freshbench.model.tracker import FetchResult, IssueRef, Post, PullCommit, PullRequest, UnreadIssue


class IndexedPost(NamedTuple):
    ref: IssueRef
    """The post's own, with every name of the mined repository read as one."""
    source: str
    post: Post


class IssueIndex:
    def __init__(self, spelling: MentionParser) -> None:
        self._spelling = spelling
        self._posts: dict[IssueRef, dict[int, IndexedPost]] = defaultdict(dict)
        self._missing: dict[IssueRef, dict[int, UnreadIssue]] = defaultdict(dict)
        self._merged: dict[str, list[IssueRef]] = defaultdict(list)
        self._authored: dict[datetime, list[tuple[PullRequest, PullCommit]]] = defaultdict(list)
        self._fixed: dict[str, list[tuple[str, IndexedPost]]] = defaultdict(list)

    def add(self, tracker: int, harvest: FetchResult) -> None:
        for missing in harvest.missing:
            self._missing[self.own(missing.ref)][tracker] = missing
        for post in (*harvest.pull_requests, *harvest.issues):
            held = IndexedPost(self.own(post.ref), harvest.source, post)
            if self._posts[held.ref].setdefault(tracker, held) is not held:
                continue
            for fix in post.fixed_by:
                self._fixed[_short(fix)].append((fix.lower(), held))
            if isinstance(post, PullRequest) and not held.ref.repo:
                self._merged[post.merge_commit or ""].append(held.ref)
                for commit in post.commits:
                    self._authored[commit.authored_at].append((post, commit))

    @property
    def has_merged_pulls(self) -> bool:
        return bool(self._merged)

    def own(self, ref: IssueRef) -> IssueRef:
        return self._spelling.ref(ref.repo, ref.key)

    def holds(self, tracker: int, ref: IssueRef) -> bool:
        return tracker in self._posts.get(ref, {})

    def posts(self, ref: IssueRef) -> list[IndexedPost]:
        """One from each tracker that has it, the best informed first."""
        found = self._posts.get(ref, {}).values()
        return sorted(found, key=lambda held: (not isinstance(held.post, PullRequest), not held.post.edits_known))

    def is_pull_request(self, ref: IssueRef) -> bool:
        return any(held.post.kind == "pull request" for held in self.posts(ref))

    def missing(self, ref: IssueRef) -> UnreadIssue | None:
        """While one tracker could not be asked, the others' "no" is not final."""
        answers = self._missing.get(ref, {}).values()
        return min(answers, key=lambda missing: (missing.for_good, missing.created_at is None), default=None)

    def merged_as(self, oid: str) -> list[IssueRef]:
        return self._merged.get(oid, [])

    def copies(self, commit: Commit) -> Iterator[tuple[PullRequest, PullCommit]]:
        """The pull requests that hold this commit, or the one that it was rebased or picked from."""
        for pull, theirs in self._authored.get(commit.author.at, ()):
            if theirs.oid == commit.oid or _same_subject(theirs.subject, commit.subject):
                yield pull, theirs

    def fixed_by(self, fixes: Iterable[str]) -> Iterator[tuple[str, IndexedPost]]:
        """`fixes` are whole hashes, or numbers such as "#12". A tracker may shorten a hash."""
        for fix in fixes:
            yield from ((fix, held) for written, held in self._fixed.get(_short(fix), ()) if fix.startswith(written))


def _short(fix: str) -> str:
    return fix if fix.startswith("#") else fix[:7].lower()


def _same_subject(headline: str, subject: str) -> bool:
    """GitHub cuts a long subject short and ends it with an ellipsis."""
    cut = headline.removesuffix("…").removesuffix("...")
    return headline.strip() == subject or (cut != headline and bool(cut) and subject.startswith(cut.rstrip()))
