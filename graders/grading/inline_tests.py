"""Tells the tests in a Rust file from its code, and lays the tests of one version over the code of another.

It reads only as much syntax as shows where an item ends. The host loads this file too, so it imports no other of ours.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Callable, Iterable, Iterator, NamedTuple, Sequence

MAX_NESTING = 50
_WORD = rb"[\w\x80-\xff]"
_TEXT = (
    rb'(?P<comment>//[^\n]*|/\*)|(?<!%s)[bc]?r(?P<hashes>#*)"|"[^"\\]*(?:\\.[^"\\]*)*"|(?P<unclosed>")'
    rb"|'(?:\\u\{\w*\}|\\x..|\\.|[^\\'\x80-\xff]|[\x80-\xff]+)'|(?P<open>[(\[{])|(?P<close>[)\]}])" % _WORD
)
_TEXT_OR_BRACKET = re.compile(rb"""(?=[/bcr"'()\[\]{}])(?:%s)""" % _TEXT, re.DOTALL)
_TOKEN = re.compile(rb"%s|(?:r#|')?%s+|->|\S" % (_TEXT, _WORD), re.DOTALL)
_COMMENT_MARK = re.compile(rb"/\*|\*/")
_OUTER_DOC = re.compile(rb"///(?!/)|/\*\*(?![*/])")
_INNER_DOC = (b"//!", b"/*!")
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:#!(?!\s*(?:\[|//|/\*))[^\n]*\n?)?")
_REST_OF_LINE = re.compile(rb"[ \t]*(?://(?![/!])[^\n]*)?\r?(?:\n|\Z)")
_CLOSERS = {b"(": b")", b"[": b"]", b"{": b"}"}
_QUALIFIER = re.compile(rb'pub|unsafe|safe|async|auto|default|extern|const|[("].*', re.DOTALL)
_NAMED = {b"fn", b"mod", b"struct", b"enum", b"union", b"trait", b"type", b"static", b"const", b"crate", b"macro"}
_ENDS_WITH_SEMICOLON = {b"use", b"type", b"static", b"const"}
_TEST_ATTRIBUTE = re.compile(rb"(?:\w+_)?test|rstest|proptest|quickcheck|parameterized|test_case|test_matrix|bench")
_CARRIED = b"// as in the enclosing module"
_INSIDE_THE_CRATE = (b"crate", b"super")
_ALWAYS_THERE = (b"std", b"core")


class Malformed(ValueError):
    """The text is no sequence of whole items, so the compiler would refuse it too."""


class TestModule(NamedTuple):
    """A module that is compiled only for tests, and whose text is in a file of its own."""

    name: str
    path: str | None
    """The value of its `#[path]`."""
    parents: tuple[str, ...]
    """The inline modules around it, outermost first. One that has a `#[path]` is given by that."""


class _Token(NamedTuple):
    """A word, a sign, a literal, a comment, or a pair of brackets with all that is in it."""

    start: int
    end: int
    text: bytes


class _Item(NamedTuple):
    """An item with the attributes, comments and blank lines above it. A file is the sum of its items."""

    head: bytes
    """The whole text. Of an item with a `body`, the text before the body."""
    key: tuple[bytes, ...] = ()
    """The kind and name, by which it is found in another version. A comment or an inner attribute has none."""
    is_test: bool = False
    body: tuple[_Item, ...] | None = None
    tail: bytes = b""
    attributes: tuple[bytes, ...] = ()

    @property
    def text(self) -> bytes:
        return self.head + _joined(self.body or ()) + self.tail

    @property
    def holds_tests(self) -> bool:
        return self.is_test or any(item.holds_tests for item in self.body or ())


class _Import(NamedTuple):
    """One name of a `use` item."""

    path: tuple[bytes, ...]
    name: bytes
    """It is `*` for a glob, and `_` if only a trait's methods are imported."""
    conditions: bytes = b""


def overlay(code: bytes, tests: bytes) -> bytes:
    """`code` without its own test items, and with those of `tests` in their modules."""
    theirs, ours = _parse(code), _parse(tests)
    if _is_for_tests(ours):
        return tests
    return _joined(_merged([] if _is_for_tests(theirs) else theirs, ours))


def code_of(text: bytes) -> bytes:
    return overlay(text, b"")


def tests_of(text: bytes) -> list[tuple[bytes, ...]]:
    """Each test item: the kinds and names of the items around it, and then its text."""

    def walk(items: Sequence[_Item], around: tuple[bytes, ...]) -> Iterator[tuple[bytes, ...]]:
        for item in items:
            if item.is_test:
                yield (*around, item.text.strip())
            else:
                yield from walk(item.body or (), (*around, *item.key))

    items = _parse(text)
    return [(text,)] if _is_for_tests(items) else list(walk(items, ()))


def test_modules(text: bytes) -> list[TestModule]:
    """The declarations such as `#[cfg(test)] mod tests;`. There are none in a malformed file."""

    def walk(items: Sequence[_Item], parents: tuple[str, ...], is_test: bool) -> Iterator[TestModule]:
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
        items = _parse(text)
    except Malformed:
        return []
    return list(walk(items, (), _is_for_tests(items)))


def other_module_file(path: bytes) -> bytes:
    """A module is in `name.rs` or in `name/mod.rs`, and the compiler refuses to have both."""
    return path[: -len(b"/mod.rs")] + b".rs" if path.endswith(b"/mod.rs") else path[: -len(b".rs")] + b"/mod.rs"


def carrying_imports(hidden: bytes, upstream: bytes) -> bytes:
    """Writes into each test module what `use super::*` gives it upstream, unless the code around it gives the same."""

    def choose(module: _Item, around: Sequence[_Item], _: _Item, source: Sequence[_Item]) -> list[_Import]:
        wanted = _inherited(module, source)
        # An empty import says that the module needs none.
        return [] if wanted == _inherited(module, around) else wanted or [_Import((b"{}",), b"{}")]

    return _joined(_with_imports(_parse(hidden), _parse(upstream), choose))


def with_missing_imports(graded: bytes, hidden: bytes) -> bytes:
    """Leaves in each test module only those of the imports it had in `hidden` that the code around it now lacks."""

    def choose(module: _Item, around: Sequence[_Item], original: _Item, source: Sequence[_Item]) -> list[_Import]:
        carried = [item for item in original.body or () if _is_carried(item)]
        # The fix may have removed a crate that the base imports a trait from.
        of_base = [
            each for each in _inherited(module, source) if each.name not in b"_*" or each.path[0] in _ALWAYS_THERE
        ]
        present, bound = _seen_from_a_child(around), _names(around)
        has_new_glob = any(each.name == b"*" for each in set(present) - set(_seen_from_a_child(source)))
        missing = []
        for each in _imports(carried) if carried else of_base:
            if any(each.path == other.path and each.name in (other.name, b"_") for other in present):
                continue
            if each.path[0] in _INSIDE_THE_CRATE:
                # The submission may have the item in another place.
                missing += [] if each.name in bound or has_new_glob else [each]
            else:
                missing.append(each._replace(name=b"_") if each.name in bound else each)
        return missing

    items = _parse(graded)
    changed = _joined(_with_imports(items, _parse(hidden), choose))
    return graded if changed == _joined(items) else changed


def _with_imports(
    items: Sequence[_Item],
    source: Sequence[_Item],
    choose: Callable[[_Item, Sequence[_Item], _Item, Sequence[_Item]], list[_Import]],
) -> Iterator[_Item]:
    """`choose` gets each test module that has `use super::*` and the items around it, and the same from `source`."""
    places = _places(source, items)
    for number, item in enumerate(items):
        if number not in places or not item.body:
            yield item
            continue
        original, body = source[places[number]], [inner for inner in item.body if not _is_carried(inner)]
        if not item.is_test:
            yield item._replace(body=tuple(_with_imports(item.body, original.body or (), choose)))
            continue
        globs = [
            at for at, inner in enumerate(body) if any(each.path == (b"super", b"*") for each in _imports([inner]))
        ]
        if item.key[0] == b"mod" and globs:
            chosen = choose(item._replace(body=tuple(body)), items, original, source)
            body[globs[0] + 1 : globs[0] + 1] = [_Item(_line_of(each)) for each in chosen]
        yield item._replace(body=tuple(body))


def _line_of(each: _Import) -> bytes:
    alias = b"" if each.name == each.path[-1] else b" as " + each.name
    path = b"::".join(each.path)
    return b"    %s#[allow(unused_imports)] use %s%s; %s\n" % (each.conditions, path, alias, _CARRIED)


def _is_carried(item: _Item) -> bool:
    return item.key[:1] == (b"use",) and item.head.rstrip().endswith(_CARRIED)


def _inherited(module: _Item, around: Sequence[_Item]) -> list[_Import]:
    """The imports of the code that a test module names, and those of other crates that may be traits."""
    words = [b"", b"", *_words(module.text), b""]
    # A name in lower case may be a variable, unless it is called or starts a path.
    mentioned = {
        word
        for far, near, word, after in zip(words, words[1:], words[2:], words[3:])
        if (near != b"." or far == b".") and far + near != b"::" and (word[:1].isupper() or after in (b"(", b"!", b":"))
    }
    mentioned -= _names([item for item in module.body or () if item.key[:1] != (b"!",)])
    found = []
    for each in _seen_from_a_child([item for item in around if not item.is_test], _names(around)):
        is_foreign = each.path[0] not in (*_INSIDE_THE_CRATE, b"alloc")
        if each.name in b"_*":
            found += [each] if is_foreign and (each.name == b"_" or b"prelude" in each.path) else []
        elif each.name in mentioned:
            found.append(each)
        elif is_foreign and each.path[-1][:1].isupper():
            found.append(each._replace(name=b"_"))
    return sorted(set(found))


def _seen_from_a_child(items: Sequence[_Item], names: set[bytes] | None = None) -> list[_Import]:
    """The imports of a module, with the paths that a module inside it would write."""
    imports = _imports(items)
    crates = {item.key[1] for item in items if item.key[:1] == (b"crate",)}
    crates |= {each.name for each in imports if each.path[0] == each.name}
    local = {b"self", b"super", *(names or _names(items))} - crates
    return [
        each._replace(path=(b"super", *each.path[each.path[0] == b"self" :])) if each.path[0] in local else each
        for each in imports
    ]


def _names(items: Sequence[_Item]) -> set[bytes]:
    """What the items define or import. A macro may define any name that it is given."""
    names = {each.name for each in _imports(items)} - {b"_", b"*"}
    for item in items:
        if item.key[:1] == (b"!",) and not item.is_test:
            words = list(_words(item.text))
            names.update(word for before, word in zip(words, words[1:]) if before in _NAMED or word[:1].isupper())
        elif item.key and item.key[0] in (*_NAMED, b"macro_rules"):
            names.update(item.key[1:])
    return names


def _imports(items: Sequence[_Item]) -> list[_Import]:
    found = []
    for item in (item for item in items if item.key[:1] == (b"use",)):
        words = [token.text for token in _tokens(item.head, 0, len(item.head)) if not _is_comment(token.text)]
        conditions = b"".join(b"#%s " % each for each in item.attributes if _inside(each)[:1] == [b"cfg"])
        found += [_Import(*leaf, conditions) for leaf in _leaves(words[words.index(b"use") + 1 : -1], (), 0)]
    return found


def _leaves(tree: Sequence[bytes], above: tuple[bytes, ...], depth: int) -> Iterator[tuple[tuple[bytes, ...], bytes]]:
    alias = tree[-1] if list(tree[-2:-1]) == [b"as"] else b""
    path = (*above, *(word for word in (tree[:-2] if alias else tree) if word != b":"))
    if path and path[-1].startswith(b"{"):
        for branch in _arguments(path[-1]) if depth < MAX_NESTING else ():
            yield from _leaves(branch, path[:-1], depth + 1)
    elif path:
        path = path[:-1] if path[1:] and path[-1] == b"self" else path
        yield path, alias or path[-1]


def _words(text: bytes) -> Iterator[bytes]:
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


def _merged(code: Sequence[_Item], tests: Sequence[_Item]) -> list[_Item]:
    """A test item takes the place of its namesake. If it has none, it goes before the item that followed it."""
    places = _places(code, tests)
    partners = {place: tests[number] for number, place in places.items()}
    end = len(code) - 1 if code and not code[-1].text.strip() else len(code)
    before: dict[int, list[_Item]] = {}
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


def _with_only_tests(item: _Item) -> _Item:
    body = item.body or ()
    closing_indent = [last for last in body[-1:] if not last.text.strip()]
    return item._replace(body=tuple(_merged(closing_indent, body)))


def _places(code: Sequence[_Item], tests: Sequence[_Item]) -> dict[int, int]:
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


def _likeness(one: _Item, other: _Item) -> int:
    shared = {item.key for item in one.body or () if item.key} & {item.key for item in other.body or ()}
    return len(shared) + (one.head.strip() == other.head.strip()) + (one.attributes == other.attributes)


def _joined(items: Iterable[_Item]) -> bytes:
    return b"".join(item.text for item in items)


@lru_cache(maxsize=16)
def _parse(text: bytes) -> tuple[_Item, ...]:
    """The last line gets a line feed, so that a comment in it cannot swallow what is put after it."""
    text += b"\n" if text and not text.endswith(b"\n") else b""
    start = _end_of(_PREAMBLE, text, 0)
    return (_Item(text[:start]), *_items(text, start, len(text), 0))


def _items(text: bytes, start: int, end: int, depth: int) -> Iterator[_Item]:
    if depth > MAX_NESTING:
        raise Malformed("its modules are nested too deeply")
    tokens = list(_tokens(text, start, end))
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
        yield _Item(text[start:end])


def _next_item(text: bytes, tokens: Sequence[_Token], first: int) -> tuple[int, list[bytes], list[_Token]]:
    """The position of the item's last token, its attributes, and its other tokens without comments."""
    attributes: list[bytes] = []
    words: list[_Token] = []
    is_documented = False
    for at in range(first, len(tokens)):
        token, following = tokens[at], tokens[at + 1] if at + 1 < len(tokens) else None
        if _is_comment(token.text):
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


def _item(text: bytes, span: tuple[int, int], attributes: list[bytes], words: list[_Token], depth: int) -> _Item:
    start, stop = span
    if not words:
        return _Item(text[start:stop], attributes=tuple(attributes))
    key = _key(words)
    kind, block = key[0], words[-1]
    is_test = kind != b"" and any(_marks_test(_inside(attribute), kind, 0) for attribute in attributes)
    item = _Item(text[start:stop], key, is_test, attributes=tuple(attributes))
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
        is_test = is_test or _is_for_tests(body) or [word.text for word in words[:2]] == [b"mod", b"tests"]
    return item._replace(head=text[start:opened], is_test=is_test, body=body, tail=text[block.end - 1 : stop])


def _key(tokens: Sequence[_Token]) -> tuple[bytes, ...]:
    """The kind is a keyword, `!` for the call of a macro, or empty for what is no item."""
    words = [token.text for token in tokens]
    at = next((at for at, word in enumerate(words) if not _QUALIFIER.fullmatch(word)), 0)
    if at and words[at - 1] == b"const" and words[at] not in (b"fn", b"impl", b"trait"):
        at -= 1
    kind, rest = words[at], words[at + 1 :]
    if kind == b"macro_rules":
        return (kind, *rest[1:2])
    if kind in _NAMED and rest and rest[0] not in (b"!", b":"):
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


def _is_for_tests(items: Sequence[_Item]) -> bool:
    """Whether they begin with `#![cfg(test)]`."""
    return any(_marks_test(_inside(inner), b"mod", 0) for item in items if not item.key for inner in item.attributes)


def _marks_test(attribute: Sequence[bytes], kind: bytes, depth: int) -> bool:
    if not attribute or depth > MAX_NESTING:
        return False
    has_arguments = attribute[-1].startswith(b"(")
    path = attribute[:-1] if has_arguments else attribute
    if has_arguments and path == [b"cfg"]:
        return any(_needs_test(condition, 0) for condition in _arguments(attribute[-1]))
    if has_arguments and path == [b"cfg_attr"]:
        added = (inner for inner in _arguments(attribute[-1])[1:] if inner[0] != b"cfg")
        return any(_marks_test(inner, kind, depth + 1) for inner in added)
    return kind == b"fn" and bool(path) and _TEST_ATTRIBUTE.fullmatch(path[-1]) is not None


def _needs_test(condition: Sequence[bytes], depth: int) -> bool:
    """Whether the condition can hold only when tests are compiled."""
    if len(condition) != 2 or depth > MAX_NESTING:
        return condition == [b"test"]
    needs = [_needs_test(inner, depth + 1) for inner in _arguments(condition[1])]
    return any(needs) and (condition[0] == b"all" or (condition[0] == b"any" and all(needs)))


def _arguments(group: bytes) -> list[list[bytes]]:
    arguments: list[list[bytes]] = [[]]
    for word in _inside(group):
        if word == b",":
            arguments.append([])
        else:
            arguments[-1].append(word)
    return list(filter(None, arguments))


def _inside(group: bytes) -> list[bytes]:
    return [token.text for token in _tokens(group, 1, len(group) - 1) if not _is_comment(token.text)]


def _is_comment(token: bytes) -> bool:
    return token.startswith((b"//", b"/*"))


def _tokens(text: bytes, at: int, end: int) -> Iterator[_Token]:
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
            yield _Token(start, at, text[start:at])
    if closers:
        raise Malformed("a bracket is left open")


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


def _end_of(pattern: re.Pattern[bytes], text: bytes, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at
