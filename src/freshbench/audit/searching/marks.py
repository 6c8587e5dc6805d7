"""The traces that an edit leaves in a text, and how many of them make a copy."""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

from freshbench.audit.reading.lines import hashed, squeezed, triples
from freshbench.formats.answer import Edit
from freshbench.formats.diffs import Line

# Lengths are in characters, without white space.
SHORTEST_LINE = 12
ENOUGH_IN_PLACE = 40
"""A whole change with the two lines on each side."""
ENOUGH_IN_NAMESAKE = 20
ENOUGH_IF_ALL = 50
ENOUGH = 100
MOST = 0.6
LARGE_PART = 400
_IMPORT = re.compile(rb"\s*(import \S|from \S+ import |#include )")


class _Row(NamedTuple):
    text: bytes
    """As the patch has it."""
    bare: bytes
    is_changed: bool
    """It is added, or stands for the place of removed lines."""

    @property
    def weight(self) -> int:
        """Many files begin with the same imports."""
        return len(self.bare) // 8 if _IMPORT.match(self.text) else len(self.bare)


class Change(NamedTuple):
    """One run of added or removed lines, known by each three lines in a row that it brings about."""

    triples: frozenset[int]
    weight: int
    text: list[bytes]


@dataclass(frozen=True)
class Marks:
    edit: Edit
    lines: dict[int, _Row]
    changes: list[Change]
    before: frozenset[int]
    """The lines and triples of the text that it replaces, with its context."""

    @classmethod
    def of(cls, edit: Edit) -> Self:
        before: set[int] = set()
        lines: dict[int, _Row] = {}
        changes: list[Change] = []
        for hunk in edit.hunks:
            old = hashed(squeezed(b"\n".join(line.text for line in hunk if line.sign != b"+")))
            before |= {*old.tolist(), *triples(old).tolist()}
            rows = list(_rows(hunk))
            added = [row for row in rows if row.is_changed and row.weight >= SHORTEST_LINE]
            lines |= dict(zip(hashed(row.bare for row in added).tolist(), added, strict=True))
            changes += _changes(rows)
        return cls(edit, lines, changes, frozenset(before)).without(before)

    def without(self, known: Set[int]) -> Self:
        lines = {mark: row for mark, row in self.lines.items() if mark not in known}
        changes = (change._replace(triples=change.triples - known) for change in self.changes)
        return replace(self, lines=lines, changes=[change for change in changes if change.triples])

    @property
    def all(self) -> set[int]:
        return {*self.lines, *(mark for change in self.changes for mark in change.triples)}

    @cached_property
    def header(self) -> int:
        """The line with which a diff names the edited file."""
        return int(hashed(squeezed(f"+++ b/{self.edit.path}".encode(errors="replace")))[0])

    @property
    def weight(self) -> int:
        return sum(row.weight for row in self.lines.values())

    @property
    def can_be_found(self) -> bool:
        return bool(self.copied(self.all, self.edit.path, self.weight))

    def copied(self, held: Set[int], path: str, whole: int) -> list[bytes]:
        """The lines that show a document to hold a copy, if it does. `whole` is the weight of the whole patch."""
        rows = [row for mark, row in self.lines.items() if mark in held]
        weight = sum(row.weight for row in rows)
        is_namesake = self.edit.is_namesake(path) or self.header in held
        enough = ENOUGH_IN_NAMESAKE if is_namesake else ENOUGH_IF_ALL if weight == whole else ENOUGH
        # A fix may adapt a long passage from a library that the project depends on.
        is_large = weight >= LARGE_PART and (is_namesake or "lib/python" not in path)
        if is_large or weight >= max(enough, MOST * self.weight):
            return [row.text for row in rows]
        return next((one.text for one in self.changes if one.weight >= ENOUGH_IN_PLACE and one.triples <= held), [])


def weight_after(edit: Edit) -> int:
    """Of all that the patch shows of the edited file."""
    return sum(row.weight for hunk in edit.hunks for row in _rows(hunk))


def _rows(hunk: list[Line]) -> Iterator[_Row]:
    for sign, text in hunk:
        if sign == b"-":
            yield from [_Row(b"", b"", True)] * bool(squeezed(text))
        else:
            yield from (_Row(text, bare, sign == b"+") for bare in squeezed(text))


def _changes(rows: list[_Row]) -> Iterator[Change]:
    text, start = [row for row in rows if row.bare], 0
    for is_changed, run in groupby(rows, key=lambda row: row.is_changed):
        end = start + sum(bool(row.bare) for row in run)
        if is_changed:
            around = text[max(0, start - 2) : end + 2]
            marks = frozenset(triples(hashed(row.bare for row in around)).tolist())
            yield Change(marks, sum(row.weight for row in around), [row.text for row in text[start:end] or around])
        start = end
