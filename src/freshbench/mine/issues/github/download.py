"""Downloads issues and pull requests from GitHub into the cache, following each of their lists to its end."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from freshbench.mine.issues.github.cache import CachedPost, RepoInfo, ResponseCache
from freshbench.mine.issues.github.client import LEAVE_OUT, BadReply, GraphQLClient, Outage, PageSize, UnreadablePost
from freshbench.mine.issues.github.queries import PARTS, Query, next_page_query, posts_query
from freshbench.mine.issues.github.replies import (
    GraphQLError,
    GraphQLReply,
    IssueNode,
    LookupNode,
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

POSTS_A_PAGE = 25
ITEMS_A_PAGE = 100
MOST_ITEMS = 10_000
"""The most items of one kind, such as edits, that are read from one issue or pull request."""
_MOST_UNREADABLE = 3
# A list that changes while it is read can repeat a page, but not again and again.
_IDLE_PAGES = 3


class Downloader:
    def __init__(self, client: GraphQLClient, cache: ResponseCache) -> None:
        self.client = client
        self.cache = cache
        self.about = cache.about()
        self.fetched: set[IssueRef] = set()
        self.unreadable: dict[IssueRef, str] = {}
        """The posts on which the server fails, each with the failure in words."""
        self._is_about_current = False
        self._posts = PageSize(POSTS_A_PAGE)
        self._items = PageSize(ITEMS_A_PAGE)

    def fetch(self, refs: Iterable[IssueRef]) -> None:
        left = [ref for ref in dict.fromkeys(refs) if ref not in self.unreadable]
        while left:
            try:
                for answer in self.client.ask(partial(self._query, left), partial(self._answers, left), self._posts):
                    self.cache.save(self._entry(left[0], *answer))
                    self.fetched.add(left.pop(0))
            except UnreadablePost as failure:
                ref = left.pop(0)
                self.unreadable[ref] = f"{ref} could not be read. {failure}"
                if len(self.unreadable) >= _MOST_UNREADABLE:
                    raise

    def whole(self, kind: str, node_id: str, part: str, first: Page[T]) -> Page[T]:
        """One list of an issue or a pull request, such as its labels, with all of its further pages."""

        def read(reply: GraphQLReply) -> Page[T]:
            node, _ = self.client.field(reply, "node", of_one_post=True)
            if not isinstance(node, dict) or node.get(part) is None:
                raise BadReply("withheld the rest of a list", of_one_post=True)
            return first.model_validate(node[part])

        def following(after: str) -> Page[T]:
            return self.client.ask(partial(next_page_query, kind, node_id, part, after), read, self._items)

        nodes = [node for page in pages(first, following, MOST_ITEMS) for node in page.nodes]
        return first.model_copy(update={"nodes": nodes})

    def repository(self, reply: GraphQLReply) -> Any:
        """The reply's field for the mined repository. The first reply updates `about`."""
        data, refusals = self.client.field(reply, "repository")
        repo = self.cache.repo
        origin = self.client.token.origin
        if data is None and refusals and refusals[0].type == "NOT_FOUND":
            raise InputError(
                f"{self.client.address.host} has no repository {repo}, or the token from {origin} may not see it.",
                f'Give a token that may read it, or its name there as `github = "owner/name"`, {LEAVE_OUT}',
            )
        if data is None and refusals:
            words = self.client.token.quote(refusals[0].message)
            raise self.client.refusal(f"The token from {origin} may not read {repo} ({words}).")
        node = RepositoryNode.model_validate(data)
        if not self._is_about_current:
            self._update_about(node)
        return data

    def _update_about(self, node: RepositoryNode) -> None:
        repo = self.cache.repo
        name = node.name_with_owner.lower()
        licence = None if node.license_info == "NOASSERTION" else node.license_info
        self.about = RepoInfo(names=tuple(dict.fromkeys((repo, name))), licence=licence)
        self.cache.save(self.about)
        self._is_about_current = True
        if name != repo:
            self.client.say(f"{repo} is now called {name} on GitHub. Both names are recognised.")
        if node.is_fork:
            self.client.say(
                f"{repo} is a fork, so its pull requests and issues are probably upstream. To read those,"
                f' set `github = "{node.parent or "owner/name"}"` for it in freshbench.toml.'
            )

    def _query(self, refs: Sequence[IssueRef], size: int) -> Query:
        return posts_query(self.cache.repo, [(ref.repo or self.cache.repo, int(ref.key)) for ref in refs[:size]])

    def _answers(self, refs: Sequence[IssueRef], reply: GraphQLReply) -> list[_Answer]:
        self.repository(reply)
        answers = []
        for i in range(min(len(refs), self._posts.value)):
            found, refusals = self.client.field(reply, f"post{i}", of_one_post=True)
            try:
                node = None if found is None else LookupNode.model_validate(found).issue_or_pull_request
            except (ValueError, OverflowError):
                raise BadReply("sent JSON of the wrong shape", of_one_post=True) from None
            if node is None and not refusals:
                raise BadReply("left out a post and gave no reason", of_one_post=True)
            answers.append((node, refusals))
        return answers

    def _entry(self, ref: IssueRef, node: IssueNode | PullNode | None, refusals: list[GraphQLError]) -> CachedPost:
        entry = partial(CachedPost, ref=ref, fetched_at=self.client.now())
        if node is None:
            why = "was deleted or moved, or the token may not read it"
            if refusals[0].type != "NOT_FOUND":
                why = f"may not be read with this token ({self.client.token.quote(refusals[0].message)})"
            before = self.cache.entry(ref)
            return entry(why_missing=why, created_at=(before.post or before).created_at if before else None)
        for part in PARTS[node.kind]:
            first = getattr(node, part)
            if first:
                setattr(node, part, self.whole(node.kind, node.id, part, first))
        post = post_of(node, ref, self.about.names)
        entry = partial(entry, updated_at=None if refusals else node.updated_at, post=post)
        if isinstance(node, IssueNode):
            return entry()
        commits = tuple(map(commit_of, node.commits.readable))
        unlisted = max(0, node.commits.total_count - len(commits))
        return entry(merged=node.merged, merge_commit=node.merge_commit, commits=commits, unlisted_commits=unlisted)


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
