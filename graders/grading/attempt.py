"""What one process of a test runner has reported so far. Its tests may run in parallel."""

from __future__ import annotations

import time
from typing import Any, Callable

from verdict import FAILING

MAX_MESSAGE = 2000


class Attempt:
    def __init__(self, top_level: Callable[[str], str]) -> None:
        self._top_level = top_level
        self.results: dict[str, list[Any]] = {}
        """The outcome, seconds and message of each test that has ended."""
        self.running: dict[str, float] = {}
        """When each test was started."""
        self.load_error: str | None = None
        """Why the runner could not load the tests."""
        self.is_finished = False
        """Whether the runner has said that it came to the end of its tests."""
        self.has_failed_suite = False
        """Whether a group of tests has failed, which it can do before it has declared any test."""
        self.status: int | None = None
        """The exit status, unless the process was killed."""
        self.last_event = time.monotonic()

    def started(self, test: str) -> None:
        self.running[test] = self.last_event = time.monotonic()

    def paused(self, test: str) -> None:
        """The test waits for others, and is started again later."""
        self.running.pop(test, None)

    def ended(self, test: str, outcome: str, seconds: float | None = None, message: str = "") -> None:
        """An id that is reported twice passes only if it passes both times."""
        self.last_event = time.monotonic()
        measured = self.last_event - self.running.pop(test, self.last_event)
        if test not in self.results or self.results[test][0] == "passed":
            text = "" if outcome == "passed" else message[-MAX_MESSAGE:]
            self.results[test] = [outcome, round(measured if seconds is None else seconds, 3), text]

    def finished(self) -> None:
        self.is_finished = True
        self.last_event = time.monotonic()

    @property
    def suspects(self) -> list[str]:
        """The top-level tests that were running when the process ended."""
        return list(dict.fromkeys(map(self._top_level, self.running)))

    @property
    def passed(self) -> list[str]:
        """The top-level tests that have passed."""
        return [
            test for test, result in self.results.items() if result[0] == "passed" and self._top_level(test) == test
        ]

    @property
    def failed(self) -> list[str]:
        return [test for test, result in self.results.items() if result[0] in FAILING]

    @property
    def ran_to_its_end(self) -> bool:
        return self.status is not None and not self.running and self.load_error is None

    @property
    def fails_at_exit(self) -> bool:
        """Whether the process reported no failure, and yet ended with one."""
        return self.ran_to_its_end and self.status != 0 and not (self.failed or self.has_failed_suite)

    def blame_running_tests(self, outcome: str, message: str) -> None:
        for test in [*self.running, *self.suspects]:
            self.ended(test, outcome, message=message)

    def whole_results(self) -> dict[str, list[Any]]:
        """The results without those of tests that a restart will run again."""
        ended = self.results.keys() - set(self.suspects)
        return {test: result for test, result in self.results.items() if self._top_level(test) in ended}
