"""Reads the events that the reporters of the JavaScript runners write, as reporters/events.cjs defines them."""

from __future__ import annotations

import contextlib
import json
import re
import time
from collections.abc import Mapping
from typing import Any

from attempt import Attempt

_OUTCOMES = ("passed", "failed", "skipped", "xfailed")
_ERROR_LINE = re.compile(r"(?m)^.*(?:Error|Cannot|Failed).*(?=\n)")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class EventReader:
    """The tests can write to the same file, so a line that is no event of these files is passed over."""

    def __init__(self, attempt: Attempt, files: Mapping[str, str]) -> None:
        """`files` gives the test file for the absolute path of each file that runs."""
        self._attempt = attempt
        self._files = files
        self._hook_start = 0.0
        self.found: list[str] = []
        self.finished: set[str] = set()
        self.load_errors: dict[str, str] = {}
        self.waiting_for_hook: list[str] = []
        """The tests that the running hook serves. The first of them counts as running."""
        self.longest_hook = 0.0

    def read_line(self, line: str) -> None:
        with contextlib.suppress(ValueError, TypeError, LookupError, RecursionError, OverflowError):
            kind, path, *details = json.loads(line)
            self._read(kind, self._files[path], details)

    def _read(self, kind: str, file: str, details: list[Any]) -> None:
        attempt = self._attempt
        attempt.last_event = time.monotonic()
        if kind == "found":
            self.found.append(_test(file, details[0]))
        elif kind == "started":
            self.finished.discard(file)
            attempt.started(_test(file, details[0]))
        elif kind == "ended" and details[1] in _OUTCOMES and 0 <= details[2] < 10**6:
            attempt.ended(_test(file, details[0]), details[1], float(details[2]), plain_text(details[3]))
        elif kind == "hook started":
            self.finished.discard(file)
            self.waiting_for_hook, self._hook_start = [_test(file, name) for name in details[0]], time.monotonic()
            attempt.started(self.waiting_for_hook[0])
        elif kind == "hook ended":
            attempt.paused(self.waiting_for_hook[0])
            self.waiting_for_hook = []
            self.longest_hook = max(self.longest_hook, time.monotonic() - self._hook_start)
        elif kind == "cannot load":
            # Listings show the last line, where Python has the error. JavaScript has it before the stack.
            text = plain_text(details[0]).strip()
            self.load_errors.setdefault(file, "\n".join([text, *_ERROR_LINE.findall(text)[:1]]))
        elif kind == "suite failed":
            attempt.has_failed_suite = True
        elif kind == "finished":
            (self.finished.add if details[0] else self.finished.discard)(file)
        attempt.is_finished = len(self.finished) == len(self._files)


def plain_text(text: object) -> str:
    """JavaScript's strings may hold half of a surrogate pair, which no record can store."""
    return _COLOUR.sub("", str(text)).encode(errors="replace").decode()


def _test(file: str, name: object) -> str:
    return f"{file}::{plain_text(name)}"
