"""Finds the messages and values that only the fix has and that the hidden tests spell out, in any language."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from freshbench.ecosystems.interface import ChangeTrees
from freshbench.formats.keywords import has_word
from freshbench.formats.markdown import inline_code
from freshbench.model.statement import Need

_PLACEHOLDER = re.compile(r"\{[^{}\s]*\}|%(?:\(\w+\))?[-#0+.\d]*[sdrfgx]")
_TOKEN = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*|\d+(?:\.\d+)+|[^\W\d]\w+")
_JOINED = re.compile(r"\b[^\W\d]\w*(?:-\w+)+")
_RUN = 3
"""This many words in a row are no accident."""
_LONGEST = 2000
_FEWEST_CHARACTERS = 4
# Scripts that put no space between words.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{2}")
# Any program may use these strings, so it means nothing that both a test and a fix do.
_COMMON = re.compile(r"utf|ascii|utf-\d+|latin-?\d?|strict|replace|ignore|[rwa][bt]|__\w+__", re.IGNORECASE)


class StringVersions(NamedTuple):
    """The strings of a source file before and after the fix, each after the name of the class that holds it."""

    old: list[tuple[str, str]]
    new: list[tuple[str, str]]


class TestLiterals(NamedTuple):
    used: list[str]
    sought: list[str]
    """The patterns that the tests look for in an error or an output."""
    old: str
    """The strings that the test files had before."""


def needed_literals(
    trees: ChangeTrees, files: Sequence[StringVersions], tests: TestLiterals, names: Collection[str], added: str
) -> Iterator[Need]:
    """The new strings of the fix that a test spells out: whole messages, parts of messages, and single values.

    `names` are those that the source files had before, and `added` is the code that the fix adds.
    """
    # The backslashes of a regular expression are not part of the message.
    texts = [re.sub(r"\\(\W)", r"\1", text[:_LONGEST]) for text in tests.used]
    sought = [piece for text in tests.sought for piece in _plain_pieces(text)]
    tokens = {token for text in texts for token in (*_TOKEN.findall(text), *_JOINED.findall(text))}
    old_texts = "\n".join(text for file in files for _, text in file.old)
    for file in files:
        old = set(file.old)
        for owner, text in dict.fromkeys(pair for pair in file.new if pair not in old):
            parts = [part.strip() for part in _PLACEHOLDER.split(text[:_LONGEST]) if re.search(r"\w", part)]
            if text not in old_texts and not _TOKEN.fullmatch(text) and _is_spelt_out(text, texts):
                yield _message(text, [piece.strip() for piece in _PLACEHOLDER.split(text) if piece.strip()])
            elif any(_is_prose(part) for part in parts):
                runs = (run for part in parts for run in _shared_runs(part, texts))
                shared = [run for run in runs if not trees.base_has_text(run)]
                shared += [piece for piece in sought if piece not in old_texts and piece.casefold() in text.casefold()]
                if shared:
                    yield _message(text, shared)
            else:
                plain = re.sub(r"\\[a-zA-Z]", " ", " ".join(parts))
                words = [plain] if _JOINED.fullmatch(plain) else _TOKEN.findall(plain)
                new = [word for word in words if word in tokens and word not in names]
                if new:
                    near = "\n".join([tests.old, *(known for place, known in old if place == owner)])
                    yield from (_value(word) for word in new if not (_COMMON.fullmatch(word) or has_word(near, word)))
    # A command-line library may make a flag from the name of a parameter.
    for flag in sorted(token for token in tokens if token.startswith("--") and not trees.base_has_word(token)):
        name = flag[2:].replace("-", "_")
        if has_word(added, name) and name not in names:
            yield _value(flag)


def _is_spelt_out(text: str, texts: list[str]) -> bool:
    """Whether a test has the whole string, with any values in its placeholders. A mere name does not count."""
    pieces = _PLACEHOLDER.split(text.strip())
    fixed = "".join(pieces)
    if len("".join(fixed.split())) < _FEWEST_CHARACTERS or not re.search(r"[^\w.-]|\.\.", fixed):
        return False
    return any(_holds_in_order(theirs, pieces) for theirs in texts)


def _holds_in_order(text: str, pieces: list[str]) -> bool:
    place = 0
    for piece in pieces:
        place = text.find(piece, place)
        if place < 0:
            return False
        place += len(piece)
    return True


def _is_prose(text: str) -> bool:
    spaced = re.search(r"\w\W* \W*\w", text) is not None and (not text.isupper() or text.count(" ") > 1)
    return spaced or _UNSPACED.search(text) is not None


def _plain_pieces(pattern: str) -> list[str]:
    pieces = re.split(r"\\[a-zA-Z][*+?]?|(?<!\\)(?:\.[*+?]+|[|^$()\[\]{}*+?])", pattern)
    texts = (re.sub(r"\\(\W)", r"\1", piece).strip() for piece in pieces)
    return [text for text in texts if len(text) >= _FEWEST_CHARACTERS or _UNSPACED.search(text)]


def _shared_runs(part: str, texts: list[str]) -> Iterator[str]:
    """The longest stretch of `part` in each text that has enough of it."""
    places = list(re.finditer(r"\w+", part))
    words = [place[0] for place in places]
    for text in texts:
        theirs = re.findall(r"\w+", text)
        if len(set(words).intersection(theirs)) >= 2:
            start, _, size = SequenceMatcher(None, words, theirs, autojunk=False).find_longest_match()
            if size >= max(2, min(_RUN, len(words), len(theirs))):
                yield part[places[start].start() : places[start + size - 1].end()]


def _value(word: str) -> Need:
    return Need(kind="value", text=word, words=(word,), line=f"`{word}`")


def _message(text: str, shared: list[str]) -> Need:
    line = inline_code(text.strip("\n").replace("\n", "\\n"))
    return Need(kind="message", text=text, words=tuple(dict.fromkeys(shared)), line=line)
