"""Finds, right after collection, the single tests that a changed data file drives."""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from typing import Any

MAX_TESTS = 200
"""A name that more tests have is a common word, and says nothing about the data file."""


def tests_of(root: str, path: str, lines: list[int], items: list[Any], collectors: set[str]) -> list[Any]:
    """`lines` are the file's changed lines, from 1. `collectors` are the ids of the collectors that read the file."""
    folder, name = os.path.split(path)
    by_name, by_folder = (_naming(word, items) for word in (name.split(".")[0] or name, os.path.basename(folder)))
    in_folder = set(by_folder)
    named = [item for item in by_name if item in in_folder] or by_name
    collected = (
        [item for item in items if any(node.nodeid in collectors for node in item.listchain())] if collectors else []
    )
    for found in (_holding(os.path.join(root, path), lines, collected or named), named, by_folder, collected):
        if 0 < len(found) <= MAX_TESTS:
            return found
    return []


def _naming(word: str, items: list[Any]) -> list[Any]:
    """The tests that have the word among their parameters, or that are generated under its name."""
    mention = re.compile(rf"(?:(?<!\w)|(?<=::test_)){re.escape(word)}(?!\w)")
    return [
        item for item in items if word and word in item.nodeid and mention.search(item.nodeid, item.nodeid.find("::"))
    ]


def _holding(path: str, lines: list[int], items: list[Any]) -> list[Any]:
    """Where one file holds many cases, each tells pytest its first line, which it may count from 0 or from 1."""
    starts = {}
    for item in items:
        file, line, _ = item.reportinfo()
        if line is not None and os.path.abspath(str(file)) == path:
            starts[item] = line
    ordered = sorted(set(starts.values()))
    wanted = {
        ordered[bisect_right(ordered, at) - 1]
        for line in lines
        for at in (line - 1, line + 1)
        if ordered and at >= ordered[0]
    }
    return [item for item, line in starts.items() if line in wanted]
