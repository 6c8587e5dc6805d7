"""The changed lines of a unified diff."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple


class Hunk(NamedTuple):
    """Lines, counted from 0, and those that replace them."""

    old: range
    new: range


_HUNK = re.compile(rb"@@ -(\d{1,12})(?:,(\d{1,12}))? \+(\d{1,12})(?:,(\d{1,12}))? @@")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)", re.DOTALL)
_ESCAPED = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))


class Block(NamedTuple):
    """Consecutive lines that were all added or all removed."""

    path: str
    added: bool
    text: bytes


class Line(NamedTuple):
    sign: bytes
    """`+`, `-` or a space."""
    text: bytes


def hunks(patch: bytes) -> Iterator[Hunk]:
    return (hunk for line in patch.split(b"\n") if (hunk := _hunk(line)))


def hunk_lines(patch: bytes) -> Iterator[tuple[str, list[Line]]]:
    """Hunks are read by their counts, as a removed line that begins with `-- ` looks like a header."""
    path = ""
    lines = iter(patch.split(b"\n"))
    for line in lines:
        if line.startswith((b"--- ", b"+++ ")):
            path = _path(line[4:]) or path
        elif hunk := _hunk(line):
            yield path, [Line(line[:1] if line[:1] in (b"+", b"-") else b" ", line[1:]) for line in _body(lines, hunk)]


def loose_hunk_lines(patch: bytes) -> Iterator[tuple[str, list[Line]]]:
    """For a patch that was typed or edited: counts are not trusted, and a hunk lasts until the next header."""
    path, lines = "", patch.split(b"\n")
    hunk: list[Line] | None = None
    for line, following in zip(lines, [*lines[1:], b""], strict=True):
        if line.startswith((b"@@", b"diff ")) or (line.startswith(b"--- ") and following.startswith(b"+++ ")):
            if hunk:
                yield path, hunk
            hunk = [] if line.startswith(b"@@") else None
        if hunk is None and line.startswith((b"--- ", b"+++ ")):
            path = _path(line[4:], rb"^[ab]/") or path
        elif hunk is None and line.startswith(b"+"):
            hunk = [Line(b"+", line[1:])]
        elif hunk is not None and not line.startswith((b"@@", b"\\")):
            hunk.append(Line(line[:1], line[1:]) if line[:1] in (b"+", b"-", b" ") else Line(b" ", line))
    if hunk:
        yield path, hunk


def blocks(patch: bytes) -> Iterator[Block]:
    for path, lines in hunk_lines(patch):
        for sign, run in groupby(lines, key=lambda line: line.sign):
            if sign != b" ":
                yield Block(path, sign == b"+", b"\n".join(line.text for line in run))


def _hunk(line: bytes) -> Hunk | None:
    if not (header := _HUNK.match(line)):
        return None
    old, old_count, new, new_count = (int(number) for number in header.groups(b"1"))
    # An empty side names the line before the place, where any other names its first line.
    old, new = old - bool(old_count), new - bool(new_count)
    return Hunk(range(old, old + old_count), range(new, new + new_count))


def _body(lines: Iterator[bytes], hunk: Hunk) -> Iterator[bytes]:
    old, new = len(hunk.old), len(hunk.new)
    while (old > 0 or new > 0) and (line := next(lines, None)) is not None:
        if not line.startswith(b"\\"):
            old -= not line.startswith(b"+")
            new -= not line.startswith(b"-")
            yield line


def _path(name: bytes, prefix: bytes = rb"^[^/]*/?") -> str:
    """Empty for /dev/null."""
    name = name.partition(b"\t")[0]
    if name.startswith(b'"'):
        name = _ESCAPE.sub(_unescaped, name[1:-1])
    return "" if name == b"/dev/null" else re.sub(prefix, b"", name).decode(errors="surrogateescape")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes([int(code, 8) if len(code) == 3 else _ESCAPED.get(code[0], code[0])])
