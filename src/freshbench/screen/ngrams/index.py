"""Indexes sets of n-grams, streams documents past the index, and quotes the passages that match.

Only the fixes are indexed, so memory does not grow with the text that is searched.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from xxhash import xxh3_64_intdigest

from freshbench.screen.ngrams.tokens import (
    NGRAM_LENGTH,
    Channel,
    Hashes,
    NgramBatch,
    Positions,
    lines_holding,
    ngrams_of_each,
    rolled,
    sections_of,
    union,
)

T = TypeVar("T")

EXCERPT_LINES, EXCERPT_COLUMNS = 20, 200
_MAX_GAP_LINES = 3
"""Matches that are further apart belong to different passages."""
_BATCH_BYTES = 128 << 10
"""The n-grams of this much text stay in the processor's cache."""
_MAX_CACHE_BYTES, _CACHE_ENTRY_BYTES = 16 << 20, 250
_EDGE_BYTES = 8 * (NGRAM_LENGTH[Channel.WORDS] - 1)
"""The hashes of the words at one end of a section that can be in an n-gram with the next section."""
_GAP = bytes(8)
"""Stands for the words between the two ends. No word has this hash."""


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
        """Yield the number of each document that may hold an indexed n-gram, with the postings that it holds.

        Words are read in all of a document, and shapes only from its first `def` on.
        """
        reader = _SectionReader(self)
        for batch in batches(documents, lambda document: len(document[1]) + 1):
            for (number, _), ngrams in zip(batch, reader.candidates([text for _, text in batch]), strict=True):
                if len(ngrams):
                    yield number, self.postings([ngrams])


class _SectionReader:
    """Reads each distinct section of the documents only once, because the versions of a file share most sections.

    Under the hash of a section it keeps two arrays, as bytes, which are quicker to join: the section's n-grams that may
    be indexed, and the words at its two ends, from which the word n-grams that span sections are made.
    """

    def __init__(self, index: NgramIndex) -> None:
        self._index = index
        self._ngrams: dict[int, bytes] = {}
        self._edges: dict[int, bytes] = {}
        self._size = 0

    def candidates(self, texts: Sequence[bytes]) -> Iterator[Hashes]:
        """Yield for each text its n-grams that may be indexed."""
        if self._size > _MAX_CACHE_BYTES:
            self._ngrams.clear()
            self._edges.clear()
            self._size = 0
        keys_by_text = []
        heads: dict[int, bytes] = {}
        functions: dict[int, bytes] = {}
        for text in texts:
            head, *sections = sections_of(text)
            head_key = xxh3_64_intdigest(head, seed=1)
            keys = list(map(xxh3_64_intdigest, sections))
            keys_by_text.append([head_key, *keys])
            if head_key not in self._edges:
                heads[head_key] = head
            functions |= {key: section for key, section in zip(keys, sections, strict=True) if key not in self._edges}
        self._read_words(heads | functions)
        if functions:
            self._add_ngrams(functions, ngrams_of_each(list(functions.values()), Channel.SHAPE))
        for keys in keys_by_text:
            spanning = rolled(_joined(self._edges, keys), NGRAM_LENGTH[Channel.WORDS])
            yield np.concatenate([_joined(self._ngrams, keys), spanning[self._index.candidates(spanning)]])

    def _read_words(self, sections: dict[int, bytes]) -> None:
        batch = ngrams_of_each(list(sections.values()), Channel.WORDS)
        self._add_ngrams(sections, batch)
        bounds = pairwise([*batch.starts.tolist(), len(batch.tokens)])
        for key, (start, end) in zip(sections, bounds, strict=True):
            words = batch.tokens[start:end].tobytes()
            is_short = len(words) <= 2 * _EDGE_BYTES
            self._edges[key] = words if is_short else words[:_EDGE_BYTES] + _GAP + words[-_EDGE_BYTES:]
        self._size += _CACHE_ENTRY_BYTES * len(sections)

    def _add_ngrams(self, keys: Iterable[int], batch: NgramBatch) -> None:
        places = self._index.candidates(batch.ngrams)
        passed = batch.ngrams[places]
        starts, ends = places.searchsorted(batch.starts).tolist(), places.searchsorted(batch.ends).tolist()
        for key, start, end in zip(keys, starts, ends, strict=True):
            self._ngrams[key] = self._ngrams.get(key, b"") + passed[start:end].tobytes()
        self._size += passed.nbytes


def _joined(arrays: dict[int, bytes], keys: Iterable[int]) -> Hashes:
    return np.frombuffer(b"".join(map(arrays.__getitem__, keys)), np.uint64)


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


def credit_documents(
    sets: Sequence[Hashes], documents: Iterable[tuple[int, bytes]], ends: Sequence[int]
) -> list[list[CreditedDocument]]:
    """Return for each set the documents that hold its n-grams, the largest share first. No set affects another.

    Each n-gram is credited once: to the document that holds most of its set, or to the first in a tie. So a fix that
    was put together from several old files adds up, while a hundred versions of one file count as one.
    Set `i` is sought only in the documents whose numbers are below `ends[i]`.
    """
    index = NgramIndex(sets)
    best_count = np.zeros(len(index.ngrams), np.intp)
    best_document = np.zeros(len(index.ngrams), np.intp)
    end_of_posting = np.array(ends, np.intp)[index.set_numbers]
    for number, postings in index.search(documents):
        postings = postings[number < end_of_posting[postings]]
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


def excerpt(document: bytes, ngrams: Hashes, channel: Channel = Channel.WORDS) -> Excerpt:
    """Quote the passage of `document` that holds most of `ngrams`."""
    first_lines, last_lines = lines_holding(document, ngrams, channel)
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
