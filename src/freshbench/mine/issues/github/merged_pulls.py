"""Lists every pull request that was merged since a date, and downloads those that changed, with their issues.

GitHub cannot order by the date of merging, but a merge is an update: so the list is read from the latest update down
to that date. A pull request that is updated meanwhile jumps to the top, past the cursor. So the top is read again,
down to what was newest in the last pass, until a pass takes a single page, which nothing can jump past.
"""

from datetime import datetime
from functools import partial

from freshbench.mine.issues.github.cache import MergedPull
from freshbench.mine.issues.github.client import Outage, PageSize
from freshbench.mine.issues.github.download import Downloader, pages
from freshbench.mine.issues.github.queries import merged_pulls_query
from freshbench.mine.issues.github.replies import GraphQLReply, MergedPullNode, Page
from freshbench.model.tracker import IssueRef

PULLS_A_PAGE = 100
MOST_PULLS = 200_000
_MOST_PASSES = 6


class MergedPullScan:
    def __init__(self, downloader: Downloader, since: datetime) -> None:
        self._downloader = downloader
        self._cache = downloader.cache
        self._client = downloader.client
        self._size = PageSize(PULLS_A_PAGE)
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
            start = self._client.now()
            top = self._page(None)
            for page in pages(top, self._page, MOST_PULLS):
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

    def _page(self, after: str | None) -> Page[MergedPullNode]:
        def read(reply: GraphQLReply) -> Page[MergedPullNode]:
            return Page[MergedPullNode].model_validate(self._downloader.repository(reply).get("pullRequests"))

        return self._client.ask(partial(merged_pulls_query, self._cache.repo, after), read, self._size)

    def _take(self, pulls: list[MergedPullNode]) -> None:
        self._seen.update(pull.number for pull in pulls)
        listed = [self._row(pull) for pull in pulls if pull.merged_at >= self._since]
        if not listed:
            return
        self._listings = self._listings.begun((row for row, _ in listed), self._since, self._client.now())
        self._cache.save(self._listings)
        self._downloader.fetch(
            ref for row, dates in listed for ref in (row.ref, *row.closes) if self._is_stale(ref, dates.get(ref))
        )
        for row, dates in listed:
            # A link that has gone was either undone, or its issue was deleted. A deleted issue was still public.
            closes = tuple(ref for ref in row.closes if ref in dates or self._is_gone(ref))
            self._rows[row.ref] = row.model_copy(update={"closes": closes})

    def _row(self, pull: MergedPullNode) -> tuple[MergedPull, dict[IssueRef, datetime]]:
        """The pull request with its present and former links, and the last update of each post that it names."""
        ref = IssueRef(key=str(pull.number))
        links = self._downloader.whole("PullRequest", pull.id, "closes", pull.closes) if pull.closes else None
        issues = links.readable if links else []
        dates = {self._downloader.about.ref(issue.repository, issue.number): issue.updated_at for issue in issues}
        closes = dict.fromkeys((*dates, *(self._before[ref].closes if ref in self._before else ())))
        hidden = links is None or len(issues) < max(links.total_count, len(links.nodes))
        row = MergedPull(ref=ref, merged_at=pull.merged_at, closes=tuple(closes), closes_hidden=hidden)
        return row, {**dates, ref: pull.updated_at}

    def _is_stale(self, ref: IssueRef, updated_at: datetime | None) -> bool:
        entry = self._cache.entry(ref)
        return entry is None or updated_at is None or entry.updated_at != updated_at

    def _is_gone(self, ref: IssueRef) -> bool:
        entry = self._cache.entry(ref)
        return entry is None or entry.post is None or ref in self._downloader.unreadable
