"""A GitHub on loopback that really executes GraphQL.

    with FakeGitHub() as hub:
        repo = hub.repo("acme/project", licence="MIT")
        issue = repo.issue(1, "It crashes", "Call it twice.", at="2026-01-02")
        repo.pull(2, "Fix the crash", merged="2026-01-05", merge_commit=sha, closes=[issue])
        issue.edit("2026-01-06", "The cause was ...")
        hub.fail(Reply(502), after=3)

Put `hub.env` into the environment, and set `github = "acme/project"`. A time without a zone is in UTC.
"""

import json
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import graphql

_PAGING = "first: Int, after: String"
_POST = f"""
  id: ID!  number: Int!  title: String!  body: String!  repository: Repository!
  createdAt: DateTime!  updatedAt: DateTime!  lastEditedAt: DateTime  includesCreatedEdit: Boolean!
  labels({_PAGING}): LabelConnection
  userContentEdits({_PAGING}): UserContentEditConnection
"""
_LISTED = ("Issue", "PullRequest", "Label", "UserContentEdit", "PullRequestCommit")
SCHEMA = graphql.build_schema(
    f"""
scalar DateTime
scalar GitObjectID
interface Node {{ id: ID! }}
type Query {{ repository(owner: String!, name: String!): Repository  node(id: ID!): Node }}
type Repository {{
  nameWithOwner: String!  isFork: Boolean!  parent: Repository  licenseInfo: License
  issueOrPullRequest(number: Int!): IssueOrPullRequest
  pullRequests({_PAGING}, states: [PullRequestState!], orderBy: IssueOrder): PullRequestConnection!
}}
type Issue implements Node {{
  {_POST}
  timelineItems({_PAGING}, itemTypes: [IssueTimelineItemsItemType!]): IssueTimelineItemsConnection!
}}
type PullRequest implements Node {{
  {_POST}
  merged: Boolean!  mergedAt: DateTime  mergeCommit: Commit
  commits({_PAGING}): PullRequestCommitConnection!
  closingIssuesReferences({_PAGING}): IssueConnection
  timelineItems({_PAGING}, itemTypes: [PullRequestTimelineItemsItemType!]): PullRequestTimelineItemsConnection!
}}
type Commit {{
  oid: GitObjectID!  message: String!  authoredDate: DateTime!  committedDate: DateTime!  repository: Repository!
}}
type PullRequestCommit {{ commit: Commit! }}
type License {{ spdxId: String }}
type Label {{ name: String! }}
type UserContentEdit {{ editedAt: DateTime!  deletedAt: DateTime  diff: String }}
type RenamedTitleEvent {{ createdAt: DateTime!  previousTitle: String!  currentTitle: String! }}
type ClosedEvent {{ createdAt: DateTime!  closer: Closer }}
type PageInfo {{ hasNextPage: Boolean!  endCursor: String }}
union Closer = Commit | PullRequest
union IssueOrPullRequest = Issue | PullRequest
union IssueTimelineItems = ClosedEvent | RenamedTitleEvent
union PullRequestTimelineItems = ClosedEvent | RenamedTitleEvent
enum IssueTimelineItemsItemType {{ CLOSED_EVENT RENAMED_TITLE_EVENT }}
enum PullRequestTimelineItemsItemType {{ CLOSED_EVENT RENAMED_TITLE_EVENT }}
enum PullRequestState {{ MERGED OPEN }}
enum IssueOrderField {{ CREATED_AT UPDATED_AT }}
enum OrderDirection {{ ASC DESC }}
input IssueOrder {{ field: IssueOrderField!  direction: OrderDirection! }}
"""
    + "\n".join(
        f"type {kind}Connection {{ nodes: [{kind}]  pageInfo: PageInfo!  totalCount: Int! }}"
        for kind in (*_LISTED, "IssueTimelineItems", "PullRequestTimelineItems")
    )
)


def stamp(moment):
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Refused(Exception):
    """Becomes a null and an entry in `errors`."""

    def __init__(self, kind, message):
        super().__init__(message)
        self.kind = kind


def _page(items, first, after, *, total=None, cursors=None):
    """With `cursors`, which descend, a cursor names a place in the order, as GitHub's do, and not a count."""
    if not 1 <= first <= 100:
        raise Refused("EXCESSIVE_PAGINATION", f"Requesting {first} records exceeds the limit of 100.")
    if cursors is None:
        cursors, start = [str(i + 1) for i in range(len(items))], int(after or 0)
    else:
        start = sum(cursor >= after for cursor in cursors) if after else 0
    end = min(start + first, len(items))
    info = {"hasNextPage": end < len(items), "endCursor": cursors[end - 1] if end > start else None}
    return {"nodes": items[start:end], "totalCount": total or len(items), "pageInfo": info}


class Post:
    """An issue or a pull request. `fields` holds what GraphQL gives, and a test may change any of it."""

    def __init__(self, repo, kind, number, title, body, at, labels):
        self.repo, self.number, self.labels = repo, number, list(labels)
        self.edits, self.events, self.commits, self.closes = [], [], [], []
        self.refusal = None
        self.fields = {
            "__typename": kind,
            "id": f"{repo.name}#{number}",
            "number": number,
            "title": title,
            "body": body,
            "createdAt": stamp(at),
            "updatedAt": stamp(at),
            "lastEditedAt": None,
            "includesCreatedEdit": False,
            "repository": repo.fields,
            "labels": lambda _, first, after=None: _page([{"name": name} for name in self.labels], first, after),
            "userContentEdits": lambda _, first, after=None: _page(self.edits[::-1], first, after),
            "closingIssuesReferences": self._closes,
            "timelineItems": self._timeline,
            # GitHub lists 250 commits at most.
            "commits": lambda _, first, after=None: _page(self.commits[:250], first, after, total=len(self.commits)),
        }
        repo.posts[number] = repo.hub.nodes[self.fields["id"]] = self

    def touch(self, at):
        self.fields["updatedAt"] = max(self.fields["updatedAt"], stamp(at))
        return self

    def edit(self, at, body):
        if not self.edits:
            self.edits.append({"editedAt": self.fields["createdAt"], "diff": self.fields["body"]})
        self.edits.append({"editedAt": stamp(at), "diff": body})
        self.fields.update(body=body, lastEditedAt=stamp(at), includesCreatedEdit=True)
        return self.touch(at)

    def delete_revision(self, index):
        """0 is the text as it was posted."""
        self.edits[index].update(diff=None, deletedAt=self.fields["updatedAt"])
        return self

    def rename(self, at, title):
        titles = {"previousTitle": self.fields["title"], "currentTitle": title}
        self.events.append({"__typename": "RenamedTitleEvent", "createdAt": stamp(at), **titles})
        self.fields["title"] = title
        return self.touch(at)

    def close(self, at, by=None):
        """`by` is a pull request, or the hash of a commit of this repository."""
        commit = {"__typename": "Commit", "oid": by, "repository": self.repo.fields}
        closer = by.fields if isinstance(by, Post) else by and commit
        self.events.append({"__typename": "ClosedEvent", "createdAt": stamp(at), "closer": closer})
        return self.touch(at)

    def delete(self):
        del self.repo.posts[self.number]

    def forbid(self):
        self.refusal = Refused("FORBIDDEN", "Resource not accessible by personal access token")

    def node(self):
        return self.refusal or self.repo.refusal or self.fields

    def _closes(self, _, first, after=None):
        return _page([issue.node() for issue in self.closes if issue.number in issue.repo.posts], first, after)

    def _timeline(self, _, first, itemTypes, after=None):
        kinds = [kind.title().replace("_", "") for kind in itemTypes]
        events = [event for event in self.events if event is None or event["__typename"] in kinds]
        # As on GitHub, the count ignores the filter.
        return _page(events, first, after, total=len(self.events) + 3)


class Repository:
    def __init__(self, hub, name, licence, fork_of):
        self.hub, self.name, self.posts, self.refusal = hub, name, {}, None
        self.fields = {
            "nameWithOwner": name,
            "licenseInfo": licence and {"spdxId": licence},
            "isFork": bool(fork_of),
            "parent": fork_of and {"nameWithOwner": fork_of},
            "pullRequests": self._pulls,
            "issueOrPullRequest": self._post,
        }

    def issue(self, number, title="A fault", body="It fails.", *, at="2026-01-02", labels=()):
        return Post(self, "Issue", number, title, body, at, labels)

    def pull(
        self, number, title="A fix", body="", *, merged, at=None, merge_commit=None, commits=(), closes=(), labels=()
    ):
        """`merged` is None for an open one. A commit is (hash, message, author date), and may add a committer date."""
        pull = Post(self, "PullRequest", number, title, body, at or merged, labels)
        pull.fields.update(merged=bool(merged), mergedAt=merged and stamp(merged))
        pull.fields["mergeCommit"] = merge_commit and {"oid": merge_commit}
        for oid, message, *dates in commits:
            when = {"authoredDate": stamp(dates[0]), "committedDate": stamp(dates[-1])}
            pull.commits.append({"commit": {"oid": oid, "message": message, **when}})
        pull.closes = list(closes)
        for issue in closes if merged else ():
            issue.close(merged, by=pull)
        return pull.touch(merged or at)

    def rename(self, name):
        """The old name goes on working."""
        self.fields["nameWithOwner"] = name
        self.hub.repos[name.lower()] = self

    def hide(self):
        self.refusal = Refused("NOT_FOUND", f"Could not resolve to a Repository with the name '{self.name}'.")

    def _post(self, _, number):
        if number not in self.posts:
            raise Refused("NOT_FOUND", f"Could not resolve to an issue or pull request with the number of {number}.")
        return self.posts[number].node()

    def _pulls(self, _, first, states, orderBy, after=None):
        assert orderBy["direction"] == "DESC"
        date = {"UPDATED_AT": "updatedAt", "CREATED_AT": "createdAt"}[orderBy["field"]]
        pulls = {
            f"{post.fields[date]} {post.number:010}": post.node()
            for post in self.posts.values()
            if "merged" in post.fields and ("MERGED" if post.fields["merged"] else "OPEN") in states
        }
        cursors = sorted(pulls, reverse=True)
        return _page([pulls[cursor] for cursor in cursors], first, after, cursors=cursors)


@dataclass
class Reply:
    status: int = 200
    body: object = ""
    """Bytes and text are sent as they are, and anything else as JSON."""
    headers: dict = field(default_factory=dict)
    cut_short: bool = False


@dataclass
class Request:
    name: str
    """The query's own name: Merged, Posts or More."""
    query: str
    variables: dict
    headers: dict


@cache
def _parsed(query):
    document = graphql.parse(query)
    return document, graphql.validate(SCHEMA, document)


class FakeGitHub:
    def __init__(self, token="ghp_" + "s3cret" * 6):
        self.token, self.repos, self.nodes, self.requests = token, {}, {}, []
        self.intercept = lambda request: None
        """Called with each request. If it returns a Reply, that is sent in place of the answer."""
        self._failures = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/api/graphql"
        self.env = {"GITHUB_GRAPHQL_URL": self.url, "GITHUB_TOKEN": token}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def repo(self, name, *, licence=None, fork_of=None):
        self.repos[name.lower()] = Repository(self, name, licence, fork_of)
        return self.repos[name.lower()]

    def fail(self, reply, *, after=0, times=1):
        """Answers `after` more requests, then sends `reply` for the next `times`."""
        start = len(self.requests) + after
        self._failures[range(start, start + times)] = reply

    def recover(self):
        self._failures.clear()
        self.intercept = lambda request: None

    def answer(self, request):
        """What a healthy GitHub replies."""
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return Reply(401, {"message": "Bad credentials"})
        document, errors = _parsed(request.query)
        if errors:
            return Reply(body={"errors": [error.formatted for error in errors]})
        root = {"repository": self._repository, "node": lambda _, id: self.nodes[id].node()}
        result = graphql.execute_sync(SCHEMA, document, root, variable_values=request.variables)
        errors = [
            {**error.formatted, "type": getattr(error.original_error, "kind", None)} for error in result.errors or ()
        ]
        return Reply(body={"data": result.data, **({"errors": errors} if errors else {})})

    def _repository(self, _, owner, name):
        if repo := self.repos.get(f"{owner}/{name}".lower()):
            return repo.refusal or repo.fields
        raise Refused("NOT_FOUND", f"Could not resolve to a Repository with the name '{owner}/{name}'.")

    def _reply(self, path, request):
        index = len(self.requests)
        self.requests.append(request)
        if path != "/api/graphql":
            return Reply(404, {"message": "Not Found"})
        failure = next((reply for turns, reply in self._failures.items() if index in turns), None)
        return failure or self.intercept(request) or self.answer(request)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        name = sent["query"].split()[1].partition("(")[0]
        reply = self.server.hub._reply(self.path, Request(name, sent["query"], sent["variables"], dict(self.headers)))
        body = reply.body if isinstance(reply.body, bytes | str) else json.dumps(reply.body)
        body = body.encode() if isinstance(body, str) else body
        self.send_response_only(reply.status)
        for header, value in {"Content-Length": len(body), **reply.headers}.items():
            self.send_header(header, str(value))
        try:
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if reply.cut_short else body)
        except ConnectionError:
            pass  # The client has refused the rest.
