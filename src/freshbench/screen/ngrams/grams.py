"""Runs of consecutive words, as 64-bit hashes. A set of grams is a sorted array without repeats."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from freshbench.screen.ngrams.tokens import Hashes, Positions, without_comments, words

CHANNEL = "words"
GRAM_WORDS = 4
_STEP = np.uint64(0xD6E8FEB86659FD93)


class Grams(NamedTuple):
    """The grams of several texts in order. Those of text `i` are `hashes[starts[i]:ends[i]]`."""

    hashes: Hashes
    starts: Positions
    ends: Positions


def grams_of_each(texts: Sequence[bytes]) -> Grams:
    """One pass over all the texts, as a call for each small file would cost more than its bytes."""
    bare = [without_comments(text) for text in texts]
    found = words(b"\n".join(bare))
    bounds = np.searchsorted(found.offsets, np.cumsum([0, *(len(text) + 1 for text in bare)]))
    return Grams(_rolled(found.hashes), bounds[:-1], np.maximum(bounds[:-1], bounds[1:] - (GRAM_WORDS - 1)))


def gram_set(texts: Iterable[bytes]) -> Hashes:
    """No gram spans two of the texts."""
    hashes, starts, ends = grams_of_each(list(texts))
    return union(hashes[start:end] for start, end in zip(starts, ends, strict=True))


def union(sets: Iterable[Hashes]) -> Hashes:
    ordered = np.sort(np.concatenate([np.empty(0, np.uint64), *sets]))
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def minus(grams: Hashes, others: Hashes) -> Hashes:
    return grams[~np.isin(grams, others, assume_unique=True)]


def lines_holding(text: bytes, grams: Hashes) -> list[tuple[int, int]]:
    """The first and last line, counted from 0, of each occurrence of one of `grams`."""
    bare = without_comments(text)
    found = words(bare)
    lines = np.searchsorted(np.flatnonzero(np.frombuffer(bare, np.uint8) == ord("\n")), found.offsets)
    at = np.flatnonzero(np.isin(_rolled(found.hashes), grams))
    return list(zip(lines[at].tolist(), lines[at + GRAM_WORDS - 1].tolist(), strict=True))


def _rolled(hashes: Hashes) -> Hashes:
    count = max(len(hashes) - GRAM_WORDS + 1, 0)
    grams = hashes[:count] * _STEP
    for word in range(1, GRAM_WORDS):
        grams += hashes[word : word + count]
        grams *= _STEP
    return grams
