"""Extracts the text and binary cells of a Parquet file, the format in which benchmarks usually ship their answers."""

import io
from collections.abc import Iterator
from typing import IO, Any

MAX_GROUP_BYTES = 512 << 20
MAX_GROUP_VALUES = 10_000_000
_ROWS_AT_ONCE = 64


def cells(file: IO[bytes]) -> Iterator[IO[bytes] | str]:
    """Yields the text of a few rows at a time, and each binary cell alone. A string says why a part is unreadable."""
    from pyarrow import parquet  # It is slow to import, and few audits meet a Parquet file.

    table = parquet.ParquetFile(file)
    names = {column.path.partition(".")[0] for column in table.schema if column.physical_type.endswith("BYTE_ARRAY")}
    # The path of a nested column has dots, and so may a plain name.
    columns = [name for name in table.schema_arrow.names if name.partition(".")[0] in names]
    for number in range(table.num_row_groups if columns else 0):
        group = table.metadata.row_group(number)
        longest = max(group.column(column).num_values for column in range(group.num_columns))
        if group.total_byte_size > MAX_GROUP_BYTES or longest > MAX_GROUP_VALUES:
            yield f"a row group has over {MAX_GROUP_BYTES >> 20} MB or {MAX_GROUP_VALUES:,} values in a column"
            continue
        for batch in table.iter_batches(_ROWS_AT_ONCE, [number], columns, use_threads=False):
            values = list(_leaves(batch.to_pylist()))
            yield io.BytesIO("\n".join(value for value in values if isinstance(value, str)).encode())
            yield from (io.BytesIO(value) for value in values if isinstance(value, bytes))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    else:
        yield value
