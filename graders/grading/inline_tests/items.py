"""Splits a Rust file into its items, and tells those that are compiled only for tests."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Iterable, Iterator, NamedTuple, Sequence

from .tokens import MAX_NESTING, Malformed, Token, arguments_of, inside, is_comment, tokens_of

_OUTER_DOC = re.compile(rb"///(?!/)|/\*\*(?![*/])")
_INNER_DOC = (b"//!", b"/*!")
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:#!(?!\s*(?:\[|//|/\*))[^\n]*\n?)?")
_REST_OF_LINE = re.compile(rb"[ \t]*(?://(?![/!])[^\n]*)?\r?(?:\n|\Z)")
_QUALIFIER = re.compile(rb'pub|unsafe|safe|async|auto|default|extern|const|[("].*', re.DOTALL)
NAMED_KINDS = {b"fn", b"mod", b"struct", b"enum", b"union", b"trait", b"type", b"static", b"const", b"crate", b"macro"}
_ENDS_WITH_SEMICOLON = {b"use", b"type", b"static", b"const"}
_TEST_ATTRIBUTE = re.compile(rb"(?:\w+_)?test|rstest|proptest|quickcheck|parameterized|test_case|test_matrix|bench")


class Item(NamedTuple):
    """An item with the attributes, comments and blank lines above it. A file is the sum of its items."""

    head: bytes
    """The whole text. Of an item with a `body`, the text before the body."""
    key: tuple[bytes, ...] = ()
    """The kind and name, by which it is found in another version. A comment or an inner attribute has none."""
    is_test: bool = False
    body: tuple[Item, ...] | None = None
    tail: bytes = b""
    attributes: tuple[bytes, ...] = ()

    @property
    def text(self) -> bytes:
        return self.head + joined(self.body or ()) + self.tail

    @property
    def holds_tests(self) -> bool:
        return self.is_test or any(item.holds_tests for item in self.body or ())


def joined(items: Iterable[Item]) -> bytes:
    return b"".join(item.text for item in items)


@lru_cache(maxsize=16)
def parse(text: bytes) -> tuple[Item, ...]:
    """The last line gets a line feed, so that a comment in it cannot swallow what is put after it."""
    text += b"\n" if text and not text.endswith(b"\n") else b""
    start = _end_of(_PREAMBLE, text, 0)
    return (Item(text[:start]), *_items(text, start, len(text), 0))


def _items(text: bytes, start: int, end: int, depth: int) -> Iterator[Item]:
    if depth > MAX_NESTING:
        raise Malformed("its modules are nested too deeply")
    tokens = list(tokens_of(text, start, end))
    at = 0
    while at < len(tokens):
        if tokens[at].start < start:  # A comment at the end of the previous item's line.
            at += 1
            continue
        last, attributes, words = _next_item(text, tokens, at)
        stop = _end_of(_REST_OF_LINE, text, tokens[last].end)
        yield _item(text, (start, stop), attributes, words, depth)
        start, at = stop, last + 1
    if start < end:
        yield Item(text[start:end])


def _next_item(text: bytes, tokens: Sequence[Token], first: int) -> tuple[int, list[bytes], list[Token]]:
    """The position of the item's last token, its attributes, and its other tokens without comments."""
    attributes: list[bytes] = []
    words: list[Token] = []
    is_documented = False
    for at in range(first, len(tokens)):
        token, following = tokens[at], tokens[at + 1] if at + 1 < len(tokens) else None
        if is_comment(token.text):
            is_documented = is_documented or bool(_OUTER_DOC.match(token.text))
            is_apart = not following or text.count(b"\n", token.end, following.start) > 1
            if not (attributes or words or is_documented) and (is_apart or token.text.startswith(_INNER_DOC)):
                return at, [], []
            continue
        signs = [word.text for word in words[:3]]
        if token.text.startswith(b"[") and signs in ([b"#"], [b"#", b"!"]):
            attributes.append(token.text)
            words = []
            if len(signs) == 2:
                return at, attributes, []
            continue
        words.append(token)
        # In `Array<{ N }>`, the braces end no item.
        is_block = token.text.startswith(b"{") and not (following and following.text in (b">", b",", b";"))
        if token.text == b";" or (is_block and _key(words)[0] not in _ENDS_WITH_SEMICOLON):
            return at, attributes, words
    if attributes or words:
        raise Malformed("its last item is not complete")
    return len(tokens) - 1, [], []


def _item(text: bytes, span: tuple[int, int], attributes: list[bytes], words: list[Token], depth: int) -> Item:
    start, stop = span
    if not words:
        return Item(text[start:stop], attributes=tuple(attributes))
    key = _key(words)
    kind, block = key[0], words[-1]
    is_test = kind != b"" and any(_marks_test(inside(attribute), kind, 0) for attribute in attributes)
    item = Item(text[start:stop], key, is_test, attributes=tuple(attributes))
    if kind not in (b"mod", b"impl", b"trait", b"!") or not block.text.startswith(b"{"):
        return item
    opened = _end_of(_REST_OF_LINE, text, block.start + 1)
    try:
        body = tuple(_items(text, opened, block.end - 1, depth + 1))
    except Malformed:
        if kind != b"!":
            raise
        return item
    if kind == b"!":
        # Such as `proptest! { #[test] fn ... }`.
        is_test = is_test or {inner.is_test for inner in body if inner.key} == {True}
    else:
        # Without `#[cfg(test)]`, its imports and helpers still serve only the tests.
        is_test = is_test or is_for_tests(body) or [word.text for word in words[:2]] == [b"mod", b"tests"]
    return item._replace(head=text[start:opened], is_test=is_test, body=body, tail=text[block.end - 1 : stop])


def _key(tokens: Sequence[Token]) -> tuple[bytes, ...]:
    """The kind is a keyword, `!` for the call of a macro, or empty for what is no item."""
    words = [token.text for token in tokens]
    at = next((at for at, word in enumerate(words) if not _QUALIFIER.fullmatch(word)), 0)
    if at and words[at - 1] == b"const" and words[at] not in (b"fn", b"impl", b"trait"):
        at -= 1
    kind, rest = words[at], words[at + 1 :]
    if kind == b"macro_rules":
        return (kind, *rest[1:2])
    if kind in NAMED_KINDS and rest and rest[0] not in (b"!", b":"):
        return kind, rest[0]
    if kind == b"impl":
        return (kind, *_without_generics(rest[:-1]))
    if kind == b"use":
        return kind, b"".join(b"".join(rest).split())
    if b"!" in rest:
        return (b"!", *words[at : words.index(b"!")])
    return (b"extern",) if words[at - 1] == b"extern" or words[at - 2 : at - 1] == [b"extern"] else (b"", kind)


def _without_generics(words: Sequence[bytes]) -> Iterator[bytes]:
    depth = 0
    for word in words:
        if word == b"where":
            return
        depth += word == b"<"
        if not depth:
            yield word
        depth -= word == b">"


def is_for_tests(items: Sequence[Item]) -> bool:
    """Whether they begin with `#![cfg(test)]`."""
    return any(_marks_test(inside(inner), b"mod", 0) for item in items if not item.key for inner in item.attributes)


def _marks_test(attribute: Sequence[bytes], kind: bytes, depth: int) -> bool:
    if not attribute or depth > MAX_NESTING:
        return False
    has_arguments = attribute[-1].startswith(b"(")
    path = attribute[:-1] if has_arguments else attribute
    if has_arguments and path == [b"cfg"]:
        return any(_needs_test(condition, 0) for condition in arguments_of(attribute[-1]))
    if has_arguments and path == [b"cfg_attr"]:
        added = (inner for inner in arguments_of(attribute[-1])[1:] if inner[0] != b"cfg")
        return any(_marks_test(inner, kind, depth + 1) for inner in added)
    return kind == b"fn" and bool(path) and _TEST_ATTRIBUTE.fullmatch(path[-1]) is not None


def _needs_test(condition: Sequence[bytes], depth: int) -> bool:
    """Whether the condition can hold only when tests are compiled."""
    if len(condition) != 2 or depth > MAX_NESTING:
        return condition == [b"test"]
    needs = [_needs_test(inner, depth + 1) for inner in arguments_of(condition[1])]
    return any(needs) and (condition[0] == b"all" or (condition[0] == b"any" and all(needs)))


def _end_of(pattern: re.Pattern[bytes], text: bytes, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at
