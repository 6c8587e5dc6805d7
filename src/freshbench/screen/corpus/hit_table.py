"""Every hit of a scan as a Parquet file, for DuckDB."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from freshbench.host.leftovers import replacing
from freshbench.model.record import FORMAT

_TEXT = ("instance_id", "part", "path", "channel", "corpus", "file", "label", "excerpt")
_NUMBERS = ("row", "line", "matched", "total")
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in _TEXT),
        *((name, pa.int64()) for name in _NUMBERS),
        ("containment", pa.float64()),
        ("decoy", pa.bool_()),
    ],
    metadata={"freshbench_format": str(FORMAT)},
)
_ROWS_IN_GROUP = 10_000


@contextmanager
def hit_table(path: Path) -> Iterator[Callable[[Mapping[str, object]], None]]:
    """Yields the function that adds a row. The file appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows: list[Mapping[str, object]] = []
    # Unbuffered, or each forked worker would hold a copy of what is not yet written.
    with (
        replacing(path) as partial,
        partial.open("wb", buffering=0) as file,
        pq.ParquetWriter(file, _SCHEMA, compression="zstd") as writer,
    ):

        def flush() -> None:
            writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))
            rows.clear()

        def add(row: Mapping[str, object]) -> None:
            rows.append(row)
            if len(rows) == _ROWS_IN_GROUP:
                flush()

        yield add
        flush()


def is_hit_table(path: Path) -> bool:
    try:
        return bool(pq.read_schema(path).names == _SCHEMA.names)
    except (OSError, pa.ArrowException):
        return False
