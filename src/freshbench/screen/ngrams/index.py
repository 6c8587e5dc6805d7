"""The fixes are indexed and the corpus is streamed past them, so memory does not grow with the corpus."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from freshbench.screen.ngrams.grams import grams_of_each, union
from freshbench.screen.ngrams.tokens import Hashes, Positions

Key = TypeVar("Key")

_BATCH_BYTES = 128 * 1024
"""Small enough that a batch's arrays stay in the processor's cache."""


class Index:
    """Numbered sets of grams. A posting is one gram of one set; postings are sorted by gram."""

    def __init__(self, sets: Sequence[Hashes]) -> None:
        grams = np.concatenate([np.empty(0, np.uint64), *sets])
        order = np.argsort(grams, kind="stable")
        self.grams: Hashes = grams[order]
        self.owners: Positions = np.repeat(np.arange(len(sets)), [len(one) for one in sets])[order]
        self._postings = np.split(np.argsort(order), np.cumsum([len(one) for one in sets], dtype=np.intp))
        # With 32 slots or more for a gram, about 3% of a corpus at most gets as far as the exact search.
        bits = min(max((32 * len(grams)).bit_length(), 18), 27)
        self._shift = np.uint64(64 - bits)
        self._maybe = np.zeros(1 << bits, np.bool_)
        self._maybe[self.grams >> self._shift] = True

    def postings_of(self, number: int) -> Positions:
        return self._postings[number]

    def scan(self, documents: Iterable[tuple[Key, bytes]]) -> Iterator[tuple[Key, Positions]]:
        """Each document that holds an indexed gram, with the postings of those that it holds."""
        for batch in _batches(documents):
            hashes, starts, ends = grams_of_each([text for _, text in batch])
            at = np.flatnonzero(self._maybe[(hashes >> self._shift).view(np.int64)])
            for (key, _), low, high in zip(batch, at.searchsorted(starts), at.searchsorted(ends), strict=True):
                if low < high and len(postings := places_of(union([hashes[at[low:high]]]), self.grams)):
                    yield key, postings


def places_of(wanted: Hashes, ordered: Hashes) -> Positions:
    """Every place of each wanted gram in `ordered`, which is sorted and may repeat one."""
    first = ordered.searchsorted(wanted, "left")
    counts = ordered.searchsorted(wanted, "right") - first
    places: Positions = np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    return places


def _batches(documents: Iterable[tuple[Key, bytes]]) -> Iterator[list[tuple[Key, bytes]]]:
    batch, size = [], 0
    for document in documents:
        batch.append(document)
        size += len(document[1]) + 1
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
