"""Reads the coverage probes, to find which tests reach which statements.

A probe in the source sets its byte of a shared file. So threads and child processes count, and no tracer is needed.
"""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from typing import Any, Callable

import pytest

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

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        self.turn_to(item.nodeid)
        yield
        self.turn_to(SHARED)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        test = self.test
        if fixturedef.scope != "function":
            self.turn_to(SHARED)
        yield
        self.turn_to(test)
