"""Splits a file into entries: JSON in its various wrappings, JSON Lines, or a sheet."""

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from freshbench.mine.tracker.columns import BODY, CREATED, ID, NUMBER, SHAPE, TITLE, URL, Entry, plain, quoted
from freshbench.model.errors import InputError

_WRAPPERS = {"issues", "items", "pullrequests", "mergerequests", "nodes", "edges", "node", "values", "results"}
_WRAPPERS |= {"data", "repository", "records"}
_KINDS = ((*NUMBER, *URL, *ID), (*CREATED, "date"), TITLE, BODY)
_SPACE = re.compile(r"[\s\ufeff]*")
_HEADER_WITHIN = 20
_HEADER_CHARACTERS = 1_000_000
_AGAIN = "If the file was cut short, export it again."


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
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) is not value and found[key] != value:
                raise InputError(f"{name}, from line {line}: an object gives {quoted(key)} twice.", "Keep one of them.")
        return found

    decoder = json.JSONDecoder(object_pairs_hook=unique)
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
            raise InputError(f"{place}: not JSON ({error.msg}).", f"Correct it there. {_AGAIN}") from None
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
    # One body may be longer than the module's limit; the file's own limit has been checked.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    skipped, separator = _header(io.StringIO(text[:_HEADER_CHARACTERS], newline=None).readlines(), name)
    lines = io.StringIO(text, newline=None).readlines()
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True, strict=True)
    header: list[str] = []
    while True:
        place = f"{name}, line {skipped + reader.line_num + 1}"
        try:
            if (row := next(reader, None)) is None:
                return
        except csv.Error:
            remedy = f'Put the cell in quotes, and write each quote inside it as "". {_AGAIN}'
            raise InputError(f"{place}: a quoted cell does not end properly.", remedy) from None
        header = header or row
        if not "".join(row).strip() or [cell.strip("\ufeff") for cell in row] == header or row is header:
            continue
        if "".join(row[len(header) :]).strip():
            remedy = f"Put a cell that holds {separator!r} in quotes."
            raise InputError(f"{place} has {len(row)} cells, and the header has {len(header)}.", remedy)
        if len(row) < len(header) and skipped + reader.line_num == len(lines) and not lines[-1].endswith("\n"):
            raise InputError(f"{place} stops after {len(row)} of {len(header)} cells.", f"Complete it. {_AGAIN}")
        yield Entry.of(place, list(zip(header, [*row, *[""] * len(header)], strict=False)))


def _header(lines: list[str], name: str) -> tuple[int, str]:
    """The line and the separator that give the most names that we know. A title may stand above it."""

    def known(at: int, separator: str) -> int:
        names = {plain(cell) for cell in lines[at][:100_000].split(separator)}
        return sum(not names.isdisjoint(kind) for kind in _KINDS)

    choices = [(at, separator) for at in range(min(len(lines), _HEADER_WITHIN)) for separator in ",;\t|"]
    best = next((choice for choice in choices if known(*choice) > 2), None) or max(choices, key=lambda c: known(*c))
    if known(*best) < 2:
        raise InputError(f"{name} is not JSON, and none of its first lines is a header that names its columns.", SHAPE)
    return best
