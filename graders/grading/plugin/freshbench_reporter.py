"""What the pytest plugin and the unittest hook share: it chooses the tests, and writes each event as a line of JSON.

It has no assertions for pytest to rewrite, which takes time in every run: PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Collection
from contextlib import suppress
from itertools import dropwhile
from typing import Any, Callable

from freshbench_integrity import RunnerMonitor

MESSAGE_CHARACTERS = 300
COLLECT_ERROR_CHARACTERS = 2000
MAX_CHECKS = 200
"""After so many tests the runner is checked only at the end of each file, as a check takes a millisecond or two."""
_doubtful_timings: list[str] = []


class Reporter:
    """An item is a test with the attributes `nodeid`, `originalname`, `module` and `cls`, as pytest has them."""

    def __init__(self, options: dict[str, Any], monitor: RunnerMonitor) -> None:
        # Bound now, so that a change to its class is noticed like any other.
        self.changes = monitor.changes
        self.hold = monitor.tests.hold
        self.options = options
        self.checks = 0
        self.root = options["root"]
        self.skip = set(options["skip"])
        self.skip_functions = set(options["skip_functions"])
        self.files = None if options["files"] is None else set(options["files"])
        self.channel = os.open(options["events"], os.O_WRONLY | os.O_APPEND)
        # Tests replace these in their modules, and freezegun in every module that has imported them.
        self.clock, self.write, self.getpid = time.monotonic, os.write, os.getpid
        self.encode = json.JSONEncoder().encode
        self.pid = os.getpid()
        self.collecting = ""
        self.file_of: dict[str, str] = {}
        self.left: dict[str, int] = {}
        self.outcome = self.message = ""
        self.started = self.setup_seconds = self.queued_before = 0.0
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

    def unwanted(self, file: str) -> bool:
        return file in self.skip or (self.files is not None and file not in self.files)

    def _is_skipped(self, test: str) -> bool:
        return test in self.skip or test.partition("[")[0] in self.skip_functions or self.unwanted(self.file_of[test])

    def start_collecting(self, file: str) -> None:
        if file != self.collecting:
            self.collecting = file
            self.tell("collecting", file)

    def choose(
        self, items: list[Any], data_tests: Collection[str] = (), phase_of: Callable[[Any], int] = lambda _: 0
    ) -> list[Any]:
        """The tests to run, in their order. `file_of` must hold them all. No test runs before its phase."""
        only = None if self.options["only"] is None else set(self.options["only"])
        # File by file. pytest interleaves files that share a parametrised fixture, and then a survey that
        # stops at its budget has run a part of each and knows the cost of none.
        files = dict.fromkeys([*self.options["first"], *self.file_of.values()])
        rank = {file: place for place, file in enumerate(files)}
        is_chosen = _chooser(self.options["tests"])
        wanted = [item for item in items if not self._is_skipped(item.nodeid) and is_chosen(item.nodeid)]
        chosen = [item for item in wanted if only is None or item.nodeid in only]
        last = set(self.options["last"])
        chosen.sort(
            key=lambda item: (item.nodeid in last, item.nodeid not in data_tests, rank[self.file_of[item.nodeid]])
        )
        if "order" in self.options["conditions"]:
            chosen.reverse()  # So that every two tests swap.
        chosen.sort(key=phase_of)
        for item in chosen:
            file = self.file_of[item.nodeid]
            self.left[file] = self.left.get(file, 0) + 1
        self.hold(chosen)
        self.check()
        found = self.left if only != set() else {self.file_of[item.nodeid] for item in wanted}
        if only == set():
            self.tell("listed", [item.nodeid for item in wanted if self.file_of[item.nodeid] in self.options["first"]])
        self.tell("collected", list(found), sorted(data_tests))
        return chosen

    def start_test(self, test: str) -> None:
        self.outcome = self.message = ""
        self.tell("test", test, self.file_of.get(test, ""))
        self.queued_before = self.queued()
        self.started = self.clock() - self.queued_before

    def end_setup(self) -> None:
        self.setup_seconds = self.clock() - self.queued() - self.started

    def note(self, outcome: str, message: str) -> None:
        """A test passes if its call does, and no set-up, teardown, subtest or retry says otherwise."""
        if self.outcome in ("", "passed") or (outcome == "failed" and self.outcome != "failed"):
            self.outcome, self.message = outcome, shortened(message)

    def end_test(self, test: str) -> None:
        file = self.file_of.get(test, "")
        self.left[file] = self.left.get(file, 0) - 1
        if self.checks < MAX_CHECKS or self.left[file] == 0:
            self.check()
        if _doubtful_timings:  # The test may have caught the error, or wrapped it in another.
            self.outcome, self.message = "failed", _doubtful_timings[0]
            _doubtful_timings.clear()
        waited = self.queued() - self.queued_before
        self.tell("result", test, self.outcome or "failed", self.message, self.setup_seconds, waited)
        if self.left[file] == 0:
            self.tell("file_done", file)

    def run_isolated(self, items: list[Any], run: Callable[[Any], object]) -> None:
        """Gives each test a copy of the process that no other test has touched."""
        for item in items:
            child = os.fork()
            if child == 0:
                try:
                    self.pid = os.getpid()
                    run(item)
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
        self.left.clear()

    def end_tests(self) -> None:
        if not any(self.left.values()):
            self.tell("complete")


def shortened(message: str, characters: int = MESSAGE_CHARACTERS) -> str:
    return message[:characters].encode(errors="backslashreplace").decode()


def exception_in(lines: list[str]) -> str:
    """The exception's name and text, from the lines of a traceback that follow its heading."""
    return "\n".join(dropwhile(lambda line: line[:1] in ("", " "), lines)).strip()


def vary_conditions(options: dict[str, Any]) -> None:
    """What only validation needs is imported when asked for, so that a graded run has none of it."""
    if "clock" in options["conditions"]:
        from freshbench_clock import move

        move()
    if "load" in options["conditions"]:
        from freshbench_load import pretend_load
        from freshbench_load_datetime import measure_datetimes

        pretend_load(options["root"], options["test_pattern"], _doubtful_timings.append)
        measure_datetimes()
    if "number of cores" in options["conditions"]:
        # The process keeps its real cores, so that its tests keep their speed.
        core = min(os.sched_getaffinity(0))
        vars(os).update(cpu_count=lambda: 1, sched_getaffinity=lambda _: {core})


def steady_hypothesis() -> None:
    """Random examples and deadlines make a verdict depend on luck and load."""
    from hypothesis import HealthCheck, settings

    settings.register_profile("default", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
    settings.load_profile("default")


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
