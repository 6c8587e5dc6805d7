"""The hook for unittest and Django. It takes over each suite that the project's own command is about to run.

The project's script, settings, loader and result object all stay in use. The hook only chooses the tests, runs them one
by one, and listens to what the result object is told.
"""

from __future__ import annotations

import json
import os
import sys
import traceback
import unittest
from contextlib import suppress
from functools import partial, wraps
from typing import Any, Callable

import freshbench_django
from freshbench_integrity import RunnerMonitor
from freshbench_loader import Item, LoadRecorder
from freshbench_probes import SHARED, ProbeReader
from freshbench_reporter import (
    COLLECT_ERROR_CHARACTERS,
    Reporter,
    exception_in,
    shortened,
    steady_hypothesis,
    vary_conditions,
)

SCRIPTS = "FRESHBENCH_SCRIPTS"
"""The variable that lists the scripts of this process and of those that started it."""
OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addSubTest": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "xfailed",
    "addUnexpectedSuccess": "xpassed",
}


class UnittestHook:
    reporter: Reporter
    loads: LoadRecorder

    def __init__(self, startup_folder: str) -> None:
        self.startup_folder = startup_folder
        self.is_running = False
        self.result: Any = None
        """The result object of the last suite."""
        self.scripts = [*json.loads(os.environ.get(SCRIPTS, "[]")), os.path.abspath(sys.argv[0])]
        os.environ[SCRIPTS] = json.dumps(self.scripts)
        self.probes: ProbeReader | None = None
        self.test = ""
        self.fixture_outcome = ("failed", "")
        """What became of the last set-up of a class or module that did not succeed."""

    def wrap(self, owner: type, name: str, around: Callable[[], Callable[..., Any]]) -> None:
        """Tests that load or run tests of their own get unittest as it is."""
        real = getattr(owner, name)

        @wraps(real)
        def method(instance: Any, *given: Any, **named: Any) -> Any:
            if self.is_running:
                return real(instance, *given, **named)
            self.claim()
            return around()(partial(real, instance), instance, *given, **named)

        setattr(owner, name, method)

    def claim(self) -> None:
        """This is the process that has the tests, so a Python that it starts is left alone.

        The lock tells that to a child that gets an earlier copy of the environment. It lasts as long as this process.
        """
        if options := os.environ.pop("FRESHBENCH_OPTIONS", None):
            with suppress(OSError):
                os.lockf(os.open(options, os.O_WRONLY), os.F_TLOCK, 0)
            os.environ.pop(SCRIPTS, None)
            path = [folder for folder in os.environ.pop("PYTHONPATH", "").split(":") if folder != self.startup_folder]
            if any(path):
                os.environ["PYTHONPATH"] = ":".join(path)

    def run_runner(self, run: Callable[..., Any], _: Any, *given: Any, **named: Any) -> Any:
        """Once the summary is printed, the script is told that all went well, so that it goes on to its next suite."""
        result = run(*given, **named)
        if result is self.result:
            result.failures, result.errors, result.unexpectedSuccesses = [], [], []
            result.testsRun = result.testsRun or 1
        return result

    def run_suite(self, run: Callable[..., Any], suite: Any, result: Any, debug: bool = False) -> Any:
        reporter = self.reporter
        if debug or reporter.collecting:
            return run(result, debug)  # A module runs tests while it is imported.
        self.is_running = True
        try:
            freshbench_django.release_options()
            reporter.tell("runner_files", self.runner_files())
            reporter.tell("opaque", "")  # Nothing records which tests start processes.
            items = reporter.choose(self.loads.items(suite), phase_of=freshbench_django.phase_of)
            for place in range(len(list(suite))) if suite._cleanup else ():
                suite._removeTestAtIndex(place)
            if result is not self.result:
                self.listen_to(result)
            if reporter.options["isolate"]:
                freshbench_django.close_connections()
                reporter.run_isolated(items, lambda item: self.run_test(item, None, result))
            else:
                items.reverse()
                while items:
                    # A test that has run is let go, with all that its set-up has made.
                    self.run_test(items.pop(), items[-1] if items else None, result)
            reporter.end_tests()
            reporter.tell("finished")
        finally:
            self.is_running = False
        return result

    def runner_files(self) -> list[str]:
        """A package's __main__.py is left out, because the project may be the test runner itself."""
        main = getattr(sys.modules.get("__main__"), "__file__", None) or "__main__.py"
        files = map(os.path.abspath, [*self.scripts, main, *freshbench_django.settings_files()])
        paths = (self.reporter.relative(file) for file in files if os.path.isfile(file))
        return [path for path in paths if not path.startswith("/") and os.path.basename(path) != "__main__.py"]

    def run_test(self, item: Item, following: Item | None, result: Any) -> None:
        """As under pytest, the first test of a class or module bears its set-up, and the last its teardown."""
        self.test = item.nodeid
        self.reporter.start_test(self.test)
        result.failfast = result.shouldStop = False
        result._testRunEntered = True  # Otherwise each suite would tear down all that it has set up.
        suite: Any = unittest.TestSuite([item.test])
        suite.run(result)
        if not self.reporter.outcome:
            self.reporter.note(*self.fixture_outcome)
        kind, next_kind = type(item.test), type(following.test) if following else None
        if next_kind is not kind:
            suite._tearDownPreviousClass(None, result)
            # This class has nothing to tear down, and tells the next suite which module is set up.
            result._previousTestClass = type("TornDown", (), {"__module__": kind.__module__})
        if next_kind is None or next_kind.__module__ != kind.__module__:
            suite._handleModuleTearDown(result)
            result._previousTestClass, self.fixture_outcome = None, ("failed", "")
        self.reporter.end_test(self.test)
        self.test = ""

    def listen_to(self, result: Any) -> None:
        def tell_first(name: str, listener: Callable[..., None]) -> None:
            real = getattr(result, name)

            def method(*given: Any, **named: Any) -> Any:
                listener(*given, *named.values())
                return real(*given, **named)

            setattr(result, name, method)

        self.result = result
        for name in OUTCOMES:
            if hasattr(result, name):
                tell_first(name, partial(self.note, name))
        tell_first("startTest", self.start_call)
        tell_first("stopTest", self.end_call)

    def note(self, event: str, test: Any, *details: Any) -> None:
        cause = details[-1] if details else ""
        if event == "addSubTest" and cause is None:
            return
        message = _exception(cause[1]) if isinstance(cause, tuple) else str(cause)
        self.reporter.note(OUTCOMES[event], message)
        if type(test).__name__ == "_ErrorHolder" and test.id().startswith("setUp"):
            self.fixture_outcome = self.reporter.outcome, self.reporter.message

    def start_call(self, _: object) -> None:
        self.reporter.end_setup()
        if self.probes:
            self.probes.turn_to(self.test)

    def end_call(self, _: object) -> None:
        if self.probes:
            self.probes.turn_to(SHARED)

    def tell_uncaught(self, show: Callable[..., object], *error: Any) -> None:
        self.reporter.tell("start_error", shortened(_exception(error[1]), COLLECT_ERROR_CHARACTERS))
        show(*error)


def _exception(error: BaseException) -> str:
    return exception_in("".join(traceback.format_exception_only(type(error), error)).splitlines())


def install(startup_folder: str) -> None:
    with open(os.environ["FRESHBENCH_OPTIONS"], encoding="utf-8") as file:
        try:
            os.lockf(file.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return  # Another process has claimed the tests.
        options = json.load(file)
    hook = UnittestHook(startup_folder)
    hook.wrap(unittest.TestLoader, "_find_test_path", lambda: hook.loads.from_path)
    hook.wrap(unittest.TestLoader, "loadTestsFromName", lambda: hook.loads.from_name)
    hook.wrap(unittest.TestLoader, "loadTestsFromModule", lambda: hook.loads.from_module)
    hook.wrap(unittest.TestSuite, "run", lambda: hook.run_suite)
    hook.wrap(unittest.TextTestRunner, "run", lambda: hook.run_runner)
    monitor = RunnerMonitor()
    vary_conditions(options)
    hook.reporter = Reporter(options, monitor)
    hook.loads = LoadRecorder(hook.reporter)
    if options["probes"]:
        hook.probes = ProbeReader(options["probe_file"], hook.reporter.tell)
    if options["record_reads"]:
        from freshbench_reads import ReadRecorder

        ReadRecorder(options, hook.reporter.tell, lambda: hook.test or hook.reporter.collecting)
    sys.excepthook = partial(hook.tell_uncaught, sys.excepthook)

    def take_over_django_runner() -> None:
        monitor.watch(["django.test.runner"])
        freshbench_django.override_options()

    monitor.after_import["django.test.testcases"] = partial(monitor.watch, ["django.test.testcases"])
    monitor.after_import["django.test.runner"] = take_over_django_runner
    monitor.after_import["hypothesis"] = steady_hypothesis
    hook.reporter.tell("collecting", "")  # An earlier process of the command may have said that it was finished.
