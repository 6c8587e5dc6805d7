"""Parses and writes unified diffs."""

import difflib
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple


class Hunk(NamedTuple):
    """The old lines and the new lines that replace them, counted from 0."""

    old: range
    new: range


_HUNK = re.compile(rb"@@ -(\d{1,12})(?:,(\d{1,12}))? \+(\d{1,12})(?:,(\d{1,12}))? @@")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)", re.DOTALL)
_ESCAPED = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))


class ChangedBlock(NamedTuple):
    """Consecutive lines that were all added or all removed."""

    path: str
    added: bool
    text: bytes


class DiffLine(NamedTuple):
    sign: bytes
    """`+`, `-` or a space."""
    text: bytes


def as_text(content: bytes) -> str | None:
    """None for what a patch can hold only in git's binary form."""
    try:
        return None if b"\0" in content else content.decode()
    except UnicodeDecodeError:
        return None


def file_sections(patch: bytes) -> list[bytes]:
    """Splits a patch before each `diff --git` line. Text before the first one is a section too."""
    return [section for section in re.split(rb"(?m)^(?=diff --git )", patch) if section]


def hunks(patch: bytes) -> Iterator[Hunk]:
    return filter(None, map(_hunk, patch.split(b"\n")))


def hunk_lines(patch: bytes) -> Iterator[tuple[str, list[DiffLine]]]:
    """The path and the lines of each hunk, for a patch that a program wrote."""
    return ((path, lines) for path, _, lines in _counted_hunks(patch))


def changed_lines(patch: str, sign: str) -> list[str]:
    """The lines that a patch adds (`+`) or removes (`-`), without the sign."""
    wanted = sign.encode()
    lines = (line for _, hunk in hunk_lines(patch.encode(errors="surrogateescape")) for line in hunk)
    return [line.text.decode(errors="surrogateescape") for line in lines if line.sign == wanted]


def numbered_added_lines(patch: str) -> Iterator[tuple[int, str]]:
    """Each line that the patch of one file adds, with its number in the new file, counted from 0."""
    for _, hunk, lines in _counted_hunks(patch.encode(errors="surrogateescape")):
        new_lines = (line for line in lines if line.sign != b"-")
        for number, line in enumerate(new_lines, hunk.new.start):
            if line.sign == b"+":
                yield number, line.text.decode(errors="surrogateescape")


def loose_hunk_lines(patch: bytes) -> Iterator[tuple[str, list[DiffLine]]]:
    """Like `hunk_lines`, for a patch that may have been edited: a hunk lasts until the next header."""
    path = ""
    lines = patch.split(b"\n")
    hunk: list[DiffLine] | None = None
    for line, following in zip(lines, [*lines[1:], b""], strict=True):
        if line.startswith((b"@@", b"diff ")) or (line.startswith(b"--- ") and following.startswith(b"+++ ")):
            if hunk:
                yield path, hunk
            hunk = [] if line.startswith(b"@@") else None
        if hunk is None and line.startswith((b"--- ", b"+++ ")):
            path = _path(line[4:], rb"^[ab]/") or path
        elif hunk is None and line.startswith(b"+"):
            hunk = [DiffLine(b"+", line[1:])]
        elif hunk is not None and not line.startswith((b"@@", b"\\")):
            hunk.append(DiffLine(line[:1], line[1:]) if line[:1] in (b"+", b"-", b" ") else DiffLine(b" ", line))
    if hunk:
        yield path, hunk


def blocks(patch: bytes) -> Iterator[ChangedBlock]:
    for path, lines in hunk_lines(patch):
        for sign, run in groupby(lines, key=lambda line: line.sign):
            if sign != b" ":
                yield ChangedBlock(path, sign == b"+", b"\n".join(line.text for line in run))


def split_lines(text: str) -> list[str]:
    """Splits as git does, at line feeds alone, and keeps them."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def unified_diff(old_name: str, new_name: str, old: str, new: str) -> str:
    """A patch that `git apply` accepts, also where a text lacks its last line feed."""
    lines = difflib.unified_diff(split_lines(old), split_lines(new), old_name, new_name)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _counted_hunks(patch: bytes) -> Iterator[tuple[str, Hunk, list[DiffLine]]]:
    """Reads each hunk by the counts in its header, because a removed line that begins with `-- ` looks like a path."""
    path = ""
    lines = iter(patch.split(b"\n"))
    for line in lines:
        if line.startswith((b"--- ", b"+++ ")):
            path = _path(line[4:]) or path
        elif hunk := _hunk(line):
            yield path, hunk, list(_body(lines, hunk))


def _hunk(line: bytes) -> Hunk | None:
    header = _HUNK.match(line)
    if not header:
        return None
    old, old_count, new, new_count = (int(number) for number in header.groups(b"1"))
    # An empty side gives the number of the line before it. Any other side gives that of its first line.
    old = old - 1 if old_count else old
    new = new - 1 if new_count else new
    return Hunk(range(old, old + old_count), range(new, new + new_count))


def _body(lines: Iterator[bytes], hunk: Hunk) -> Iterator[DiffLine]:
    old, new = len(hunk.old), len(hunk.new)
    while old > 0 or new > 0:
        line = next(lines, None)
        if line is None:
            return
        sign = line[:1]
        if sign != b"\\":
            old -= sign != b"+"
            new -= sign != b"-"
            yield DiffLine(sign if sign in (b"+", b"-") else b" ", line[1:])


def _path(name: bytes, prefix: bytes = rb"^[^/]*/?") -> str:
    """The path in a `---` or `+++` line, or "" for /dev/null."""
    name = name.partition(b"\t")[0]
    if name.startswith(b'"'):
        name = _ESCAPE.sub(_unescaped, name[1:-1])
    return "" if name == b"/dev/null" else re.sub(prefix, b"", name).decode(errors="surrogateescape")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes([int(code, 8) if len(code) == 3 else _ESCAPED.get(code[0], code[0])])
