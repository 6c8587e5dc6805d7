"""Reads tasks in SWE-bench's layout."""

from collections.abc import Iterator
from pathlib import Path

from freshbench.formats.rows import RowFormat, read_rows
from freshbench.model.errors import InputError

SHAPE = 'Give JSON, JSON Lines or Parquet whose rows have "instance_id" and "patch".'
_TASK_COLUMNS = (
    *("instance_id", "patch", "test_patch", "problem_statement"),
    *("repo", "base_commit", "fix_commit", "pull_number"),
)
_TASK_FORMAT = RowFormat(SHAPE, limit_mb=512, parquet=True, parquet_columns=_TASK_COLUMNS, last_key_wins=True)


def task_rows(path: Path) -> Iterator[dict[str, str]]:
    """Tasks in SWE-bench's layout. Each has an id and a patch. Other columns are empty where the file lacks them."""
    row = None
    for row in read_rows(path, _TASK_FORMAT):
        fields = row.fields()
        task = {key: _text(fields.get(key)) for key in _TASK_COLUMNS}
        task["instance_id"] = task["instance_id"].strip()
        for key in ("instance_id", "patch"):
            if not task[key]:
                raise InputError(f'{row.place} has no "{key}".', SHAPE)
        yield task
    if row is None:
        raise InputError(f"{path} has no row.", SHAPE)


def _text(value: object) -> str:
    """pandas writes NaN for an empty cell, and 12.0 for 12 in that column. Some Parquet writers store text as bytes."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value) if (value and value == value) or type(value) is int else ""
