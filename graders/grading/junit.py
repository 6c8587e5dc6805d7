"""Runs a test command of any language, and reads the JUnit XML that it writes."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from built_files import built_files
from control_edits import tracked
from supervisor import Supervisor

MAX_REPORT_BYTES = 64 * 2**20
# A pass after a retry is no pass.
FAILURES = ("failure", "error", "flakyFailure", "flakyError", "rerunFailure", "rerunError")
STATES = {
    **dict.fromkeys(("fail", "failed", "failure", "error"), "failed"),
    **dict.fromkeys(("disabled", "skipped", "suppressed", "ignored"), "skipped"),
}


class JUnitSupervisor(Supervisor):
    def run(self) -> dict[str, Any]:
        if self.plan["without"]:
            _remove_tests(self.plan["without"])
        self.is_late = False
        report = super().run()
        return {**report, "timed_out": report["timed_out"] or self.is_late}

    def run_tests(self) -> None:
        # A submission may bring a report of its own.
        for path in self._reports():
            with contextlib.suppress(OSError):
                os.unlink(path)
        if self._reports():
            self.head += b"A report was there before the tests ran, and cannot be removed.\n"
            return
        limit = time.monotonic() + self.plan["test_seconds"]
        self.is_late = self.shell(self.plan["command"], {}, lambda: time.monotonic() > limit) is None
        room = MAX_REPORT_BYTES
        reported: list[tuple[str, list[Any]]] = []
        for path in self._reports():
            try:
                with open(path, "rb") as file:
                    content = file.read(room + 1)
                room = max(room - len(content), 0)
                reported += results_in(content)
            except (OSError, ValueError, LookupError, RecursionError, ElementTree.ParseError) as error:
                self.tail += f"\nCannot read {path}: {error}\n".encode(errors="replace")
        self.journal.results.update(numbered(reported))
        self.journal.collected = {result[0] for result in self.journal.results.values()}
        self.journal.complete = not self.is_late

    def _reports(self) -> list[str]:
        return sorted(filter(os.path.isfile, glob.glob(self.plan["junit"], recursive=True)))


def numbered(reported: list[tuple[str, list[Any]]]) -> Iterator[tuple[str, list[Any]]]:
    """Tests that share an id all get their worst result, so that a submitted test cannot stand in for a hidden test."""
    worst = dict(sorted(reported, key=lambda case: ("passed", "skipped", "failed").index(case[1][1])))
    seen: Counter[str] = Counter()
    for test, _ in reported:
        seen[test] += 1
        yield f"{test} #{seen[test]}" if seen[test] > 1 else test, worst[test]


def results_in(content: bytes) -> list[tuple[str, list[Any]]]:
    """Each test's id, with its group, outcome, seconds and message."""
    text = re.sub(rb"^(\xef\xbb\xbf)?\s*", b"", content)
    if not text.startswith((b"\xff\xfe", b"\xfe\xff")):
        # Runners copy colour codes from the output, which XML does not allow.
        text = re.sub(rb"[\0-\x08\x0b\x0c\x0e-\x1f]|&#(?:27|x1[bB]);", b"", text)
    checker = expat.ParserCreate()
    checker.EntityDeclHandler = _refuse
    try:
        checker.Parse(text, True)
    except expat.ExpatError as error:
        raise ValueError(str(error)) from None
    return list(_cases(ElementTree.fromstring(text), ()))


def _refuse(*_: object) -> None:
    raise ValueError("it declares entities")


def _cases(element: ElementTree.Element, suites: tuple[str, ...]) -> Iterator[tuple[str, list[Any]]]:
    if _tag(element) != "testcase":
        inner = (*suites, element.get("name", "")) if _tag(element) == "testsuite" else suites
        for child in element:
            yield from _cases(child, inner)
        return
    inside = {_tag(child): child for child in element}
    failures = [inside[tag] for tag in FAILURES if tag in inside]
    # CTest says this of a test that was not built.
    if element.get("status") == "notrun" and not failures:
        return
    stated = next(filter(None, (STATES.get(element.get(key, "").lower()) for key in ("status", "result"))), "passed")
    outcome = "failed" if failures else "skipped" if "skipped" in inside else stated
    message = (failures[0].get("message") or failures[0].text or "")[:500] if failures else ""
    # Some runners give every test one class.
    owner = element.get("classname", "")
    places = [name for name in (element.get("file", ""), *suites) if name not in owner]
    group = "::".join(dict.fromkeys(filter(None, [*places, owner])))
    yield f"{group}::{element.get('name', '')}", [group, outcome, 0, message]


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _remove_tests(pattern: str) -> None:
    """Also removes the output of the snapshot's build, which may hold compiled tests. The build runs again."""
    for name in built_files():
        with contextlib.suppress(OSError):
            os.unlink(name)
    for path in tracked(pattern):
        with contextlib.suppress(OSError):
            os.unlink(path)
