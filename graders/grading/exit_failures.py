"""Finds the tests that make a process fail after they have all passed."""

from __future__ import annotations

from typing import Callable

MAX_PROCESSES = 40


def causes(tests: list[str], fails_with: Callable[[list[str]], bool]) -> set[str]:
    """Halves a failing group for as long as a half fails too. A group that is not narrowed down is blamed whole."""
    if len(tests) == 1 or fails_with([]):
        return set(tests)
    blamed: set[str] = set()
    groups, processes = [tests], 0
    while groups:
        group = groups.pop(0)
        middle = len(group) // 2
        halves = [group[:middle], group[middle:]] if middle and processes < MAX_PROCESSES else []
        processes += len(halves)
        failing = list(filter(fails_with, halves))
        groups += failing
        blamed.update(() if failing else group)
    return blamed
