"""Notices which of the tests' own files are written while the tests run, such as a file of expected output."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from control_edits import tracked


class FileWatch:
    def __init__(self, plan: dict[str, Any]) -> None:
        """A run that stops at its first failure is a mutant's, which nobody checks for tampering."""
        paths = () if plan["stop_at_failure"] else {*tracked(plan["test_pattern"]), *plan["owned_files"]}
        self._before = {path: _last_change(path) for path in paths}

    def accept(self, paths: Sequence[str]) -> None:
        """The grader itself has written these."""
        self._before.update((path, _last_change(path)) for path in paths if path in self._before)

    def written(self) -> list[str]:
        return [path for path, before in self._before.items() if _last_change(path) != before]


def _last_change(path: str) -> int | None:
    """A program can put back a file's text and its time of modification, but not this time."""
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return None
