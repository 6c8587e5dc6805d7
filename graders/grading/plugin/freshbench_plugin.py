"""A pytest plugin that runs the tests that the grader asks for, and writes each result as a line of JSON.

It runs under the project's own pytest and warning filters, so it keeps to hooks that are old and not deprecated.
It has no assertions for pytest to rewrite, which takes time in every run: PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import gc
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any, Callable

import pytest
from freshbench_integrity import RunnerMonitor

OVERRIDES = {
    "continue_on_collection_errors": True,
    "maxfail": 0,
    "tbstyle": "short",
    "showlocals": False,
    "color": "no",
    # Options of other plugins. One process and one order, with no timing loops or coverage threshold.
    "numprocesses": 0,
    "dist": "no",
    "benchmark_disable": True,
    "no_cov": True,
    "randomly_reorganize": False,
    "randomly_reset_seed": False,
}
MESSAGE_CHARACTERS = 300
MAX_TRACEBACKS = 10
"""pytest parses every file of a traceback, so only so many test functions get one, for their first failing case."""
MAX_CHECKS = 200
"""After so many tests the runner is checked only at the end of each file, as a check takes a millisecond or two."""


class EventReporter:
    def __init__(self, options: dict[str, Any], monitor: RunnerMonitor) -> None:
        # Bound now, so that a change to its class is noticed like any other.
        self.changes = monitor.changes
        self.hold = monitor.tests.hold
        self.options = options
        self.checks = 0
        self.find_data_tests: Callable[[list[Any], set[str]], list[str]] | None = None
        self.root = options["root"]
        self.skip = set(options["skip"])
        self.skip_functions = set(options["skip_functions"])
        self.failed_functions: set[str] = set()
        self.files = None if options["files"] is None else set(options["files"])
        names = (test.partition("[")[0].rpartition("::")[2] for test in options["only"] or ())
        self.wanted_names = set(names) if options["stop_at_failure"] else None
        self.channel = os.open(options["events"], os.O_WRONLY | os.O_APPEND)
        # Tests replace these in their modules, and freezegun in every module that has imported them.
        self.clock, self.write, self.getpid = time.monotonic, os.write, os.getpid
        self.encode = json.JSONEncoder().encode
        self.pid = os.getpid()
        self.collecting = ""
        self.file_of: dict[str, str] = {}
        self.left: dict[str, int] = {}
        self.outcome = self.message = ""
        self.started = self.setup_seconds = 0.0
        self.queued = _run_queue()

    def tell(self, *event: object) -> None:
        if self.getpid() == self.pid:
            self.write(self.channel, (self.encode([self.clock(), *event]) + "\n").encode())

    def check(self) -> None:
        if self.options["probes"] or self.options["stop_at_failure"]:
            return  # These runs are of the reference, and of our own mutants of it.
        self.checks += 1
        changes = list(self.changes())
        if changes:
            self.tell("changed", changes)

    def relative(self, path: object) -> str:
        text = str(path)
        return text[len(self.root) + 1 :] if text.startswith(self.root + "/") else text

    def path_of(self, node: Any) -> str:
        return self.relative(getattr(node, "path", None) or node.fspath)

    def unwanted(self, file: str) -> bool:
        return file in self.skip or (self.files is not None and file not in self.files)

    def is_elsewhere(self, path: str) -> bool:
        """Whether all that lies at this path runs in another pytest process."""
        folders: dict[str, bool] = self.options["folders"]
        above = [folder for folder in folders if not folder or f"{path}/".startswith(f"{folder}/")]
        if not above or folders[max(above, key=len)] or path == self.root:
            return False
        return not any(is_ours and folder.startswith(f"{path}/") for folder, is_ours in folders.items())

    def own_arguments(self, arguments: list[str]) -> list[str]:
        """pytest imports the conftest.py of each argument. With none it would search the current folder."""
        paths = (self.relative(os.path.abspath(argument.split("::")[0])) for argument in arguments)
        ours = [argument for argument, path in zip(arguments, paths) if not self.is_elsewhere(path)]
        return ours if ours or not arguments else [os.path.dirname(__file__)]

    def ignores(self, path: object) -> bool | None:
        if self.is_elsewhere(self.relative(path)):
            return True
        if os.path.isdir(str(path)) or str(path).endswith("/__init__.py"):
            return None
        return self.unwanted(self.relative(path)) or None

    if int(pytest.__version__.split(".")[0]) >= 7:

        def pytest_ignore_collect(self, collection_path: object) -> bool | None:
            return self.ignores(collection_path)

    else:

        def pytest_ignore_collect(self, path: object) -> bool | None:  # type: ignore[misc]
            return self.ignores(path)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self) -> Iterator[None]:
        """Collection makes many objects that last to the end. Searching them for garbage can double a run."""
        usual = gc.get_threshold()
        gc.set_threshold(1_000_000)
        yield
        gc.set_threshold(*usual)
        gc.freeze()

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: object) -> list[Any] | None:
        """Making the cases of a test that will not run can take longer than the tests that will."""
        if type(obj) is not FunctionType:
            return None
        is_wanted = self.wanted_names is None or name in self.wanted_names
        return None if is_wanted and f"{collector.nodeid}::{name}" not in self.skip_functions else []

    def pytest_collectstart(self, collector: Any) -> None:
        file = self.path_of(collector)
        if not os.path.isfile(os.path.join(self.root, file)):
            file = ""
        if file != self.collecting:
            self.collecting = file
            self.tell("collecting", file)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.tell("collect_error", report.nodeid, _message(report))
        elif report.skipped:
            self.tell("not_run", [report.nodeid], f"it is skipped as a whole: {_message(report)}")

    def pytest_deselected(self, items: list[Any]) -> None:
        self.tell("not_run", [getattr(item, "nodeid", "") for item in items], "the project's settings deselect it")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Iterator[None]:
        yield
        only = None if self.options["only"] is None else set(self.options["only"])
        self.file_of = {item.nodeid: self.path_of(item) for item in items}
        # File by file. pytest interleaves files that share a parametrised fixture, and then a survey that
        # stops at its budget has run a part of each and knows the cost of none.
        files = dict.fromkeys([*self.options["first"], *self.file_of.values()])
        rank = {file: place for place, file in enumerate(files)}
        data_tests = set(self.find_data_tests(items, set(self.file_of.values())) if self.find_data_tests else ())
        is_chosen = _chooser(self.options["tests"])
        items[:] = [
            item
            for item in items
            if item.nodeid not in self.skip
            and is_chosen(item.nodeid)
            and not self.unwanted(self.file_of[item.nodeid])
            and (only is None or item.nodeid in only)
        ]
        last = set(self.options["last"])
        items.sort(
            key=lambda item: (item.nodeid in last, item.nodeid not in data_tests, rank[self.file_of[item.nodeid]])
        )
        if "order" in self.options["conditions"]:
            items.reverse()  # So that every two tests swap.
        for item in items:
            file = self.file_of[item.nodeid]
            self.left[file] = self.left.get(file, 0) + 1
        self.hold(items)
        self.check()
        self.tell("collected", list(self.left), sorted(data_tests))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        test = item.nodeid
        file = self.file_of.get(test, "")
        self.outcome = self.message = ""
        function = test.partition("[")[0]
        is_shown = function not in self.failed_functions and len(self.failed_functions) < MAX_TRACEBACKS
        usual_style = getattr(item.config.option, "tbstyle", "short")
        if not is_shown or not self.options["tracebacks"]:
            item.config.option.tbstyle = "no"
        self.tell("test", test, file)
        before = self.queued()
        self.started = self.clock() - before
        call: Any = yield
        item.config.option.tbstyle = usual_style
        if self.outcome == "failed":
            self.failed_functions.add(function)
        # With an exception, such as pytest.exit(), the session is over and the test has no result.
        if call.excinfo is None:
            self.left[file] = self.left.get(file, 0) - 1
            if self.checks < MAX_CHECKS or self.left[file] == 0:
                self.check()
            self.tell(
                "result", test, self.outcome or "failed", self.message, self.setup_seconds, self.queued() - before
            )
            if self.left[file] == 0:
                self.tell("file_done", file)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        """A test passes if its call does, and no set-up, teardown, subtest or retry says otherwise."""
        if report.when == "setup":
            self.setup_seconds = self.clock() - self.queued() - self.started
        if hasattr(report, "wasxfail"):
            outcome = "xfailed" if report.skipped else "xpassed"
        elif report.outcome == "passed":
            if report.when != "call" or hasattr(report, "context"):
                return
            outcome = "passed"
        else:
            outcome = "skipped" if report.skipped else "failed"
        if self.outcome in ("", "passed") or (outcome == "failed" and self.outcome != "failed"):
            self.outcome, self.message = outcome, _message(report)

    def pytest_runtestloop(self, session: Any) -> bool | None:
        """With the `isolate` option, gives each test a copy of the process that no other test has touched."""
        if not self.options["isolate"]:
            return None
        for item in session.items:
            child = os.fork()
            if child == 0:
                try:
                    self.pid = os.getpid()
                    item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
        self.left.clear()
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if not any(self.left.values()):
            self.tell("complete")

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        self.tell("finished")


def _chooser(tests: list[str]) -> Callable[[str], bool]:
    """A file with any of `tests` runs only those, and their control copies, whose names start like theirs."""
    functions: dict[tuple[str, str], tuple[str, ...]] = {}
    for test in tests:
        function, _, parameters = test.partition("[")
        key = test.partition("::")[0], parameters
        functions[key] = (*functions.get(key, ()), f"{function}_")
    files = {file for file, _ in functions}

    def is_chosen(test: str) -> bool:
        file = test.partition("::")[0]
        function, _, parameters = test.partition("[")
        return file not in files or f"{function}_".startswith(functions.get((file, parameters), ()))

    return is_chosen


def _run_queue() -> Callable[[], float]:
    """Reads how long this process has waited for a core, which is the machine's doing and not a test's."""
    read, waited = os.pread, 0.0
    try:
        counters = os.open("/proc/self/schedstat", os.O_RDONLY)
    except OSError:
        return lambda: 0.0

    def seconds() -> float:
        nonlocal waited
        with suppress(OSError, ValueError, IndexError):
            waited = int(read(counters, 100, 0).split()[1]) / 1e9
        return waited

    return seconds


def _message(report: Any) -> str:
    if report.longrepr is None:
        return ""
    crash = getattr(report.longrepr, "reprcrash", None)
    whole = report.longrepr[-1] if isinstance(report.longrepr, tuple) else report.longrepr
    text = str(crash.message) if crash is not None else str(whole).strip().rpartition("\n")[2]
    return text[:MESSAGE_CHARACTERS].encode(errors="backslashreplace").decode()


def _override(settings: Any) -> None:
    for name, value in OVERRIDES.items():
        if hasattr(settings, name):
            setattr(settings, name, value)


def _register(options: dict[str, Any], plugins: Any) -> EventReporter:
    """What only validation needs is imported when asked for, so that a graded run has none of it."""
    monitor = RunnerMonitor(plugins)
    if "requests" in options:
        from freshbench_forks import serve

        options = serve(options)
    if "clock" in options["conditions"]:
        from freshbench_clock import move

        move()
    if "load" in options["conditions"]:
        from freshbench_load import pretend_load

        pretend_load(options["root"], options["test_pattern"])
    if "number of cores" in options["conditions"]:
        _pretend_one_core()
    reporter = EventReporter(options, monitor)
    plugins.register(reporter, "freshbench")
    if options["probes"]:
        from freshbench_coverage import ProbeReader

        plugins.register(ProbeReader(options["probe_file"], reporter.tell))
    if options["describe"]:
        from freshbench_cases import CaseDescriber

        plugins.register(CaseDescriber(options["root"], reporter.tell))
    if options["record_reads"]:
        from freshbench_opaque import OpaqueTestRecorder
        from freshbench_reads import ReadRecorder

        opaque = OpaqueTestRecorder(reporter.tell)
        plugins.register(opaque)
        monitor.allow(opaque)
        recorder = ReadRecorder(options, plugins, reporter.tell, opaque.note)
        reporter.find_data_tests = recorder.data_tests
        plugins.register(recorder)
    return reporter


def _pretend_one_core() -> None:
    """The process keeps its real cores, so that its tests keep their speed."""
    core = min(os.sched_getaffinity(0))
    vars(os).update(cpu_count=lambda: 1, sched_getaffinity=lambda _: {core})


def _steady_hypothesis() -> None:
    """Random examples and deadlines make a verdict depend on luck and load."""
    from hypothesis import HealthCheck, settings

    settings.register_profile("default", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
    settings.load_profile("default")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> Iterator[None]:
    # Removed from the environment, so that a pytest which the tests themselves start is left alone.
    options_file = os.environ.pop("FRESHBENCH_OPTIONS", None)
    if options_file:
        with open(options_file, encoding="utf-8") as file:
            reporter = _register(json.load(file), early_config.pluginmanager)
        known = early_config.known_args_namespace
        known.file_or_dir = reporter.own_arguments(known.file_or_dir)
        os.environ.pop("PYTEST_PLUGINS", None)
        os.environ.pop("PYTEST_ADDOPTS", None)
        # As `python -m pytest` does, but only now, when no file of the work tree can stand in for pytest.
        sys.path.insert(0, os.getcwd())
        _override(known)
        if early_config.pluginmanager.has_plugin("hypothesispytest"):
            _steady_hypothesis()
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Iterator[None]:
    if config.pluginmanager.has_plugin("freshbench"):
        _override(config.option)
        # A folder that only the hidden tests create must not stop a run without them.
        if not config.option.pyargs:
            config.args[:] = [arg for arg in config.args if os.path.exists(arg.split("::")[0])] or config.args
            config.args[:] = config.pluginmanager.get_plugin("freshbench").own_arguments(config.args)
    yield
