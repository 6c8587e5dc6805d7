"""Finds and reads the files of results, and the file of tasks, that a report is made from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from freshbench.evaluate.result_columns import COLUMNS, ResultCells, choose_columns, lowered
from freshbench.evaluate.result_rows import (
    SHAPE,
    SWEBENCH_LOG,
    ResultRow,
    TaskInfo,
    date_order,
    required,
    rows_of,
    swebench_log_row,
    swebench_rows,
    task_info_of,
)
from freshbench.formats.compression import uncompressed_name
from freshbench.formats.rows import RowFormat, read_rows, require_row_limit
from freshbench.model.errors import InputError
from freshbench.model.results import RESULTS

_SUFFIXES = ".csv", ".tsv", ".json", ".jsonl"
_ID_COLUMN = COLUMNS["instance_id"].split()
_RESULTS = RowFormat(
    SHAPE,
    limit_mb=256,
    max_rows=1_000_000,
    csv_columns=[COLUMNS["system"].split(), _ID_COLUMN, [*COLUMNS["resolved"].split(), "status"]],
)
_TASKS = _RESULTS._replace(remedy="Each row of --tasks needs an instance_id.", csv_columns=[_ID_COLUMN], parquet=True)


@contextmanager
def _refuse_deep_values() -> Iterator[None]:
    """A value that the JSON parser can just hold may still be too deep to compare or print."""
    try:
        yield
    except RecursionError:
        raise InputError("A file holds a value too deep to read.", "Check that it is the right file.") from None


@_refuse_deep_values()
def read_results(paths: Sequence[Path]) -> list[ResultRow]:
    rows: list[ResultRow] = []
    for file in {file.resolve(): file for path in paths for file in _result_files(path)}.values():
        count_before = len(rows)
        table = _read_table(file, _RESULTS, rows)
        rows += rows_of(table)
        if len(rows) == count_before:
            raise InputError(f"{file} holds no result.", SHAPE)
    return rows


@_refuse_deep_values()
def read_tasks(path: Path) -> dict[str, TaskInfo]:
    table = _read_table(path, _TASKS, [])
    if not table:
        raise InputError(f"{path} holds no task.", _TASKS.remedy)
    choose_columns(table)
    order = date_order(table)
    tasks = {}
    for cells in table:
        instance_id = required(cells, "instance_id", _TASKS.remedy)
        known = task_info_of(cells, order)
        date = None if "first_public_at" in cells.values else cells.date("date", order["date"])
        tasks[instance_id] = known.plus(TaskInfo(first_public_at=date))
    return tasks


def _result_files(path: Path) -> list[Path]:
    """A folder may be a workspace, a run, the logs of SWE-bench's harness, or just hold files of results."""
    if not path.is_dir():
        return [path]
    if (path / "workspace.json").is_file():
        found = list(path.glob(f"runs/*/{RESULTS}"))
    else:
        found = [file for file in path.iterdir() if uncompressed_name(file).suffix.lower() in _SUFFIXES]
        found = [file for file in [*found, *path.glob(f"*/{RESULTS}")] if not file.name.startswith(".")]
        found = found or [
            *path.rglob("report.json"),
            *(log for log in path.rglob(SWEBENCH_LOG) if not log.with_name("report.json").exists()),
        ]
    if not found:
        raise InputError(f"{path} holds no results.", "Name a file of results, or make one with `freshbench run`.")
    return sorted(found)


def _read_table(path: Path, accepted: RowFormat, results: list[ResultRow]) -> list[ResultCells]:
    """Returns the file's plain rows. SWE-bench's logs and reports have no columns, and are added to `results`."""
    if path.name == SWEBENCH_LOG and path.is_file():
        results.append(swebench_log_row(path))
        return []

    def unwrap(document: Any) -> list[Any]:
        report = swebench_rows(document, path)
        if report is not None:
            results.extend(report)
            require_row_limit(len(results) + len(table), path, accepted)
            return []
        match lowered(document):
            case list(items) | {"results": list(items)} | {"data": list(items)} | {"rows": list(items)}:
                return items
        return [document]

    table: list[ResultCells] = []
    for row in read_rows(path, accepted, unwrap):
        table.append(ResultCells(row.place, row.names, row.values))
        require_row_limit(len(results) + len(table), path, accepted)
    return table
