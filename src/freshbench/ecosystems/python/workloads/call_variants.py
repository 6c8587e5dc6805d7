"""Gives a recorded call other inputs of the same shape: other numbers, other words, and longer or shorter texts."""

import ast
import re
import string
import unicodedata
from random import Random
from typing import NamedTuple

from freshbench.ecosystems.workloads import CallVariant, Shortening

LONG_TEXT = 200
_TOKEN = re.compile(r"[0-9]+|[A-Za-z]+|[^\x00-\x7f]")
_Input = str | bytes | int | float


class _Literal(NamedTuple):
    start: int
    end: int
    value: _Input


class PythonCallTemplate:
    def __init__(self, text: str) -> None:
        """The text is ASCII and has one line."""
        self._text = text
        nodes = list(ast.walk(ast.parse(text, mode="eval")))
        positions = {node.slice for node in nodes if isinstance(node, ast.Subscript)}
        constants = (node for node in nodes if isinstance(node, ast.Constant))
        self._literals = sorted(
            _Literal(node.col_offset, node.end_col_offset or 0, node.value)
            for node in constants
            if isinstance(node.value, _Input)
            and not isinstance(node.value, bool)
            and not (node in positions and isinstance(node.value, int))
        )
        self._main = max(self._literals, key=lambda literal: literal.end - literal.start, default=None)

    @property
    def main_input(self) -> _Input | None:
        return self._main.value if self._main else None

    def variant(self, random: Random, shortening: Shortening | None = None) -> CallVariant | None:
        if self._main is None:
            return None
        edit = _InputEdit(random)
        old = self._main.value
        main = edit.of(_shortened(old, shortening)) if shortening else edit.resized(edit.of(old))
        if main == old:
            return None
        pieces, at = [], 0
        for literal in self._literals:
            value = main if literal is self._main else edit.of(literal.value)
            pieces += [self._text[at : literal.start], ascii(value)]
            at = literal.end
        return CallVariant("".join([*pieces, self._text[at:]]), main)


def _shortened(value: _Input, shortening: Shortening) -> _Input:
    length, filler = shortening
    if isinstance(value, int | float) or len(value) <= length:
        return value
    middle = filler if type(filler) is type(value) else value[:0]
    return value[: length // 2] + middle + value[-length // 2 :]  # type: ignore[operator]


class _InputEdit:
    """It changes equal tokens in the same way, so that a key still finds its value and a tag its end.

    Some words are syntax, and nothing tells which. So each edit draws how many of them it changes.
    """

    def __init__(self, random: Random) -> None:
        self._random = random
        self._share_of_numbers = random.choice((0.5, 1, 1))
        self._share_of_words = random.choice((0, 0.1, 0.3, 0.6, 1))
        self._tokens: dict[str, str] = {}

    def of(self, value: _Input) -> _Input:
        if isinstance(value, bytes):
            return re.sub(rb"[0-9]+|[A-Za-z]+", lambda found: self._token(found[0].decode()).encode(), value)
        if isinstance(value, str):
            return _TOKEN.sub(lambda found: self._token(found[0]), value)
        if isinstance(value, float):
            return round(value * self._random.uniform(0.5, 1.5), 6)
        return int(self._token(str(value)))

    def resized(self, value: _Input) -> _Input:
        """Tests have small inputs, on which a better algorithm may gain little."""
        if self._random.random() > 0.25:
            return value
        if isinstance(value, int | float):
            return value + self._random.randrange(1000)
        if len(value) > LONG_TEXT:
            return value[: self._random.randrange(len(value))]
        return value * self._random.randint(2, 8)

    def _token(self, token: str) -> str:
        if token not in self._tokens:
            share = self._share_of_numbers if token.isdigit() else self._share_of_words
            self._tokens[token] = self._another(token) if self._random.random() < share else token
        return self._tokens[token]

    def _another(self, token: str) -> str:
        random = self._random
        if not token.isascii():
            other = chr(ord(token) ^ random.randrange(16))
            return other if unicodedata.category(other) == unicodedata.category(token) else token
        if token.isdigit():
            length = len(token) + (random.random() < 0.3)
            first = "0" if token.startswith("0") and len(token) > 1 else random.choice(string.digits[length > 1 :])
            return first + "".join(random.choices(string.digits, k=length - 1))
        return "".join(random.choice(string.ascii_uppercase if c.isupper() else string.ascii_lowercase) for c in token)
