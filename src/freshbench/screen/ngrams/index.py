"""Indexes sets of n-grams, streams documents past the index, and quotes the passages that match.

Only the fixes are indexed, so memory does not grow with the text that is searched.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from freshbench.screen.ngrams.tokens import Hashes, Positions, lines_holding, ngrams_of_each, union

T = TypeVar("T")

EXCERPT_LINES, EXCERPT_COLUMNS = 20, 200
_MAX_GAP_LINES = 3
"""Matches that are further apart belong to different passages."""
_BATCH_BYTES = 128 << 10
"""The n-grams of this much text stay in the processor's cache."""


class NgramIndex:
    """Numbered sets of n-grams. A posting is one n-gram of one set, and postings are sorted by n-gram."""

    def __init__(self, sets: Sequence[Hashes]) -> None:
        ngrams = np.concatenate([np.empty(0, np.uint64), *sets])
        order = np.argsort(ngrams, kind="stable")
        sizes = [len(members) for members in sets]
        self.ngrams: Hashes = ngrams[order]
        self.set_numbers: Positions = np.repeat(np.arange(len(sets)), sizes)[order]
        self.postings_by_set = np.split(np.argsort(order), np.cumsum(sizes, dtype=np.intp))[:-1]
        # With 32 slots or more for each n-gram, at most about 3% of other n-grams reach the exact search.
        bits = min(max((32 * len(ngrams)).bit_length(), 18), 27)
        self._shift = np.uint64(64 - bits)
        self._filter = np.zeros(1 << bits, np.bool_)
        self._filter[self.ngrams >> self._shift] = True

    def candidates(self, ngrams: Hashes) -> Positions:
        """Return quickly the places in `ngrams` of all that are indexed, and of a few that are not."""
        return np.flatnonzero(self._filter[(ngrams >> self._shift).view(np.int64)])

    def postings(self, arrays: Iterable[Hashes]) -> Positions:
        """Return every posting of the n-grams in `arrays`, once."""
        wanted = union(arrays)
        first = self.ngrams.searchsorted(wanted, "left")
        counts = self.ngrams.searchsorted(wanted, "right") - first
        postings: Positions = np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        return postings

    def search(self, documents: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, Positions]]:
        """Yield the number of each document that may hold an indexed n-gram, with the postings that it holds."""
        for batch in batches(documents, lambda document: len(document[1]) + 1):
            found = self._candidates_of_each([text for _, text in batch])
            for (number, _), ngrams in zip(batch, found, strict=True):
                if len(ngrams):
                    yield number, self.postings([ngrams])

    def _candidates_of_each(self, texts: Sequence[bytes]) -> list[Hashes]:
        hashes, starts, ends = ngrams_of_each(texts)
        places = self.candidates(hashes)
        passed = hashes[places]
        bounds = zip(places.searchsorted(starts).tolist(), places.searchsorted(ends).tolist(), strict=True)
        return [passed[start:end] for start, end in bounds]


def batches(documents: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    for document in documents:
        batch.append(document)
        size += size_of(document)
        if size >= _BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


class CreditedDocument(NamedTuple):
    """A document's number, and the n-grams of one set that are credited to it."""

    number: int
    ngrams: Hashes


def credit_documents(sets: Sequence[Hashes], documents: Iterable[tuple[int, bytes]]) -> list[list[CreditedDocument]]:
    """Return for each set the documents that hold its n-grams, the largest share first. No set affects another.

    Each n-gram is credited once: to the document that holds most of its set, or to the first in a tie. So a fix that
    was put together from several old files adds up, while a hundred versions of one file count as one.
    """
    index = NgramIndex(sets)
    best_count = np.zeros(len(index.ngrams), np.intp)
    best_document = np.zeros(len(index.ngrams), np.intp)
    for number, postings in index.search(documents):
        set_numbers = index.set_numbers[postings]
        counts = np.bincount(set_numbers)[set_numbers]
        better = counts > best_count[postings]
        best_count[postings[better]] = counts[better]
        best_document[postings[better]] = number

    def credited(postings: Positions) -> list[CreditedDocument]:
        postings = postings[best_count[postings] > 0]
        ngrams, numbers = index.ngrams[postings], best_document[postings]
        found = [CreditedDocument(number, ngrams[numbers == number]) for number in np.unique(numbers).tolist()]
        return sorted(found, key=lambda document: -len(document.ngrams))

    return [credited(postings) for postings in index.postings_by_set]


class Excerpt(NamedTuple):
    """Matching text for a person to judge, and the number of its first line, counted from 1."""

    line: int
    text: str


def excerpt(document: bytes, ngrams: Hashes) -> Excerpt:
    """Quote the passage of `document` that holds most of `ngrams`."""
    first_lines, last_lines = lines_holding(document, ngrams)
    if not len(first_lines):
        return Excerpt(1, "")
    _, shown = densest_passage(first_lines, last_lines)
    lines = document.split(b"\n")[shown.start : shown.stop]
    text = "\n".join(line.decode(errors="replace")[:EXCERPT_COLUMNS].rstrip() for line in lines)
    return Excerpt(shown.start + 1, text)


def densest_passage(first_lines: Positions, last_lines: Positions) -> tuple[int, range]:
    """Group matches by their lines. Return the first match of the largest group, and the lines to quote of it."""
    gaps = np.flatnonzero(first_lines[1:] > last_lines[:-1] + _MAX_GAP_LINES) + 1
    matches = max(np.split(np.arange(len(first_lines)), gaps), key=len)
    lines = range(first_lines[matches[0]], last_lines[matches[-1]] + 1)
    return int(matches[0]), lines[:EXCERPT_LINES]
