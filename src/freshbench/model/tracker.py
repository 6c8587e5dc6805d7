"""Issues and pull requests as any issue tracker gives them, and their links to a change."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Literal, Protocol

from freshbench.model.record import Instant, Record, Value, omitted_if_empty


class IssueRef(Value):
    """Names an issue or a pull request."""

    repo: str = ""
    """`owner/name` in lower case; empty for the mined repository, under any name that it has had."""
    key: str
    """A number such as "12", or a tracker's key in upper case, such as "PROJ-12"."""

    @property
    def number(self) -> str:
        """The key without the "!" that tells a GitLab merge request from the issue with the same number."""
        return self.key.removeprefix("!")

    def __str__(self) -> str:
        return f"{self.repo}#{self.key}" if self.key.isdigit() else self.key


class Revision(Value):
    """A post's title or body from one moment on."""

    at: Instant
    text: str | None
    """None where this revision was deleted, or the tracker does not give it."""


class Post(Value):
    """An issue, or the part of a pull request that is like an issue: its title, body, labels and dates."""

    ref: IssueRef
    kind: Literal["issue", "pull request"] = "issue"
    created_at: Instant
    titles: tuple[Revision, ...]
    """Oldest first, and the first is dated `created_at`. The same holds for `bodies`."""
    bodies: tuple[Revision, ...]
    edits_known: bool = True
    """False where the tracker gives only today's text, which may have been edited after the fix."""
    labels: tuple[str, ...] = ()
    fixed_by: tuple[str, ...] = ()
    """What the tracker says closed it: "#12" for a pull request of the mined repository, or a commit's hash."""

    def as_of(self, moment: datetime) -> tuple[str | None, str | None]:
        """The title and the body at that time. For a time before the post was created, the first versions."""
        return _as_of(self.titles, moment), _as_of(self.bodies, moment)


def _as_of(revisions: Sequence[Revision], moment: datetime) -> str | None:
    return next((revision for revision in reversed(revisions) if revision.at <= moment), revisions[0]).text


class PullCommit(Value):
    oid: str
    subject: str
    authored_at: Instant
    committed_at: Instant


class PullRequest(Post):
    """A merged pull request."""

    kind: Literal["pull request"] = "pull request"
    merged_at: Instant
    merge_commit: str | None
    commits: tuple[PullCommit, ...] = ()
    closes: tuple[IssueRef, ...] = ()
    """The issues that the tracker says it closes. They are among the `issues` of the same `FetchResult`."""


class UnreadIssue(Value):
    """An issue or a pull request that is named somewhere, but could not be read."""

    ref: IssueRef
    why: str
    """Words that can follow its name, such as "was deleted, or the token may not read it"."""
    for_good: bool
    """True if the source answered that it has no such post, and False if the source could not be asked."""
    opened_by: Instant | None = None
    """When a pull request with a later number landed. On GitHub, the issue is older than that."""
    created_at: Instant | None = None
    """Its creation date, if an earlier build read it before it was deleted."""


class FetchResult(Record):
    """What an issue source returned for one call."""

    source: str
    """The name to show: "GitHub", or a file's name without its folder."""
    state: Literal["complete", "partial", "not read"]
    problem: str = ""
    """A sentence that says why the result is incomplete or out of date."""
    failed: bool = False
    """True if nothing was read although there was a token and a server, so that another run may succeed."""
    fetched_at: Instant | None = None
    """A pull request that was merged later cannot be in the result. None if the time is not known."""
    names: tuple[str, ...] = ()
    """The repository's names at this tracker, in lower case: the name that was asked for, and today's name."""
    licence: str | None = None
    pull_requests: tuple[PullRequest, ...] = ()
    issues: tuple[Post, ...] = ()
    missing: tuple[UnreadIssue, ...] = ()

    def covers(self, landed_at: datetime) -> bool:
        """Whether the result must include the pull request of a change that landed at that time."""
        return self.state == "complete" and (self.fetched_at is None or landed_at <= self.fetched_at)


class IssueSource(Protocol):
    """GitHub or a file of issues. Wrong input raises an error, but an outage gives an incomplete result."""

    def fetch(self, since: datetime) -> FetchResult:
        """The pull requests merged from `since` on, with the issues that they close. A file gives all it holds."""

    def look_up(self, refs: Collection[IssueRef]) -> FetchResult:
        """Each of `refs` is in the result's `issues` or `missing`. A number may turn out to be a pull request."""


class ForgeFacts(Value):
    """The little that mining the git history needs to know from the issue sources."""

    rebased_from: dict[str, str] = {}
    """By commit, the number of the pull request that it was rebased or fast-forwarded from."""
    merged_as: dict[str, tuple[str, ...]] = {}
    """By commit, the numbers of the pull requests that name it as their merge commit."""
    licence: str | None = None

    def pull_numbers(self, commits: Iterable[str]) -> Iterator[str]:
        for commit in commits:
            yield from self.merged_as.get(commit, ())
            if commit in self.rebased_from:
                yield self.rebased_from[commit]


class IssueLink(Value):
    """An issue or a pull request that belongs to a change."""

    ref: IssueRef
    kind: Literal["issue", "pull request"]
    source: str
    found_by: str
    """How the link was found, such as "closing keyword in 1a2b3c4d5e6f"."""
    created_at: Instant
    labels: tuple[str, ...] = ()


class Tracking(Value):
    """What the issue sources said about one change."""

    state: Literal["complete", "partial", "not read"] = "not read"
    """Unless this is complete, the change may have been public earlier than its dates show."""
    sources: tuple[str, ...] = ()
    links: tuple[IssueLink, ...] = ()
    unread: tuple[UnreadIssue, ...] = ()
    """Issues that the change names as its own, and whose date and text are not known."""
    cut_short: bool = omitted_if_empty(False)
    """True if an issue source failed, or returned only a part of what it has."""
