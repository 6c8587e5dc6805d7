"""From paths to rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from freshbench.evaluate.reading.cells import COLUMNS, Cells, lowered
from freshbench.evaluate.reading.columns import choose_columns
from freshbench.evaluate.reading.rows import SHAPE, Known, Row, date_order, known_of, required, rows_of
from freshbench.evaluate.reading.swebench import LOG, reported, unreported
from freshbench.formats.compression import uncompressed_name
from freshbench.formats.sheets import Kinds, quoted, sheet_rows
from freshbench.formats.text import json_documents, read_text
from freshbench.model.errors import InputError, storable
from freshbench.model.results import RESULTS

MAX_FILE_MB, MAX_ROWS = 256, 1_000_000
_KINDS = [COLUMNS[key].split() for key in ("system", "instance_id")] + [[*COLUMNS["resolved"].split(), "status"]]
_SUFFIXES = ".csv", ".tsv", ".json", ".jsonl"
_TASKS = "Each row of --tasks needs an instance_id."


@contextmanager
def _shallow() -> Iterator[None]:
    """A value that JSON's reader can just hold may be too deep to compare or print."""
    try:
        yield
    except RecursionError:
        raise InputError("A file holds a value too deep to read.", "Check that it is the right file.") from None


@_shallow()
def read_results(paths: Sequence[Path]) -> list[Row]:
    rows: list[Row] = []
    for file in {file.resolve(): file for path in paths for file in _files(path)}.values():
        sheet, before = [], len(rows)
        for item in _items(file, _KINDS, SHAPE):
            if isinstance(item, Cells):
                sheet.append(item)
            else:
                rows += item
            _require_few(len(rows) + len(sheet), file)
        rows += rows_of(sheet)
        if len(rows) == before:
            raise InputError(f"{file} holds no result.", SHAPE)
    return rows


@_shallow()
def read_tasks(path: Path) -> dict[str, Known]:
    items = _parquet(path) if path.suffix.lower() == ".parquet" else _items(path, _KINDS[1:2], _TASKS)
    sheet = [item for item in items if isinstance(item, Cells)]
    if not sheet:
        raise InputError(f"{path} holds no task.", _TASKS)
    _require_few(len(sheet), path)
    choose_columns(sheet)
    order = date_order(sheet)
    return {
        required(cells, "instance_id", _TASKS): known_of(cells, order).plus(
            Known(first_public_at=None if "first_public_at" in cells.values else cells.date("date", order["date"]))
        )
        for cells in sheet
    }


def _require_few(count: int, path: Path) -> None:
    if count > MAX_ROWS:
        raise InputError(f"With {path} there are over {MAX_ROWS:,} rows, which is the limit.", "Give fewer at a time.")


def _files(path: Path) -> list[Path]:
    """A folder may be a workspace, a run, the logs of SWE-bench's harness, or just hold files of results."""
    if not path.is_dir():
        return [path]
    if (path / "workspace.json").is_file():
        found = list(path.glob(f"runs/*/{RESULTS}"))
    else:
        found = [file for file in path.iterdir() if uncompressed_name(file).suffix.lower() in _SUFFIXES]
        found = [one for one in [*found, *path.glob(f"*/{RESULTS}")] if not one.name.startswith(".")]
        found = found or [
            *path.rglob("report.json"),
            *(log for log in path.rglob(LOG) if not log.with_name("report.json").exists()),
        ]
    if not found:
        raise InputError(f"{path} holds no results.", "Name a file of results, or make one with `freshbench run`.")
    return sorted(found)


def _items(path: Path, kinds: Kinds, shape: str) -> Iterator[Cells | list[Row]]:
    if path.name == LOG and path.is_file():
        yield [unreported(path)]
        return
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".parquet"):
        raise InputError(f"{path} is not a text file.", "Save it as CSV or JSON Lines.")
    text, name, count = read_text(path, MAX_FILE_MB), storable(str(path)), 0
    if not (start := text[:10_000].lstrip("\ufeff \t\r\n")).startswith(("{", "[{", "[\n", "[\r", "[ ", "[\t", "[]")):
        _require_few(text.count("\n") - text.count('"') - 100, path)
        yield from (Cells(*row) for row in sheet_rows(text, name, kinds, shape)) if start else ()
        return
    for document in json_documents(text, path, shape):
        if (rows := reported(document, path)) is not None:
            yield rows
            continue
        for item in _unwrapped(document):
            count += 1
            if not isinstance(item, dict):
                raise InputError(f"{name}, entry {count}: {quoted(item)} is not an object.", shape)
            yield Cells(f"{name}, entry {count}", list(item), list(item.values()))


def _unwrapped(document: Any) -> list[Any]:
    match lowered(document):
        case list(items) | {"results": list(items)} | {"data": list(items)} | {"rows": list(items)}:
            return items
    return [document]


def _parquet(path: Path) -> Iterator[Cells]:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
        _require_few(file.metadata.num_rows, path)
        for number, row in enumerate((row for batch in file.iter_batches(100) for row in batch.to_pylist()), 1):
            yield Cells(f"{path}, row {number}", list(row), list(row.values()))
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {error}.", _TASKS) from None
