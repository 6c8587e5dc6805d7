"""Finds whole lines of a fix in a text, however they are spaced, wrapped or quoted."""

import re
from collections.abc import Callable
from typing import NamedTuple

OPERATORS = frozenset("()[]{}=<>+*/\\|%^&~?")
_TOKEN = re.compile(r"\w+|[^\w\s`]")
_SHORTEST_LINE = 12
_STATEMENTS = ("return", "raise", "yield", "import", "from", "if", "elif", "for", "while", "del", "except")
_IMPORT = re.compile(r"import |from \S+ import ")
_TRACEBACK = re.compile(r'File "[^"\n]+", line \d+')
_ONLY_TEXT = re.compile(r'"[^"]*",?')


class FixCode(NamedTuple):
    """The lines that a fix changes in its source files."""

    removed: list[str]
    added: list[str]
    code: list[str]
    """The added lines without comments and docstrings."""
    logic: list[str]
    """The added code without the continuation lines of signatures, which a problem statement may need to give."""
    logic_and_comments: list[str]


class FixLineFinder:
    def __init__(self, fix: FixCode, is_in_base: Callable[[str], bool]) -> None:
        """`is_in_base` tells whether the base commit already has a piece of text."""
        self._is_in_base = is_in_base
        moved = set(map(squeezed, fix.removed))
        lines = [line for line in fix.logic_and_comments if squeezed(line) not in moved]
        self._distinctive = {squeezed(line): line for line in lines if _is_distinctive(line)}
        self._expressions = {squeezed(line): line for line in lines if _is_expression(line)}

    def lines_in(self, text: str) -> list[str]:
        """A line that the base already has counts too, because copying it may be the fix.

        The exceptions are an import, and a line in a traceback.
        """
        has_traceback = _TRACEBACK.search(text)
        found = self._find(text)
        return [line for line in found if not ((has_traceback or _IMPORT.match(line)) and self._is_in_base(line))]

    def new_lines_in(self, text: str) -> list[str]:
        return [line for line in self._find(text) if not self._is_in_base(line)]

    def _find(self, text: str) -> list[str]:
        """A distinctive line counts anywhere in the text. A short expression counts only on a line of its own."""
        whole = squeezed(text)
        own_lines = {squeezed(line.lstrip("+ ")) for line in text.split("\n")}
        found = [line for key, line in self._distinctive.items() if key in whole]
        found += [line for key, line in self._expressions.items() if key in own_lines]
        return list(dict.fromkeys(found))


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.replace("'", '"'))


def squeezed(text: str) -> str:
    """The text without spaces and backticks, and with one kind of quote."""
    return "".join(tokens(text))


def _is_expression(line: str) -> bool:
    parts = tokens(line)
    return len(parts) > 2 and not OPERATORS.isdisjoint(parts)


def _is_distinctive(line: str) -> bool:
    """A line that holds only a name or a message is not distinctive, because any description may need to say it."""
    parts = tokens(line)
    text = "".join(parts)
    if len(text) < _SHORTEST_LINE:
        return False
    words = sum(part[0].isalnum() or part[0] == "_" for part in parts)
    if OPERATORS.isdisjoint(parts) and parts[0] not in _STATEMENTS:
        return words >= 5 and not _ONLY_TEXT.fullmatch(text)
    return words >= 2
