"""Finds the messages, values, errors and mock calls that the fix introduces and the hidden tests expect."""

import ast
import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from freshbench.ecosystems.python.interface_syntax import (
    ParsedFile,
    PythonChange,
    fixed_parts,
    last_name,
    pieces_of,
    strings,
)
from freshbench.ecosystems.python.interface_tests import HiddenTests
from freshbench.formats.keywords import has_word
from freshbench.model.statement import Need

_QUOTED = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""")
_TOKEN = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*|\d+(?:\.\d+)+|[^\W\d]\w+")
_JOINED = re.compile(r"\b[^\W\d]\w*(?:-\w+)+")
_RUN = 3
"""This many words in a row are no accident."""
_LONGEST = 2000
_FEWEST_CHARACTERS = 4
# Scripts that put no space between words.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{2}")
_READS_CALLS = {"call_args", "call_args_list", "mock_calls", "assert_any_call", "assert_has_calls"}
_READS_CALLS |= {"assert_called_with", "assert_called_once_with", "assert_awaited_with", "assert_awaited_once_with"}
# Any program may use these strings, so it means nothing that both a test and a fix do.
_COMMON = re.compile(r"utf|ascii|utf-\d+|latin-?\d?|strict|replace|ignore|[rwa][bt]|__\w+__", re.IGNORECASE)


def needed_literals(change: PythonChange, hidden: HiddenTests) -> Iterator[Need]:
    """The new strings of the fix that a test spells out: whole messages, parts of messages, and single values."""
    # The backslashes of a regular expression are not part of the message.
    texts = [re.sub(r"\\(\W)", r"\1", text[:_LONGEST]) for text in hidden.strings]
    sought = [piece for text in hidden.expected_messages() for piece in _plain_pieces(text)]
    tokens = {token for text in texts for token in (*_TOKEN.findall(text), *_JOINED.findall(text))}
    old_texts = "\n".join(text for file in change.source for _, text in _strings(file, new=False))
    # Only names in code count as known. A word in a data file does not say what the code should do with it.
    names = {last_name(node) for file in change.source for node in ast.walk(file.old.tree)}
    tested = "\n".join(text for file in hidden.files for text in strings(file.old.tree))
    for file in change.source:
        old = set(_strings(file, new=False))
        for owner, text in dict.fromkeys(pair for pair in _strings(file, new=True) if pair not in old):
            parts = fixed_parts(text[:_LONGEST])
            if text not in old_texts and not _TOKEN.fullmatch(text) and _is_spelt_out(text, texts):
                yield _message(text, [piece.strip() for piece in pieces_of(text) if piece.strip()])
            elif any(_is_prose(part) for part in parts):
                runs = (run for part in parts for run in _shared_runs(part, texts))
                shared = [run for run in runs if not change.trees.base_has_text(run)]
                shared += [piece for piece in sought if piece not in old_texts and piece.casefold() in text.casefold()]
                if shared:
                    yield _message(text, shared)
            else:
                plain = re.sub(r"\\[a-zA-Z]", " ", " ".join(parts))
                words = [plain] if _JOINED.fullmatch(plain) else _TOKEN.findall(plain)
                new = [word for word in words if word in tokens and word not in names]
                if new:
                    near = "\n".join([tested, *(known for place, known in old if place == owner)])
                    yield from (_value(word) for word in new if not (_COMMON.fullmatch(word) or has_word(near, word)))
    # A command-line library may make a flag from the name of a parameter.
    added = "\n".join(line for file in change.source for line in file.added_code)
    for flag in sorted(token for token in tokens if token.startswith("--") and not change.trees.base_has_word(token)):
        name = flag[2:].replace("-", "_")
        if has_word(added, name) and name not in names:
            yield _value(flag)


def needed_errors(change: PythonChange, hidden: HiddenTests) -> Iterator[Need]:
    raised = "\n".join(line for file in change.source for line in file.added_code if not line.startswith("except"))
    before = "\n".join(line for file in change.source for line in file.removed)
    for name in sorted(hidden.expected_errors()):
        if has_word(raised, name) and not has_word(before, name):
            yield Need(kind="exception", text=name, words=(name,), line=f"`{name}`")


def needed_calls(change: PythonChange, hidden: HiddenTests) -> Iterator[Need]:
    """A test that reads the arguments given to a mock asks for one way of writing the fix."""
    if hidden.members.isdisjoint(_READS_CALLS):
        return
    patches = (call for call in hidden.calls if last_name(call.func) in ("patch", "object", "setattr", "spy"))
    targets = {text.rpartition(".")[2] for call in patches for argument in call.args[:2] for text in strings(argument)}
    edited = {
        last_name(node.func)
        for file in change.source
        for node in ast.walk(file.new.tree)
        if isinstance(node, ast.Call) and file.added_by_number.keys() & range(node.lineno, (node.end_lineno or 0) + 1)
    }
    yield from (Need(kind="call", text=name, words=(name,)) for name in sorted(targets & edited - {""}))


def _strings(file: ParsedFile, *, new: bool) -> list[tuple[str, str]]:
    """Each string with the class that holds it. A value that one class knows may still be new to another class."""
    if file.is_python:
        parts = (file.new if new else file.old).tree.body
        return [(part.name if isinstance(part, ast.ClassDef) else "", text) for part in parts for text in strings(part)]
    lines = file.added_code if new else [line.strip() for line in file.before.split("\n")]
    found = []
    for line in lines:
        quoted = [double or single for double, single in _QUOTED.findall(line)]
        found += [("", text) for text in quoted or [line]]
    return found


def _is_spelt_out(text: str, texts: list[str]) -> bool:
    """Whether a test has the whole string, with any values in its placeholders. A mere name does not count."""
    pieces = pieces_of(text.strip())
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
    shown = text.strip("\n").replace("\n", "\\n")
    fence = "`" * (1 + max(map(len, re.findall(r"`+", shown)), default=0))
    line = f"{fence} {shown} {fence}" if "`" in shown else f"`{shown}`"
    return Need(kind="message", text=text, words=tuple(dict.fromkeys(shared)), line=line)
