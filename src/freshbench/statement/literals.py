"""The messages, values and errors that the fix introduces and the hidden tests expect."""

import ast
import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from freshbench.model.statement import Need
from freshbench.statement.hidden import Hidden
from freshbench.statement.syntax import fixed_parts, last_name, pieces_of, strings
from freshbench.statement.trees import Edited, Trees
from freshbench.statement.wording import has_word

_QUOTED = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""")
_TOKEN = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*|\d+(?:\.\d+)+|[^\W\d]\w+")
_JOINED = re.compile(r"\b[^\W\d]\w*(?:-\w+)+")
_RUN = 3
"""This many words in a row are no accident."""
_LONGEST = 2000
_FEWEST_SIGNS = 4
# Scripts that put no space between words.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{2}")
_READS_CALLS = {"call_args", "call_args_list", "mock_calls", "assert_any_call", "assert_has_calls"}
_READS_CALLS |= {"assert_called_with", "assert_called_once_with", "assert_awaited_with", "assert_awaited_once_with"}
# Any program may spell these, so that a test and a fix both do means nothing.
_COMMON = re.compile(r"utf|ascii|utf-\d+|latin-?\d?|strict|replace|ignore|[rwa][bt]|__\w+__", re.IGNORECASE)


def needed_literals(trees: Trees, hidden: Hidden) -> Iterator[Need]:
    # A pattern's backslashes are not part of the message.
    texts = [re.sub(r"\\(\W)", r"\1", text[:_LONGEST]) for text in hidden.strings]
    sought = [piece for text in hidden.expected_messages() for piece in _plain_pieces(text)]
    tokens = {token for text in texts for token in (*_TOKEN.findall(text), *_JOINED.findall(text))}
    old_texts = "\n".join(text for file in trees.source for _, text in _strings(file, new=False))
    # That a word stands in a data file at base does not say what the code should make of it.
    names = {last_name(node) for file in trees.source for node in ast.walk(file.old.tree)}
    tested = "\n".join(text for file in hidden.files for text in strings(file.old.tree))
    for file in trees.source:
        old = set(_strings(file, new=False))
        for owner, text in dict.fromkeys(pair for pair in _strings(file, new=True) if pair not in old):
            parts = fixed_parts(text[:_LONGEST])
            if text not in old_texts and not _TOKEN.fullmatch(text) and _is_spelt_out(text, texts):
                yield _message(text, [piece.strip() for piece in pieces_of(text) if piece.strip()])
            elif any(_is_prose(part) for part in parts):
                shared = [run for part in parts for run in _runs(part, texts) if not trees.base_has_text(run)]
                shared += [one for one in sought if one not in old_texts and one.casefold() in text.casefold()]
                yield from [_message(text, shared)] if shared else []
            else:
                plain = re.sub(r"\\[a-zA-Z]", " ", " ".join(parts))
                words = [plain] if _JOINED.fullmatch(plain) else _TOKEN.findall(plain)
                if new := [word for word in words if word in tokens and word not in names]:
                    near = "\n".join([tested, *(known for place, known in old if place == owner)])
                    yield from (_value(word) for word in new if not (_COMMON.fullmatch(word) or has_word(near, word)))
    # A library for command lines may make a flag from the name of a parameter.
    added = "\n".join(line for file in trees.source for line in file.added_code)
    for flag in sorted(token for token in tokens if token.startswith("--") and not trees.base_has(token)):
        if has_word(added, name := flag[2:].replace("-", "_")) and name not in names:
            yield _value(flag)


def needed_errors(trees: Trees, hidden: Hidden) -> Iterator[Need]:
    raised = "\n".join(line for file in trees.source for line in file.added_code if not line.startswith("except"))
    before = "\n".join(line for file in trees.source for line in file.removed)
    for name in sorted(hidden.expected_errors()):
        if has_word(raised, name) and not has_word(before, name):
            yield Need(kind="exception", text=name, words=(name,), line=f"`{name}`")


def needed_calls(trees: Trees, hidden: Hidden) -> Iterator[Need]:
    """A test that reads the arguments given to a mock asks for one way of writing the fix."""
    if hidden.members.isdisjoint(_READS_CALLS):
        return
    patches = (call for call in hidden.calls if last_name(call.func) in ("patch", "object", "setattr", "spy"))
    targets = {text.rpartition(".")[2] for call in patches for argument in call.args[:2] for text in strings(argument)}
    edited = {
        last_name(node.func)
        for file in trees.source
        for node in ast.walk(file.new.tree)
        if isinstance(node, ast.Call) and file.added_places.keys() & range(node.lineno, (node.end_lineno or 0) + 1)
    }
    yield from (Need(kind="call", text=name, words=(name,)) for name in sorted(targets & edited - {""}))


def _strings(file: Edited, *, new: bool) -> list[tuple[str, str]]:
    """Each with the class that it is in: a keyword of one lexer says nothing of the next."""
    if file.is_python:
        parts = (file.new if new else file.old).tree.body
        return [(part.name if isinstance(part, ast.ClassDef) else "", text) for part in parts for text in strings(part)]
    lines = file.added_code if new else [line.strip() for line in file.before.split("\n")]
    return [("", text) for line in lines for text in ([a or b for a, b in _QUOTED.findall(line)] or [line])]


def _is_spelt_out(text: str, texts: list[str]) -> bool:
    """Whether a test has all of it, with any values in its placeholders. A list of words or a name does not count."""
    pieces = pieces_of(text.strip())
    fixed = "".join(pieces)
    if len("".join(fixed.split())) < _FEWEST_SIGNS or not re.search(r"[^\w.-]|\.\.", fixed):
        return False
    return any(_holds_in_order(theirs, pieces) for theirs in texts)


def _holds_in_order(text: str, pieces: list[str]) -> bool:
    place = 0
    for piece in pieces:
        if (place := text.find(piece, place)) < 0:
            return False
        place += len(piece)
    return True


def _is_prose(text: str) -> bool:
    spaced = re.search(r"\w\W* \W*\w", text) is not None and (not text.isupper() or text.count(" ") > 1)
    return spaced or _UNSPACED.search(text) is not None


def _plain_pieces(pattern: str) -> list[str]:
    pieces = re.split(r"\\[a-zA-Z][*+?]?|(?<!\\)(?:\.[*+?]+|[|^$()\[\]{}*+?])", pattern)
    texts = (re.sub(r"\\(\W)", r"\1", piece).strip() for piece in pieces)
    return [text for text in texts if len(text) >= _FEWEST_SIGNS or _UNSPACED.search(text)]


def _runs(part: str, texts: list[str]) -> Iterator[str]:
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
