"""GitHub's GraphQL queries, and the parsing of its replies into posts with the history of their titles and bodies.

Names, numbers and cursors are always passed as variables. In a reply, a field that may be null must still be present,
so that a wrong reply is never taken for an empty one. If an edit history is in doubt, an early text counts as unknown,
and a later text never stands in for it.
"""

import re
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from freshbench.model.record import Instant
from freshbench.model.tracker import IssueRef, Post, PullCommit, Revision

T = TypeVar("T")
REPO_NAME = r"[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+"
Oid = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
# A post and its first revision are separate rows, so their times can fall either side of a second.
_SAME_MOMENT = timedelta(seconds=1)


class Query(NamedTuple):
    text: str
    variables: dict[str, str | int | None]


class _Connection(NamedTuple):
    field: str
    arguments: str
    first: int
    """How many nodes come with the issue or pull request itself. The rest need further queries."""
    node: str


_HOME = "repository { nameWithOwner }"
_CONNECTIONS = {
    "closes": _Connection("closingIssuesReferences", "", 10, f"number updatedAt {_HOME}"),
    "labels": _Connection("labels", "", 20, "name"),
    "edits": _Connection("userContentEdits", "", 20, "editedAt deletedAt diff"),
    "commits": _Connection("commits", "", 50, "commit { oid message authoredDate committedDate }"),
    "renames": _Connection(
        "timelineItems",
        ", itemTypes: [RENAMED_TITLE_EVENT]",
        20,
        "... on RenamedTitleEvent { createdAt previousTitle currentTitle }",
    ),
    "closings": _Connection(
        "timelineItems",
        ", itemTypes: [CLOSED_EVENT]",
        10,
        "... on ClosedEvent { createdAt closer { __typename"
        f" ... on Commit {{ oid {_HOME} }} ... on PullRequest {{ number {_HOME} }} }} }}",
    ),
}
PARTS = {
    "Issue": ("labels", "edits", "renames", "closings"),
    "PullRequest": ("labels", "edits", "renames", "commits"),
}

_PAGE = "totalCount pageInfo { hasNextPage endCursor }"
_ABOUT = "nameWithOwner isFork parent { nameWithOwner } licenseInfo { spdxId }"
_POST = "id title body createdAt updatedAt lastEditedAt includesCreatedEdit"


def merged_pulls_query(repo: str, after: str | None, size: int) -> Query:
    """A page of merged pull requests without their texts. Their dates show which cached posts are stale."""
    text = f"""query Merged($owner: String!, $name: String!, $size: Int!, $after: String) {{
  repository(owner: $owner, name: $name) {{
    {_ABOUT}
    pullRequests(states: [MERGED], first: $size, after: $after, orderBy: {{field: UPDATED_AT, direction: DESC}}) {{
      {_PAGE}
      nodes {{ id number updatedAt mergedAt {_part("closes")} }}
    }}
  }}
}}"""
    return Query(text, {**_named(repo), "size": size, "after": after})


def posts_query(repo: str, wanted: Sequence[tuple[str, int]]) -> Query:
    """`wanted` holds each post's repository and number. The answers are called `post0`, `post1` and so on."""
    variables = _named(repo)
    declared = ""
    fields = ""
    for i, (home, number) in enumerate(wanted):
        variables |= {**_named(home, str(i)), f"number{i}": number}
        declared += f", $owner{i}: String!, $name{i}: String!, $number{i}: Int!"
        fields += (
            f"  post{i}: repository(owner: $owner{i}, name: $name{i})"
            f" {{ issueOrPullRequest(number: $number{i}) {{ ...Post }} }}\n"
        )
    text = f"""query Posts($owner: String!, $name: String!{declared}) {{
  repository(owner: $owner, name: $name) {{ {_ABOUT} }}
{fields}}}
fragment Post on IssueOrPullRequest {{
  __typename
  ... on Issue {{ {_POST} {" ".join(map(_part, PARTS["Issue"]))} }}
  ... on PullRequest {{ {_POST} merged mergeCommit {{ oid }} {" ".join(map(_part, PARTS["PullRequest"]))} }}
}}"""
    return Query(text, variables)


def next_page_query(kind: str, node_id: str, part: str, after: str | None, size: int) -> Query:
    """A further page of one part of an issue or a pull request."""
    text = f"""query More($id: ID!, $size: Int!, $after: String) {{
  node(id: $id) {{ ... on {kind} {{ {_part(part, "first: $size, after: $after")} }} }}
}}"""
    return Query(text, {"id": node_id, "size": size, "after": after})


def _part(name: str, paging: str = "") -> str:
    field, arguments, first, node = _CONNECTIONS[name]
    return f"{name}: {field}({paging or f'first: {first}'}{arguments}) {{ {_PAGE} nodes {{ {node} }} }}"


def _named(repo: str, suffix: str = "") -> dict[str, str | int | None]:
    owner, _, name = repo.partition("/")
    return {f"owner{suffix}": owner, f"name{suffix}": name}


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

    def errors_in(self, field: str) -> list[GraphQLError]:
        return [error for error in self.errors or () if error.path and error.path[0] == field]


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


class RepoNameNode(_Node):
    name_with_owner: Annotated[str, Field(pattern=f"^{REPO_NAME}$")]


class LicenceNode(_Node):
    spdx_id: str | None


class RepositoryNode(RepoNameNode):
    is_fork: bool
    parent: RepoNameNode | None
    license_info: LicenceNode | None


class ClosedIssueNode(_Node):
    number: int
    updated_at: Instant
    repository: RepoNameNode


class MergedPullNode(_Node):
    id: str
    number: int
    updated_at: Instant
    merged_at: Instant
    closes: Page[ClosedIssueNode] | None


class LabelNode(_Node):
    name: str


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
    repository: RepoNameNode | None = None


class ClosedEventNode(_Node):
    closer: CloserNode | None


class GitObject(_Node):
    oid: Oid


class CommitNode(GitObject):
    message: str
    authored_date: Instant
    committed_date: Instant


class PullCommitNode(_Node):
    commit: CommitNode


class PostNode(_Node):
    id: str
    title: str
    body: str
    created_at: Instant
    updated_at: Instant
    last_edited_at: Instant | None
    includes_created_edit: bool
    labels: Page[LabelNode] | None
    edits: Page[EditNode] | None
    renames: Page[RenameNode]


class IssueNode(PostNode):
    kind: Literal["Issue"] = Field(alias="__typename")
    closings: Page[ClosedEventNode]


class PullNode(PostNode):
    kind: Literal["PullRequest"] = Field(alias="__typename")
    merged: bool
    merge_commit: GitObject | None
    commits: Page[PullCommitNode]


class LookupNode(_Node):
    issue_or_pull_request: Annotated[IssueNode | PullNode, Field(discriminator="kind")] | None


def ref_in(repository: RepoNameNode, number: int, names: Collection[str]) -> IssueRef:
    name = repository.name_with_owner.lower()
    return IssueRef(repo="" if name in names else name, key=str(number))


def post_of(node: IssueNode | PullNode, ref: IssueRef, names: Collection[str]) -> Post:
    closers = [event.closer for event in node.closings.readable] if isinstance(node, IssueNode) else []
    return Post(
        ref=ref,
        kind="issue" if isinstance(node, IssueNode) else "pull request",
        created_at=node.created_at,
        titles=_titles(node),
        bodies=_bodies(node),
        labels=tuple(dict.fromkeys(label.name for label in node.labels.readable)) if node.labels else (),
        fixed_by=tuple(dict.fromkeys(filter(None, (_fix(closer, names) for closer in closers)))),
    )


def commit_of(commit: CommitNode) -> PullCommit:
    # GitHub's own headline is cut at about 70 characters. This is git's subject.
    paragraph = re.split(r"\n\s*\n", commit.message.strip(), maxsplit=1)[0]
    subject = " ".join(line.rstrip() for line in paragraph.split("\n"))
    return PullCommit(
        oid=commit.oid, subject=subject, authored_at=commit.authored_date, committed_at=commit.committed_date
    )


def _fix(closer: CloserNode | None, names: Collection[str]) -> str | None:
    if not (closer and closer.repository and closer.repository.name_with_owner.lower() in names):
        return None
    return f"#{closer.number}" if closer.number else closer.oid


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
