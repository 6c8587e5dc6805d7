"""Following a cursor to the end of a list, but never round in circles."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from freshbench.mine.tracker.github.failures import Outage
from freshbench.mine.tracker.github.replies import Page

T = TypeVar("T")

# A list that changes while it is read can repeat a page, but not again and again.
_IDLE_PAGES = 3


def pages(first: Page[T], following: Callable[[str], Page[T]], most: int) -> Iterator[Page[T]]:
    page, idle, count = first, 0, 0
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
