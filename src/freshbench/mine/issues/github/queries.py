"""The GraphQL queries that are sent to GitHub. Names, numbers and cursors are always passed as variables."""

from collections.abc import Sequence
from typing import NamedTuple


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
