"""The record of each change in a workspace.

A stored status is never taken on trust: a record is read together with the hits that are kept against it, and its
status is decided again.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from freshbench.model.decide import decide
from freshbench.model.kept_evidence import ChangeKey, Hit, with_hits
from freshbench.model.task import Task, parse_task
from freshbench.store.evidence import EvidenceIndex, KeptEvidence
from freshbench.store.files import check_format, read_json, write_file, write_record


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
        self._folder, self._evidence, self._partly_read = folder, evidence, partly_read
        self._migrated = evidence.folder / "kept"
        """Absent from a workspace in which the records themselves are the only copy of the evidence."""

    def migrate(self) -> None:
        """Move the evidence out of such records, and store the status that it supports. The caller holds the lock."""
        if self._migrated.exists():
            return
        tasks = self.tasks()
        for task in tasks:
            if task.corpus_screening:
                self._evidence.keep_scan(ChangeKey.of(task), task.corpus_screening)
            if task.audit:
                self._evidence.keep_audit(ChangeKey.of(task), task.audit)
            self.save(task)
        for repo in {task.repo for task in tasks}:
            self._evidence.keep_dates(repo, [(ChangeKey.of(t), t.change.dates) for t in tasks if t.repo == repo])
        write_file(self._migrated, b"")

    def save(self, task: Task) -> None:
        if not self._folder.exists():
            write_file(self._migrated, b"")
        write_record(self._folder / f"{task.id}.json", decide(task))

    def forget(self, task_id: str) -> None:
        (self._folder / f"{task_id}.json").unlink()

    def task(self, task_id: str) -> Task:
        return self._read(self._folder / f"{task_id}.json", self._evidence.hits())

    def tasks(self, *statuses: str) -> list[Task]:
        return self.tasks_of(row for row in self.rows() if not statuses or row.status in statuses)

    def tasks_of(self, rows: Iterable[Row]) -> list[Task]:
        hits, found = self._evidence.hits(), []
        for row in rows:
            with suppress(FileNotFoundError):
                found.append(self._read(self._folder / f"{row.id}.json", hits))
        return found

    def _read(self, path: Path, hits: EvidenceIndex[Hit]) -> Task:
        task = read_json(path, parse_task)
        if not self._migrated.exists():
            task = task.bounded_by_issue_numbers()
            if task.candidate and task.repo in self._partly_read():
                task = task.updated(tracking=task.tracking.model_copy(update={"cut_short": True}))
        return decide(with_hits(task, hits.on(task.change.commits)) if task.candidate else task)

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

        paths = sorted(self._folder.glob("*.json"))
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
        hits = self._evidence.hits()
        if len(found) != len(paths) or any(None in row[:5] for row in found):
            # A record that someone has reformatted or damaged: the slow reader copes, or names the file.
            tasks = sorted((self._read(path, hits) for path in paths), key=lambda task: task.repo)
            return [_row(task) for task in tasks]
        for file, version, *_ in found:
            check_format(version, file)
        rows = [Row(*row[2:]) for row in found]
        is_migrated = self._migrated.exists()
        return [
            row if is_migrated and not hits.on(row.commits) else _row(self._read(self._folder / f"{row.id}.json", hits))
            for row in rows
        ]


def _row(task: Task) -> Row:
    change = task.change
    date = change.first_public_at.isoformat()
    return Row(task.id, task.repo, task.status, task.reason, change.subject, date, list(change.commits))
