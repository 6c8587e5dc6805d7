"""Keeps for a hidden test module the names that `use super::*` gives it with the reference."""

from __future__ import annotations

from typing import Callable, Iterator, NamedTuple, Sequence

from .items import NAMED_KINDS, Item, joined, parse
from .merging import shared_places
from .tokens import MAX_NESTING, all_words, arguments_of, inside, is_comment, tokens_of

_CARRIED = b"// as in the enclosing module"
_INSIDE_THE_CRATE = (b"crate", b"super")
_ALWAYS_THERE = (b"std", b"core")


class _Import(NamedTuple):
    """One name of a `use` item."""

    path: tuple[bytes, ...]
    name: bytes
    """It is `*` for a glob, and `_` if only a trait's methods are imported."""
    conditions: bytes = b""


def carrying_imports(hidden: bytes, upstream: bytes) -> bytes:
    """Writes into each test module what `use super::*` gives it upstream, unless the code around it gives the same."""

    def choose(module: Item, around: Sequence[Item], _: Item, source: Sequence[Item]) -> list[_Import]:
        wanted = _inherited(module, source)
        # An empty import says that the module needs none.
        return [] if wanted == _inherited(module, around) else wanted or [_Import((b"{}",), b"{}")]

    return joined(_with_imports(parse(hidden), parse(upstream), choose))


def with_missing_imports(graded: bytes, hidden: bytes) -> bytes:
    """Leaves in each test module only those of the imports it had in `hidden` that the code around it now lacks."""

    def choose(module: Item, around: Sequence[Item], original: Item, source: Sequence[Item]) -> list[_Import]:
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

    items = parse(graded)
    changed = joined(_with_imports(items, parse(hidden), choose))
    return graded if changed == joined(items) else changed


def _with_imports(
    items: Sequence[Item],
    source: Sequence[Item],
    choose: Callable[[Item, Sequence[Item], Item, Sequence[Item]], list[_Import]],
) -> Iterator[Item]:
    """`choose` gets each test module that has `use super::*` and the items around it, and the same from `source`."""
    places = shared_places(source, items)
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
            body[globs[0] + 1 : globs[0] + 1] = [Item(_line_of(each)) for each in chosen]
        yield item._replace(body=tuple(body))


def _line_of(each: _Import) -> bytes:
    alias = b"" if each.name == each.path[-1] else b" as " + each.name
    path = b"::".join(each.path)
    return b"    %s#[allow(unused_imports)] use %s%s; %s\n" % (each.conditions, path, alias, _CARRIED)


def _is_carried(item: Item) -> bool:
    return item.key[:1] == (b"use",) and item.head.rstrip().endswith(_CARRIED)


def _inherited(module: Item, around: Sequence[Item]) -> list[_Import]:
    """The imports of the code that a test module names, and those of other crates that may be traits."""
    words = [b"", b"", *all_words(module.text), b""]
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


def _seen_from_a_child(items: Sequence[Item], names: set[bytes] | None = None) -> list[_Import]:
    """The imports of a module, with the paths that a module inside it would write."""
    imports = _imports(items)
    crates = {item.key[1] for item in items if item.key[:1] == (b"crate",)}
    crates |= {each.name for each in imports if each.path[0] == each.name}
    local = {b"self", b"super", *(names or _names(items))} - crates
    return [
        each._replace(path=(b"super", *each.path[each.path[0] == b"self" :])) if each.path[0] in local else each
        for each in imports
    ]


def _names(items: Sequence[Item]) -> set[bytes]:
    """What the items define or import. A macro may define any name that it is given."""
    names = {each.name for each in _imports(items)} - {b"_", b"*"}
    for item in items:
        if item.key[:1] == (b"!",) and not item.is_test:
            words = list(all_words(item.text))
            names.update(word for before, word in zip(words, words[1:]) if before in NAMED_KINDS or word[:1].isupper())
        elif item.key and item.key[0] in (*NAMED_KINDS, b"macro_rules"):
            names.update(item.key[1:])
    return names


def _imports(items: Sequence[Item]) -> list[_Import]:
    found = []
    for item in (item for item in items if item.key[:1] == (b"use",)):
        words = [token.text for token in tokens_of(item.head, 0, len(item.head)) if not is_comment(token.text)]
        conditions = b"".join(b"#%s " % each for each in item.attributes if inside(each)[:1] == [b"cfg"])
        found += [_Import(*leaf, conditions) for leaf in _leaves(words[words.index(b"use") + 1 : -1], (), 0)]
    return found


def _leaves(tree: Sequence[bytes], above: tuple[bytes, ...], depth: int) -> Iterator[tuple[tuple[bytes, ...], bytes]]:
    alias = tree[-1] if list(tree[-2:-1]) == [b"as"] else b""
    path = (*above, *(word for word in (tree[:-2] if alias else tree) if word != b":"))
    if path and path[-1].startswith(b"{"):
        for branch in arguments_of(path[-1]) if depth < MAX_NESTING else ():
            yield from _leaves(branch, path[:-1], depth + 1)
    elif path:
        path = path[:-1] if path[1:] and path[-1] == b"self" else path
        yield path, alias or path[-1]
