"""Notices which of the tests' own files are written during a run, such as a file of expected output."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterable
from typing import Any, NamedTuple

from control_edits import tracked


class _State(NamedTuple):
    content: bytes
    modified: int
    status_changed: int = 0
    """A program can put back a file's text and its time of modification, but not this time."""


class FileWatch:
    def __init__(self, plan: dict[str, Any]) -> None:
        """A run that stops at its first failure is a mutant's or a workload's, and is not checked for tampering."""
        paths = () if plan["stop_at_failure"] else {*tracked(plan["test_pattern"]), *plan["owned_files"]}
        for path in paths:
            _copy_up(path)
        self._before = {path: _state(path) for path in paths}
        self.changes: set[str] = set()

    def accept(self, paths: Iterable[str]) -> None:
        """The grader itself has written these."""
        self._before.update((path, _state(path)) for path in paths if path in self._before)

    def check(self, *, counts_same_text: bool) -> None:
        """Adds to `changes` the files that were written since the last check."""
        for path, before in self._before.items():
            now = self._before[path] = _state(path)
            if now.content != before.content or (counts_same_text and now != before):
                self.changes.add(f"the file {path!a}")


def _copy_up(path: str) -> None:
    """An overlay file system copies a file when it is first opened for writing, which must not pass for a change."""
    with contextlib.suppress(OSError):
        found = os.stat(path)
        os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))


def _state(path: str) -> _State:
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode):
            return _State(b"no file", 0)
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            for block in iter(lambda: file.read(2**20), b""):
                digest.update(block)
        return _State(digest.digest(), found.st_mtime_ns, found.st_ctime_ns)
    except OSError:
        return _State(b"unreadable", 0)
