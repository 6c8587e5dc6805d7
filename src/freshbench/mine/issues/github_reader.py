"""Fetches the merged pull requests and other posts from GitHub into the cache, following every list to its end."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from freshbench.mine.issues import github_schema as schema
from freshbench.mine.issues.github_cache import CachedPost, MergedPull, RepoInfo, ResponseCache
from freshbench.mine.issues.github_client import (
    LEAVE_OUT,
    BadReply,
    GraphQLClient,
    Outage,
    PageSize,
    UnreadablePost,
)
from freshbench.mine.issues.github_schema import GraphQLReply, IssueNode, MergedPullNode, Page, PullNode
from freshbench.model.errors import InputError
from freshbench.model.tracker import IssueRef

T = TypeVar("T")
_Answer = tuple[IssueNode | PullNode | None, list[schema.GraphQLError]]

PULLS_A_PAGE = 100
POSTS_A_PAGE = 25
ITEMS_A_PAGE = 100
MOST_PULLS = 200_000
_MOST_PASSES = 6
MOST_ITEMS = 10_000
"""The most items of one kind, such as edits, that are read from one issue or pull request."""
_MOST_UNREADABLE = 3
# A list that changes while it is read can repeat a page, but not again and again.
_IDLE_PAGES = 3


class GitHubReader:
    def __init__(self, client: GraphQLClient, repo: str, cache: ResponseCache) -> None:
        self.client = client
        self.cache = cache
        self.about = cache.about()
        self.fetched: set[IssueRef] = set()
        self.unreadable: dict[IssueRef, str] = {}
        """The posts on which the server fails, each with the failure in words."""
        self._repo = repo
        self._announced = False
        self._pulls = PageSize(PULLS_A_PAGE)
        self._posts = PageSize(POSTS_A_PAGE)
        self._items = PageSize(ITEMS_A_PAGE)

    def merged(self, after: str | None) -> Page[MergedPullNode]:
        """One page of the merged pull requests, the most recently updated first."""

        def read(reply: GraphQLReply) -> Page[MergedPullNode]:
            return Page[MergedPullNode].model_validate(self._repository(reply).get("pullRequests"))

        return self.client.ask(partial(schema.merged_pulls_query, self._repo, after), read, self._pulls)

    def whole(self, kind: str, node_id: str, part: str, first: Page[T]) -> Page[T]:
        """One list of an issue or a pull request, such as its labels, with all of its further pages."""

        def read(reply: GraphQLReply) -> Page[T]:
            self._check(reply.errors_in("node"), of_one_post=True)
            node = (reply.data or {}).get("node")
            if not isinstance(node, dict) or node.get(part) is None:
                raise BadReply("withheld the rest of a list", of_one_post=True)
            return first.model_validate(node[part])

        def following(after: str) -> Page[T]:
            return self.client.ask(partial(schema.next_page_query, kind, node_id, part, after), read, self._items)

        nodes = [node for page in _pages(first, following, MOST_ITEMS) for node in page.nodes]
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

    def _query(self, refs: Sequence[IssueRef], size: int) -> schema.Query:
        return schema.posts_query(self._repo, [(ref.repo or self._repo, int(ref.key)) for ref in refs[:size]])

    def _answers(self, refs: Sequence[IssueRef], reply: GraphQLReply) -> list[_Answer]:
        self._repository(reply)
        return [self._answer(reply, f"post{i}") for i in range(min(len(refs), self._posts.value))]

    def _answer(self, reply: GraphQLReply, field: str) -> _Answer:
        errors = reply.errors_in(field)
        found = (reply.data or {}).get(field)
        self._check(errors, of_one_post=True)
        try:
            node = None if found is None else schema.LookupNode.model_validate(found).issue_or_pull_request
        except (ValueError, OverflowError):
            raise BadReply("sent JSON of the wrong shape", of_one_post=True) from None
        if node is None and not errors:
            raise BadReply("left out a post and gave no reason", of_one_post=True)
        return node, errors

    def _entry(
        self, ref: IssueRef, node: IssueNode | PullNode | None, refusals: list[schema.GraphQLError]
    ) -> CachedPost:
        now = self.client.clock.now()
        if node is None:
            why = "was deleted or moved, or the token may not read it"
            if refusals[0].type != "NOT_FOUND":
                why = f"may not be read with this token ({self.client.quote(refusals[0].message)})"
            before = self.cache.entry(ref)
            created_at = (before.post or before).created_at if before else None
            return CachedPost(ref=ref, fetched_at=now, why_missing=why, created_at=created_at)
        for part in schema.PARTS[node.kind]:
            first = getattr(node, part)
            if first:
                setattr(node, part, self.whole(node.kind, node.id, part, first))
        post = schema.post_of(node, ref, self.about.names)
        entry = CachedPost(ref=ref, fetched_at=now, updated_at=None if refusals else node.updated_at, post=post)
        if isinstance(node, IssueNode):
            return entry
        commits = tuple(schema.commit_of(each.commit) for each in node.commits.readable)
        merge = {"merged": node.merged, "merge_commit": node.merge_commit.oid if node.merge_commit else None}
        unlisted = max(0, node.commits.total_count - len(commits))
        return entry.model_copy(update={**merge, "commits": commits, "unlisted_commits": unlisted})

    def _check(self, errors: Iterable[schema.GraphQLError], *, of_one_post: bool = False) -> None:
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
        repository = schema.RepositoryNode.model_validate(data)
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
        self._announce(about)
        return dict(data or {})

    def _announce(self, about: RepoInfo) -> None:
        if self._announced:
            return
        self._announced = True
        if len(about.names) > 1:
            self.client.say(f"{self._repo} is now called {about.names[-1]} on GitHub. Both names are recognised.")
        if about.fork:
            self.client.say(
                f"{self._repo} is a fork, so its pull requests and issues are probably upstream. To read those,"
                f' set `github = "{about.parent or "owner/name"}"` for it in freshbench.toml.'
            )


def _pages(first: Page[T], following: Callable[[str], Page[T]], most: int) -> Iterator[Page[T]]:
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


class MergedPullScan:
    """Lists every pull request that was merged since a date.

    GitHub cannot order by the date of merging, but a merge is an update: so the list is read from the latest update
    down to that date. A pull request that is updated meanwhile jumps to the top, past the cursor. So the top is read
    again, down to what was newest in the last pass, until a pass takes a single page, which nothing can jump past.
    """

    def __init__(self, reader: GitHubReader, since: datetime) -> None:
        self._reader = reader
        self._cache = reader.cache
        self._since = since
        self._listings = self._cache.listings()
        self._before = self._listings.rows()
        self._rows: dict[IssueRef, MergedPull] = {}
        self._seen: set[int] = set()

    def run(self) -> None:
        floor = self._since
        expected = 0
        withheld = False
        previous = None
        for _ in range(_MOST_PASSES):
            start = self._reader.client.clock.now()
            top = self._reader.merged(None)
            for page in _pages(top, self._reader.merged, MOST_PULLS):
                self._take(page.readable)
                withheld |= None in page.nodes
                if page.readable and page.readable[-1].updated_at < floor:
                    break
            else:
                expected = top.total_count
            # After a bulk edit a whole page can share one date. Then an unchanged top shows that nothing jumped.
            if page is top or top == previous:
                break
            floor = max([floor, *(pull.updated_at for pull in top.readable)])
            previous = top
        else:
            raise Outage("Pull requests were updated faster than they could be read, so some may be missing.")
        if withheld:
            raise Outage("GitHub withheld some of the merged pull requests.", "Try a token that may read more.")
        if len(self._seen) < expected:
            raise Outage(f"GitHub counts {expected:,} merged pull requests, but listed only {len(self._seen):,}.")
        self._cache.save(self._listings.finished(self._rows.values(), self._since, start))

    def _take(self, pulls: list[MergedPullNode]) -> None:
        self._seen.update(pull.number for pull in pulls)
        listed = [self._row(pull) for pull in pulls if pull.merged_at >= self._since]
        if not listed:
            return
        self._listings = self._listings.begun((row for row, _ in listed), self._since, self._reader.client.clock.now())
        self._cache.save(self._listings)
        self._reader.fetch(
            ref for row, dates in listed for ref in (row.ref, *row.closes) if self._is_stale(ref, dates.get(ref))
        )
        for row, dates in listed:
            # A link that has gone was either undone, or its issue was deleted. A deleted issue was still public.
            closes = tuple(ref for ref in row.closes if ref in dates or self._is_gone(ref))
            self._rows[row.ref] = row.model_copy(update={"closes": closes})

    def _row(self, pull: MergedPullNode) -> tuple[MergedPull, dict[IssueRef, datetime]]:
        """The pull request with its present and former links, and the last update of each post that it names."""
        ref = IssueRef(key=str(pull.number))
        links = self._reader.whole("PullRequest", pull.id, "closes", pull.closes) if pull.closes else None
        issues = links.readable if links else []
        dates = {
            schema.ref_in(each.repository, each.number, self._reader.about.names): each.updated_at for each in issues
        }
        closes = dict.fromkeys((*dates, *(self._before[ref].closes if ref in self._before else ())))
        hidden = links is None or len(issues) < max(links.total_count, len(links.nodes))
        row = MergedPull(ref=ref, merged_at=pull.merged_at, closes=tuple(closes), closes_hidden=hidden)
        return row, {**dates, ref: pull.updated_at}

    def _is_stale(self, ref: IssueRef, updated_at: datetime | None) -> bool:
        entry = self._cache.entry(ref)
        return entry is None or updated_at is None or entry.updated_at != updated_at

    def _is_gone(self, ref: IssueRef) -> bool:
        entry = self._cache.entry(ref)
        return entry is None or entry.post is None or ref in self._reader.unreadable
