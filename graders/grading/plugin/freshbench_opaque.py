"""Records the tests that run code out of our sight: they start a process or a thread, or read source code as text."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, Callable

import pytest

EVERY_TEST = ""


class OpaqueTestRecorder:
    """Tells `opaque` events, with the id of a test or of a collector that stands for all its tests."""

    def __init__(self, tell: Callable[..., None]) -> None:
        self.tell = tell
        self.node = EVERY_TEST
        self.told: set[str] = set()
        self.pread = os.pread  # Tests replace it in its module.
        self.load_average = os.open("/proc/loadavg", os.O_RDONLY)

    def note(self, node: str | None = None) -> None:
        node = self.node if node is None else node
        if node not in self.told:
            self.told.add(node)
            self.tell("opaque", node)

    def on_behalf_of(self, node: str) -> Iterator[None]:
        outer, self.node = self.node, node
        before = self.newest_process()
        yield
        if self.newest_process() != before:
            self.note()
        self.node = outer

    def newest_process(self) -> bytes:
        """The id that the kernel last gave to a process or thread of this sandbox."""
        try:
            return self.pread(self.load_average, 200, 0).split()[-1]
        except (OSError, IndexError):
            self.note(EVERY_TEST)
            return b""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Iterator[None]:
        yield from self.on_behalf_of(collector.nodeid)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        yield from self.on_behalf_of(item.nodeid)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        """A shared fixture acts for every test that can see it."""
        yield from self.on_behalf_of(self.node if fixturedef.scope == "function" else fixturedef.baseid)
