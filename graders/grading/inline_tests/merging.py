"""Lays the tests of one version of a Rust file over the code of another."""

from __future__ import annotations

from typing import Iterator, Sequence

from .items import Item, is_for_tests, joined, parse


def overlay(code: bytes, tests: bytes) -> bytes:
    """`code` without its own test items, and with those of `tests` in their modules."""
    theirs, ours = parse(code), parse(tests)
    if is_for_tests(ours):
        return tests
    return joined(_merged([] if is_for_tests(theirs) else theirs, ours))


def code_of(text: bytes) -> bytes:
    return overlay(text, b"")


def tests_of(text: bytes) -> list[tuple[bytes, ...]]:
    """Each test item: the kinds and names of the items around it, and then its text."""

    def walk(items: Sequence[Item], around: tuple[bytes, ...]) -> Iterator[tuple[bytes, ...]]:
        for item in items:
            if item.is_test:
                yield (*around, item.text.strip())
            else:
                yield from walk(item.body or (), (*around, *item.key))

    items = parse(text)
    return [(text,)] if is_for_tests(items) else list(walk(items, ()))


def _merged(code: Sequence[Item], tests: Sequence[Item]) -> list[Item]:
    """A test item takes the place of its namesake. If it has none, it goes before the item that followed it."""
    places = shared_places(code, tests)
    partners = {place: tests[number] for number, place in places.items()}
    end = len(code) - 1 if code and not code[-1].text.strip() else len(code)
    before: dict[int, list[Item]] = {}
    place = end
    for number, item in reversed(list(enumerate(tests))):
        if number in places:
            place = places[number]
        elif item.holds_tests:
            before.setdefault(place, []).insert(0, item if item.is_test else _with_only_tests(item))
    merged = []
    for place, item in enumerate(code):
        merged += before.pop(place, [])
        partner = partners.get(place)
        if item.is_test:
            merged += [partner] if partner else []
        elif item.body is None:
            merged.append(item)
        else:
            body = _merged(item.body, (partner.body if partner else None) or ())
            # What `_with_only_tests` has made must go with its tests.
            if any(inner.key for inner in body) or not item.holds_tests:
                merged.append(item._replace(body=tuple(body)))
    return merged + before.get(len(code), [])


def _with_only_tests(item: Item) -> Item:
    body = item.body or ()
    closing_indent = [last for last in body[-1:] if not last.text.strip()]
    return item._replace(body=tuple(_merged(closing_indent, body)))


def shared_places(code: Sequence[Item], tests: Sequence[Item]) -> dict[int, int]:
    """For the items of `tests` that `code` has too, their positions in both."""
    free: dict[tuple[bool, tuple[bytes, ...]], list[int]] = {}
    for place, item in enumerate(code):
        if item.key:
            free.setdefault((item.is_test, item.key), []).append(place)
    # A type may have several `impl` blocks, and a module a version for each platform. The most alike are paired.
    pairs = sorted(
        (-_likeness(item, code[place]), number, place)
        for number, item in enumerate(tests)
        for place in free.get((item.is_test, item.key), ())
        if item.is_test or (item.body is None) == (code[place].body is None)
    )
    places: dict[int, int] = {}
    taken = set()
    for _, number, place in pairs:
        if number not in places and place not in taken:
            places[number] = place
            taken.add(place)
    return places


def _likeness(one: Item, other: Item) -> int:
    shared = {item.key for item in one.body or () if item.key} & {item.key for item in other.body or ()}
    return len(shared) + (one.head.strip() == other.head.strip()) + (one.attributes == other.attributes)
