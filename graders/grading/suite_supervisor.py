"""The supervisor of runners whose tests come in suites that are compiled and run apart, such as Go's packages.

It chooses the tests, keeps their time limits and the survey's budget, and restarts a suite past a test that hangs or
ends the process. A subclass knows one runner's commands and output. Test ids have the form FILE::NAME.
"""

from __future__ import annotations

import os
import re
import shlex
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Callable, NamedTuple

import control_insertions
import exit_failures
from attempt import Attempt
from journal import EXIT_SECONDS, QUIET_SECONDS
from resource_limits import ResourceMonitor
from supervisor import LOG_END_BYTES, Supervisor
from verdict import function_of

BUILD_CACHE = "/opt/project/cache"
MAX_RESTARTS = 50
MAX_TESTS_IN_A_PROCESS = 400
"""Their names are arguments of the command, which may have 128 KB."""
MAX_LINE_BYTES = 2**22


class Suite(NamedTuple):
    name: str
    files: Sequence[str]
    """The files that may hold its tests, relative to the work tree."""
    runs_last: bool = False


class Call(NamedTuple):
    """A command that runs tests. It writes its events to standard output, or to the file in $FRESHBENCH_EVENTS."""

    command: str
    read_line: Callable[[str], None]
    writes_events_file: bool = False


class SuiteSupervisor(Supervisor):
    exit_status_counts = True

    def __init__(self, plan: dict[str, Any], monitor: ResourceMonitor | None = None) -> None:
        super().__init__(plan, monitor)
        self.folder, self.variables, self.words = split_command(plan["command"])
        self.uncompiled: set[str] = set()
        self._has_given_up = False
        self._skip = set(plan["skip"])
        self._skip_functions = set(plan["skip_functions"])
        self._only = None if plan["only"] is None else set(plan["only"])
        self._only_top_level = set(map(self.top_level, self._only or ()))
        self._exempt = set(plan["budget"]["exempt"] if plan["budget"] else ())

    def find_suites(self) -> list[Suite]:
        """All suites that the test command covers. If that cannot be told, it sets `self.journal.start_error`."""
        raise NotImplementedError

    def compile(self, suites: Sequence[Suite]) -> dict[str, str]:
        """Returns the compiler's output for each suite that does not compile, by name."""
        return {}

    def list_tests(self, suite: Suite) -> list[str] | None:
        """The ids of the top-level tests of a compiled suite, or None if only running it tells."""
        return None

    def call(self, suite: Suite, tests: Sequence[str] | None, skip: Sequence[str], attempt: Attempt) -> Call:
        """Runs these top-level tests. Without `tests` it runs all but `skip`, as far as the runner can choose."""
        raise NotImplementedError

    def top_level(self, test: str) -> str:
        """The test that must run for this one to run: itself, unless it is a subtest."""
        return test

    def may_fail_late(self, suite: Suite, attempt: Attempt) -> bool:
        """Whether this process may have failed after a test had passed, as with a check for leaks."""
        return False

    def output_of(self, command: str) -> tuple[int | None, str]:
        """The status and standard output of a command that runs in the test command's folder, with its variables."""
        with tempfile.NamedTemporaryFile() as output:
            line = f"cd {shlex.quote(self.folder)} && {{ {command}\n}} > {output.name}"
            return self.shell(line, self.variables, lambda: False), output.read().decode(errors="replace")

    def run(self) -> dict[str, Any]:
        report = super().run()
        controls = control_insertions.take_out(report["results"], self.plan, self.top_level)
        return {**report, **controls, "uncompiled": sorted(self.uncompiled)}

    def run_tests(self) -> None:
        needs_services, self.needs_services = self.needs_services, False
        place = {file: number for number, file in enumerate(self.plan["first"])}
        suites = [suite for suite in self.find_suites() if self._files_of(suite)]
        suites.sort(key=lambda suite: (suite.runs_last, min(place.get(file, len(place)) for file in suite.files)))
        if self._only == set():  # The tests are only collected. It would take long to compile them all.
            self.journal.collected.update(file for suite in suites for file in self._files_of(suite))
            suites = [suite for suite in suites if not place.keys().isdisjoint(suite.files)]
        if "order" in self.plan["conditions"]:
            suites.reverse()
        may_stop_early = self.plan["budget"] or self.plan["stop_at_failure"]
        errors = {} if may_stop_early else self.compile(suites)
        for suite in suites:
            if self._must_stop():
                return
            if self._is_over_budget(suite.files):
                self.journal.abandoned += self._files_of(suite)
                continue
            started = time.monotonic()
            errors.update(self.compile([suite]) if may_stop_early else {})
            compile_seconds = time.monotonic() - started if self._exempt.isdisjoint(suite.files) else 0
            if suite.name in errors:
                self.uncompiled.update(self._files_of(suite))
                self._cannot_load(self._files_of(suite), errors[suite.name])
            else:
                self._run_suite(suite, compile_seconds, needs_services)
        self.journal.complete = not (self._must_stop() or self.journal.start_error or self._has_given_up)

    def _run_suite(self, suite: Suite, compile_seconds: float, needs_services: bool) -> None:
        listed = self.list_tests(suite)
        if listed is None and self._only:
            listed = sorted(test for test in self._only_top_level if file_of(test) in suite.files)
        files = self._files_of(suite) if listed is None else set(map(file_of, listed)) & set(self._files_of(suite))
        self.journal.collected.update(files)
        for file in files:
            self.journal.seconds[file] += compile_seconds / len(files)
        if self._only == set():
            self.journal.listed += [test for test in listed or () if file_of(test) in self.plan["first"]]
            return
        cores = os.sched_getaffinity(0)
        if "number of cores" in self.plan["conditions"]:
            os.sched_setaffinity(0, [min(cores)])
        self.needs_services = needs_services
        for tests in [None] if listed is None else self._batches(listed):
            self._run_to_the_end(suite, tests)
        self.needs_services = False
        os.sched_setaffinity(0, cores)

    def _batches(self, listed: Sequence[str]) -> Iterator[list[str]]:
        """The tests of the touched files run first and apart, so that the budget cannot cut them short."""
        wanted = list(filter(self._is_wanted, listed))
        if "order" in self.plan["conditions"]:
            groups = [wanted[::-1]]
        else:
            touched = set(self.plan["touched"])
            groups = [[test for test in wanted if (file_of(test) in touched) == first] for first in (True, False)]
        size = 1 if self.plan["isolate"] else MAX_TESTS_IN_A_PROCESS
        return (group[at : at + size] for group in groups for at in range(0, len(group), size))

    def _run_to_the_end(self, suite: Suite, tests: list[str] | None) -> None:
        """Starts the suite again for as long as each attempt settles a test, so that the next gets further."""
        done: set[str] = set()
        for _ in range(1 + MAX_RESTARTS):
            files = self._files_of(suite) if tests is None else sorted(set(map(file_of, tests)))
            if self._must_stop():
                return
            if self._is_over_budget(files):
                self.journal.abandoned += files
                return
            skip = sorted(test for test in (*self._skip, *done) if "::" in test and file_of(test) in suite.files)
            started = time.monotonic()
            attempt, was_killed, output = self._attempt(suite, tests, skip, files)
            seconds, suspects = time.monotonic() - started, attempt.suspects
            if self._has_failure(attempt) or (was_killed and self._is_over_budget(files, seconds)):
                self._record(attempt.results if self._has_failure(attempt) else attempt.whole_results(), files, seconds)
                self.journal.abandoned += [] if self.journal.has_failure else files
                return
            # Of several tests that ran side by side, any may be the cause. So may one that has just ended in a panic.
            is_doubtful = len(suspects) > 1 or (not was_killed and bool(attempt.results))
            are_run_alone = is_doubtful and (tests is None or len(tests) > 1) and not self.exceeded
            if not are_run_alone:
                attempt.blame_running_tests(*(("timeout", "no end in time") if was_killed else ("crashed", output)))
            results = attempt.whole_results()
            self._record(results, files, seconds)
            self._check_exit(suite, attempt, output)
            for test in suspects if are_run_alone else ():
                self._run_to_the_end(suite, [test])
            settled = {*results, *suspects} - done
            if attempt.load_error is not None or not (attempt.is_finished or settled or done):
                self._cannot_load(files, attempt.load_error or output, "timeout" if was_killed else None)
            done |= settled
            tests = tests and [test for test in tests if test not in done]
            if (attempt.is_finished and not suspects) or not settled or tests == []:
                return
        self._has_given_up = True

    def _check_exit(self, suite: Suite, attempt: Attempt, output: str) -> None:
        """A failing test, such as a control test, hides a late failure. So those that passed then run again alone."""
        if not attempt.ran_to_its_end or not self.may_fail_late(suite, attempt):
            return
        names = self.plan["control_names"]
        controls = {test for test in attempt.results if any(name in test for name in names)}
        real = [test for test in attempt.passed if self._is_wanted(test) and test not in controls]
        only_controls_failed = controls.issuperset(attempt.failed)
        if real and attempt.failed and (only_controls_failed or self.exit_status_counts):
            attempt, output = self._again(suite, real)
            # A test may need one before it that has failed.
            self._record(attempt.results if only_controls_failed else {}, [], 0)
        if real and attempt.fails_at_exit and self.exit_status_counts:
            blamed = exit_failures.causes(real, lambda tests: self._again(suite, tests)[0].fails_at_exit)
            failure = ["crashed", 0, f"The process failed after its tests had passed.\n{output[-1500:]}"]
            self._record({test: failure for test in attempt.results if self.top_level(test) in blamed}, [], 0)

    def _again(self, suite: Suite, tests: list[str]) -> tuple[Attempt, str]:
        attempt, _, output = self._attempt(suite, tests, [], sorted(set(map(file_of, tests))))
        return attempt, output

    def _attempt(
        self, suite: Suite, tests: list[str] | None, skip: Sequence[str], files: Sequence[str]
    ) -> tuple[Attempt, bool, str]:
        """Also returns whether the process had to be killed, and the end of its output."""
        attempt, started = Attempt(self.top_level), time.monotonic()
        call = self.call(suite, tests, skip, attempt)
        with tempfile.NamedTemporaryFile() as output, tempfile.NamedTemporaryFile() as own_events:
            events = own_events if call.writes_events_file else output
            unread = b""

            def read_events() -> None:
                nonlocal unread
                *lines, unread = (unread[-MAX_LINE_BYTES:] + events.read()).split(b"\n")
                for line in lines:
                    call.read_line(line.decode(errors="replace"))

            def overdue() -> bool:
                read_events()
                is_over_budget = self._is_over_budget(files, time.monotonic() - started)
                return self._is_late(attempt) or self._has_failure(attempt) or is_over_budget

            line = f"cd {shlex.quote(self.folder)} && {{ {call.command}\n}} >> {output.name} 2>&1"
            status = self.shell(line, {**self.variables, "FRESHBENCH_EVENTS": own_events.name}, overdue)
            read_events()
            output.seek(max(os.path.getsize(output.name) - LOG_END_BYTES, 0))
            end = output.read(LOG_END_BYTES).replace(b"\x16", b"")
        attempt.status = status
        if status != 0:
            self.keep_log(end)
        return attempt, status is None, end.decode(errors="replace")

    def _is_late(self, attempt: Attempt) -> bool:
        now, usual = time.monotonic(), self.plan["test_seconds"]
        if not attempt.running:
            return bool(now - attempt.last_event > (EXIT_SECONDS if attempt.is_finished else max(QUIET_SECONDS, usual)))
        return any(now - since > self.plan["slow_tests"].get(test, usual) for test, since in attempt.running.items())

    def _has_failure(self, attempt: Attempt) -> bool:
        if not self.plan["stop_at_failure"]:
            return False
        return any(result[0] != "passed" and test in (self._only or ()) for test, result in attempt.results.items())

    def _must_stop(self) -> bool:
        return bool(self.exceeded or (self.plan["stop_at_failure"] and self.journal.has_failure))

    def _is_over_budget(self, files: Sequence[str], running: float = 0) -> bool:
        """In a survey, one process may use the whole budget, and all of them twice that, to leave a choice."""
        if not self.plan["budget"] or not self._exempt.isdisjoint(files):
            return False
        spent = sum(seconds for file, seconds in self.journal.seconds.items() if file not in self._exempt)
        budget = self.plan["budget"]["seconds"]
        return bool(spent + running > 2 * budget or (len(files) == 1 and running > budget))

    def _record(self, results: dict[str, list[Any]], files: Sequence[str], seconds: float) -> None:
        """Tests may run in parallel, so the time of the process is divided among the files."""
        shares: dict[str, float] = defaultdict(float, dict.fromkeys(files, 0.001))
        for test, result in results.items():
            shares[file_of(test)] += result[1] if self.top_level(test) == test else 0
            if self._is_wanted(self.top_level(test)) and (self._only is None or test in self._only):
                if test not in self.journal.results or self.journal.results[test][1] == "passed":
                    self.journal.results[test] = [file_of(test), *result]
                self.journal.has_failure |= result[0] != "passed"
        for file, share in shares.items() if seconds else ():
            self.journal.seconds[file] += seconds * share / sum(shares.values())

    def _cannot_load(self, files: Sequence[str], message: str, stuck: str | None = None) -> None:
        self.journal.collect_errors.update(dict.fromkeys(files, message.strip()[-1500:] or "its process ended early"))
        self.journal.stuck_files.update(dict.fromkeys(files, stuck) if stuck else {})
        self.journal.has_failure = True

    def _files_of(self, suite: Suite) -> list[str]:
        """Those of its files that the plan asks for."""
        chosen = set(suite.files) - self._skip
        if self.plan["files"] is not None:
            chosen.intersection_update(self.plan["files"])
        return sorted(chosen.intersection(map(file_of, self._only)) if self._only else chosen)

    def _is_wanted(self, test: str) -> bool:
        file, files = file_of(test), self.plan["files"]
        is_skipped = test in self._skip or file in self._skip or function_of(test) in self._skip_functions
        is_chosen = self._only is None or test in self._only_top_level
        return is_chosen and not is_skipped and (files is None or file in files)


def file_of(test: str) -> str:
    return test.partition("::")[0]


def split_command(command: str) -> tuple[str, dict[str, str], list[str]]:
    """The folder, the variables and the words of `[cd FOLDER &&] [NAME=VALUE...] PROGRAM ARGUMENTS...`."""
    words, folder, variables = shlex.split(command), ".", {}
    if words[:1] == ["cd"] and words[2:3] == ["&&"]:
        folder, words = words[1], words[3:]
    while words and re.match(r"\w+=", words[0]):
        name, _, variables[name] = words.pop(0).partition("=")
    return folder, variables, words
