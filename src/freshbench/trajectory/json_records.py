"""Streams the JSON records of an agent's log, in any encoding and compression.

Damage is reported as a gap, and reading goes on after it.
"""

import io
import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from freshbench.formats.compression import DamagedCompression, OpenedInput, open_input
from freshbench.formats.nested_values import leaves
from freshbench.formats.text import is_utf8, marked_encoding

MAX_RECORD_MB = 64
MAX_FILE_MB = 4096
MAX_DAMAGED_LINES = 20


class LogGap(NamedTuple):
    """A part of a log that was not checked."""

    location: str
    reason: str
    is_no_log: bool = False
    """Whether the file is not a log at all, as opposed to a damaged log."""


class DamagedRecord(Exception):
    """A record lacks the shape that its format requires."""

    def __init__(self, node: "Node", expected: str) -> None:
        super().__init__(expected)
        self.gap = LogGap(node.location(), f"The log is damaged: {node.path or 'the record'} is not {expected}.")


class LogOrigin(NamedTuple):
    file: Path
    filters: tuple[str, ...] = ()
    """The commands that turn the file into UTF-8."""
    line: int = 0
    """0 if the record is the whole file."""


@dataclass(frozen=True, slots=True)
class Node:
    """A JSON value that knows its place in a log. A key that is missing gives a node that holds None."""

    value: Any
    origin: LogOrigin
    path: str = ""

    def __getitem__(self, key: str) -> "Node":
        return Node(self.value.get(key) if isinstance(self.value, dict) else None, self.origin, f"{self.path}.{key}")

    def __bool__(self) -> bool:
        return bool(self.value)

    def has(self, *keys: str) -> bool:
        return isinstance(self.value, dict) and all(key in self.value for key in keys)

    def items(self) -> Iterator["Node"]:
        if not isinstance(self.value, list | None):
            raise DamagedRecord(self, "a list")
        for index, value in enumerate(self.value or ()):
            yield Node(value, self.origin, f"{self.path or '.'}[{index}]")

    def objects(self) -> Iterator["Node"]:
        for item in self.items():
            if not isinstance(item.value, dict):
                raise DamagedRecord(item, "an object")
            yield item

    @property
    def string(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def text(self) -> str:
        return strings_in(self.value)

    def location(self, step: str = "") -> str:
        file, _, line = self.origin
        return ", ".join(filter(None, [str(file), f"line {line}" if line else "", step]))

    def command(self) -> str:
        """A shell command that prints this value."""
        file, filters, line = self.origin
        if line:
            filters += (f"sed -n {line}p",)
        first, *rest = *filters, f"jq -r {shlex.quote(self.path or '.')}"
        return " | ".join([f"{first} < {shlex.quote(str(file))}", *rest])


def strings_in(value: object) -> str:
    """Every string inside a JSON value, one to a line, except the type labels of content blocks."""
    return "\n".join(leaf for leaf in leaves(value, except_key="type") if isinstance(leaf, str))


def read_records(file: Path) -> Iterator[Node | LogGap]:
    """Reads one JSON document, the members of a JSON list, or JSON Lines, which are never loaded whole."""
    try:
        with open_input(file) as opened:
            for record in _documents(*_as_text(file, opened)):
                if isinstance(record, Node) and isinstance(record.value, list):
                    yield from record.items()
                else:
                    yield record
    except DamagedCompression:
        yield LogGap(str(file), "The compressed file is damaged.")
    except OSError as error:
        yield LogGap(str(file), f"Cannot read it: {error.strerror}.")
    except UnicodeError:
        yield LogGap(str(file), "The text is neither UTF-8 nor UTF-16.")


def _as_text(file: Path, opened: OpenedInput) -> tuple[IO[str], LogOrigin]:
    encoding = marked_encoding(opened.content.peek())
    filters = [f"{opened.compression.program} -dc"] if opened.compression else []
    if not is_utf8(encoding):
        filters.append(f"iconv -f {encoding.upper()} -t UTF-8")
    # A tool's output may hold stray bytes, and they are no reason to leave a run unchecked.
    return io.TextIOWrapper(opened.content, encoding, errors="replace", newline="\n"), LogOrigin(file, tuple(filters))


def _documents(text: IO[str], origin: LogOrigin) -> Iterator[Node | LogGap]:
    limit = MAX_RECORD_MB * 2**20
    name = str(origin.file)
    too_large = f"A record is over the limit of {MAX_RECORD_MB} MB, so reading stopped."
    size = records = damaged = preamble = 0
    for number, line in enumerate(iter(lambda: text.readline(limit + 1), ""), 1):
        size += max(len(line), 64)  # A file of nothing but line ends must also reach the limit soon.
        if len(line) > limit:
            yield LogGap(f"{name}, line {number}", too_large)
            return
        if size > MAX_FILE_MB * 2**20:
            yield LogGap(
                f"{name}, line {number}", f"The file is over the limit of {MAX_FILE_MB} MB, so reading stopped."
            )
            return
        if line.isspace():
            continue
        record = _parsed(line, origin._replace(line=number), number)
        # Output saved with `2>&1` may begin with warnings.
        if not records and (not re.match(r"\s*[\[{]", line) or (preamble and isinstance(record, LogGap))):
            preamble += 1
            if preamble == MAX_DAMAGED_LINES:
                break
            continue
        if isinstance(record, LogGap) and not records:
            # The first line is not a whole value, so the file is one document.
            line += text.read(limit + 1 - len(line))
            yield LogGap(name, too_large) if len(line) > limit else _parsed(line, origin, number)
            return
        yield record
        records += 1
        damaged += isinstance(record, LogGap)
        if damaged == MAX_DAMAGED_LINES:
            yield LogGap(name, f"Reading stopped after {damaged} damaged lines.")
            return
    if records and preamble:
        yield LogGap(name, f"Lines before the first record are not JSON and were not read: {preamble}.")
    elif preamble:
        yield LogGap(name, "Unknown format: it is not JSON.", is_no_log=True)
    elif not records:
        yield LogGap(name, "The file is empty.")


def _parsed(text: str, origin: LogOrigin, first_line: int) -> Node | LogGap:
    try:
        return Node(json.loads(text, strict=False), origin)
    except json.JSONDecodeError as error:
        line = origin.line or first_line + error.lineno - 1
        return LogGap(f"{origin.file}, line {line}", f"The JSON is damaged or cut short ({error.msg}).")
    except (RecursionError, ValueError):
        return LogGap(f"{origin.file}, line {first_line}", "A value is too deep or too long to read.")
