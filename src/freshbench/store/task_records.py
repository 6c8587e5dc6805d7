"""The record of each change in a workspace.

A stored status is never taken on trust: a record is read together with the hits that are kept against it, and its
status is decided again.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from freshbench.model.decide_status import decide
from freshbench.model.kept_evidence import with_hits
from freshbench.model.status import VALID
from freshbench.model.task import Task, ValidTask, parse_task
from freshbench.store.evidence import KeptEvidence
from freshbench.store.files import check_format, read_json, write_file, write_record
from freshbench.store.migration import migrated, move_evidence


class Row(NamedTuple):
    """The few fields of a task that listings and look-ups need."""

    id: str
    repo: str
    status: str
    reason: str | None
    subject: str
    first_public_at: str
    commits: list[str]


_ROWS = """
    SELECT filename, format, id, repo, status, reason, change.subject, change.first_public_at, change.commits
    FROM read_json($files, filename = true, maximum_object_size = $largest, format = 'newline_delimited', columns = {
        format: 'INTEGER', id: 'VARCHAR', repo: 'VARCHAR', status: 'VARCHAR', reason: 'VARCHAR',
        change: 'STRUCT(subject VARCHAR, first_public_at VARCHAR, commits VARCHAR[])'})
    ORDER BY repo, change.first_public_at, id
"""


class TaskRecords:
    def __init__(self, folder: Path, evidence: KeptEvidence, partly_read: Callable[[], set[str]]) -> None:
        """`partly_read` gives the repositories whose latest build read only a part of their issues."""
        self._records = folder
        self.evidence = evidence
        self._partly_read_repos = partly_read
        self._migrated = evidence.folder / "kept"
        """Absent from a workspace that has not been migrated."""

    def _migrate(self) -> None:
        """The caller holds the workspace's lock."""
        if self._migrated.exists():
            return
        tasks = self.tasks()
        move_evidence(tasks, self.evidence)
        for task in tasks:
            self.save(task)
        write_file(self._migrated, b"")

    def save(self, task: Task) -> None:
        if not self._records.exists():
            write_file(self._migrated, b"")
        write_record(self._records / f"{task.id}.json", decide(task))

    def forget(self, task_id: str) -> None:
        (self._records / f"{task_id}.json").unlink()

    def task(self, task_id: str) -> Task:
        return self._reader()(self._records / f"{task_id}.json")

    def tasks(self, *statuses: str) -> list[Task]:
        return self.tasks_of(row for row in self.rows() if not statuses or row.status in statuses)

    def valid_tasks(self) -> list[ValidTask]:
        """The accepted and the held tasks."""
        return [task for task in self.tasks(*VALID) if isinstance(task, ValidTask)]

    def tasks_of(self, rows: Iterable[Row]) -> list[Task]:
        read = self._reader()
        found = []
        for row in rows:
            with suppress(FileNotFoundError):
                found.append(read(self._records / f"{row.id}.json"))
        return found

    def _reader(self) -> Callable[[Path], Task]:
        hits = self.evidence.hits()
        partly_read = None if self._migrated.exists() else self._partly_read_repos()

        def read(path: Path) -> Task:
            task = read_json(path, parse_task)
            if partly_read is not None:
                task = migrated(task, partly_read)
            return decide(with_hits(task, hits.on(task.change.commits)))

        return read

    def rows(self) -> list[Row]:
        while True:
            try:
                return self._rows()
            except FileNotFoundError as error:
                # A build may drop a record while we list them.
                if os.path.lexists(error.filename):
                    raise

    def _rows(self) -> list[Row]:
        import duckdb

        paths = sorted(self._records.glob("*.json"))
        if not paths:
            return []
        largest = max(2**24, *(path.stat().st_size + 1 for path in paths))
        # DuckDB reads a file name as a pattern.
        files = ["".join(f"[{c}]" if c in "[*?" else c for c in str(path)) for path in paths]
        try:
            with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
                found = database.execute(_ROWS, {"files": files, "largest": largest}).fetchall()
        except duckdb.Error:
            found = []
        read = self._reader()
        if len(found) != len(paths) or any(None in row[:5] for row in found):
            # Someone has reformatted or damaged a record. The slow reader copes with that, or names the file.
            return [_row(task) for task in sorted(map(read, paths), key=lambda task: task.repo)]
        for file, version, *_ in found:
            check_format(version, file)
        hits = self.evidence.hits()
        is_migrated = self._migrated.exists()
        rows = []
        for _, _, *columns in found:
            row = Row(*columns)
            is_current = is_migrated and not hits.on(row.commits)
            rows.append(row if is_current else _row(read(self._records / f"{row.id}.json")))
        return rows


def _row(task: Task) -> Row:
    change = task.change
    date = change.first_public_at.isoformat()
    return Row(task.id, task.repo, task.status, task.reason, change.subject, date, list(change.commits))
