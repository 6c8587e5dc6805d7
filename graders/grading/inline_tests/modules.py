"""Finds the files of Rust modules."""

from __future__ import annotations

import re
from typing import Iterator, NamedTuple, Sequence

from .items import Item, is_for_tests, parse
from .tokens import Malformed


class TestModule(NamedTuple):
    """A module that is compiled only for tests, and whose text is in a file of its own."""

    name: str
    path: str | None
    """The value of its `#[path]`."""
    parents: tuple[str, ...]
    """The inline modules around it, outermost first. One that has a `#[path]` is given by that."""


def test_modules(text: bytes) -> list[TestModule]:
    """The declarations such as `#[cfg(test)] mod tests;`. There are none in a malformed file."""

    def walk(items: Sequence[Item], parents: tuple[str, ...], is_test: bool) -> Iterator[TestModule]:
        for item in items:
            if item.key[:1] != (b"mod",):
                yield from walk(item.body or (), parents, is_test or item.is_test)
                continue
            name = item.key[1].decode(errors="surrogateescape").rpartition("#")[2]
            paths = (re.fullmatch(rb'\[\s*path\s*=\s*r?#*"(.*)"#*\s*\]', attribute) for attribute in item.attributes)
            path = next((found[1].decode(errors="surrogateescape") for found in paths if found), None)
            if item.body is not None:
                yield from walk(item.body, (*parents, path or name), is_test or item.is_test)
            elif is_test or item.is_test:
                yield TestModule(name, path, parents)

    try:
        items = parse(text)
    except Malformed:
        return []
    return list(walk(items, (), is_for_tests(items)))


def other_module_file(path: bytes) -> bytes:
    """A module is in `name.rs` or in `name/mod.rs`, and the compiler refuses to have both."""
    return path[: -len(b"/mod.rs")] + b".rs" if path.endswith(b"/mod.rs") else path[: -len(b".rs")] + b"/mod.rs"
