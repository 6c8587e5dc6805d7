"""The lines of a patch that the base, as far as the patch shows it, does not have."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

SHORTEST_LINE = 10
"""In characters, once flattened. Shorter lines, such as `return x`, are everywhere."""
NEIGHBOURS = 2

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_BACKSLASHES = re.compile(r"\\{2,}")
_IGNORED = re.compile(r"""\\[tr]|[^\S\n]+|['"\\]""")
WORD = re.compile(r"\w+")


def flatten(text: str) -> str:
    """Drops spaces, quotes and escapes, so that a line reads the same in a file, in a command and inside JSON."""
    text = _BACKSLASHES.sub(r"\\", _COLOUR.sub("", unicodedata.normalize("NFC", text)))
    return _IGNORED.sub("", text.replace("\\n", "\n"))


class Seam(NamedTuple):
    """A new line where it meets the base's, flattened. A copy of it elsewhere in the base has other neighbours."""

    before: tuple[str, ...]
    after: tuple[str, ...]
    base: tuple[str, ...]
    """The hunk before the change. Empty if the changed file has those lines in a row too."""


@dataclass(frozen=True)
class NewLine:
    text: str
    path: str
    new_words: frozenset[str]
    """What an edit must spell out to make this line from the likest one that is removed."""
    seams: list[Seam] = field(default_factory=list)

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]


class Novelty(NamedTuple):
    lines: dict[str, NewLine]
    """By their flattened text."""
    old: frozenset[str]
    created: frozenset[str]
    """The paths of which the patch shows no line of the base."""


class _Line(NamedTuple):
    sign: str
    flat: str
    text: str

    @property
    def is_distinctive(self) -> bool:
        return len(self.flat) >= SHORTEST_LINE


@lru_cache(maxsize=4)
def novelty_of(patch: str) -> Novelty:
    hunks = list(_hunks(patch))
    old = frozenset(line.flat for _, hunk in hunks for line in hunk if line.sign != "+")
    lines: dict[str, NewLine] = {}
    for path, hunk in hunks:
        removed = [set(WORD.findall(line.text)) for line in hunk if line.sign == "-"][:200]
        result = [line for line in hunk if line.sign != "-"]
        base = _flats(line for line in hunk if line.sign != "+")
        base = () if "\n".join(base) in "\n".join(_flats(result)) else base
        for at, line in enumerate(result):
            if line.sign != "+" or not line.is_distinctive or line.flat in old:
                continue
            words = frozenset(WORD.findall(line.text))
            new_words = min((words - others for others in removed), key=len, default=words)
            new = lines.setdefault(line.flat, NewLine(line.text, path, new_words))
            before, after = result[max(at - NEIGHBOURS, 0) : at], result[at + 1 : at + 1 + NEIGHBOURS]
            touches_base = any(one.sign == " " or (one.flat in old and one.is_distinctive) for one in before + after)
            if touches_base and len(before + after) >= NEIGHBOURS:
                new.seams.append(Seam(_flats(before), _flats(after), base))
    existing = {path for path, hunk in hunks for line in hunk if line.sign != "+"}
    return Novelty(lines, old, frozenset(line.path for line in lines.values()) - existing)


def _flats(lines: Iterable[_Line]) -> tuple[str, ...]:
    return tuple(line.flat for line in lines)


def _hunks(patch: str) -> Iterator[tuple[str, list[_Line]]]:
    path, previous, hunk = "", "", list[_Line]()
    for line in [*patch.split("\n"), "@@"]:
        if line.startswith("+++ ") and previous.startswith("--- "):
            yield path, hunk[:-1]
            path, hunk = line[4:].partition("\t")[0].strip().strip('"').removeprefix("b/"), []
        elif line.startswith("@@"):
            yield path, hunk
            hunk = []
        elif line.startswith(("+", "-", " ")):
            hunk += (_Line(line[0], flat, line[1:].strip()) for flat in flatten(line[1:]).split("\n") if flat)
        previous = line
