"""Issues and pull requests, as any tracker gives them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Literal, Protocol

from pydantic import Field

from freshbench.model.record import Instant, Record, Value


class IssueRef(Value):
    """Names an issue or a pull request."""

    repo: str = ""
    """`owner/name` in lower case; empty for the mined repository, under any name that it has had."""
    key: str
    """A number such as "12", or a tracker's key in upper case, such as "PROJ-12"."""

    def __str__(self) -> str:
        return f"{self.repo}#{self.key}" if self.key.isdigit() else self.key


class Revision(Value):
    at: Instant
    text: str | None
    """None where this revision was deleted, or the tracker does not give it."""


class Post(Value):
    """An issue, or the part of a pull request that is like one."""

    ref: IssueRef
    kind: Literal["issue", "pull request"] = "issue"
    created_at: Instant
    titles: tuple[Revision, ...]
    """Oldest first; the first is dated `created_at`. So are `bodies`."""
    bodies: tuple[Revision, ...]
    edits_known: bool = True
    """False where the tracker gives only today's text, which may have been edited after the fix."""
    labels: tuple[str, ...] = ()
    fixed_by: tuple[str, ...] = ()
    """What the tracker says closed it: "#12" for a pull request of the mined repository, or a commit's hash."""

    def as_of(self, moment: datetime) -> tuple[str | None, str | None]:
        """The title and body at that time; for an earlier time, the first ones."""
        return _as_of(self.titles, moment), _as_of(self.bodies, moment)


def _as_of(revisions: Sequence[Revision], moment: datetime) -> str | None:
    return next((revision for revision in reversed(revisions) if revision.at <= moment), revisions[0]).text


class PullCommit(Value):
    oid: str
    subject: str
    authored_at: Instant
    committed_at: Instant


class PullRequest(Post):
    kind: Literal["pull request"] = "pull request"
    merged_at: Instant
    merge_commit: str | None
    commits: tuple[PullCommit, ...] = ()
    closes: tuple[IssueRef, ...] = ()
    """The tracker's own closing links. Their posts are among the harvest's `issues`."""


class UnreadIssue(Value):
    ref: IssueRef
    why: str
    """Words that follow the name, such as "was deleted, or the token may not read it"."""
    for_good: bool
    """The tracker answered that it has none. Otherwise it could not be asked."""
    opened_by: Instant | None = None
    """When a pull request with a later number landed. On GitHub, the issue is older than that."""
    created_at: Instant | None = None
    """Its date, if an earlier build read it before it went."""


class FetchResult(Record):
    """One answer of a tracker."""

    source: str
    """For people: "GitHub", or a file's name without its folder."""
    state: Literal["complete", "partial", "not read"]
    problem: str = ""
    """Why it is not complete, or why it is not new, as a sentence."""
    failed: bool = False
    """It is not read though there was a token and a server, so another run may read it."""
    fetched_at: Instant | None = None
    """What was merged later cannot be in it. None where that is not known."""
    names: tuple[str, ...] = ()
    """The repository's names at this tracker, in lower case: the one asked for, and today's."""
    licence: str | None = None
    pull_requests: tuple[PullRequest, ...] = ()
    issues: tuple[Post, ...] = ()
    missing: tuple[UnreadIssue, ...] = ()

    def covers(self, landed_at: datetime) -> bool:
        return self.state == "complete" and (self.fetched_at is None or landed_at <= self.fetched_at)


class IssueSource(Protocol):
    """A source of issues. Wrong input raises; an outage gives a harvest that says so."""

    def harvest(self, since: datetime) -> FetchResult:
        """All that was merged from `since` on, with the issues that it closes; or all that a file holds."""

    def look_up(self, refs: Collection[IssueRef]) -> FetchResult:
        """Each of `refs` is in the answer's `issues` or `missing`. A number may turn out to be a pull request."""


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
    """A post that belongs to a change."""

    ref: IssueRef
    kind: Literal["issue", "pull request"]
    source: str
    found_by: str
    """In words, such as "closing keyword in 1a2b3c4d5e6f"."""
    created_at: Instant
    labels: tuple[str, ...] = ()


class Tracking(Value):
    """What the trackers said about one change."""

    state: Literal["complete", "partial", "not read"] = "not read"
    """Unless complete, the change may have been public earlier than its dates show."""
    sources: tuple[str, ...] = ()
    links: tuple[IssueLink, ...] = ()
    unread: tuple[UnreadIssue, ...] = ()
    """Issues that the change names as its own, and whose date and text are not known."""
    cut_short: bool = Field(default=False, exclude_if=lambda value: not value)
    """A source that the build was given failed, or gave only a part of what it has."""


Ref = IssueRef  # forward

Missing = UnreadIssue  # forward
