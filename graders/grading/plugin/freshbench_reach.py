"""Records which tests the fix can affect: those that enter a changed function, or that run code out of our sight."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any, Callable

import pytest

TOOL_ID = 4
"""Python reserves 0, 1, 2 and 5 for debuggers, coverage, profilers and optimisers."""
EVERY_TEST = ""


class ReachRecorder:
    """Tells `reaches` events: the id of a test or of a collector with all its tests, and how it reaches the fix.

    enters    it enters a changed function
    opaque    it starts a process or a thread, or reads source code as text
    """

    def __init__(self, options: dict[str, Any], tell: Callable[..., None]) -> None:
        self.root = options["root"] + "/"
        self.changed = {self.root + path: spans for path, spans in options["changed_functions"].items()}
        self.tell = tell
        self.node = EVERY_TEST
        self.is_collecting = False
        self.told: set[tuple[str, str]] = set()
        # Tests replace these in their modules.
        self.caller, self.pread, self.normpath = sys._getframe, os.pread, os.path.normpath
        self.load_average = os.open("/proc/loadavg", os.O_RDONLY)
        self.monitoring: Any = getattr(sys, "monitoring", None)
        if self.monitoring is None or self.monitoring.get_tool(TOOL_ID):
            self.note(EVERY_TEST, "enters")
        else:
            self.monitoring.use_tool_id(TOOL_ID, "freshbench")
            self.monitoring.register_callback(TOOL_ID, self.monitoring.events.PY_START, self.on_start)
            self.monitoring.set_events(TOOL_ID, self.monitoring.events.PY_START)
        # Such a module may have run a changed function already.
        if any(
            getattr(module, "__dict__", {}).get("__file__") in self.changed for module in list(sys.modules.values())
        ):
            self.note(EVERY_TEST, "enters")

    def on_start(self, code: CodeType, _: int) -> object:
        """Python reports every other function only once."""
        spans = self.changed.get(self.normpath(code.co_filename), ())
        if code.co_name == "<module>" or not any(first <= code.co_firstlineno <= last for first, last in spans):
            return self.monitoring.DISABLE
        self.note(EVERY_TEST if self.is_collecting and self.is_in_shared_module() else self.node, "enters")
        return None

    def is_in_shared_module(self) -> bool:
        """Whether a module of the work tree is being imported, other than the test file that is being collected."""
        own_file = self.root + self.node.partition("::")[0]
        frame: Any = self.caller()
        while frame is not None:
            code = frame.f_code
            if code.co_name == "<module>" and code.co_filename.startswith(self.root) and code.co_filename != own_file:
                return True
            frame = frame.f_back
        return False

    def note(self, node: str, how: str) -> None:
        if (node, how) not in self.told:
            self.told.add((node, how))
            self.tell("reaches", node, how)

    def note_opaque(self) -> None:
        self.note(self.node, "opaque")

    def on_behalf_of(self, node: str) -> Iterator[None]:
        outer, self.node = self.node, node
        before = self.newest_process()
        yield
        if self.newest_process() != before:
            self.note_opaque()
        self.node = outer

    def newest_process(self) -> bytes:
        """The id that the kernel last gave to a process or thread of this sandbox."""
        try:
            return self.pread(self.load_average, 200, 0).split()[-1]
        except (OSError, IndexError):
            self.note(EVERY_TEST, "opaque")
            return b""

    def pytest_collectstart(self, collector: Any) -> None:
        self.node, self.is_collecting = collector.nodeid, True

    def pytest_collectreport(self) -> None:
        self.node, self.is_collecting = EVERY_TEST, False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        yield from self.on_behalf_of(item.nodeid)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        """A shared fixture acts for every test that can see it."""
        yield from self.on_behalf_of(self.node if fixturedef.scope == "function" else fixturedef.baseid)
