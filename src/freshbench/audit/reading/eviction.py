"""Keeps a folder of indexes within its size."""

import shutil
from collections.abc import Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from freshbench.store.files import locked

MOST_CACHE_BYTES = 4 << 30


class _Entry(NamedTuple):
    used_ns: int
    size: int
    folder: Path


def evict(cache: Path, in_use: Set[str]) -> None:
    """Remove the least recently used indexes of any format, but none of the layers whose digests are `in_use`.

    Another audit loses nothing by it: an index that is open stays mapped, and one that is gone is made again.
    """
    entries = _entries(cache)
    excess = sum(entry.size for entry in entries) - MOST_CACHE_BYTES
    for _, size, folder in sorted(entries):
        if excess > 0 and folder.name not in in_use:
            # Whoever has the lock is writing. Its file stays: a second one of that name would admit a second writer.
            with suppress(OSError), locked(folder.with_suffix(".lock"), wait=False):
                shutil.rmtree(folder)
                excess -= size
    for note in cache.glob("format-*/seen/*"):
        with suppress(OSError, ValueError):
            if not (note.parent.parent / note.read_text()).exists():
                note.unlink()


def _entries(cache: Path) -> list[_Entry]:
    """Also the half-written ones, which an audit that was killed leaves."""
    entries = []
    for folder in cache.glob("format-*/*/"):
        if folder.name != "seen":
            with suppress(OSError):
                size = sum(file.stat().st_size for file in folder.iterdir())
                entries.append(_Entry(folder.stat().st_mtime_ns, size, folder))
    return entries
