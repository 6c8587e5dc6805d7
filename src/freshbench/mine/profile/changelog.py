"""What a change adds to a changelog, and how the project filed it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from freshbench.mine.profile.vocabulary import named
from freshbench.mine.split import FilePatch

_HUNK = re.compile(r"@@ -\S+ \+(\d+)")
_RULE = re.compile(r"([-=~^+*#\"'])\1{2,}\s*")
_RELEASE = re.compile(r"\W*(?:version |release |v)?\d+\.\d|\W*(?:unreleased|development version)\W*$", re.IGNORECASE)
_BULLET = re.compile(r"[-*+] +")
_LONGEST_LINE = 300


class Entry(NamedTuple):
    filed_as: str
    """The fragment's type or the heading above it; empty where there is none."""
    where: str
    """In words."""
    text: str
    """Its first line."""


def entries_of(file: FilePatch, content: str) -> Iterator[Entry]:
    """`content` is the file as the change leaves it."""
    path = file.paths[-1]
    lines = [line[:_LONGEST_LINE].rstrip() for line in content.split("\n")]
    added = [at for at in _added(file) if at < len(lines) and not _is_heading(lines, at)]
    # A fragment is named like 123.bugfix.rst, or lies in a folder of its type.
    if kind := next(filter(named, [*path.rpartition("/")[2].split(".")[1:], *path.split("/")[1:-1]]), None):
        yield from (Entry(kind, f'changelog fragment of type "{kind}"', lines[at].strip()) for at in added[:1])
        return
    # A line that continues an older entry is no entry of this change's.
    bullets = [at for at in added if _BULLET.match(lines[at].lstrip())]
    for at in bullets or (added[:1] if not file.lines("-") else []):
        heading = _heading_above(lines, at)
        yield Entry(heading, f'changelog heading "{heading}"', _BULLET.sub("", lines[at].strip(), count=1))


def _added(file: FilePatch) -> Iterator[int]:
    """Where the new lines are, counted from 0. Those that only moved are left out."""
    moved = {line.strip() for line in file.lines("-")} | {""}
    at = None
    for line in file.text.split("\n"):
        if hunk := _HUNK.match(line):
            at = int(hunk[1]) - 1
        elif at is not None and line[:1] in ("+", " "):
            if line[0] == "+" and line[1:].strip() not in moved:
                yield at
            at += 1


def _heading_above(lines: Sequence[str], entry: int) -> str:
    for at in reversed(range(entry)):
        # A list item heads only those that are nested in it.
        sibling = _BULLET.match(lines[at]) and not lines[entry].startswith((" ", "\t"))
        if _is_heading(lines, at) and not (sibling or _RULE.fullmatch(lines[at])):
            return lines[at].strip("#*-+_: \t")
    return ""


def _is_heading(lines: Sequence[str], at: int) -> bool:
    line, below = lines[at], "".join(lines[at + 1 : at + 2])
    if not line:
        return False
    if line.startswith("#") or _RULE.fullmatch(line) or _RULE.fullmatch(below):
        return True
    if _BULLET.match(line):
        return line.endswith(":") and not below.startswith(line[:2])
    return not line[0].isspace() and bool(
        named(line) or _RELEASE.match(line) or re.fullmatch(r"\**[A-Z][\w -]{,30}:?\**:?", line)
    )
