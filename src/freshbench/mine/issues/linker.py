"""Links each change to its pull request and its issues, collects their dates, and records what is unread."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from freshbench.git.history import Commit, read_history
from freshbench.git.repository import Repository
from freshbench.mine import merge_markers
from freshbench.mine.issues.index import IndexedPost, IssueIndex
from freshbench.mine.issues.references import ReferenceParser, calls_it_a_pull_request
from freshbench.model.dates import PublicDate
from freshbench.model.errors import storable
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

# A forge rebases as it merges, or as a merge queue starts. A copy from another day is a cherry-pick.
_AT_MERGE = timedelta(days=1)


class _NamedIssue(NamedTuple):
    """A post that a change names as its own, and where it does so."""

    ref: IssueRef
    found_by: str
    issue_only: bool = False
    """If this is set and the post turns out to be a pull request, the post was only cited and is not linked."""


class ChangeToLink(NamedTuple):
    commits: Sequence[Commit]
    """The commits of the change. The last one landed it."""
    pull_commits: Sequence[Commit]
    """The commits on the pull request's ref in the clone, if they were squashed or rebased."""
    changelog: Mapping[str, str]
    """The text added to each changelog, by path."""
    number: str | None
    """The pull request's number as git tells it. It may really be an issue's."""
    landed_at: datetime


class LinkResult(NamedTuple):
    tracking: Tracking
    dates: list[PublicDate]
    pull_request: PullRequest | None
    """The pull request that landed the change."""
    issues: list[Post]
    """The change's issues, the most certain link first."""


class _LinkCollector:
    """The links, dates and unread issues of one change. A post keeps the first way in which it was found."""

    def __init__(self) -> None:
        self.links: dict[tuple[IssueRef, str, datetime], IssueLink] = {}
        self.dates: dict[PublicDate, None] = {}
        self.unread: dict[IssueRef, UnreadIssue] = {}

    def add_unread(self, missing: UnreadIssue) -> None:
        self.unread.setdefault(missing.ref, missing)
        if missing.created_at:
            what = f"creation of issue {missing.ref}, which has gone since"
            self.dates[PublicDate(at=missing.created_at, kind="issue", what=what, solution=False)] = None

    def add(self, indexed: IndexedPost, found_by: str, commits: Sequence[PullCommit] | None = None) -> None:
        ref, source, post = indexed
        link = IssueLink(
            ref=ref, kind=post.kind, source=source, found_by=found_by, created_at=post.created_at, labels=post.labels
        )
        self.links.setdefault((ref, source, post.created_at), link)
        what = f"creation of {post.kind} {ref} in {source}"
        if post.kind == "issue":
            self.dates[PublicDate(at=post.created_at, kind="issue", what=what, solution=False)] = None
            return
        self.dates[PublicDate(at=post.created_at, kind="pull_request", what=what)] = None
        if commits is None:
            commits = post.commits if isinstance(post, PullRequest) else ()
        for commit in commits:
            for role, at in (("author", commit.authored_at), ("committer", commit.committed_at)):
                what = f"{role} date of {commit.oid[:12]} in pull request {ref}"
                self.dates[PublicDate(at=at, kind="pull_request", what=what)] = None


class Linker:
    """Fetches from every source when it is created. Without a source, it still finds the issues that changes name."""

    def __init__(self, sources: Sequence[IssueSource], *, name: str, since: datetime) -> None:
        self.results = [source.fetch(since) for source in sources]
        self.look_ups: list[FetchResult] = []
        self.licence = next((result.licence for result in self.results if result.licence), None)
        self._readable = {at: sources[at] for at, result in enumerate(self.results) if result.state != "not read"}
        names = [name, *(known for result in self.results for known in result.names)]
        keys = [post.ref.key for result in self.results for post in result.issues if "-" in post.ref.key]
        self._parser = ReferenceParser(names, keys)
        self._index = IssueIndex(self._parser)
        for at, result in enumerate(self.results):
            self._index.add(at, result)

    def forge_facts(self, repo: Repository, tip: str) -> ForgeFacts:
        """For the `MiningRequest`. Call it before `link`, whose look-ups add pull requests."""
        history = read_history(repo, tip) if self._index.has_merged_pulls else {}
        rebased_from = {}
        merged_as = {}
        for oid, commit in history.items():
            number = self.rebased_from(commit)
            if number:
                rebased_from[oid] = number
            pulls = self._index.merged_as(oid)
            if pulls:
                merged_as[oid] = tuple(ref.number for ref in pulls)
        return ForgeFacts(rebased_from=rebased_from, merged_as=merged_as, licence=self.licence)

    def rebased_from(self, commit: Commit) -> str | None:
        """The number of the pull request that this commit was rebased or fast-forwarded from."""
        pulls = [pull for pull, theirs in self._index.copies(commit) if _rebased(commit, pull, theirs)]
        nearest = min(pulls, key=lambda pull: abs(pull.merged_at - commit.committer.at), default=None)
        return nearest.ref.number if nearest else None

    def link(self, changes: Sequence[ChangeToLink]) -> list[LinkResult]:
        asked: set[IssueRef] = set()
        # A look-up may return a pull request, which names more issues.
        while wanted := dict.fromkeys(ref for change in changes for ref in self._wanted(change) if ref not in asked):
            asked.update(wanted)
            for at, source in self._readable.items():
                refs = [ref for ref in wanted if not self._index.holds(at, ref)]
                if refs:
                    self.look_ups.append(source.look_up(refs))
                    self._index.add(at, self.look_ups[-1])
        return [self._linked(change) for change in changes]

    def _wanted(self, change: ChangeToLink) -> Iterator[IssueRef]:
        own = self._own_pull(change)
        if own:
            yield own.ref
        for named in self._named(change, own):
            yield named.ref
            yield from (inherited.ref for inherited in self._inherited(named))

    def _own_pull(self, change: ChangeToLink) -> _NamedIssue | None:
        """The pull request that landed the change. The sources need not have it."""
        last = change.commits[-1]
        # Inside a merge lie the merge commits of other pull requests, which only give dates.
        for commit in [last] if last.is_merge else reversed(change.commits):
            refs = self._index.merged_as(commit.oid)
            if refs:
                ref = min(refs, key=lambda ref: ref.number != change.number)
                return _NamedIssue(ref, f"merge commit {commit.oid[:12]}")
        number = change.number or self.rebased_from(last)
        if not number:
            return None
        found_by = f"number of {last.oid[:12]}" if change.number else f"rebased commit {last.oid[:12]}"
        merge_request = IssueRef(key=f"!{number}")
        if self._index.posts(merge_request) and (not change.number or merge_request.key in last.message):
            return _NamedIssue(merge_request, found_by)
        return _NamedIssue(IssueRef(key=number), found_by)

    def _named(self, change: ChangeToLink, own: _NamedIssue | None) -> list[_NamedIssue]:
        """The posts that the change names as its own, except for the pull request that landed it."""
        named: dict[IssueRef, _NamedIssue] = {}
        for issue in self._namings(change, own):
            ref = self._parser.normal(issue.ref)
            if own is None or ref != own.ref or self._is_issue(change, ref):
                named.setdefault(ref, issue._replace(ref=ref))
        return list(named.values())

    def _namings(self, change: ChangeToLink, own: _NamedIssue | None) -> Iterator[_NamedIssue]:
        """Every place that names a post of the change, the most certain first."""
        pulls = [indexed.post for indexed in self._index.pulls(own.ref)] if own else []
        commits = [*reversed(change.commits), *change.pull_commits]
        fixes = [commit.oid for commit in commits]
        if own:
            fixes.insert(0, f"#{own.ref.number}")
        for pull in pulls:
            yield from _by_tracker(pull)
        for fix, indexed in self._index.fixed_by(fixes):
            yield _NamedIssue(indexed.ref, f"{indexed.source}, which says that {fix[:12]} fixed it")
        for pull in pulls:
            yield from _by_keywords(self._parser, pull)
        for commit in commits:
            for ref in self._parser.closed(_prose(commit)):
                yield _NamedIssue(ref, f"closing keyword in {commit.oid[:12]}")
        for commit in commits:
            for ref in self._parser.in_subject(_prose(commit).partition("\n")[0]):
                yield _NamedIssue(ref, f"subject of {commit.oid[:12]}")
        for pull in pulls:
            for ref in self._parser.in_subject(pull.titles[-1].text or ""):
                yield _NamedIssue(ref, f"title of pull request {pull.ref}")
        if own and self._index.posts(own.ref) and not calls_it_a_pull_request(commits[0].message, own.ref.key):
            yield own
        for path, text in change.changelog.items():
            for ref in self._parser.in_fragment_name(path):
                yield _NamedIssue(ref, f"name of {storable(path)}", issue_only=True)
            for ref in self._parser.in_changelog(text, own.ref.key if own else None):
                yield _NamedIssue(ref, f"entry in {storable(path)}", issue_only=True)
        branch = merge_markers.merged_branch(commits[0])
        for ref in self._parser.in_branch_name(branch or ""):
            yield _NamedIssue(ref, f"name of the branch {branch}", issue_only=True)

    def _is_issue(self, change: ChangeToLink, ref: IssueRef) -> bool:
        """Whether the number that git took for the pull request's is an issue's."""
        if self._index.posts(ref):
            return not self._index.pulls(ref)
        last = change.commits[-1]
        return not merge_markers.lands_pull_request(last) and ref in self._parser.closed(last.message)

    def _linked(self, change: ChangeToLink) -> LinkResult:
        own = self._own_pull(change)
        pulls = self._index.pulls(own.ref) if own else []
        found = _LinkCollector()
        if own:
            for indexed in pulls:
                found.add(indexed, own.found_by)
        issues = []
        for named in self._named(change, own):
            for issue in (named, *self._inherited(named)):
                self._add(issue, found)
            posts = self._index.posts(named.ref)
            if posts and not self._index.pulls(named.ref):
                issues.append(posts[0].post)
        self._add_pulls_sharing_commits(change, found)
        unread = list(found.unread.values())
        tracking = Tracking(
            state=self._state(change, own, unread),
            sources=tuple(dict.fromkeys(self.results[at].source for at in self._readable)),
            links=tuple(found.links.values()),
            unread=tuple(unread),
        )
        merged = next((indexed.post for indexed in pulls if isinstance(indexed.post, PullRequest)), None)
        return LinkResult(tracking, list(found.dates), merged, issues)

    def _add(self, named: _NamedIssue, found: _LinkCollector) -> None:
        posts = self._index.posts(named.ref)
        if not posts:
            found.add_unread(self._missing(named.ref))
        for indexed in posts:
            if indexed.post.kind == "issue" or not named.issue_only:
                found.add(indexed, named.found_by)

    def _inherited(self, named: _NamedIssue) -> Iterator[_NamedIssue]:
        """The issues of a named pull request. A backport or a second attempt is as old as the original's issues."""
        if named.issue_only:
            return
        # In another repository's pull request, a bare number belongs to that repository.
        home = named.ref.repo
        parser = ReferenceParser([home]) if home else self._parser
        for _, _, pull in self._index.pulls(named.ref):
            for issue in _by_tracker(pull):
                yield issue._replace(ref=self._parser.normal(issue.ref))
            for issue in _by_keywords(parser, pull):
                yield issue._replace(ref=self._parser.normal(IssueRef(repo=issue.ref.repo or home, key=issue.ref.key)))

    def _add_pulls_sharing_commits(self, change: ChangeToLink, found: _LinkCollector) -> None:
        """Another pull request may carry a whole release, so only the commits that it shares give dates."""
        for commit in (*change.commits, *change.pull_commits):
            merged = [(ref, None) for ref in self._index.merged_as(commit.oid)]
            shared = [(self._parser.normal(pull.ref), [theirs]) for pull, theirs in self._index.copies(commit)]
            for ref, commits in (*merged, *shared):
                for indexed in self._index.pulls(ref):
                    found.add(indexed, f"shared commit {commit.oid[:12]}", commits)

    def _missing(self, ref: IssueRef) -> UnreadIssue:
        why = "was not looked up" if self._readable else "was not read, because no GitHub token or issue file was given"
        return self._index.missing(ref) or UnreadIssue(ref=ref, why=why, for_good=False)

    def _state(
        self, change: ChangeToLink, own: _NamedIssue | None, unread: Sequence[UnreadIssue]
    ) -> Literal["complete", "partial", "not read"]:
        if not self._readable:
            return "not read"
        covered = all(self.results[at].covers(change.landed_at) for at in self._readable)
        if own and not self._index.posts(own.ref):
            # A file of issues alone is not expected to have the pull request, but a list of pull requests is.
            lists_pulls = any(result.pull_requests or result.fetched_at for result in self.results)
            if lists_pulls or not self._missing(own.ref).for_good:
                return "partial"
        return "complete" if covered and not unread else "partial"


def _rebased(commit: Commit, pull: PullRequest, theirs: PullCommit) -> bool:
    """Whether `commit` is the rebased or fast-forwarded form of `theirs`, which is a commit of the pull request."""
    if commit.is_merge or (merge_markers.number(commit) == pull.ref.number and commit.subject != theirs.subject):
        return False
    if commit.oid == theirs.oid:  # it landed untouched: by a merge commit, unless the head itself landed
        return any(own.oid == pull.merge_commit for own in pull.commits)
    if commit.oid == pull.merge_commit:  # a rebase ends with the last commit, and a squash borrows from the first
        kept = [own for own in pull.commits if not own.subject.startswith("Merge ")]
        return theirs in kept[-1:]
    return abs(commit.committer.at - pull.merged_at) <= _AT_MERGE


def _by_tracker(pull: Post) -> Iterator[_NamedIssue]:
    for ref in pull.closes if isinstance(pull, PullRequest) else ():
        yield _NamedIssue(ref, f"closing link of pull request {pull.ref}")


def _by_keywords(parser: ReferenceParser, pull: Post) -> Iterator[_NamedIssue]:
    """A forge makes no closing link from a title, or for a pull request that is not aimed at the default branch."""
    merged = pull.as_of(pull.merged_at) if isinstance(pull, PullRequest) else ()
    for text in filter(None, dict.fromkeys((*merged, pull.titles[-1].text, pull.bodies[-1].text))):
        yield from (_NamedIssue(ref, f"closing keyword in pull request {pull.ref}") for ref in parser.closed(text))


def _prose(commit: Commit) -> str:
    """The message without a first line that only names branches. A forge puts the title after that line."""
    return commit.message if merge_markers.merged_branch(commit) is None else commit.body
