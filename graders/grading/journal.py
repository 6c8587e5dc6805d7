"""Collects the events that the pytest plugin or the unittest hook writes, across restarts, into a report."""

from __future__ import annotations

import json
import time
from collections import defaultdict
from typing import Any

QUIET_SECONDS = 120.0
"""The least time allowed for a step that is not a test, such as start-up or collecting one file."""
EXIT_SECONDS = 5.0
"""Time allowed after the runner has finished. A test's leftover thread can keep the process alive for ever."""
_PASSED_ON = (
    *("first", "last", "files", "tests", "only", "isolate", "stop_at_failure", "tracebacks", "test_pattern"),
    *(
        "conditions",
        "probes",
        "probe_file",
        "record_reads",
        "changed_data",
        "describe",
        "skip_functions",
        "record_calls",
    ),
)


class Journal:
    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.results: dict[str, list[Any]] = {}
        self.collect_errors: dict[str, str] = {}
        self.stuck_files: dict[str, str] = {}
        self.collected: set[str] = set()
        self.abandoned: list[str] = []
        self.cut_short: dict[str, list[Any]] = {}
        self.longest_setup = 0.0
        self.seconds: dict[str, float] = defaultdict(float)
        self.collection_seconds = 0.0
        """The part of `seconds` in which files were collected, without the files that are exempt from the budget."""
        self.done: set[str] = set()
        self.runner_changes: set[str] = set()
        self.reached: dict[str, list[int]] = defaultdict(list)
        self.reads: list[list[str]] = []
        self.opaque: list[str] = []
        self.cases: list[object] = []
        self.calls: list[object] = []
        self.module_files: dict[str, str] = {}
        self.listed: list[str] = []
        self.not_run: dict[str, str] = {}
        self.data_tests: set[str] = set()
        self.runner_files: set[str] = set()
        self.start_error = ""
        self.waiting: set[str] = set()
        """The files that had tests left when they were last collected."""
        self.put_off: set[str] = set()
        self.has_failure = False
        self.stalled = False
        """Whether the command was killed while it was at no test or file, as in a slow set-up of a database."""
        self.unread = b""
        self.file: str | None = None
        self.test: str | None = None
        self.since = 0.0
        self.finished = self.complete = False

    def begin(self, folders: dict[str, bool] | None = None) -> dict[str, Any]:
        """Starts an attempt, and returns the plugin's options for it. `folders` says which folders it runs."""
        self.unread = b""
        self.file = self.test = None
        self.since = time.monotonic()
        self.finished = self.complete = False
        options = {key: self.plan[key] for key in _PASSED_ON}
        skip = [*self.plan["skip"], *self.results, *self.collect_errors, *self.abandoned, *self.done, *self.put_off]
        return {**options, "skip": skip, "folders": folders or {}}

    def read(self, data: bytes) -> None:
        *lines, self.unread = (self.unread + data).split(b"\n")
        for line in lines:
            try:
                moment, kind, *details = json.loads(line)
                self._event(float(moment), kind, details)
            except (ValueError, TypeError, IndexError):
                continue  # A lost line can only cost a test its pass.

    def _event(self, moment: float, kind: str, details: list[Any]) -> None:
        if kind == "changed":
            self.runner_changes.update(map(str, details[0]))
            return
        if kind == "reached":
            self.reached[str(details[0])] += map(int, details[1])
            return
        if kind == "read":
            self.reads.append([str(details[place]) for place in range(3)])
            return
        if kind == "opaque":
            self.opaque.append(str(details[0]))
            return
        if kind == "case":
            self.cases.append(details[0])
            return
        if kind == "calls":
            self.calls += details[0]
            self.module_files.update(details[1])
            return
        if kind == "not_run":
            self.not_run.update(dict.fromkeys(map(str, details[0]), str(details[1])))
            return
        if kind == "runner_files":
            self.runner_files.update(map(str, details[0]))
            return
        if kind == "listed":
            self.listed += map(str, details[0])
            return
        if kind == "start_error":
            self.start_error = str(details[0])
            return
        is_charged = self._is_charged()
        if kind == "result":
            test, outcome, message = map(str, details[:3])
            if test != self.test:
                return
            self.longest_setup = max(self.longest_setup, float(details[3]))
            self._record(test, outcome, moment - sum(details[4:5]), message)
        elif self.test is not None:
            self._record(self.test, "crashed", moment, "its process ended before it did")
        self._charge(moment, is_charged)
        self.finished = kind == "finished"
        if kind == "collecting":
            self.file = str(details[0]) or None
        elif kind == "collect_error":
            self.collect_errors[str(details[0])] = str(details[1])
        elif kind == "collected":
            self.waiting = set(map(str, details[0]))
            self.collected |= self.waiting
            self.complete = False  # A command may run several suites.
            self.data_tests.update(map(str, details[1]))
            self.file = None
        elif kind == "test":
            self.test, self.file = map(str, details)
        elif kind == "file_done":
            self.done.add(str(details[0]))
        elif kind == "complete":
            self.complete = True
            self.file = None

    def _is_charged(self) -> bool:
        """The budget is not charged for the tests of changed data, or for collecting a file again after a restart."""
        return self.test not in self.data_tests and (self.test is not None or self.file not in self.collected)

    def _charge(self, moment: float, is_charged: bool) -> None:
        if self.file is not None and is_charged:
            self.seconds[self.file] += moment - self.since
            if self.file not in self.collected and self.file not in (self.plan["budget"] or {}).get("exempt", ()):
                self.collection_seconds += moment - self.since
        self.since = moment

    def _record(self, test: str, outcome: str, moment: float, message: str) -> None:
        # An id that runs twice passes only if it passes both times.
        if test not in self.results or self.results[test][1] == "passed":
            self.results[test] = [self.file, outcome, round(moment - self.since, 3), message]
        self.has_failure = self.has_failure or outcome != "passed"
        self.test = None

    def _limit(self) -> float:
        if self.test is not None:
            return float(self.plan["slow_tests"].get(self.test, self.plan["test_seconds"]))
        return EXIT_SECONDS if self.finished else max(QUIET_SECONDS, float(self.plan["test_seconds"]))

    def _over_budget(self) -> str | None:
        """In a survey, each file may use the whole budget, and the tests of all files twice that, to leave a choice."""
        budget = self.plan["budget"]
        if not budget or self.file is None or self.file in budget["exempt"] or not self._is_charged():
            return None
        running = time.monotonic() - self.since
        spent = sum(seconds for file, seconds in self.seconds.items() if file not in budget["exempt"])
        if self.test is not None and spent - self.collection_seconds + running > 2 * budget["seconds"]:
            return "suite"
        return "file" if self.seconds[self.file] + running > budget["seconds"] else None

    def overdue(self) -> bool:
        return time.monotonic() - self.since > self._limit() or self._over_budget() is not None

    def end(self, killed: bool, cause: str = "it ended the test process") -> bool:
        """Closes an attempt. Returns whether it stopped at a test or file that the next attempt can skip."""
        over = self._over_budget() if killed else None
        now, is_charged = time.monotonic(), self._is_charged()
        outcome = "timeout" if killed else "crashed"
        message = f"no end after {now - self.since:.0f} s" if killed else cause
        file, test = self.file, self.test
        if self.complete or file is None:
            self.stalled = self.stalled or (killed and not self.complete)
            return False
        if over:
            self.abandoned += sorted({file, *self._give_up_suite()} if over == "suite" else {file})
            if test is not None:
                self.cut_short[test] = [file, outcome, now - self.since, message]
        elif test is not None:
            self._record(test, outcome, now, message)
        elif file not in self.collected:
            self.collect_errors[file] = f"{outcome}: {message}"
            self.stuck_files[file] = outcome
        else:
            self.done.add(file)
        self._charge(now, is_charged)
        return over != "suite" or bool(self.waiting - self.done - self.put_off)

    def _give_up_suite(self) -> set[str]:
        """Returns the files that have run in part. Files that are exempt from the budget still run to their end.

        Some of their tests may be left, because Django runs each kind of test case in turn.
        """
        self.put_off = self.collected - self.done - set(self.plan["budget"]["exempt"])
        return self.put_off & self.waiting & {result[0] for result in self.results.values()}

    def report(self) -> dict[str, Any]:
        has_started = self.results or self.complete or not self.start_error
        return {
            "results": self.results,
            "collect_errors": self.collect_errors if has_started else {**self.collect_errors, "": self.start_error},
            "runner_files": sorted(self.runner_files),
            "stuck_files": self.stuck_files,
            "collected": sorted(self.collected),
            "abandoned": self.abandoned,
            "cut_short": self.cut_short,
            "longest_setup": self.longest_setup,
            "file_seconds": self.seconds,
            "complete": self.complete,
            "runner_changes": sorted(self.runner_changes),
            "reached": self.reached,
            "reads": self.reads,
            "opaque": self.opaque,
            "cases": self.cases,
            "calls": self.calls,
            "module_files": self.module_files,
            "listed": self.listed,
            "data_tests": sorted(self.data_tests),
            "not_run": self.not_run,
        }
