"""Reading a sheet however a spreadsheet saved it."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from freshbench.model.errors import InputError, storable

ZONE = re.compile(r"\b(?:utc|gmt)\b(?: ?[-+]\d[\d:]*)?")
AGAIN = "If the file was cut short, export it again."
_HEADER_WITHIN = 20
_HEADER_CHARACTERS = 1_000_000
Kinds = Sequence[Collection[str]]
"""For each column that is expected, its possible names as `plain` writes them."""


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """`Created At (UTC)`, `created_at` and `createdAt` are one name."""
    return re.sub(r"[^a-z0-9#]", "", ZONE.sub("", name.lower().replace("_", " ")))


def quoted(value: object) -> str:
    text = storable(repr(value))
    return text if len(text) <= 60 else f"{text[:59]}…"


def sheet_rows(text: str, name: str, kinds: Kinds, shape: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """The place, the header and the cells of each row. `shape` is the remedy where no header is found."""
    # One cell may be longer than the module's limit; the file's own limit has been checked.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    skipped, separator = _header(io.StringIO(text[:_HEADER_CHARACTERS], newline=None).readlines(), name, kinds, shape)
    lines = io.StringIO(text, newline=None).readlines()
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True, strict=True)
    header: list[str] = []
    while True:
        place = f"{name}, line {skipped + reader.line_num + 1}"
        try:
            if (row := next(reader, None)) is None:
                return
        except csv.Error:
            remedy = f'Put the cell in quotes, and write each quote inside it as "". {AGAIN}'
            raise InputError(f"{place}: a quoted cell does not end properly.", remedy) from None
        header = header or row
        if not "".join(row).strip() or [cell.strip("\ufeff") for cell in row] == header or row is header:
            continue
        if "".join(row[len(header) :]).strip():
            remedy = f"Put a cell that holds {separator!r} in quotes."
            raise InputError(f"{place} has {len(row)} cells, and the header has {len(header)}.", remedy)
        if len(row) < len(header) and skipped + reader.line_num == len(lines) and not lines[-1].endswith("\n"):
            raise InputError(f"{place} stops after {len(row)} of {len(header)} cells.", f"Complete it. {AGAIN}")
        yield place, header, [*row, *[""] * len(header)][: len(header)]


def _header(lines: list[str], name: str, kinds: Kinds, shape: str) -> tuple[int, str]:
    """The line and the separator that give the most names that we know. A title may stand above it."""

    def known(at: int, separator: str) -> int:
        names = {plain(cell) for cell in lines[at][:100_000].split(separator)}
        return sum(not names.isdisjoint(kind) for kind in kinds)

    choices = [(at, separator) for at in range(min(len(lines), _HEADER_WITHIN)) for separator in ",;\t|"]
    best = next((choice for choice in choices if known(*choice) > 2), None) or max(choices, key=lambda c: known(*c))
    if known(*best) < min(2, len(kinds)):
        raise InputError(f"{name} is not JSON, and none of its first lines is a header that names its columns.", shape)
    return best
