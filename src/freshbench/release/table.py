"""The tasks as rows of a Parquet file, under SWE-bench's column names where those fit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from freshbench.model.lineage import SETS
from freshbench.model.profile import Profile
from freshbench.model.task import ValidTask
from freshbench.release.edition import Release

Cell = str | float | tuple[str, ...] | None

_ROWS_IN_GROUP = 16
"""A row can hold megabytes of test ids, and a reader loads a whole group at once."""


class Column(NamedTuple):
    name: str
    reader: Literal["solver", "harness", "grader", "analyst"]
    meaning: str
    value: Callable[[ValidTask], Cell] | None = None
    kind: Literal["text", "list", "number", "flag"] = "text"


def instant(moment: datetime) -> str:
    """Text as in SWE-bench, of one width, so that it sorts and compares like the time itself."""
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def _profiled(value: Callable[[Profile], Cell]) -> Callable[[ValidTask], Cell]:
    return lambda p: value(p.profile) if p.profile else None


_OF_THE_TASK = (
    Column("instance_id", "solver", "the task's opaque id", lambda p: p.id),
    Column("problem_statement", "solver", "what to do", lambda p: p.candidate.statement),
    Column("repo", "harness", "the repository", lambda p: p.repo),
    Column("base_commit", "harness", "the commit to start from", lambda p: p.change.base_commit),
    Column("image", "harness", "the snapshot's image; null where none was made", lambda p: p.image),
    Column("snapshot_digest", "harness", "names the file system", lambda p: p.snapshot.stack.digest),
    Column("patch", "grader", "the reference fix", lambda p: p.candidate.fix_patch),
    Column("test_patch", "grader", "the hidden tests", lambda p: p.candidate.test_patch),
    Column("FAIL_TO_PASS", "grader", "tests to make pass", lambda p: p.validation.fail_to_pass, kind="list"),
    Column("PASS_TO_PASS", "grader", "tests to keep passing", lambda p: p.validation.pass_to_pass, kind="list"),
    Column("grader_digest", "grader", "the grader that validated it", lambda p: p.validation.grader),
    Column("fix_commit", "analyst", "the commit that landed the fix", lambda p: p.change.fix_commit),
    Column(
        "first_public_at",
        "analyst",
        "the earliest known date of any part of the change",
        lambda p: instant(p.change.first_public_at),
    ),
    Column(
        "created_at",
        "analyst",
        "the same date, under SWE-bench's name",
        lambda p: instant(p.change.first_public_at),
    ),
    Column("landed_at", "analyst", "when the fix landed", lambda p: instant(p.change.landed_at)),
    Column("history_overlap", "analyst", "the verdict against older history", lambda p: p.screening.verdict),
    Column(
        "solution_public_at",
        "analyst",
        "the earliest known date of the solution",
        lambda p: instant(p.change.solution_public_at or p.change.first_public_at),
    ),
    Column("category", "analyst", "such as `bug_fix` or `feature`", _profiled(lambda profile: profile.category)),
    Column("size", "analyst", "`small`, `medium` or `large`", _profiled(lambda profile: profile.size.label)),
    Column("licence", "analyst", "the repository's, in SPDX", _profiled(lambda profile: profile.licence)),
    Column(
        "sensitivity",
        "analyst",
        "the share of wrong variants of the fix that the tests reject; null where none was tried",
        lambda p: p.sensitivity.score if p.sensitivity else None,
        kind="number",
    ),
)
_OF_THE_RELEASE = (
    Column("in_anchor", "analyst", "whether it is in the anchor set", kind="flag"),
    Column("in_frontier", "analyst", "whether it is in the frontier set", kind="flag"),
    Column("canary", "harness", "marks a copy of the row"),
)
COLUMNS = (*_OF_THE_TASK, *_OF_THE_RELEASE)
SOLVER_COLUMNS = tuple(c for c in COLUMNS if c.reader == "solver" or c.name in ("image", "snapshot_digest", "canary"))


def row(proven: ValidTask, edition: Release) -> dict[str, Cell]:
    sets = {f"in_{name}": name in edition.sets[proven.id] for name in SETS}
    return {**{c.name: c.value(edition.dated(proven)) for c in COLUMNS if c.value}, **sets, "canary": edition.canary}


def write_table(
    tasks: Sequence[ValidTask],
    edition: Release,
    path: Path,
    columns: Sequence[Column] = COLUMNS,
    images: Mapping[str, str] | None = None,
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    # Stated, as a column that is all null or all empty would otherwise get another type.
    kinds = {"text": pa.string(), "list": pa.list_(pa.string()), "number": pa.float64(), "flag": pa.bool_()}
    schema = pa.schema((column.name, kinds[column.kind]) for column in columns)
    with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        # The footer is not compressed, so a search of the file's bytes finds it there.
        writer.add_key_value_metadata({"canary": edition.canary})
        for start in range(0, len(tasks), _ROWS_IN_GROUP):
            rows = [
                row(proven, edition) | ({"image": images[proven.id]} if images else {})
                for proven in tasks[start : start + _ROWS_IN_GROUP]
            ]
            writer.write_table(pa.Table.from_pylist(rows, schema))


def read_table(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        try:
            for batch in pq.ParquetFile(file).iter_batches(_ROWS_IN_GROUP, use_threads=False):
                yield from batch.to_pylist()
        except pa.ArrowException as error:
            raise ValueError(str(error)) from None
