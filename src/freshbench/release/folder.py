"""Writing the files of a release."""

import hashlib
import os
from pathlib import Path

from freshbench.release.card import card
from freshbench.release.edition import Release, record_of
from freshbench.release.manifest import CARD, MANIFEST, SOLVER_TABLE, TABLE, FileEntry, as_json
from freshbench.release.table import SOLVER_COLUMNS, write_table


def write(folder: Path, edition: Release) -> None:
    """Fill a new folder."""
    manifest = edition.manifest
    for name in ("data", "evidence", "solver"):
        (folder / name).mkdir(parents=True)
    for entry, proven in zip(manifest.tasks, edition.tasks, strict=True):
        (folder / entry.evidence).write_bytes(as_json(record_of(proven, edition.canary)))
    write_table(edition.tasks, edition, folder / TABLE)
    write_table(edition.tasks, edition, folder / SOLVER_TABLE, SOLVER_COLUMNS)
    (folder / CARD).write_bytes(card(edition).encode())
    files = {path.relative_to(folder).as_posix(): listed(path) for path in folder.rglob("*") if path.is_file()}
    (folder / MANIFEST).write_bytes(as_json(manifest.model_copy(update={"files": files})))
    for path in [*folder.rglob("*"), folder]:
        # Folders stay writable, so that a workspace can be removed like any other.
        if path.is_file():
            path.chmod(path.stat().st_mode & 0o444)
        _sync(path)


def listed(path: Path) -> FileEntry:
    with path.open("rb") as file:
        return FileEntry(sha256=hashlib.file_digest(file, "sha256").hexdigest(), size=path.stat().st_size)


def _sync(path: Path) -> None:
    """Else a power cut could leave the final name on empty files, which could never be published over."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
