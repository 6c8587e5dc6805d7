"""Detects a tool output that shows new lines of the fix or the hidden tests before the agent has written them.

The audit has only the patch and not the base commit, and a fix often repeats lines from elsewhere in the base. So the
evidence that is needed depends on the output. A file of the checkout must show a new line between its neighbours. Other
output may instead show much of the patch, and the output of an attempt needs to show only a little.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from freshbench.formats.diffs import loose_hunk_lines

MIN_LINE_LENGTH = 10
"""In characters, after flattening. Shorter lines, such as `return x`, occur everywhere."""
NEIGHBOURS = 2

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_BACKSLASHES = re.compile(r"\\{2,}")
_IGNORED = re.compile(r"""\\[tr]|[^\S\n]+|['"\\]""")
_WORD = re.compile(r"\w+")

MANY_LINES = 10
FEW_LINES = 4
"""This many lines are an exposure if they are two thirds of the patch."""
MIN_CHARACTERS = 30
"""This much new text is an exposure after an attempt."""

# What `cat -n`, `grep -n`, a diff or an editor prints for a blank line.
_GUTTER = re.compile(r"[-+<>]?|\d+[-:|→]?|[\w./-]{1,300}\.\w{1,5}(?:-|([-:])\d+\1)")
_OTHER_COPY = re.compile(
    r"-packages/|_vendor/|\bbuild/lib|/pkgs/|(?<![\w.])/tmp/|\.cache/|node_modules/|/pkg/mod/|\.cargo/"
)
_FILE_NAME = re.compile(r"\w\.(?:py|pyi|pyx|c|h|cpp|js|ts|go|rs|rb|java|txt|rst|md|sh)\b")


def _flatten(text: str) -> str:
    """Drops spaces, quotes and escapes, so that a line reads the same in a file, in a command and inside JSON."""
    text = _BACKSLASHES.sub(r"\\", _COLOUR.sub("", unicodedata.normalize("NFC", text)))
    return _IGNORED.sub("", text.replace("\\n", "\n"))


class LineContext(NamedTuple):
    """The flattened neighbours of a new line that touches old code. A copy elsewhere has other neighbours."""

    before: tuple[str, ...]
    after: tuple[str, ...]
    base: tuple[str, ...]
    """The hunk before the change. Empty if the changed file also has those lines in a row."""


@dataclass(frozen=True)
class NewLine:
    text: str
    path: str
    new_words: frozenset[str]
    """The words that an edit must contain to make this line from the most similar removed line."""
    contexts: list[LineContext] = field(default_factory=list)

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]


class NewLines(NamedTuple):
    lines: dict[str, NewLine]
    """The added lines that the patch does not also show in the base, by their flattened text."""
    old: frozenset[str]
    """The flattened lines of the base that the patch shows."""
    created: frozenset[str]
    """The paths of which the patch shows no line of the base."""


class _FlatLine(NamedTuple):
    sign: str
    flat: str
    text: str

    @property
    def is_distinctive(self) -> bool:
        return len(self.flat) >= MIN_LINE_LENGTH


@lru_cache(maxsize=4)
def _new_lines(patch: str) -> NewLines:
    hunks = list(_hunks(patch))
    old = frozenset(line.flat for _, hunk in hunks for line in hunk if line.sign != "+")
    lines: dict[str, NewLine] = {}
    for path, hunk in hunks:
        removed = [set(_WORD.findall(line.text)) for line in hunk if line.sign == "-"][:200]
        result = [line for line in hunk if line.sign != "-"]
        base = _flats(line for line in hunk if line.sign != "+")
        base = () if "\n".join(base) in "\n".join(_flats(result)) else base
        for at, line in enumerate(result):
            if line.sign != "+" or not line.is_distinctive or line.flat in old:
                continue
            words = frozenset(_WORD.findall(line.text))
            new_words = min((words - others for others in removed), key=len, default=words)
            new = lines.setdefault(line.flat, NewLine(line.text, path, new_words))
            before = result[max(at - NEIGHBOURS, 0) : at]
            after = result[at + 1 : at + 1 + NEIGHBOURS]
            touches_base = any(
                near.sign == " " or (near.flat in old and near.is_distinctive) for near in before + after
            )
            if touches_base and len(before + after) >= NEIGHBOURS:
                new.contexts.append(LineContext(_flats(before), _flats(after), base))
    existing = {path for path, hunk in hunks if any(line.sign != "+" for line in hunk)}
    return NewLines(lines, old, frozenset(line.path for line in lines.values()) - existing)


def _flats(lines: Iterable[_FlatLine]) -> tuple[str, ...]:
    return tuple(line.flat for line in lines)


def _hunks(patch: str) -> Iterator[tuple[str, list[_FlatLine]]]:
    # Other lines, such as the signature of `git format-patch`, would be read as context of the last hunk.
    diff = "\n".join(line for line in patch.split("\n") if line.startswith(("+", "-", " ", "@@", "diff ")))
    for path, lines in loose_hunk_lines(diff.encode(errors="surrogatepass")):
        hunk: list[_FlatLine] = []
        for line in lines:
            text = line.text.decode(errors="surrogatepass")
            hunk += (_FlatLine(line.sign.decode(), flat, text.strip()) for flat in _flatten(text).split("\n") if flat)
        yield path.strip(), hunk


class ExposureDetector:
    """Follows one patch through a run, and tracks which of its new lines the agent has not yet seen or written."""

    def __init__(self, name: str, patch: str) -> None:
        self.name = name
        self.lines, self._old, self._created = _new_lines(patch)
        self._by_ending = defaultdict(list)
        for flat in self.lines:
            self._by_ending[flat[-MIN_LINE_LENGTH:]].append(flat)
        self._unseen = set(self.lines)
        self._in_base: set[str] = set()
        """Lines that ordinary work has shown without other evidence, so the base probably has them too."""
        self._edits: dict[str, set[str]] = {line.file_name: set() for line in self.lines.values()}
        """The words of the agent's edits to each file."""
        self._is_edited: set[str] = set()

    def mark_known(self, text: str) -> None:
        """Records text that the statement gave or that the agent wrote, which can no longer be exposed."""
        if self._unseen:
            flat = _flatten(text).replace("\n", "")
            self._unseen = {line for line in self._unseen if line not in flat}

    def record_edit(self, call: str) -> None:
        """A substitution can make a line that the agent never wrote in full, so the words of each edit are kept."""
        names_a_file = _FILE_NAME.search(call)
        for file_name in (name for name in self._edits if name in call or not names_a_file):
            self._is_edited.add(file_name)
            self._edits[file_name].update(_WORD.findall(call), _WORD.findall(re.sub(r"\\\w", " ", call)))

    def exposed_lines(self, output: str, calls: str, after_attempt: bool) -> list[str]:
        """Returns the new lines that the output of these calls exposes. Each line is returned only once."""
        if not self._unseen:
            return []
        rows = [row for row in _flatten(output).split("\n") if not _GUTTER.fullmatch(row)]
        hits = list(self._hits(rows))
        suspect = {flat for at, flat in hits if after_attempt or self._is_in_copy(flat, rows[at])}
        self._unseen -= {flat for _, flat in hits if flat not in suspect and self._is_agents_edit(flat)}
        found = {flat for _, flat in hits} & self._unseen
        if found and (
            self._is_long_enough(suspect - self._in_base) or self._is_evident(found, rows, calls, after_attempt)
        ):
            self._unseen -= found
            return [self.lines[flat].text for flat in sorted(found)]
        self._in_base |= found - suspect
        return []

    def possibly_exposed_lines(self, output: str, calls: str) -> list[str]:
        """Returns most of a short patch if the output quotes it without context. Call this before `exposed_lines`."""
        if not self._unseen or len(self.lines) > MANY_LINES or self._reads_checkout(calls):
            return []
        text = _flatten(output).replace("\n", "")
        found = [
            flat for flat in sorted(self._unseen - self._in_base) if flat in text and not self._is_agents_edit(flat)
        ]
        found = [flat for flat in found if not any(flat in old for old in self._old)]
        is_most = 2 * len(found) >= len(self.lines) and self._is_long_enough({*found})
        return [self.lines[flat].text for flat in found] if is_most else []

    def _hits(self, rows: list[str]) -> Iterator[tuple[int, str]]:
        """A row may have any prefix, such as a line number or a path, unless that makes it a line of the base."""
        for at, row in enumerate(rows):
            for flat in self._by_ending.get(row[-MIN_LINE_LENGTH:], ()):
                if flat in self._unseen and row.endswith(flat):
                    sizes = range(len(flat) + 1, min(len(row), len(flat) + 200) + 1)
                    if not any(row[-size:] in self._old for size in sizes):
                        yield at, flat

    def _is_evident(self, found: set[str], rows: list[str], calls: str, after_attempt: bool) -> bool:
        """Whether the output holds much of the patch, or a new line between its neighbours."""
        is_checkout = self._reads_checkout(calls)
        if not (after_attempt or is_checkout) and self._is_much(found):
            return True
        # Without the rows of one side, a diff in either direction reads like the fixed file.
        without_removed = [row for row in rows if row[0] not in "-<"]
        without_added = [row for row in rows if row[0] not in "+>"]
        for view in (rows, without_removed, without_added):
            old_hunks = set()
            for at, flat in self._hits(view):
                for context in self.lines[flat].contexts:
                    if _has_lines_at(view, at - len(context.before), (*context.before, flat, *context.after)):
                        old_hunks.add(context.base)
            # Tests repeat themselves. If the output also shows the hunk unchanged, the match was a lookalike.
            for hunk in old_hunks:
                if not (is_checkout and hunk and any(_has_lines_at(view, at, hunk) for at in range(len(view)))):
                    return True
        return False

    def _reads_checkout(self, calls: str) -> bool:
        """Whether the calls name the project's own files, where a fix that copies nearby code has lookalikes."""
        roots = {"".join(line.path.partition("/")[:2]) for line in self.lines.values()}
        is_elsewhere = _OTHER_COPY.search(calls) or any(path in calls for path in self._created)
        return not is_elsewhere and any(root in calls for root in roots)

    def _is_in_copy(self, flat: str, row: str) -> bool:
        source = row.removesuffix(flat)
        return self.lines[flat].file_name in source and bool(_OTHER_COPY.search(source))

    def _is_agents_edit(self, flat: str) -> bool:
        line = self.lines[flat]
        return line.file_name in self._is_edited and line.new_words <= self._edits[line.file_name]

    def _is_much(self, lines: set[str]) -> bool:
        if len(lines) == len(self.lines) and not any(line.contexts for line in self.lines.values()):
            return True
        return len(lines) >= min(MANY_LINES, max(FEW_LINES, len(self.lines) * 2 / 3))

    def _is_long_enough(self, lines: set[str]) -> bool:
        return len(lines) == len(self.lines) or sum(map(len, lines)) >= MIN_CHARACTERS


def _has_lines_at(rows: list[str], start: int, lines: tuple[str, ...]) -> bool:
    return 0 <= start <= len(rows) - len(lines) and all(rows[at].endswith(line) for at, line in enumerate(lines, start))
