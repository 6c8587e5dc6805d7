"""The shapes of GitHub's answers. A field that may be null must still be there: a wrong answer is not an empty one."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from freshbench.model.record import Instant

T = TypeVar("T")
REPO_NAME = r"[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+"
Oid = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class Shape(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class Error(Shape):
    message: str = ""
    type: str | None = None
    path: list[str | int] | None = None

    @property
    def is_refusal(self) -> bool:
        """Asking again would give the same."""
        return self.type in ("NOT_FOUND", "FORBIDDEN", "INSUFFICIENT_SCOPES")


class Reply(Shape):
    data: dict[str, Any] | None = None
    errors: list[Error] | None = None
    message: str = ""

    def errors_in(self, field: str) -> list[Error]:
        return [error for error in self.errors or () if error.path and error.path[0] == field]


class PageInfo(Shape):
    has_next_page: bool
    end_cursor: str | None


class Page(Shape, Generic[T]):
    total_count: int
    page_info: PageInfo
    nodes: list[T | None]
    """None for one that the token may not read."""

    @property
    def readable(self) -> list[T]:
        return [node for node in self.nodes if node is not None]


class Named(Shape):
    name_with_owner: Annotated[str, Field(pattern=f"^{REPO_NAME}$")]


class Licence(Shape):
    spdx_id: str | None


class Repository(Named):
    is_fork: bool
    parent: Named | None
    license_info: Licence | None


class Closed(Shape):
    number: int
    updated_at: Instant
    repository: Named


class Merged(Shape):
    id: str
    number: int
    updated_at: Instant
    merged_at: Instant
    closes: Page[Closed] | None


class Label(Shape):
    name: str


class Edit(Shape):
    edited_at: Instant
    deleted_at: Instant | None
    diff: str | None


class Rename(Shape):
    created_at: Instant
    previous_title: str
    current_title: str


class Closer(Shape):
    """A commit, a pull request, or a project, which has none of these."""

    oid: Oid | None = None
    number: int | None = None
    repository: Named | None = None


class Closing(Shape):
    closer: Closer | None


class GitObject(Shape):
    oid: Oid


class Commit(GitObject):
    message: str
    authored_date: Instant
    committed_date: Instant


class CommitNode(Shape):
    commit: Commit


class Text(Shape):
    id: str
    title: str
    body: str
    created_at: Instant
    updated_at: Instant
    last_edited_at: Instant | None
    includes_created_edit: bool
    labels: Page[Label] | None
    edits: Page[Edit] | None
    renames: Page[Rename]


class Issue(Text):
    kind: Literal["Issue"] = Field(alias="__typename")
    closings: Page[Closing]


class Pull(Text):
    kind: Literal["PullRequest"] = Field(alias="__typename")
    merged: bool
    merge_commit: GitObject | None
    commits: Page[CommitNode]


class Found(Shape):
    issue_or_pull_request: Annotated[Issue | Pull, Field(discriminator="kind")] | None
