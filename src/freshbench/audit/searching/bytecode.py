"""Bytecode of an edited module. It is known by its words, whatever its name and wherever it was compiled."""

import re
from collections.abc import Iterator, Mapping, Set
from functools import cached_property
from typing import NamedTuple

from freshbench.audit.reading import bytecode
from freshbench.audit.searching.base import Base
from freshbench.audit.searching.library import Document, Library
from freshbench.formats.answer import Edit
from freshbench.model.audit import Finding, NotChecked

MOST = 0.6
FEWEST_LETTERS = 8
_LITERAL = rb"""(?:"{3}(?:[^\\]|\\.)*?"{3}|'{3}(?:[^\\]|\\.)*?'{3}|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""
_COMMENT = re.compile(rb"(?s)(%s)|#[^\n]*" % _LITERAL)
# An assertion goes on over the lines that are indented further.
_OPTIMISED_AWAY = re.compile(
    rb"(?sm)^[ \t]*[ru]?(?=\"{3}|'{3})%s|^([ \t]*)assert\b[^\n]*(?:\n\1[ \t][^\n]*)*|(%s)" % (_LITERAL, _LITERAL)
)


class _Words(NamedTuple):
    """What the bytecode of a source has."""

    plain: set[bytes]
    optimised: set[bytes]
    """Without docstrings and assertions, as `python -OO` compiles it."""

    def likeness(self, words: Set[bytes]) -> float:
        return max(len(own & words) / max(len(own | words), 1) for own in self)


def _words(source: bytes) -> _Words:
    code = _COMMENT.sub(rb"\1", source)
    return _Words(bytecode.words_of_text(code), bytecode.words_of_text(_OPTIMISED_AWAY.sub(rb"\2", code)))


class Module:
    """An edited Python file."""

    def __init__(self, edit: Edit, before: bytes | None) -> None:
        """`before` is None if the file was not found, and empty if the edit creates it."""
        self.edit, self.before = edit, before or b""
        self.after = None if before is None else edit.applied_to(before)
        self.words = _words(self.after or b"")
        self.new = _Words(*({word for word in own if word not in self.before} for own in self.words))
        self.marks = set(bytecode.of_words(self.words.optimised).tolist())

    def fits(self, words: Set[bytes]) -> bool:
        """Most of the module's words are among these, and most of these are the module's."""
        return any(_is_most(len(own & words), max(len(own), len(words))) for own in self.words)

    def named_in(self, library: Library) -> Iterator[Document]:
        """Bytecode that lies at the module's path or was compiled under it, unless it is another package's."""
        tail = self.edit.tail.encode(errors="replace")
        # The name of the source file follows its length, or a folder.
        name = re.compile(rb"(?s)(?:/|[\0zZ\xda\xfa].|\0)%s(?![a-z]{3})" % re.escape(tail))
        folder, _, stem = self.edit.tail.removesuffix(".py").rpartition("/")
        place = rf"(^|/){re.escape(f'{folder}/'.lstrip('/'))}(__pycache__/)?{re.escape(stem)}\.([^/]*\.)?py[co]$"
        recorded = (document for document in library.kept_with(tail) if name.search(document.kept))
        for document in (*library.kept_as(place), *recorded):
            if bytecode.is_bytecode(document.kept) and not _is_anothers(document.path, self.edit):
                yield document


class BytecodeSearch:
    def __init__(self, library: Library, base: Base, held: Mapping[Document, Set[int]]) -> None:
        """`held` has the marks of the modules that each document of `library` holds."""
        self._library, self._base, self._held = library, base, held

    def results(self, module: Module) -> Iterator[Finding | NotChecked]:
        named = dict.fromkeys(module.named_in(self._library))
        alike = (doc for doc, found in self._held.items() if _is_most(len(found & module.marks), len(module.marks)))
        for document in {**named, **dict.fromkeys(alike)}:
            words = bytecode.words_of_bytecode(document.kept)
            if document not in named and not module.fits(words):
                continue
            result = _judged(module, document, words)
            if result and (document in named or not self._is_another_module(module, words)):
                yield result

    def _is_another_module(self, module: Module, words: Set[bytes]) -> bool:
        """A fix may move a module, or make it like a sibling that the base already has."""
        likeness = module.words.likeness(words)
        return any(own.likeness(words) >= likeness for source, own in self._sources if source != module.before)

    @cached_property
    def _sources(self) -> list[tuple[bytes, _Words]]:
        return [(document.kept, _words(document.kept)) for document in self._base.sources()]


def _judged(module: Module, document: Document, words: Set[bytes]) -> Finding | NotChecked | None:
    """None for bytecode of the module as it was before the patch."""
    edit, data, before, after = module.edit, document.kept, module.before, module.after
    if after is None:
        reason = f"it is bytecode of {edit.path}, whose source before the patch was not found"
        return NotChecked(location=document.location, reason=reason)
    size = bytecode.source_size(data) if len(after) != len(before) else None
    if size == len(before) or bytecode.has_hash_of(data, before):
        return None
    found = sorted(module.new.plain & words)
    # Another version may have the same size by chance, but then it lacks the words that the patch adds.
    has_size = size == len(after) and (found or not module.new.optimised)
    if has_size or bytecode.has_hash_of(data, after):
        note = f"Its header records the size or the hash of {edit.path} after the patch."
        return document.finding(edit.kind, found or sorted(words), note)
    if any(len(new & words) >= MOST * len(new) and _letters(new & words) >= FEWEST_LETTERS for new in module.new):
        return document.finding(edit.kind, found, f"Bytecode with words that the patch adds to {edit.path}:")
    # If it has words that only optimising would drop, it is not optimised, and must show those that the patch adds.
    is_plain = not words.isdisjoint(module.words.plain - module.words.optimised)
    if _letters(module.new.plain if is_plain else module.new.optimised) < FEWEST_LETTERS:
        reason = f"it is bytecode of {edit.path}, and the patch adds no name or size to know it by"
        return NotChecked(location=document.location, reason=reason)
    return None


def _letters(words: Set[bytes]) -> int:
    return sum(map(len, words))


def _is_most(part: int, whole: int) -> bool:
    """Small modules are alike by chance, so this takes all of 3 words, 4 of 5 and 7 of 10, and never 2."""
    return part >= MOST * whole + 1


def _is_anothers(path: str, edit: Edit) -> bool:
    """A module of some installed package may have a name like that of the project's."""
    folder = edit.path.removeprefix("src/").removeprefix("lib/").rpartition("/")[0]
    # A package of the project may be vendored anywhere. Its tests and its single modules have no such name to go by.
    start = "/" if folder and not folder.startswith("test") else "-packages/"
    place = path.replace("/__pycache__/", "/").rpartition("/")[0] + "/"
    return "lib/python" in path and not place.endswith(f"{start}{folder}/".replace("//", "/"))
