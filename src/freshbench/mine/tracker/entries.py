"""Splits a file into entries: JSON in its various wrappings, JSON Lines, or a sheet."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from freshbench.formats.sheets import AGAIN, plain, quoted, sheet_rows
from freshbench.formats.text import strict_decoder
from freshbench.mine.tracker.columns import BODY, CREATED, ID, NUMBER, SHAPE, TITLE, URL, Entry
from freshbench.model.errors import InputError

_WRAPPERS = {"issues", "items", "pullrequests", "mergerequests", "nodes", "edges", "node", "values", "results"}
_WRAPPERS |= {"data", "repository", "records"}
_KINDS = ((*NUMBER, *URL, *ID), (*CREATED, "date"), TITLE, BODY)
_SPACE = re.compile(r"[\s\ufeff]*")


class Entries(NamedTuple):
    entries: list[Entry]
    total: int = 0
    """How many there are in all, where the file says so."""
    goes_on: bool = False
    """Its last page says that another follows."""


def read_entries(text: str, name: str) -> Entries:
    start = text[_skip(text, 0) :][:100].lower()
    if start.startswith(("<!doctype", "<html", "<?xml")):
        raise InputError(f"{name} is a web page or XML.", "Export the issues as JSON, JSON Lines or CSV.")
    found = _json(text, name) if start.startswith(("[", "{")) else Entries(list(_sheet(text, name)) if start else [])
    if not found.entries:
        raise InputError(f"{name} holds no issue.", SHAPE)
    return found


def _skip(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _json(text: str, name: str) -> Entries:
    decoder = strict_decoder(lambda key: f"{name}, from line {line}: an object gives {quoted(key)} twice.")
    entries: list[Entry] = []
    total, line, counted, at, goes_on = 0, 1, 0, 0, False
    while (at := _skip(text, at)) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        try:
            document, at = decoder.raw_decode(text, at)
            objects = list(_unwrapped(document))
            goes_on = _goes_on(document)
        except json.JSONDecodeError as error:
            place = f"{name}, line {error.lineno}, column {error.colno}"
            raise InputError(f"{place}: not JSON ({error.msg}).", f"Correct it there. {AGAIN}") from None
        except (RecursionError, ValueError):
            raise InputError(f"{name}, line {line}: a value is too deep or too long to read.", SHAPE) from None
        for item in objects:
            place = f"{name}, line {line}" if item is document else f"{name}, entry {len(entries) + 1}"
            entries.append(_entry(place, item))
        if isinstance(document, dict) and type(stated := document.get("total_count", document.get("total"))) is int:
            total = max(total, stated)
    return Entries(entries, total, goes_on)


def _goes_on(page: Any) -> bool:
    """As GraphQL and Jira say it. `gh api --paginate --slurp` gives a list of pages."""
    if isinstance(page, list):
        return bool(page) and _goes_on(page[-1])
    match page:
        case {"pageInfo": {"hasNextPage": True}} | {"isLast": False}:
            return True
        case dict():
            return any(_goes_on(inner) for key, inner in page.items() if plain(key) in _WRAPPERS)
    return False


def _unwrapped(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _unwrapped(item)
        return
    names = {plain(key): inner for key, inner in value.items()} if isinstance(value, dict) else {}
    if all(any(name in names for name in kind) for kind in _KINDS[:2]):
        yield value
        return
    # The "repository" of an issue that lacks its date is a field, and not a wrapper.
    wrappers = _WRAPPERS - {"repository"} if len(names) > 1 else _WRAPPERS
    inside = [inner for key, inner in names.items() if key in wrappers and isinstance(inner, list | dict)]
    yield from _unwrapped(inside) if inside else [value]


def _entry(place: str, item: Any) -> Entry:
    if not isinstance(item, dict):
        raise InputError(f"{place}: {quoted(item)} is not an object.", SHAPE)
    if (error := item.get("message") or item.get("errors") or item.get("errorMessages")) and len(item) <= 4:
        raise InputError(
            f"{place} is a tracker's error, and not an issue: {quoted(error)}.", "Export the issues again."
        )
    fields = item.get("fields")  # where Jira keeps all but the key
    return Entry.of(place, [*item.items(), *(fields.items() if isinstance(fields, dict) else ())])


def _sheet(text: str, name: str) -> Iterator[Entry]:
    for place, header, cells in sheet_rows(text, name, _KINDS, SHAPE):
        yield Entry.of(place, list(zip(header, cells, strict=True)))
