"""Records which files of the work tree the program uses, and which files the tests read for themselves."""

from __future__ import annotations

import os
import re
import sys
from functools import lru_cache
from typing import Any, Callable

from freshbench_data_tests import tests_of


class ReadRecorder:
    """Tells `read` events: a path, how it was used, and who used it.

    program   code of the program imported or opened it; the user is that code's file
    tests     a test opened it, by itself or through a pytest plugin; the user is the test or its collector
    import    a test imported it
    data      it is a file of the hidden tests; the user is the test or collector that was running
    library   some other package opened it, perhaps for the program
    """

    def __init__(self, options: dict[str, Any], tell: Callable[..., None], node: Callable[[], str]) -> None:
        """`node` gives the id of the test or collector that is running."""
        self.root = options["root"] + "/"
        self.changed_data = options["changed_data"]
        self.is_test = lru_cache(maxsize=None)(re.compile(options["record_reads"], re.DOTALL).fullmatch)
        self.tell = tell
        self.on_code_read: Callable[[], None] = lambda: None
        self.plugin_packages = {"_pytest", "pluggy"}
        self.node = node
        self.told: set[tuple[str, ...]] = set()
        # Tests replace these in their modules.
        self.caller, self.getcwd, self.normpath = sys._getframe, os.getcwd, os.path.normpath
        record = self.record

        def hook(event: str, given: tuple[Any, ...]) -> None:
            if event == "exec":
                record(getattr(given[0], "co_filename", ""), True)
            elif event == "open" and not given[2] & (os.O_WRONLY | os.O_RDWR):
                record(given[0], False)

        sys.addaudithook(hook)

    def record(self, name: Any, is_import: bool) -> None:
        try:
            path = os.fsdecode(name)
            path = self.normpath(path if path.startswith("/") else f"{self.getcwd()}/{path}")
        except (OSError, TypeError):
            return  # It is a file descriptor, or the current folder is gone.
        if not path.startswith(self.root) or path.endswith(".pyc") or not path.isprintable():
            return
        path = path[len(self.root) :]
        user, between = self.callers()
        if not is_import and path.endswith(".py") and between & {"importlib", "linecache", "_pytest"}:
            return  # The import itself follows, or a traceback is being printed.
        if not is_import and path.endswith(".py"):
            self.on_code_read()
        if path in self.changed_data and self.node() and not is_import:
            self.note(path, "data", self.node())
        if user and not self.is_test(user):
            event = path, "program", user
        elif self.is_test(path):
            return
        elif is_import:
            event = path, "import", ""
        elif (user or "pluggy" in between) and between <= {"", "importlib", *self.plugin_packages}:
            event = path, "tests", self.node()
        else:
            event = path, "library", ""
        self.note(*event)

    def note(self, *event: str) -> None:
        if event not in self.told:
            self.told.add(event)
            self.tell("read", *event)

    def callers(self) -> tuple[str, set[str]]:
        """The nearest caller in the work tree, and the packages on the way. Most of the standard library is ""."""
        between: set[str] = set()
        frame: Any = self.caller(2).f_back
        while frame is not None:
            file, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
            if file.startswith(self.root):
                return file[len(self.root) :], between
            package = module.partition(".")[0]
            between.add(package if "site-packages" in file or package in ("importlib", "linecache") else "")
            if package in ("pluggy", "freshbench_unittest"):
                break
            frame = frame.f_back
        return "", between


class PytestReadRecorder(ReadRecorder):
    def __init__(
        self, options: dict[str, Any], plugins: Any, tell: Callable[..., None], on_code_read: Callable[[], None]
    ) -> None:
        self.running = ""
        super().__init__(options, tell, lambda: self.running)
        self.plugins = plugins
        self.on_code_read = on_code_read

    def pytest_sessionstart(self) -> None:
        names = (str(getattr(plugin, "__name__", "")) for plugin, _ in self.plugins.list_plugin_distinfo())
        self.plugin_packages.update(name.partition(".")[0] for name in names)

    def pytest_collectstart(self, collector: Any) -> None:
        self.running = collector.nodeid

    def pytest_collection_modifyitems(self) -> None:
        self.running = ""

    def data_tests(self, items: list[Any], test_files: set[str]) -> list[str]:
        found: list[str] = []
        for path in self.changed_data.keys() - test_files:
            collectors = {user for read, role, user in self.told if (read, role) == (path, "data")}
            found += (item.nodeid for item in tests_of(self.root, path, self.changed_data[path], items, collectors))
        return found

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.running = nodeid

    def pytest_runtest_logfinish(self) -> None:
        self.running = ""
