"""Sets of grams that are nearly equal: MinHash proposes pairs, and exact Jaccard similarity decides."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from freshbench.screen.ngrams.tokens import Hashes

SCHEME, SEED = "affine32", 1
# A pair at the threshold shares a band with probability 1 - (1 - 0.7^4)^32 = 0.9998.
THRESHOLD, BANDS, ROWS = 0.7, 32, 4
PERMUTATIONS = BANDS * ROWS


class Repeat(NamedTuple):
    later: int
    earlier: int
    jaccard: float


class Sketches:
    """Sets that others can be compared with. None may be empty."""

    def __init__(self) -> None:
        from datasketch import MinHash, MinHashLSH

        self._index = MinHashLSH(num_perm=PERMUTATIONS, params=(BANDS, ROWS))
        self._blank = MinHash(num_perm=PERMUTATIONS, seed=SEED, scheme=SCHEME, hashfunc=int)
        self._sets: dict[int, Hashes] = {}

    def add(self, number: int, grams: Hashes) -> None:
        self._index.insert(number, self._sketch(grams))
        self._sets[number] = grams

    def like(self, grams: Hashes) -> Iterator[tuple[int, int, int]]:
        """The number of each set that is nearly equal, in order, with the sizes of their intersection and union."""
        for number in sorted(self._index.query(self._sketch(grams))):
            shared = len(np.intersect1d(grams, self._sets[number], assume_unique=True))
            if shared / (either := len(grams) + len(self._sets[number]) - shared) >= THRESHOLD:
                yield number, shared, either

    def _sketch(self, grams: Hashes) -> Any:
        sketch = self._blank.copy()
        # Grams are hashes already, and their upper half is the better mixed.
        sketch.update_batch((grams >> np.uint64(32)).tolist())
        return sketch


def repeats(sets: Sequence[Hashes]) -> Iterator[Repeat]:
    """Each set that is nearly equal to one before it, with the first such one. None may be empty."""
    if len(sets) < 2:
        return
    sketches = Sketches()
    for later, grams in enumerate(sets):
        if first := next(sketches.like(grams), None):
            yield Repeat(later, first[0], first[1] / first[2])
        sketches.add(later, grams)
