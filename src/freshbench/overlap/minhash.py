"""Sets of grams that are nearly equal: MinHash proposes pairs, and exact Jaccard similarity decides."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from freshbench.overlap.tokens import Hashes

SCHEME, SEED = "affine32", 1
# A pair at the threshold shares a band with probability 1 - (1 - 0.7^4)^32 = 0.9998.
THRESHOLD, BANDS, ROWS = 0.7, 32, 4
PERMUTATIONS = BANDS * ROWS


class Repeat(NamedTuple):
    later: int
    earlier: int
    jaccard: float


def repeats(sets: Sequence[Hashes]) -> Iterator[Repeat]:
    """Each set that is nearly equal to one before it, with the first such one. None may be empty."""
    if len(sets) < 2:
        return
    from datasketch import MinHash, MinHashLSH

    index = MinHashLSH(num_perm=PERMUTATIONS, params=(BANDS, ROWS))
    blank = MinHash(num_perm=PERMUTATIONS, seed=SEED, scheme=SCHEME, hashfunc=int)
    for later, grams in enumerate(sets):
        sketch = blank.copy()
        # Grams are hashes already, and their upper half is the better mixed.
        sketch.update_batch((grams >> np.uint64(32)).tolist())
        for earlier in sorted(index.query(sketch)):
            shared = len(np.intersect1d(grams, sets[earlier], assume_unique=True))
            if (jaccard := shared / (len(grams) + len(sets[earlier]) - shared)) >= THRESHOLD:
                yield Repeat(later, earlier, jaccard)
                break
        index.insert(later, sketch)
