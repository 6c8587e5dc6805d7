"""A pytest plugin that runs the tests that the grader asks for, and writes each result as a line of JSON.

It runs under the project's own pytest and warning filters, so it keeps to hooks that are old and not deprecated.
It has no assertions for pytest to rewrite, which takes time in every run: PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import gc
import glob
import json
import os
import re
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any, Callable

import pytest
from freshbench_integrity import RunnerMonitor
from freshbench_reporter import (
    COLLECT_ERROR_CHARACTERS,
    Reporter,
    exception_in,
    shortened,
    steady_hypothesis,
    vary_conditions,
)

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
MAX_TRACEBACKS = 10
"""pytest parses every file of a traceback, so only so many test functions get one, for their first failing case."""


class PytestReporter(Reporter):
    def __init__(self, options: dict[str, Any], monitor: RunnerMonitor) -> None:
        super().__init__(options, monitor)
        self.find_data_tests: Callable[[list[Any], set[str]], list[str]] | None = None
        self.failed_functions: set[str] = set()
        names = (test.partition("[")[0].rpartition("::")[2] for test in options["only"] or ())
        self.wanted_names = set(names) if options["stop_at_failure"] else None

    def path_of(self, node: Any) -> str:
        return self.relative(getattr(node, "path", None) or node.fspath)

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
        self.start_collecting(file if os.path.isfile(os.path.join(self.root, file)) else "")

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.tell("collect_error", report.nodeid, shortened(_message(report), COLLECT_ERROR_CHARACTERS))
        elif report.skipped:
            self.tell("not_run", [report.nodeid], f"it is skipped as a whole: {shortened(_message(report))}")

    def pytest_deselected(self, items: list[Any]) -> None:
        self.tell("not_run", [getattr(item, "nodeid", "") for item in items], "the project's settings deselect it")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Iterator[None]:
        yield
        self.file_of = {item.nodeid: self.path_of(item) for item in items}
        data_tests = set(self.find_data_tests(items, set(self.file_of.values())) if self.find_data_tests else ())
        items[:] = self.choose(items, data_tests)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        test = item.nodeid
        function = test.partition("[")[0]
        is_shown = function not in self.failed_functions and len(self.failed_functions) < MAX_TRACEBACKS
        usual_style = getattr(item.config.option, "tbstyle", "short")
        if not is_shown or not self.options["tracebacks"]:
            item.config.option.tbstyle = "no"
        self.start_test(test)
        call: Any = yield
        item.config.option.tbstyle = usual_style
        if self.outcome == "failed":
            self.failed_functions.add(function)
        # With an exception, such as pytest.exit(), the session is over and the test has no result.
        if call.excinfo is None:
            self.end_test(test)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "setup":
            self.end_setup()
        if hasattr(report, "wasxfail"):
            outcome = "xfailed" if report.skipped else "xpassed"
        elif report.outcome == "passed":
            if report.when != "call" or hasattr(report, "context"):
                return
            outcome = "passed"
        else:
            outcome = "skipped" if report.skipped else "failed"
        self.note(outcome, _message(report))

    def pytest_runtestloop(self, session: Any) -> bool | None:
        if not self.options["isolate"]:
            return None
        self.run_isolated(
            session.items, lambda item: item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        )
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self.end_tests()

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        self.tell("finished")


def _message(report: Any) -> str:
    if report.longrepr is None:
        return ""
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash is not None:
        return exception_in(str(crash.message).splitlines()) or str(crash.message)
    if hasattr(report.longrepr, "errorstring"):  # A fixture is missing.
        return str(report.longrepr.errorstring).partition("\n")[0]
    text = str(report.longrepr[-1] if isinstance(report.longrepr, tuple) else report.longrepr).strip()
    # pytest marks each line of an exception with an E. The last exception is the one that ended the import.
    marked = re.findall(r"(?m)(?:^E(?: .*)?(?:\n|\Z))+", text)
    lines = [line[len("E   ") :] for line in marked[-1].splitlines()] if marked else []
    return exception_in(lines) or text.rpartition("\n")[2]


def _override(settings: Any) -> None:
    for name, value in OVERRIDES.items():
        if hasattr(settings, name):
            setattr(settings, name, value)


def _register(options: dict[str, Any], plugins: Any) -> PytestReporter:
    """What only validation needs is imported when asked for, so that a graded run has none of it."""
    monitor = RunnerMonitor(plugins, options["root"])
    if "requests" in options:
        from freshbench_forks import serve

        options = serve(options)
    vary_conditions(options)
    reporter = PytestReporter(options, monitor)
    plugins.register(reporter, "freshbench")
    if options["probes"]:
        from freshbench_coverage import PytestProbeReader

        plugins.register(PytestProbeReader(options["probe_file"], reporter.tell))
    if options["describe"]:
        from freshbench_cases import CaseDescriber

        plugins.register(CaseDescriber(options["root"], reporter.tell))
    if options["record_calls"]:
        from freshbench_recorder import CallRecorder

        plugins.register(CallRecorder(options, reporter.tell))
    if options["record_reads"]:
        from freshbench_opaque import OpaqueTestRecorder
        from freshbench_reads import PytestReadRecorder

        opaque = OpaqueTestRecorder(reporter.tell)
        plugins.register(opaque)
        monitor.allow(opaque)
        recorder = PytestReadRecorder(options, plugins, reporter.tell, opaque.note)
        reporter.find_data_tests = recorder.data_tests
        plugins.register(recorder)
    return reporter


def _configured_paths(config: Any, root: str) -> list[str]:
    """pytest reads `testpaths` only if it starts in its root folder, which we have made the top of the repository."""
    if config.option.file_or_dir or os.getcwd() == root:
        return []
    return [path for pattern in config.getini("testpaths") for path in sorted(glob.glob(pattern, recursive=True))]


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
            steady_hypothesis()
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Iterator[None]:
    if config.pluginmanager.has_plugin("freshbench"):
        _override(config.option)
        # A folder that only the hidden tests create must not stop a run without them.
        if not config.option.pyargs:
            reporter = config.pluginmanager.get_plugin("freshbench")
            config.args[:] = _configured_paths(config, reporter.root) or config.args
            config.args[:] = [arg for arg in config.args if os.path.exists(arg.split("::")[0])] or config.args
            config.args[:] = reporter.own_arguments(config.args)
    yield
