"""Files of tasks in SWE-bench's layout."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from freshbench.formats.text import UNICODE, json_values, read_text
from freshbench.model.errors import InputError

MAX_ROWS_MB = 512
SHAPE = 'Give JSON, JSON Lines or Parquet whose rows have "instance_id" and "patch".'
_COLUMNS = (
    *("instance_id", "patch", "test_patch", "problem_statement"),
    *("repo", "base_commit", "fix_commit", "pull_number"),
)


def task_rows(path: Path) -> Iterator[dict[str, str]]:
    """Each has an id and a patch. Its other columns are empty where the file lacks them."""
    number = 0
    for number, row in enumerate(_rows(path), 1):
        named = {str(key).strip().lower(): value for key, value in row.items()} if isinstance(row, dict) else {}
        fields = {key: _text(named.get(key)) for key in _COLUMNS}
        if not (name := fields["instance_id"].strip()) or not fields["patch"]:
            raise InputError(f'{path}, row {number} has no "{"patch" if name else "instance_id"}".', SHAPE)
        yield fields | {"instance_id": name}
    if not number:
        raise InputError(f"{path} has no row.", SHAPE)


def _text(value: object) -> str:
    """pandas writes NaN for an empty cell, and 12.0 for 12 beside one. Some writers of Parquet store text as bytes."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value) if (value and value == value) or type(value) is int else ""


def _rows(path: Path) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        if path.suffix.lower() == ".parquet":
            file = pyarrow.parquet.ParquetFile(path)
            columns = [name for name in file.schema_arrow.names if name.strip().lower() in _COLUMNS]
            yield from (row for batch in file.iter_batches(100, columns=columns) for row in batch.to_pylist())
            return
        for document in json_values(read_text(path, MAX_ROWS_MB, encodings=UNICODE), json.JSONDecoder()):
            yield from document if isinstance(document, list) else [document]
    except (OSError, ValueError, RecursionError, pyarrow.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {error}.", SHAPE) from None
