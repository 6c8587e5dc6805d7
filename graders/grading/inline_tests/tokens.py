"""Splits Rust code into tokens. It reads only as much syntax as shows where a bracket, a comment or a literal ends."""

from __future__ import annotations

import re
from typing import Iterator, NamedTuple

MAX_NESTING = 50
_WORD = rb"[\w\x80-\xff]"
_TEXT = (
    rb'(?P<comment>//[^\n]*|/\*)|(?<!%s)[bc]?r(?P<hashes>#*)"|"[^"\\]*(?:\\.[^"\\]*)*"|(?P<unclosed>")'
    rb"|'(?:\\u\{\w*\}|\\x..|\\.|[^\\'\x80-\xff]|[\x80-\xff]+)'|(?P<open>[(\[{])|(?P<close>[)\]}])" % _WORD
)
_TEXT_OR_BRACKET = re.compile(rb"""(?=[/bcr"'()\[\]{}])(?:%s)""" % _TEXT, re.DOTALL)
_TOKEN = re.compile(rb"%s|(?:r#|')?%s+|->|\S" % (_TEXT, _WORD), re.DOTALL)
_COMMENT_MARK = re.compile(rb"/\*|\*/")
_CLOSERS = {b"(": b")", b"[": b"]", b"{": b"}"}


class Malformed(ValueError):
    """The text is no sequence of whole items, so the compiler would refuse it too."""


class Token(NamedTuple):
    """A word, a sign, a literal, a comment, or a pair of brackets with all that is in it."""

    start: int
    end: int
    text: bytes


def tokens_of(text: bytes, at: int, end: int) -> Iterator[Token]:
    closers: list[bytes] = []
    start = at
    while True:
        found = (_TEXT_OR_BRACKET if closers else _TOKEN).search(text, at, end)
        if not found:
            break
        start = start if closers else found.start()
        at = found.end()
        if found.lastgroup == "open":
            closers.append(_CLOSERS[found[0]])
        elif found.lastgroup == "close":
            if not closers or closers.pop() != found[0]:
                raise Malformed("its brackets do not match")
        elif found.lastgroup:
            at = _end_of_text(text, found, end)
        if not closers:
            yield Token(start, at, text[start:at])
    if closers:
        raise Malformed("a bracket is left open")


def all_words(text: bytes) -> Iterator[bytes]:
    """The tokens at every depth, without comments and strings."""
    at = 0
    while True:
        found = _TOKEN.search(text, at)
        if not found:
            return
        is_text = found.lastgroup not in (None, "open", "close")
        at = _end_of_text(text, found, len(text)) if is_text else found.end()
        if not is_text:
            yield found[0]


def arguments_of(group: bytes) -> list[list[bytes]]:
    arguments: list[list[bytes]] = [[]]
    for word in inside(group):
        if word == b",":
            arguments.append([])
        else:
            arguments[-1].append(word)
    return list(filter(None, arguments))


def inside(group: bytes) -> list[bytes]:
    return [token.text for token in tokens_of(group, 1, len(group) - 1) if not is_comment(token.text)]


def is_comment(token: bytes) -> bool:
    return token.startswith((b"//", b"/*"))


def _end_of_text(text: bytes, opening: re.Match[bytes], end: int) -> int:
    if opening[0] == b"/*":
        depth = 1
        for mark in _COMMENT_MARK.finditer(text, opening.end(), end):
            depth += 1 if mark[0] == b"/*" else -1
            if not depth:
                return mark.end()
        raise Malformed("a comment is left open")
    if opening.lastgroup == "comment":
        return opening.end()
    closing = -1 if opening["unclosed"] else text.find(b'"' + opening["hashes"], opening.end(), end)
    if closing < 0:
        raise Malformed("a string is left open")
    return closing + 1 + len(opening["hashes"])
