"""Reads rows from JSON, JSON Lines, CSV or Parquet, however they were saved."""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from freshbench.formats.text import SAVED, UNICODE, read_text
from freshbench.model.errors import InputError, storable

TIME_ZONE = re.compile(r"\b(?:utc|gmt)\b(?: ?[-+]\d[\d:]*)?")
_EXPORT_AGAIN = "If the file was cut short, export it again."
_NOT_TEXT = ".xlsx", ".xls", ".ods", ".numbers", ".parquet"
_HEADER_WITHIN_LINES = 20
_HEADER_WITHIN_CHARACTERS = 1_000_000
_SPACE = re.compile(r"[\s\ufeff]*")
_MARKUP = re.compile(r"<(?:!doctype|html|\?xml)", re.IGNORECASE)
_JSON_START = re.compile(r"\{|\[+[\s{\]]")
"""Any other text that starts with a bracket may be CSV under a title such as `[draft] Results`."""

Unwrap = Callable[[Any], Iterable[Any]]
"""Gives the rows that one top-level JSON value holds."""


class RowFormat(NamedTuple):
    """What a caller accepts. JSON and JSON Lines are always accepted."""

    remedy: str
    """Describes a correct file, for error messages."""
    limit_mb: int
    max_rows: int = 0
    """Lets a CSV or Parquet file that has more rows be refused before it is parsed. 0 sets no limit."""
    csv_columns: Sequence[Collection[str]] = ()
    """For each expected column, its possible names as `column_key` writes them. If empty, CSV is not accepted."""
    parquet: bool = False
    parquet_columns: Collection[str] = ()
    """The lower-case names of the columns to load. If empty, all columns are loaded."""
    last_key_wins: bool = False
    """Whether a JSON object may give one key two different values."""


class FileRow(NamedTuple):
    place: str
    """The file and the row's position in it, for error messages."""
    names: list[str]
    """A CSV header may repeat a name, so a row is not a dict."""
    values: list[Any]
    is_json: bool = False

    def fields(self) -> dict[str, Any]:
        """The values by lower-case name."""
        return {name.strip().lower(): value for name, value in zip(self.names, self.values, strict=True)}


def list_items(document: Any) -> list[Any]:
    return document if isinstance(document, list) else [document]


def read_rows(path: Path, accepted: RowFormat, unwrap: Unwrap = list_items) -> Iterator[FileRow]:
    """The content, which may be compressed, tells JSON from CSV. A damaged or ambiguous file raises InputError."""
    suffix = path.suffix.lower()
    if accepted.parquet and suffix == ".parquet":
        return _parquet_rows(path, accepted)
    if accepted.csv_columns and suffix in _NOT_TEXT:
        raise InputError(f"{path} is not a text file.", "Save it as CSV or JSON Lines.")
    text = read_text(path, accepted.limit_mb, encodings=SAVED if accepted.csv_columns else UNICODE)
    name = storable(str(path))
    start = _skip_space(text, 0)
    if accepted.csv_columns and start < len(text) and not _JSON_START.match(text, start):
        if _MARKUP.match(text, start):
            raise InputError(f"{name} is a web page or XML.", "Export it as JSON, JSON Lines or CSV.")
        header = _find_header(text, accepted.csv_columns)
        if header:
            require_row_limit(text.count("\n") - text.count('"') - 100, name, accepted)
            return _csv_rows(text, name, *header)
        if text[start] != "[":
            cause = f"{name} is not JSON, and none of its first lines is a header that names its columns."
            raise InputError(cause, accepted.remedy)
    return _json_rows(text, name, accepted, unwrap)


def require_row_limit(count: int, name: Path | str, accepted: RowFormat) -> None:
    if accepted.max_rows and count > accepted.max_rows:
        cause = f"With {name} there are over {accepted.max_rows:,} rows, which is the limit."
        raise InputError(cause, "Give fewer rows at a time.")


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """`Created At (UTC)`, `created_at` and `createdAt` all give `createdat`."""
    return re.sub(r"[^a-z0-9#]", "", TIME_ZONE.sub("", name.lower().replace("_", " ")))


def quoted(value: object) -> str:
    """A cell's value as an error message shows it."""
    text = storable(repr(value))
    return text if len(text) <= 60 else f"{text[:59]}…"


def json_values(text: str, decoder: json.JSONDecoder) -> Iterator[Any]:
    """The top-level values of a text, however they are spread over lines."""
    return (value for _, value in _numbered_json_values(text, decoder))


def _numbered_json_values(text: str, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """Each value comes with the number of its first line."""
    start = _skip_space(text, 0)
    line = 1 + text.count("\n", 0, start)
    while start < len(text):
        value, end = decoder.raw_decode(text, start)
        yield line, value
        end = _skip_space(text, end)
        line += text.count("\n", start, end)
        start = end


def _skip_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def _json_rows(text: str, name: str, accepted: RowFormat, unwrap: Unwrap) -> Iterator[FileRow]:
    count = 0

    def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) is not value and found[key] != value:
                where = f"{name}, after entry {count}" if count else name
                raise InputError(f"{where}: an object gives {quoted(key)} twice.", "Keep one of them.")
        return found

    decoder = json.JSONDecoder(object_pairs_hook=None if accepted.last_key_wins else unique_keys)
    try:
        for line, document in _numbered_json_values(text, decoder):
            for item in unwrap(document):
                count += 1
                place = f"{name}, line {line}" if item is document else f"{name}, entry {count}"
                if not isinstance(item, dict):
                    raise InputError(f"{place}: {quoted(item)} is not an object.", accepted.remedy)
                yield FileRow(place, list(item), list(item.values()), is_json=True)
    except json.JSONDecodeError as error:
        # A whole export may be on one line, so the column is given unless the fault is near the line's start.
        column = f", column {error.colno}" if error.colno > 20 else ""
        cause = f"{name}, line {error.lineno}{column}: not JSON ({error.msg})."
        raise InputError(cause, f"{_EXPORT_AGAIN} {accepted.remedy}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{name} holds a value too deep or too long to read.", accepted.remedy) from None


def _find_header(text: str, columns: Sequence[Collection[str]]) -> tuple[int, str] | None:
    """The line and the separator that give the most expected columns. A title may stand above the header."""
    lines = io.StringIO(text[:_HEADER_WITHIN_CHARACTERS], newline=None).readlines()
    best, most_found = None, min(2, len(columns)) - 1
    for number, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        for separator in ",;\t|":
            names = {column_key(cell) for cell in line[:100_000].split(separator)}
            found = sum(not names.isdisjoint(column) for column in columns)
            if found > 2:
                return number, separator
            if found > most_found:
                best, most_found = (number, separator), found
    return best


def _csv_rows(text: str, name: str, skipped: int, separator: str) -> Iterator[FileRow]:
    # One cell may be longer than the csv module's limit. The file's own limit has been checked.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text, newline=None).readlines()
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True, strict=True)
    header: list[str] = []
    while True:
        place = f"{name}, line {skipped + reader.line_num + 1}"
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error:
            remedy = f'Put the cell in quotes, and write each quote inside it as "". {_EXPORT_AGAIN}'
            raise InputError(f"{place}: a quoted cell does not end properly.", remedy) from None
        header = header or row
        # Files that were joined end to end repeat the header.
        if row is header or not "".join(row).strip() or [cell.strip("\ufeff") for cell in row] == header:
            continue
        if "".join(row[len(header) :]).strip():
            remedy = f"Put a cell that holds {separator!r} in quotes."
            raise InputError(f"{place} has {len(row)} cells, and the header has {len(header)}.", remedy)
        if len(row) < len(header) and skipped + reader.line_num == len(lines) and not lines[-1].endswith("\n"):
            cause = f"{place} stops after {len(row)} of {len(header)} cells."
            raise InputError(cause, f"Complete the row. {_EXPORT_AGAIN}")
        yield FileRow(place, header, [*row, *[""] * len(header)][: len(header)])


def _parquet_rows(path: Path, accepted: RowFormat) -> Iterator[FileRow]:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
        require_row_limit(file.metadata.num_rows, path, accepted)
        columns = None
        if accepted.parquet_columns:
            columns = [name for name in file.schema_arrow.names if name.strip().lower() in accepted.parquet_columns]
        rows = (row for batch in file.iter_batches(100, columns=columns) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield FileRow(f"{path}, row {number}", list(row), list(row.values()))
    except (OSError, ValueError, pyarrow.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {error}.", accepted.remedy) from None
