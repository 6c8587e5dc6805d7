"""The identity of a change's source part, free of line numbers, folders and diff algorithms."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from freshbench.git import Repository
from freshbench.git.diffs import ABSENT, SUBMODULE, Edit

# Unrelated changes do add the same line or two to one file, so a small one must also match in its place.
_SMALL = 6
# Four edits in five: a backport has room to change a version number and a comment.
_ALIKE = 0.8

Counts = dict[Hashable, int]


@dataclass(frozen=True)
class Delta:
    """How many copies of each line a change adds to a file; negative for those that it removes."""

    lines: Counts
    neighbours: Counts
    """The same for pairs of adjacent lines."""

    @property
    def size(self) -> int:
        return _size(self.lines)

    def inverse(self) -> Self:
        return type(self)(*({key: -n for key, n in side.items()} for side in (self.lines, self.neighbours)))

    def same_as(self, other: "Delta") -> bool:
        if self.size >= _SMALL:
            return self.lines == other.lines
        return bool(self.neighbours) and self == other

    def resembles(self, other: "Delta") -> bool:
        """Whether one is a lightly edited copy of the other, as a backport often is.

        Changes that add the same boilerplate are not, so both must also remove the same lines.
        """
        shared = self._shared(other)
        return (
            min(self.size, other.size) >= _SMALL
            and 2 * _size(shared) >= _ALIKE * (self.size + other.size)
            and 2 * _removed(shared) > max(_removed(self.lines), _removed(other.lines))
        )

    def mostly_in(self, other: "Delta") -> bool:
        """Whether `other` makes at least half of these edits."""
        return 0 < self.size <= 2 * _size(self._shared(other))

    def _shared(self, other: "Delta") -> Counts:
        both = ((key, n, other.lines.get(key, 0)) for key, n in self.lines.items())
        return {key: min(mine, theirs, key=abs) for key, mine, theirs in both if mine * theirs > 0}


def _size(lines: Counts) -> int:
    return sum(map(abs, lines.values()))


def _removed(lines: Counts) -> int:
    return -sum(n for n in lines.values() if n < 0)


def file_name(edit: Edit) -> str:
    """Without the folder, since branches may differ in layout."""
    return edit.path.rpartition("/")[2]


def read_deltas(repo: Repository, changes: Sequence[Sequence[Edit]]) -> list[Delta]:
    """One delta for each list of edits, from one stream of blobs."""
    sides = [[side for edit in edits for side in _sides(edit)] for edits in changes]
    stream = repo.blobs(oid for change in sides for _, _, oid in change)
    deltas = []
    for change in sides:
        versions: dict[str, tuple[list[list[bytes]], list[list[bytes]]]] = {}
        for name, is_new, _ in change:
            oid, content = next(stream)
            lines = (oid.encode() if content is None else content).splitlines()
            # The empty ends give the first and last lines a neighbour.
            versions.setdefault(name, ([], []))[is_new].append([b"", *filter(None, map(bytes.rstrip, lines)), b""])
        delta = Delta({}, {})
        for name, (old, new) in versions.items():
            delta.lines.update(_gain(name, (text[1:-1] for text in old), (text[1:-1] for text in new)))
            delta.neighbours.update(_gain(name, map(pairwise, old), map(pairwise, new)))
        deltas.append(delta)
    next(stream, None)  # lets git's process end
    return deltas


def _sides(edit: Edit) -> list[tuple[str, bool, str]]:
    both = ((False, edit.old_mode, edit.old_oid), (True, edit.new_mode, edit.new_oid))
    return [(file_name(edit), is_new, oid) for is_new, mode, oid in both if mode not in (ABSENT, SUBMODULE)]


def _gain(name: str, old: Iterable[Iterable[Hashable]], new: Iterable[Iterable[Hashable]]) -> Counts:
    before: Counter[Hashable] = Counter()
    after: Counter[Hashable] = Counter()
    for counter, texts in ((before, old), (after, new)):
        for text in texts:
            counter.update(text)
    return {(name, key): after[key] - before[key] for key, _ in before.items() ^ after.items()}
