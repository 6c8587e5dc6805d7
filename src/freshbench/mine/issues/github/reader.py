"""Fetches issues and pull requests from GitHub into the cache, following every list to its last page."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from freshbench.mine.issues.github import queries
from freshbench.mine.issues.github.cache import CachedPost, RepoInfo, ResponseCache
from freshbench.mine.issues.github.client import (
    LEAVE_OUT,
    BadReply,
    Clock,
    GraphQLClient,
    Outage,
    PageSize,
    UnreadablePost,
)
from freshbench.mine.issues.github.replies import (
    GraphQLError,
    GraphQLReply,
    IssueNode,
    LookupNode,
    MergedPullNode,
    Page,
    PullNode,
    RepositoryNode,
    commit_of,
    post_of,
)
from freshbench.model.errors import InputError
from freshbench.model.tracker import IssueRef

T = TypeVar("T")
_Answer = tuple[IssueNode | PullNode | None, list[GraphQLError]]

MOST_ITEMS = 10_000
"""The most items of one kind, such as edits, that are read from one issue or pull request."""
_MOST_UNREADABLE = 3
# A list that changes while it is read can repeat a page, but not again and again.
_IDLE_PAGES = 3


class GitHubReader:
    def __init__(
        self,
        client: GraphQLClient,
        repo: str,
        cache: ResponseCache,
        clock: Clock,
        on_repo_info: Callable[[RepoInfo], None],
    ) -> None:
        self.client = client
        self.cache = cache
        self.clock = clock
        self.about = cache.about()
        self.fetched: set[IssueRef] = set()
        self.unreadable: dict[IssueRef, str] = {}
        """The posts on which the server fails, each with the failure in words."""
        self._repo = repo
        self._on_repo_info = on_repo_info
        self._pulls = PageSize(queries.PULLS_A_PAGE)
        self._posts = PageSize(queries.POSTS_A_PAGE)
        self._items = PageSize(queries.ITEMS_A_PAGE)

    def merged(self, after: str | None) -> Page[MergedPullNode]:
        """One page of the merged pull requests, the most recently updated first."""

        def read(reply: GraphQLReply) -> Page[MergedPullNode]:
            return Page[MergedPullNode].model_validate(self._repository(reply).get("pullRequests"))

        return self.client.ask(partial(queries.merged_pulls, self._repo, after), read, self._pulls)

    def whole(self, kind: str, node_id: str, part: str, first: Page[T]) -> Page[T]:
        """One list of an issue or a pull request, such as its labels, with all of its further pages."""

        def read(reply: GraphQLReply) -> Page[T]:
            self._check(reply.errors_in("node"), of_one_post=True)
            node = (reply.data or {}).get("node")
            if not isinstance(node, dict) or node.get(part) is None:
                raise BadReply("withheld the rest of a list", of_one_post=True)
            return first.model_validate(node[part])

        def following(after: str) -> Page[T]:
            return self.client.ask(partial(queries.more, kind, node_id, part, after), read, self._items)

        nodes = [node for page in pages(first, following, MOST_ITEMS) for node in page.nodes]
        return first.model_copy(update={"nodes": nodes})

    def fetch(self, refs: Iterable[IssueRef]) -> None:
        left = [ref for ref in dict.fromkeys(refs) if ref not in self.unreadable]
        while left:
            try:
                answers = self.client.ask(partial(self._query, left), partial(self._answers, left), self._posts)
            except UnreadablePost as failure:
                self._skip(left.pop(0), failure)
                continue
            for ref, answer in zip(left, answers, strict=False):
                try:
                    self.cache.save(self._entry(ref, *answer))
                    self.fetched.add(ref)
                except UnreadablePost as failure:
                    self._skip(ref, failure)
            del left[: len(answers)]

    def _skip(self, ref: IssueRef, failure: UnreadablePost) -> None:
        self.unreadable[ref] = f"{ref} could not be read. {failure}"
        if len(self.unreadable) >= _MOST_UNREADABLE:
            raise failure

    def _query(self, refs: Sequence[IssueRef], size: int) -> queries.Query:
        return queries.posts(self._repo, [(ref.repo or self._repo, int(ref.key)) for ref in refs[:size]])

    def _answers(self, refs: Sequence[IssueRef], reply: GraphQLReply) -> list[_Answer]:
        self._repository(reply)
        return [self._answer(reply, f"post{i}") for i in range(min(len(refs), self._posts.value))]

    def _answer(self, reply: GraphQLReply, field: str) -> _Answer:
        errors = reply.errors_in(field)
        found = (reply.data or {}).get(field)
        self._check(errors, of_one_post=True)
        try:
            node = None if found is None else LookupNode.model_validate(found).issue_or_pull_request
        except (ValueError, OverflowError):
            raise BadReply("sent JSON of the wrong shape", of_one_post=True) from None
        if node is None and not errors:
            raise BadReply("left out a post and gave no reason", of_one_post=True)
        return node, errors

    def _entry(self, ref: IssueRef, node: IssueNode | PullNode | None, refusals: list[GraphQLError]) -> CachedPost:
        now = self.clock.now()
        if node is None:
            why = "was deleted or moved, or the token may not read it"
            if refusals[0].type != "NOT_FOUND":
                why = f"may not be read with this token ({self.client.quote(refusals[0].message)})"
            before = self.cache.entry(ref)
            created_at = (before.post or before).created_at if before else None
            return CachedPost(ref=ref, fetched_at=now, why_missing=why, created_at=created_at)
        for part in queries.PARTS[node.kind]:
            first = getattr(node, part)
            if first:
                setattr(node, part, self.whole(node.kind, node.id, part, first))
        post = post_of(node, ref, self.about.names)
        entry = CachedPost(ref=ref, fetched_at=now, updated_at=None if refusals else node.updated_at, post=post)
        if isinstance(node, IssueNode):
            return entry
        commits = tuple(commit_of(each.commit) for each in node.commits.readable)
        return entry.model_copy(
            update={
                "merged": node.merged,
                "merge_commit": node.merge_commit.oid if node.merge_commit else None,
                "commits": commits,
                "unlisted_commits": max(0, node.commits.total_count - len(commits)),
            }
        )

    def _check(self, errors: Iterable[GraphQLError], *, of_one_post: bool = False) -> None:
        """Raise on a temporary error, whose null must not be taken for something that does not exist."""
        fault = next((error for error in errors if not error.is_refusal), None)
        if fault:
            words = self.client.quote(fault.message)
            raise BadReply(f"failed on a part of the query ({words})", too_large=True, of_one_post=of_one_post)

    def _repository(self, reply: GraphQLReply) -> dict[str, Any]:
        errors = reply.errors_in("repository")
        data = (reply.data or {}).get("repository")
        self._check(errors)
        host = self.client.address.host
        origin = self.client.token.origin
        if data is None and errors and errors[0].type == "NOT_FOUND":
            raise InputError(
                f"{host} has no repository {self._repo}, or the token from {origin} may not see it.",
                f'Give a token that may read it, or its name there as `github = "owner/name"`, {LEAVE_OUT}',
            )
        if data is None and errors:
            words = self.client.quote(errors[0].message)
            raise self.client.refusal(f"The token from {origin} may not read {self._repo} ({words}).")
        repository = RepositoryNode.model_validate(data)
        licence = repository.license_info.spdx_id if repository.license_info else None
        about = RepoInfo(
            names=tuple(dict.fromkeys((self._repo, repository.name_with_owner.lower()))),
            licence=None if licence == "NOASSERTION" else licence,
            fork=repository.is_fork,
            parent=repository.parent.name_with_owner if repository.parent else None,
        )
        if about != self.about:
            self.about = about
            self.cache.save(about)
        self._on_repo_info(about)
        return dict(data or {})


def pages(first: Page[T], following: Callable[[str], Page[T]], most: int) -> Iterator[Page[T]]:
    """Follow a cursor to the end of a list of at most `most` nodes, and never in circles."""
    page = first
    idle = 0
    count = 0
    cursors: set[str] = set()
    seen: set[int] = set()
    while True:
        yield page
        if not page.page_info.has_next_page:
            return
        nodes = {hash(repr(node)) for node in page.nodes}
        idle = idle + 1 if nodes <= seen else 0
        seen |= nodes
        count += len(page.nodes)
        cursor = page.page_info.end_cursor
        if cursor is None or cursor in cursors or idle == _IDLE_PAGES:
            raise Outage("GitHub's cursor does not advance, so a list could not be read to its end.")
        if count >= most:
            raise Outage(f"A list at GitHub is over the limit of {most:,} entries.", "Try a later cutoff.")
        cursors.add(cursor)
        page = following(cursor)
