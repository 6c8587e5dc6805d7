"""Reads what names things in an entry: its own key, what fixed it and what it closes."""

import re
from collections.abc import Iterator
from typing import Any

from freshbench.formats.rows import column_key, quoted
from freshbench.mine.tracker import columns
from freshbench.mine.tracker.columns import Cell, Entry
from freshbench.mine.tracker.spelling import KEY, Address, address
from freshbench.model.tracker import Ref

_KEY = re.compile(
    rf"(?:(?P<repo>[\w.-]+(?:/[\w.-]+)+)(?=#)|gh-(?=\d))?#? ?0*(?P<number>[1-9]\d{{0,8}})(?:[.,]00?)?|(?P<key>{KEY})",
    re.IGNORECASE | re.ASCII,
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[,'\s]\d{3})+")
_HASH = re.compile(r"(?:https?://\S+/commits?/)?([0-9a-f]{7,40})/?", re.IGNORECASE)
_FILLER = re.compile(r"(?<![^\s,;])(?:(?:pr|mr|commit|and)\b:?|pr(?=\d))", re.IGNORECASE)
_NOTHING = re.compile(r"-+|[\u2013\u2014?]|n/?a|#n/a|none|null|nan|no|false|tbd", re.IGNORECASE)


def is_nothing(cell: Cell) -> bool:
    return cell.is_empty or _NOTHING.fullmatch(str(cell.value).strip()) is not None


def own_address(entry: Entry) -> Address | None:
    return next(filter(None, (address(str(cell.value)) for cell in entry.filled(*columns.URL))), None)


def own_ref(entry: Entry, remedy: str) -> Ref | None:
    """A tracker's `id` is often its database's, so the number or the address comes first."""
    url = own_address(entry)
    cell = entry.first(*columns.NUMBER)
    if url and (cell is None or url.key.startswith("!")):
        return Ref(repo=url.repo, key=url.key)
    if cell is None and not entry.has(*columns.NUMBER):
        cell = entry.first(*columns.ID)
    if cell is None:
        return None
    if not (ref := _ref(cell.value)):
        raise entry.fault(cell, f"{quoted(cell.value)} is neither a number nor a key such as PROJ-12.", remedy)
    if entry.has("sourcebranch") and not entry.has("headrefname") and entry.has("iid", "mrid"):
        return Ref(repo=ref.repo, key=f"!{ref.key}")
    return Ref(repo=url.repo, key=ref.key) if url and ref.key.isdigit() else ref


def listed(value: Any) -> list[Any]:
    """GraphQL puts a list under "nodes"."""
    if isinstance(value, dict) and "nodes" in value:
        value = value["nodes"]
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def linked(entry: Entry, column: str) -> Iterator[Ref]:
    """The references in one of GitHub's lists of them."""
    for cell in entry.filled(column):
        for item in listed(cell.value):
            ref = (_ref(item.get("url")) or _numbered(item)) if isinstance(item, dict) else _ref(item)
            if ref is None:
                raise entry.fault(
                    cell, f"{quoted(item)} has no number, or no valid repository.", "Export the file again."
                )
            yield ref


def fixes(entry: Entry) -> Iterator[Ref | str]:
    """Pull requests, and the hashes of commits."""
    yield from linked(entry, "closedbypullrequestsreferences")
    for cell in entry.filled(*columns.FIX_COMMIT, *columns.FIX_PULL, *columns.FIX_EITHER):
        column = column_key(cell.name)
        text = "" if is_nothing(cell) else " ".join(map(str, listed(cell.value)))
        for word in re.findall(r"[^\s,;]+", _FILLER.sub(" ", text)):
            commit = None if column in columns.FIX_PULL else _HASH.fullmatch(word)
            pull = None if column in columns.FIX_COMMIT else _ref(word.removeprefix("!"))
            if commit:
                yield commit[1].lower()
            elif pull and "-" not in pull.key:
                yield pull
            else:
                remedy = "Give a commit as 7 or more digits of its hash, and a pull request as #12."
                raise entry.fault(cell, f"{quoted(word)} does not name what fixed the issue.", remedy)


def _numbered(item: dict[str, Any]) -> Ref | None:
    match item:
        case {"number": number, "repository": {"name": name, "owner": {"login": owner}}}:
            return _ref(f"{owner}/{name}#{number}")
        case {"number": number, "repository": {"nameWithOwner": name}}:
            return _ref(f"{name}#{number}")
    return _ref(item.get("number"))


def _ref(value: Any) -> Ref | None:
    text = str(value)[:500].strip()
    if url := address(text):
        return Ref(repo=url.repo, key=url.key)
    match = _KEY.fullmatch(re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text)
    if not match:
        return None
    return Ref(repo=(match["repo"] or "").lower(), key=match["number"] or match["key"].upper())
