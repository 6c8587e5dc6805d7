"""A release on disk: writing its files, and finding what has happened to them since."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from freshbench.release.card import card
from freshbench.release.gates import Proven
from freshbench.release.manifest import CARD, MANIFEST, RELEASE_FORMAT, TABLE, FileEntry, Manifest, as_json
from freshbench.release.table import write_table


class Damaged(Exception):
    """The folder is not a whole, untouched release of a format that we know."""


def write(folder: Path, manifest: Manifest, tasks: Sequence[Proven]) -> Manifest:
    """Fill a new folder, and return the manifest with its files."""
    for name in ("data", "evidence"):
        (folder / name).mkdir(parents=True)
    for entry, proven in zip(manifest.tasks, tasks, strict=True):
        (folder / entry.evidence).write_bytes(as_json(proven.task))
    write_table(tasks, folder / TABLE)
    (folder / CARD).write_bytes(card(manifest, tasks).encode())
    manifest = manifest.model_copy(update={"files": _files(folder)})
    (folder / MANIFEST).write_bytes(as_json(manifest))
    for path in [*folder.rglob("*"), folder]:
        # Folders stay writable, so that a workspace can be removed like any other.
        if path.is_file():
            path.chmod(path.stat().st_mode & 0o444)
        _sync(path)
    return manifest


def read_intact(folder: Path) -> Manifest:
    """The folder's manifest, once every file has been held against it."""
    try:
        text = (folder / MANIFEST).read_bytes()
        manifest = Manifest.model_validate_json(text)
    except (OSError, ValidationError):
        raise Damaged(f"it has no {MANIFEST} that this freshbench can read") from None
    if manifest.format != RELEASE_FORMAT:
        raise Damaged(f"it has format {manifest.format}, and this freshbench knows format {RELEASE_FORMAT}")
    if as_json(manifest) != text or manifest.digest != manifest.content_digest():
        raise Damaged(f"{MANIFEST} was changed")
    found = _files(folder)
    for name in sorted(found.keys() | manifest.files.keys()):
        if found.get(name) != manifest.files.get(name):
            fate = "removed" if name not in found else "changed" if name in manifest.files else "added"
            raise Damaged(f"{name} was {fate}")
    return manifest


def _files(folder: Path) -> dict[str, FileEntry]:
    files = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            raise Damaged(f"{name} is not a plain file")
        if path.is_file() and name != MANIFEST:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            files[name] = FileEntry(sha256=digest, size=path.stat().st_size)
    return files


def _sync(path: Path) -> None:
    """Else a power cut could leave the final name on empty files, which could never be published over."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
