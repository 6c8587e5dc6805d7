"""Validates GitHub's replies, and turns them into posts with the history of their titles and bodies.

A field that may be null must still be present, so that a wrong reply is never taken for an empty one. If an edit
history is in doubt, an early text counts as unknown, and a later text never stands in for it.
"""

import re
from collections.abc import Collection
from datetime import timedelta
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from freshbench.model.record import Instant
from freshbench.model.tracker import IssueRef, Post, PullCommit, Revision

T = TypeVar("T")
REPO_NAME = r"[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+"
# A post and its first revision are separate rows, so their times can fall either side of a second.
_SAME_MOMENT = timedelta(seconds=1)


def _inner(key: str) -> BeforeValidator:
    """Reads one field of an object in place of the object. The ellipsis is valid for no type."""
    return BeforeValidator(lambda node: node.get(key, ...) if isinstance(node, dict) else node)


Oid = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
RepoName = Annotated[str, Field(pattern=f"^{REPO_NAME}$"), _inner("nameWithOwner")]


class _Node(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class GraphQLError(_Node):
    message: str = ""
    type: str | None = None
    path: list[str | int] | None = None

    @property
    def is_refusal(self) -> bool:
        """Whether asking again would give the same error."""
        return self.type in ("NOT_FOUND", "FORBIDDEN", "INSUFFICIENT_SCOPES")


class GraphQLReply(_Node):
    data: dict[str, Any] | None = None
    errors: list[GraphQLError] | None = None
    message: str = ""


class PageInfo(_Node):
    has_next_page: bool
    end_cursor: str | None


class Page(_Node, Generic[T]):
    total_count: int
    page_info: PageInfo
    nodes: list[T | None]
    """None for a node that the token may not read."""

    @property
    def readable(self) -> list[T]:
        return [node for node in self.nodes if node is not None]


class RepositoryNode(_Node):
    name_with_owner: RepoName
    is_fork: bool
    parent: RepoName | None
    license_info: Annotated[str | None, _inner("spdxId")]


class ClosedIssueNode(_Node):
    number: int
    updated_at: Instant
    repository: RepoName


class MergedPullNode(_Node):
    id: str
    number: int
    updated_at: Instant
    merged_at: Instant
    closes: Page[ClosedIssueNode] | None


class EditNode(_Node):
    edited_at: Instant
    deleted_at: Instant | None
    diff: str | None


class RenameNode(_Node):
    created_at: Instant
    previous_title: str
    current_title: str


class CloserNode(_Node):
    """What closed an issue: a commit, a pull request, or a project, which has none of these fields."""

    oid: Oid | None = None
    number: int | None = None
    repository: RepoName | None = None


class CommitNode(_Node):
    oid: Oid
    message: str
    authored_date: Instant
    committed_date: Instant


class PostNode(_Node):
    id: str
    title: str
    body: str
    created_at: Instant
    updated_at: Instant
    last_edited_at: Instant | None
    includes_created_edit: bool
    labels: Page[Annotated[str, _inner("name")]] | None
    edits: Page[EditNode] | None
    renames: Page[RenameNode]


class IssueNode(PostNode):
    kind: Literal["Issue"] = Field(alias="__typename")
    closings: Page[Annotated[CloserNode | None, _inner("closer")]]


class PullNode(PostNode):
    kind: Literal["PullRequest"] = Field(alias="__typename")
    merged: bool
    merge_commit: Annotated[Oid, _inner("oid")] | None
    commits: Page[Annotated[CommitNode, _inner("commit")]]


class LookupNode(_Node):
    issue_or_pull_request: Annotated[IssueNode | PullNode, Field(discriminator="kind")] | None


def post_of(node: IssueNode | PullNode, ref: IssueRef, names: Collection[str]) -> Post:
    """`names` are the mined repository's. Only a fix in that repository is recorded."""
    closers = filter(None, node.closings.nodes if isinstance(node, IssueNode) else ())
    own = [closer for closer in closers if (closer.repository or "").lower() in names]
    fixes = (f"#{closer.number}" if closer.number else closer.oid for closer in own)
    return Post(
        ref=ref,
        kind="issue" if isinstance(node, IssueNode) else "pull request",
        created_at=node.created_at,
        titles=_titles(node),
        bodies=_bodies(node),
        labels=tuple(dict.fromkeys(node.labels.readable)) if node.labels else (),
        fixed_by=tuple(dict.fromkeys(filter(None, fixes))),
    )


def commit_of(commit: CommitNode) -> PullCommit:
    # GitHub's own headline is cut at about 70 characters. This is git's subject.
    paragraph = re.split(r"\n\s*\n", commit.message.strip(), maxsplit=1)[0]
    subject = " ".join(line.rstrip() for line in paragraph.split("\n"))
    return PullCommit(
        oid=commit.oid, subject=subject, authored_at=commit.authored_date, committed_at=commit.committed_date
    )


def _titles(node: PostNode) -> tuple[Revision, ...]:
    renames = sorted(node.renames.readable, key=lambda rename: rename.created_at)
    later = [Revision(at=max(rename.created_at, node.created_at), text=rename.current_title) for rename in renames]
    if len(renames) < len(node.renames.nodes):
        today = Revision(at=max(node.updated_at, node.created_at, *(each.at for each in later)), text=node.title)
        return (Revision(at=node.created_at, text=None), *later, today)
    return (Revision(at=node.created_at, text=renames[0].previous_title if renames else node.title), *later)


def _bodies(node: PostNode) -> tuple[Revision, ...]:
    """The revisions of a post's body.

    The schema calls `diff` a summary. In practice it is the whole text after the edit, the newest comes first, and the
    oldest is the text as posted. GitHub promises none of that, so each part is checked before it is relied on.
    """
    if node.last_edited_at is None and not (node.edits and node.edits.nodes):
        return (Revision(at=node.created_at, text=node.body),)
    edits = sorted(node.edits.readable[::-1] if node.edits else [], key=lambda edit: edit.edited_at)
    known = [
        Revision(at=max(edit.edited_at, node.created_at), text=None if edit.deleted_at else edit.diff) for edit in edits
    ]
    unknown = Revision(at=node.created_at, text=None)
    if not known or known[-1].text is None or _lines(known[-1].text) != _lines(node.body):
        last = max(node.last_edited_at or node.updated_at, node.created_at, *(each.at for each in known))
        return (unknown, Revision(at=last, text=node.body))
    if node.includes_created_edit and len(known) > 1 and known[0].at - node.created_at <= _SAME_MOMENT:
        return (Revision(at=node.created_at, text=known[0].text), *known[1:])
    return (unknown, *known)


def _lines(text: str) -> str:
    return text.replace("\r\n", "\n").strip()
