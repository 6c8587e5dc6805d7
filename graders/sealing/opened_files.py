"""Counts how often each file of the work tree is opened by any process, with inotify, which needs no privilege."""

from __future__ import annotations

import ctypes
import os
import select
import struct
import subprocess
import threading
from collections import Counter
from typing import Callable, Sequence, TypeVar

IN_CLOSE_NOWRITE = 0x10
IN_OPEN = 0x20
IN_Q_OVERFLOW = 0x4000
SECONDS_BETWEEN_READS = 0.01
_EVENT = struct.Struct("iIII")

T = TypeVar("T")


def count_opens(files: Sequence[str], work: Callable[[], T]) -> tuple[T, dict[str, int] | None]:
    """The result of `work`, and the counts for those of `files` that it opened. They are None if any may be missing."""
    # With an index that is up to date, `git status` opens no file.
    subprocess.call(["git", "update-index", "-q", "--refresh"], stdout=subprocess.DEVNULL)
    libc = ctypes.CDLL(None)
    queue = libc.inotify_init1(os.O_CLOEXEC)
    if queue < 0:
        return work(), None
    try:
        # The kernel merges equal events that follow each other. A closing keeps two openings apart.
        folders = {
            libc.inotify_add_watch(queue, os.fsencode(folder or "."), IN_OPEN | IN_CLOSE_NOWRITE): folder
            for folder in set(map(os.path.dirname, files))
        }
        result, events = _with_events(queue, work)
    finally:
        os.close(queue)
    counts: Counter[str] = Counter()
    place = 0
    while place < len(events):
        watch, kind, _, size = _EVENT.unpack_from(events, place)
        place += _EVENT.size + size
        if kind & IN_Q_OVERFLOW:
            return result, None
        if kind == IN_OPEN:
            counts[os.path.join(folders[watch], os.fsdecode(events[place - size : place].rstrip(b"\0")))] += 1
    opened = {name: counts[name] for name in files if name in counts}
    # Every build opens something. Some file systems accept a watch and then report nothing.
    return result, opened if opened and -1 not in folders else None


def _with_events(queue: int, work: Callable[[], T]) -> tuple[T, bytes]:
    """The queue is short, so it is read while the work goes on."""
    chunks = []
    ended = threading.Event()

    def drain() -> None:
        while select.select([queue], [], [], 0)[0]:
            chunks.append(os.read(queue, 2**20))

    def keep_draining() -> None:
        while not ended.wait(SECONDS_BETWEEN_READS):
            drain()

    reader = threading.Thread(target=keep_draining)
    reader.start()
    try:
        result = work()
    finally:
        ended.set()
        reader.join()
    drain()
    return result, b"".join(chunks)
