"""Splits an export of issues into entries, whichever tracker's JSON wrapping or CSV layout it has."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from freshbench.formats.rows import FileRow, RowFormat, column_key, parse_rows, quoted
from freshbench.mine.issues.file_fields import BODY, CREATED, ID, NUMBER, SHAPE, TITLE, URL, IssueRow
from freshbench.model.errors import InputError

_WRAPPERS = {"issues", "items", "pullrequests", "mergerequests", "nodes", "edges", "node", "values", "results"}
_WRAPPERS |= {"data", "repository", "records"}
_REQUIRED_COLUMNS = (*NUMBER, *URL, *ID), (*CREATED, "date")
_FORMAT = RowFormat(SHAPE, limit_mb=100, csv_columns=(*_REQUIRED_COLUMNS, TITLE, BODY))
_MARKUP = re.compile(r"[\s\ufeff]*<(?:!doctype|html|\?xml)", re.IGNORECASE)


class Entries(NamedTuple):
    entries: list[IssueRow]
    total: int = 0
    """How many entries the tracker has in all, if the file says so."""
    goes_on: bool = False
    """Whether the file's last page says that another page follows."""


def read_entries(text: str, name: str) -> Entries:
    if _MARKUP.match(text):
        raise InputError(f"{name} is a web page or XML.", "Export the issues as JSON, JSON Lines or CSV.")
    total = 0
    goes_on = False

    def unwrap(page: Any) -> Iterator[Any]:
        nonlocal total, goes_on
        goes_on = _has_next_page(page)
        stated = page.get("total_count", page.get("total")) if isinstance(page, dict) else None
        if type(stated) is int:
            total = max(total, stated)
        return _issues_in(page)

    entries = [_entry(row) for row in parse_rows(text, name, _FORMAT, unwrap)]
    if not entries:
        raise InputError(f"{name} holds no issue.", SHAPE)
    return Entries(entries, total, goes_on)


def _has_next_page(page: Any) -> bool:
    """Reads the marks of GraphQL and Jira. `gh api --paginate --slurp` gives a list of pages."""
    match page:
        case [*_, last]:
            return _has_next_page(last)
        case {"pageInfo": {"hasNextPage": True}} | {"isLast": False}:
            return True
        case dict():
            return any(_has_next_page(inner) for key, inner in page.items() if column_key(key) in _WRAPPERS)
    return False


def _issues_in(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _issues_in(item)
        return
    fields = {column_key(key): inner for key, inner in value.items()} if isinstance(value, dict) else {}
    if all(not fields.keys().isdisjoint(names) for names in _REQUIRED_COLUMNS):
        yield value
        return
    # The "repository" of an issue that lacks its date is a field, and not a wrapper.
    wrappers = _WRAPPERS - {"repository"} if len(fields) > 1 else _WRAPPERS
    inside = [inner for key, inner in fields.items() if key in wrappers and isinstance(inner, list | dict)]
    yield from _issues_in(inside) if inside else [value]


def _entry(row: FileRow) -> IssueRow:
    cells = list(zip(row.names, row.values, strict=True))
    item = dict(cells)
    error = item.get("message") or item.get("errors") or item.get("errorMessages")
    if row.is_json and error and len(item) <= 4:
        cause = f"{row.place} is a tracker's error, and not an issue: {quoted(error)}."
        raise InputError(cause, "Export the issues again.")
    if isinstance(item.get("fields"), dict):  # Jira keeps everything but the key there.
        cells += item["fields"].items()
    return IssueRow.of(row.place, cells)
