"""Everything that names a post as a change's own, strongest first."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from freshbench.git import Repository
from freshbench.git.history import Commit, read_history
from freshbench.mine import commit_messages
from freshbench.mine.issues.index import IndexedPost, IssueIndex
from freshbench.mine.issues.references import MentionParser, References, calls_it_a_pull_request
from freshbench.model.errors import storable
from freshbench.model.freshness import PublicDate
from freshbench.model.tracker import (
    FetchResult,
    ForgeFacts,
    IssueLink,
    IssueRef,
    IssueSource,
    Post,
    PullCommit,
    PullRequest,
    Tracking,
    UnreadIssue,
)

_BITBUCKET_SOURCE = re.compile(r"Merged in (\S+) \(pull request")


class _NamedIssue(NamedTuple):
    ref: IssueRef
    found_by: str
    issue_only: bool = False
    """If it turns out to be a pull request, it was only cited."""


def _by_tracker(pull: Post) -> Iterator[_NamedIssue]:
    for ref in pull.closes if isinstance(pull, PullRequest) else ():
        yield _NamedIssue(ref, f"closing link of pull request {pull.ref}")


def _by_keywords(references: References, pull: Post) -> Iterator[_NamedIssue]:
    """A forge makes no closing link from a title, or for a pull request that is not aimed at the default branch."""
    merged = pull.as_of(pull.merged_at) if isinstance(pull, PullRequest) else ()
    for text in filter(None, dict.fromkeys((*merged, pull.titles[-1].text, pull.bodies[-1].text))):
        yield from (_NamedIssue(ref, f"closing keyword in pull request {pull.ref}") for ref in references.closed(text))


def _by_title(references: References, pull: Post) -> Iterator[_NamedIssue]:
    for ref in references.in_subject(pull.titles[-1].text or ""):
        yield _NamedIssue(ref, f"title of pull request {pull.ref}")


def _by_commits(references: References, commits: Sequence[Commit]) -> Iterator[_NamedIssue]:
    for commit in commits:
        yield from (
            _NamedIssue(ref, f"closing keyword in {commit.oid[:12]}") for ref in references.closed(_prose(commit))
        )
    for commit in commits:
        subject = _prose(commit).partition("\n")[0]
        yield from (_NamedIssue(ref, f"subject of {commit.oid[:12]}") for ref in references.in_subject(subject))


def _by_changelog(references: References, changelog: Mapping[str, str], number: str | None) -> Iterator[_NamedIssue]:
    for path, text in changelog.items():
        yield from (_NamedIssue(ref, f"name of {storable(path)}", True) for ref in references.in_fragment_name(path))
        yield from (
            _NamedIssue(ref, f"entry in {storable(path)}", True) for ref in references.in_changelog(text, number)
        )


def _by_branch(references: References, landing: Commit) -> Iterator[_NamedIssue]:
    branch = _merged_branch(landing)
    yield from (
        _NamedIssue(ref, f"name of the branch {branch}", True) for ref in references.in_branch_name(branch or "")
    )


def _merged_branch(commit: Commit) -> str | None:
    if source := commit_messages.pull_request_source(commit):
        return source[1]
    if match := _BITBUCKET_SOURCE.match(commit.subject):
        return match[1]
    merge = commit_messages.branch_merge(commit) if commit.is_merge else None
    return merge.source if merge else None


def _prose(commit: Commit) -> str:
    """Without a first line that only names branches. A forge puts the title after it."""
    return commit.message if _merged_branch(commit) is None else commit.message.partition("\n")[2].strip()


class _LinkCollector:
    """A post keeps the first way in which it was found."""

    def __init__(self) -> None:
        self.links: dict[tuple[IssueRef, str, datetime], IssueLink] = {}
        self.sightings: dict[PublicDate, None] = {}
        self.unread: dict[IssueRef, UnreadIssue] = {}

    def lack(self, missing: UnreadIssue) -> None:
        self.unread.setdefault(missing.ref, missing)
        if missing.created_at:
            what = f"creation of issue {missing.ref}, which has gone since"
            self.sightings[PublicDate(at=missing.created_at, kind="issue", what=what, solution=False)] = None

    def add(self, held: IndexedPost, found_by: str, commits: Sequence[PullCommit] | None = None) -> None:
        ref, source, post = held
        link = IssueLink(
            ref=ref, kind=post.kind, source=source, found_by=found_by, created_at=post.created_at, labels=post.labels
        )
        self.links.setdefault((ref, source, post.created_at), link)
        what = f"creation of {post.kind} {ref} in {source}"
        if post.kind == "issue":
            self.sightings[PublicDate(at=post.created_at, kind="issue", what=what, solution=False)] = None
            return
        self.sightings[PublicDate(at=post.created_at, kind="pull_request", what=what)] = None
        if commits is None:
            commits = post.commits if isinstance(post, PullRequest) else ()
        for commit in commits:
            for role, at in (("author", commit.authored_at), ("committer", commit.committed_at)):
                what = f"{role} date of {commit.oid[:12]} in pull request {ref}"
                self.sightings[PublicDate(at=at, kind="pull_request", what=what)] = None


# A forge rebases as it merges, or as a merge queue starts. A copy from another day is a cherry-pick.
_AT_MERGE = timedelta(days=1)


class ChangeToLink(NamedTuple):
    commits: Sequence[Commit]
    """The change's own. The last one landed it."""
    branch: Sequence[Commit]
    """Those of the pull request's ref in the clone, if it was squashed."""
    changelog: Mapping[str, str]
    """The added text, by path."""
    number: str | None
    """The pull request's number as git tells it. It may really be an issue's."""
    landed_at: datetime


class LinkResult(NamedTuple):
    tracking: Tracking
    sightings: list[PublicDate]
    pull_request: PullRequest | None
    """The one that landed it."""
    issues: list[Post]
    """Its own, strongest link first."""


class Linker:
    """Harvests each tracker. With none, it still tells which issues a change names."""

    def __init__(self, trackers: Sequence[IssueSource], *, name: str, since: datetime) -> None:
        self.harvests = [tracker.harvest(since) for tracker in trackers]
        self.look_ups: list[FetchResult] = []
        self.licence = next((harvest.licence for harvest in self.harvests if harvest.licence), None)
        self._read = {at: trackers[at] for at, harvest in enumerate(self.harvests) if harvest.state != "not read"}
        names = [name, *(known for harvest in self.harvests for known in harvest.names)]
        keys = [post.ref.key for harvest in self.harvests for post in harvest.issues if "-" in post.ref.key]
        spelling = MentionParser(names, keys)
        self._references = References(spelling)
        self._holdings = IssueIndex(spelling)
        for at, harvest in enumerate(self.harvests):
            self._holdings.add(at, harvest)

    def forge_facts(self, repo: Repository, tip: str) -> ForgeFacts:
        """For the `MiningRequest`. Call it before `link`, whose look-ups add pull requests."""
        rebased_from = {}
        merged_as = {}
        for oid, commit in read_history(repo, tip).items() if self._holdings.has_merged_pulls else ():
            number = self.rebased_in(commit)
            if number:
                rebased_from[oid] = number
            pulls = self._holdings.merged_as(oid)
            if pulls:
                merged_as[oid] = tuple(map(_number, pulls))
        return ForgeFacts(rebased_from=rebased_from, merged_as=merged_as, licence=self.licence)

    def rebased_in(self, commit: Commit) -> str | None:
        """The number of the pull request that this commit was rebased or fast-forwarded from."""
        pulls = [pull for pull, theirs in self._holdings.copies(commit) if _rebased(commit, pull, theirs)]
        nearest = min(pulls, key=lambda pull: abs(pull.merged_at - commit.committer.at), default=None)
        return _number(nearest.ref) if nearest else None

    def link(self, works: Sequence[ChangeToLink]) -> list[LinkResult]:
        asked: set[IssueRef] = set()
        # An answer may be a pull request, which names issues in its turn.
        while wanted := dict.fromkeys(ref for work in works for ref in self._wanted(work) if ref not in asked):
            asked.update(wanted)
            for at, tracker in self._read.items():
                if refs := [ref for ref in wanted if not self._holdings.holds(at, ref)]:
                    self.look_ups.append(tracker.look_up(refs))
                    self._holdings.add(at, self.look_ups[-1])
        return [self._linked(work) for work in works]

    def _wanted(self, work: ChangeToLink) -> Iterator[IssueRef]:
        own = self._own_pull(work)
        if own:
            yield own.ref
        for named in self._named(work, own).values():
            yield named.ref
            yield from (inherited.ref for inherited in self._inherited(named))

    def _own_pull(self, work: ChangeToLink) -> _NamedIssue | None:
        """It need not be one that a tracker has."""
        last = work.commits[-1]
        # Inside a merge lie the merge commits of other pull requests, which only give dates.
        for commit in [last] if last.is_merge else reversed(work.commits):
            if refs := self._holdings.merged_as(commit.oid):
                ref = min(refs, key=lambda ref: _number(ref) != work.number)
                return _NamedIssue(ref, f"merge commit {commit.oid[:12]}")
        if not (number := work.number or self.rebased_in(last)):
            return None
        found_by = f"number of {last.oid[:12]}" if work.number else f"rebased commit {last.oid[:12]}"
        merge_request = IssueRef(key=f"!{number}")
        if self._holdings.posts(merge_request) and (not work.number or merge_request.key in last.message):
            return _NamedIssue(merge_request, found_by)
        return _NamedIssue(IssueRef(key=number), found_by)

    def _named(self, work: ChangeToLink, own: _NamedIssue | None) -> dict[IssueRef, _NamedIssue]:
        """What the change names as its own, apart from the pull request that landed it."""
        named: dict[IssueRef, _NamedIssue] = {}
        for one in self._namings(work, own):
            ref = self._holdings.own(one.ref)
            if own is None or ref != own.ref or self._is_issue(work, ref):
                named.setdefault(ref, one._replace(ref=ref))
        return named

    def _namings(self, work: ChangeToLink, own: _NamedIssue | None) -> Iterator[_NamedIssue]:
        pulls = [held.post for held in self._pulls(own)]
        commits = [*reversed(work.commits), *work.branch]
        fixes = [*([f"#{_number(own.ref)}"] if own else []), *(commit.oid for commit in commits)]
        for pull in pulls:
            yield from _by_tracker(pull)
        for fix, held in self._holdings.fixed_by(fixes):
            yield _NamedIssue(held.ref, f"{held.source}, which says that {fix[:12]} fixed it")
        for pull in pulls:
            yield from _by_keywords(self._references, pull)
        yield from _by_commits(self._references, commits)
        for pull in pulls:
            yield from _by_title(self._references, pull)
        if own and self._holdings.posts(own.ref) and not calls_it_a_pull_request(commits[0].message, own.ref.key):
            yield own
        yield from _by_changelog(self._references, work.changelog, own.ref.key if own else None)
        yield from _by_branch(self._references, commits[0])

    def _is_issue(self, work: ChangeToLink, ref: IssueRef) -> bool:
        """Whether the number that git took for the pull request's is an issue's."""
        if self._holdings.posts(ref):
            return not self._holdings.is_pull_request(ref)
        last = work.commits[-1]
        return not commit_messages.lands_pull_request(last) and ref in self._references.closed(last.message)

    def _pulls(self, own: _NamedIssue | None) -> list[IndexedPost]:
        return [held for held in self._holdings.posts(own.ref) if held.post.kind == "pull request"] if own else []

    def _linked(self, work: ChangeToLink) -> LinkResult:
        own = self._own_pull(work)
        pulls = self._pulls(own)
        found = _LinkCollector()
        if own:
            for held in pulls:
                found.add(held, own.found_by)
        issues = []
        for ref, named in self._named(work, own).items():
            for one in (named, *self._inherited(named)):
                self._add(one, found)
            if (posts := self._holdings.posts(ref)) and not self._holdings.is_pull_request(ref):
                issues.append(posts[0].post)
        self._add_holders(work, found)
        unread = list(found.unread.values())
        tracking = Tracking(
            state=self._state(work, own, unread),
            sources=tuple(dict.fromkeys(self.harvests[at].source for at in self._read)),
            links=tuple(found.links.values()),
            unread=tuple(unread),
        )
        merged = next((held.post for held in pulls if isinstance(held.post, PullRequest)), None)
        return LinkResult(tracking, list(found.sightings), merged, issues)

    def _add(self, named: _NamedIssue, found: _LinkCollector) -> None:
        if not (posts := self._holdings.posts(named.ref)):
            found.lack(self._missing(named.ref))
        for held in posts:
            if held.post.kind == "issue" or not named.issue_only:
                found.add(held, named.found_by)

    def _inherited(self, named: _NamedIssue) -> Iterator[_NamedIssue]:
        """A backport or a second attempt is as old as the issues of the first."""
        for _, _, pull in () if named.issue_only else self._pulls(named):
            # In another repository's pull request, a bare number is that repository's.
            home = named.ref.repo
            written = _by_keywords(References(MentionParser([home])) if home else self._references, pull)
            placed = (one._replace(ref=IssueRef(repo=one.ref.repo or home, key=one.ref.key)) for one in written)
            yield from (one._replace(ref=self._holdings.own(one.ref)) for one in (*_by_tracker(pull), *placed))

    def _add_holders(self, work: ChangeToLink, found: _LinkCollector) -> None:
        """Another pull request may carry a whole release, so only the commits that it shares count."""
        for commit in (*work.commits, *work.branch):
            shared = [(self._holdings.own(pull.ref), [theirs]) for pull, theirs in self._holdings.copies(commit)]
            for ref, commits in (*((ref, None) for ref in self._holdings.merged_as(commit.oid)), *shared):
                for held in self._holdings.posts(ref):
                    if held.post.kind == "pull request":
                        found.add(held, f"shared commit {commit.oid[:12]}", commits)

    def _missing(self, ref: IssueRef) -> UnreadIssue:
        why = "was not looked up" if self._read else "was not read, since no tracker was"
        return self._holdings.missing(ref) or UnreadIssue(ref=ref, why=why, for_good=False)

    def _state(
        self, work: ChangeToLink, own: _NamedIssue | None, unread: Sequence[UnreadIssue]
    ) -> Literal["complete", "partial", "not read"]:
        if not self._read:
            return "not read"
        covered = all(self.harvests[at].covers(work.landed_at) for at in self._read)
        if own and not self._holdings.posts(own.ref):
            # A file of issues alone is not expected to have it; a list of pull requests is.
            lists_pulls = any(harvest.pull_requests or harvest.fetched_at for harvest in self.harvests)
            if lists_pulls or not self._missing(own.ref).for_good:
                return "partial"
        return "complete" if covered and not unread else "partial"


def _number(ref: IssueRef) -> str:
    return ref.key.removeprefix("!")


def _rebased(commit: Commit, pull: PullRequest, theirs: PullCommit) -> bool:
    if commit.is_merge or (commit_messages.number(commit) == _number(pull.ref) and commit.subject != theirs.subject):
        return False
    if commit.oid == theirs.oid:  # it landed untouched: by a merge commit, unless the head itself landed
        return any(own.oid == pull.merge_commit for own in pull.commits)
    if commit.oid == pull.merge_commit:  # a rebase ends with the last commit, and a squash borrows from the first
        kept = [own for own in pull.commits if not own.subject.startswith("Merge ")]
        return theirs in kept[-1:]
    return abs(commit.committer.at - pull.merged_at) <= _AT_MERGE
