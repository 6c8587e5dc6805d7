"""Compares changes by content. A `Delta` is a diff without line numbers, folders or a diff algorithm.

Reverts, duplicates, pull request refs and equal patches are all found by comparing deltas.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import (
    Callable,
    Collection,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
    Set,
)
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Self

from freshbench.git.history import Commit
from freshbench.git.repository import ABSENT, SUBMODULE, FileEdit, Repository, Span, read_edits
from freshbench.mine.split import is_source
from freshbench.model.change import Layout

# Unrelated changes add the same line or two to one file, so a change below this size must also match in place.
SMALL = 6
# This many lines in the same order are a copy wherever they stand. A new file has no place to match.
_LARGE = 2 * SMALL
# Four edits in five: a backport has room to change a version number and a comment.
_ALIKE = 0.8

_BARE = re.compile(
    rb"[\W_]*(?:(?:pass|else|try|finally|break|continue|raise|self|return(?: None| True| False| self)?"
    rb"|except(?: Exception)?|@(?:property|staticmethod|classmethod|overload))[\W_]*)?"
)
_IMPORT_OR_COMMENT = re.compile(rb"(?:import|from \S+ import) .*|(?:#|//).*")
_VERSION_OR_COPYRIGHT = re.compile(
    rb"""\w*(?:version|release|copyright)\w*["']?(?:: ?\w+)?\s*[=:]\s*(?:[(\[]?["']?v?\d|["']copyright).*"""
    rb"""|copyright\b.*|["']?[\w.\[\],-]+(?: ?[=~<>!]=? ?v?\d[\w.*]*,?)+(?: ?;.*)?["'],?"""
    rb"""|[\w-]+ ?(?:==|= ["'][\^~<>=]*)\d+\.\d[\w.*]*["']?""",
    re.IGNORECASE,
)
# No trivial line is longer, and the patterns above are slow on long lines.
_LONGEST_TRIVIAL_LINE = 200

Counts = dict[tuple[str, Any], int]
"""The key is a file's name with either a line or a pair of lines."""


@dataclass(frozen=True)
class Delta:
    """How many copies of each line a change adds to each file. A count is negative for a line that is removed."""

    lines: Counts
    neighbours: Counts
    """The same counts for pairs of adjacent lines."""

    @property
    def size(self) -> int:
        return _size(self.lines)

    @property
    def borders(self) -> set[tuple[str, int, bytes]]:
        """The lines that get a new neighbour, each with its file name and the side on which it stands."""
        made = (key for key, count in self.neighbours.items() if count > 0)
        return {(name, side, line) for name, pair in made for side, line in enumerate(pair)}

    @property
    def files(self) -> int:
        """The number of files added minus the number deleted. A file has one more pair than it has lines."""
        return sum(self.neighbours.values()) - sum(self.lines.values())

    def inverse(self) -> Self:
        return self._map(lambda counts: {key: -count for key, count in counts.items()})

    @classmethod
    def total(cls, deltas: Iterable["Delta"]) -> Self:
        lines: Counter[tuple[str, Any]] = Counter()
        neighbours: Counter[tuple[str, Any]] = Counter()
        for delta in deltas:
            lines.update(delta.lines)
            neighbours.update(delta.neighbours)
        return cls(lines, neighbours)._map(lambda counts: {key: count for key, count in counts.items() if count})

    def only(self, names: Collection[str]) -> Self:
        """The part of the delta that is in files with these names."""
        return self._map(lambda counts: {key: count for key, count in counts.items() if key[0] in names})

    def same_as(self, other: "Delta") -> bool:
        if self.size >= SMALL:
            return self.lines == other.lines
        return bool(self.neighbours) and self == other

    def resembles(self, other: "Delta") -> bool:
        """Whether either delta is a lightly edited copy of the other, as a backport often is.

        Unrelated changes can add the same boilerplate, so both must also remove the same lines.
        """
        shared = _shared(self.lines, other.lines)
        return (
            min(self.size, other.size) >= SMALL
            and 2 * _size(shared) >= _ALIKE * (self.size + other.size)
            and 2 * _removed(shared) > max(_removed(self.lines), _removed(other.lines))
        )

    def mostly_in(self, other: "Delta") -> bool:
        """Whether `other` makes at least half of these edits."""
        return 0 < self.size <= 2 * _size(_shared(self.lines, other.lines))

    def within(self, other: "Delta") -> bool:
        """Whether `other`, whatever else it does, makes nearly all of these edits and in the same places.

        A large change holds many common lines, so the pairs that these edits break must be broken there too,
        unless the edits are too many to be there by chance.
        """
        shared = self.common(other)
        if shared.size < _ALIKE * self.size:
            return False
        pairs = _size(shared.neighbours)
        broken = _removed(shared.neighbours)
        if self.size < SMALL:  # on an older branch, the line on one side of it may well differ
            return broken > 0 and 2 * pairs >= _size(self.neighbours)
        in_place = 2 * broken > _removed(self.neighbours)
        return pairs >= _ALIKE * _size(self.neighbours) and (in_place or shared.size >= _LARGE)

    def common(self, other: "Delta") -> Self:
        return type(self)(_shared(self.lines, other.lines), _shared(self.neighbours, other.neighbours))

    def _map(self, convert: Callable[[Counts], Counts]) -> Self:
        return type(self)(convert(self.lines), convert(self.neighbours))


def _shared(ours: Counts, theirs: Counts) -> Counts:
    both = ((key, ours[key], theirs[key]) for key in ours.keys() & theirs.keys())
    return {key: min(first, second, key=abs) for key, first, second in both if first * second > 0}


def _size(lines: Counts) -> int:
    return sum(map(abs, lines.values()))


def _removed(lines: Counts) -> int:
    return -sum(n for n in lines.values() if n < 0)


def file_name(edit: FileEdit) -> str:
    """The name without the folder, because branches may keep a file in different folders."""
    return edit.path.rpartition("/")[2]


def read_deltas(repo: Repository, changes: Sequence[Sequence[FileEdit]]) -> Iterator[Delta]:
    """One delta for each list of edits, from one stream of blobs."""
    if not changes:
        return
    sides = [[side for edit in edits for side in _sides(edit)] for edits in changes]
    stream = repo.blobs(oid for change in sides for _, _, oid in change)
    for change in sides:
        versions: dict[str, tuple[list[bytes], list[bytes]]] = {}
        for name, is_new, _ in change:
            oid, content = next(stream)
            old, new = versions.setdefault(name, ([], []))
            (new if is_new else old).append(oid.encode() if content is None else content)
        yield delta_of(versions)
    next(stream, None)  # lets git's process end


def delta_of(versions: Mapping[str, tuple[list[bytes], list[bytes]]]) -> Delta:
    """The delta between the old and the new contents of the files of each name."""
    delta = Delta({}, {})
    for name, (before, after) in versions.items():
        if len(before) == len(after) == 1:
            before, after = ([text] for text in _differing_parts(before[0], after[0]))
        old, new = list(map(_lines, before)), list(map(_lines, after))
        delta.lines.update(_net_counts(name, (text[1:-1] for text in old), (text[1:-1] for text in new)))
        delta.neighbours.update(_net_counts(name, map(pairwise, old), map(pairwise, new)))
    return delta


def _lines(content: bytes) -> list[bytes]:
    """The lines that are not blank, between two empty lines that give the first and last line a neighbour."""
    return [b"", *filter(None, map(bytes.rstrip, content.splitlines())), b""]


def _differing_parts(old: bytes, new: bytes) -> tuple[bytes, bytes]:
    """Both texts without their common first and last lines, which would cancel out and are slow to count."""
    start = _common_prefix(old, new)
    old, new = old[start:], new[start:]
    end = _common_prefix(old[::-1], new[::-1])
    return old[: len(old) - end], new[: len(new) - end]


def _common_prefix(old: bytes, new: bytes) -> int:
    """The number of common bytes that can be cut from the start while one whole line stays as a neighbour."""
    same = bisect_left(range(min(len(old), len(new))), True, key=lambda n: not new.startswith(old[: n + 1]))
    return old[: old.rfind(b"\n", 0, same) + 1].rstrip().rfind(b"\n") + 1


def _sides(edit: FileEdit) -> list[tuple[str, bool, str]]:
    both = ((False, edit.old_mode, edit.old_oid), (True, edit.new_mode, edit.new_oid))
    return [(file_name(edit), is_new, oid) for is_new, mode, oid in both if mode not in (ABSENT, SUBMODULE)]


def _net_counts(name: str, old: Iterable[Iterable[Hashable]], new: Iterable[Iterable[Hashable]]) -> Counts:
    before = Counter(chain.from_iterable(old))
    after = Counter(chain.from_iterable(new))
    return {(name, key): after[key] - before[key] for key, _ in before.items() ^ after.items()}


def distinctive_lines(delta: Delta) -> int:
    """The number of lines that identify the change, because unrelated changes do not edit them too.

    Imports, comments, version numbers, bare keywords and punctuation do not count.
    """
    return sum(abs(count) for (_, line), count in delta.lines.items() if not _is_trivial(line))


def is_distinctive_in_context(delta: Delta) -> bool:
    """Whether the delta moves lines or edits bare ones, such as `return True`, beside a distinctive line."""
    logic = not delta.lines or any(_matches(line, _BARE) for _, line in delta.lines)
    return logic and not all(_is_trivial(line) for _, pair in delta.neighbours for line in pair)


def _is_trivial(line: bytes) -> bool:
    return _matches(line, _BARE, _IMPORT_OR_COMMENT, _VERSION_OR_COPYRIGHT)


def _matches(line: bytes, *patterns: re.Pattern[bytes]) -> bool:
    line = line.strip()
    return len(line) <= _LONGEST_TRIVIAL_LINE and any(pattern.fullmatch(line) for pattern in patterns)


class DeltaCache:
    """Reads the edits and the delta of each span once. The `load_` methods read many spans in one call to git."""

    def __init__(self, repo: Repository, layout_of: Callable[[str], Layout]) -> None:
        self.repo = repo
        self._layout_of = layout_of
        self._is_source: dict[str, bool] = {}
        self._edits: dict[Span, list[FileEdit]] = {}
        self._source_edits: dict[Span, list[FileEdit]] = {}
        self._deltas: dict[Span, Delta] = {}

    def load_edits(self, spans: Iterable[Span]) -> None:
        for span, edits in read_edits(self.repo, (span for span in spans if span not in self._edits)).items():
            self._edits[span] = edits
            self._source_edits[span] = list(filter(self._source, edits))

    def load_deltas(self, spans: Iterable[Span]) -> None:
        unread = [span for span in dict.fromkeys(spans) if span not in self._deltas]
        self.load_edits(unread)
        self._deltas.update(zip(unread, read_deltas(self.repo, list(map(self.compared, unread))), strict=True))

    def edits(self, span: Span) -> list[FileEdit]:
        if span not in self._edits:
            self.load_edits([span])
        return self._edits[span]

    def compared(self, span: Span) -> list[FileEdit]:
        """The edits that the span's delta is made of: those to the source, or all of them if it has none."""
        return self._source_edits[span] if self.has_source(span) else self._edits[span]

    def names(self, span: Span) -> frozenset[str]:
        return frozenset(map(file_name, self.compared(span)))

    def touching(self, commits: Iterable[Commit], names: Set[str]) -> list[Commit]:
        """The commits, other than merges, that edit a file with one of these names."""
        return [commit for commit in commits if not commit.is_merge and names & self.names(commit.span)]

    def delta(self, span: Span) -> Delta:
        self.load_deltas([span])
        return self._deltas[span]

    def has_source(self, span: Span) -> bool:
        return bool(self.edits(span) and self._source_edits[span])

    def count_as_source(self, paths: Collection[str]) -> None:
        """For files that were source at the time of a change, and have another role at the tip."""
        self._is_source.update(dict.fromkeys(paths, True))
        for span, edits in self._edits.items():
            if any(edit.path in paths for edit in edits):
                self._source_edits[span] = list(filter(self._source, edits))
                self._deltas.pop(span, None)

    def has_tests(self, span: Span) -> bool:
        return any(self._layout_of(edit.path).is_test(edit.path) for edit in self.edits(span))

    def _source(self, edit: FileEdit) -> bool:
        if edit.blobs and edit.path not in self._is_source:
            self._is_source[edit.path] = is_source(edit, self._layout_of(edit.path))
        return bool(edit.blobs) and self._is_source[edit.path]
