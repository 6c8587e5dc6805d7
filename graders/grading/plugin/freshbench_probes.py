"""Reads the coverage probes, to find which tests reach which statements.

A probe in the source sets its byte of a shared file. So threads and child processes count, and no tracer is needed.
"""

from __future__ import annotations

import mmap
from typing import Callable

SHARED = ""
"""In place of a test's id: code that ran for any number of tests, at import or in a fixture that they share."""


class ProbeReader:
    def __init__(self, path: str, tell: Callable[..., None]) -> None:
        self.tell = tell
        with open(path, "r+b") as file:
            self.hits = mmap.mmap(file.fileno(), 0)
        self.test = SHARED

    def turn_to(self, test: str) -> None:
        hits = self.hits[:]
        if any(hits):
            self.hits[:] = bytes(len(hits))
            self.tell("reached", self.test, [probe for probe, hit in enumerate(hits) if hit])
        self.test = test
