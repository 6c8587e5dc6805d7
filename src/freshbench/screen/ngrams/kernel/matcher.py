"""Numbered sets of grams, and how many of each set a text holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy import uint64 as u64
from numpy.typing import NDArray

from freshbench.screen.ngrams.kernel.lexer import Lexer
from freshbench.screen.ngrams.kernel.machine import compiled, in_huge_pages, prefetch
from freshbench.screen.ngrams.tokens import Hashes

_ODD = u64(0x9E3779B97F4A7C15)
_0, _1, _2, _6, _32, _63 = u64(0), u64(1), u64(2), u64(6), u64(32), u64(63)
_LAST, _WEIGHT_SHIFT, _NUMBER = u64(1 << 31), u64(24), u64(2**24 - 1)
MOST_SETS, HEAVIEST = 2**24, 127
_BLOCK, _CACHED_WORDS = u64(256), 1 << 16
_FEWEST_BITS, _MOST_BITS = 8, 16
"""Of the filter, for each gram: 3% or 0.5% of other grams then pass. A filter that outgrows the cache costs more."""


@dataclass(frozen=True, eq=False)
class Weighed:
    """A set of grams."""

    grams: Hashes
    """Sorted, without repeats."""
    weights: NDArray[np.uint8]
    """From 1 to `HEAVIEST`."""

    @cached_property
    def total(self) -> int:
        return int(self.weights.sum())

    def without(self, known: Hashes) -> "Weighed":
        """`known` is sorted."""
        if not len(known):
            return self
        new = known[np.minimum(known.searchsorted(self.grams), len(known) - 1)] != self.grams
        return Weighed(self.grams[new], self.weights[new])


class Matcher:
    """A Bloom filter in front of a hash table. A scan only reads them, so forked workers share one copy.

    A slot of the table is two numbers: the gram, and the place of its first posting. A posting is the number of a set
    and the gram's weight in it. The last of each gram is marked.
    """

    def __init__(self, sets: Sequence[Weighed], floors: Sequence[int]) -> None:
        """A set is reported for a text that holds `floors[number]` of its weight, or more."""
        assert len(sets) <= MOST_SETS
        grams = np.concatenate([np.empty(0, u64), *(one.grams for one in sets)])
        weights = np.concatenate([np.empty(0, np.uint32), *(one.weights for one in sets)])
        numbers = np.repeat(np.arange(len(sets), dtype=np.uint32), [len(one.grams) for one in sets])
        order = np.argsort(grams)
        grams = grams[order]
        distinct = 1 + int(np.count_nonzero(grams[1:] != grams[:-1]))
        self._postings = in_huge_pages(len(grams), np.uint32)
        self._postings[:] = (numbers | weights << np.uint32(_WEIGHT_SHIFT))[order]
        words = max(min(distinct * _MOST_BITS // 64, _CACHED_WORDS), distinct * _FEWEST_BITS // 64)
        self._filter = in_huge_pages(max(words, 4096), u64)
        self._table = in_huge_pages(2 * (2 * distinct + 1), u64)
        _fill(grams, self._postings, self._filter, self._table)
        self._floors = np.maximum(np.array(floors, np.uint32), 1)
        self._counts, self._touched = np.zeros(len(sets), np.uint32), np.zeros(len(sets) + 1, np.uint32)
        self._found = np.empty((2 * len(sets) + 1, 3), np.int64)
        self._lexer, self._passed, self._seen = Lexer(), np.empty(0, u64), np.zeros(len(grams) // 64 + 1, u64)

    def match(self, texts: Sequence[bytes]) -> Iterator[NDArray[np.int64]]:
        """Rows of a text's place in `texts`, a set's number, and the weight of the distinct grams that they share."""
        grams, bounds = self._lexer.lex(texts)
        index = self._filter, self._table, self._postings, self._floors
        if len(self._passed) < grams.shape[1]:
            self._passed = np.empty(grams.shape[1], u64)
        scratch, done = (self._counts, self._touched, self._passed, self._seen), 0
        while done < len(texts):
            done, rows = _match(grams, bounds, done, *index, *scratch, self._found)
            if rows:
                yield self._found[:rows].copy()


@compiled
def _scaled(mixed: Any, size: Any) -> Any:
    return (mixed >> _32) * u64(size) >> _32


@compiled
def _bits(mixed: Any) -> Any:
    upper = _1 << (mixed >> u64(32) & _63) | _1 << (mixed >> u64(26) & _63)
    return upper | _1 << (mixed >> u64(20) & _63) | _1 << (mixed >> u64(14) & _63)


@compiled
def _slot(table: Any, gram: Any) -> Any:
    """That of the gram, or else the free one where it would go."""
    slot = _scaled(gram * _ODD, len(table) // 2) * _2
    while table[slot] != gram and table[slot] != _0:
        slot = slot + _2 if slot + _2 < u64(len(table)) else _0
    return slot


@compiled
def _fill(grams: Any, postings: Any, bloom: Any, table: Any) -> None:
    for at in range(len(grams)):
        gram = grams[at]
        if at == 0 or gram != grams[at - 1]:
            bloom[_scaled(gram * _ODD, len(bloom))] |= _bits(gram * _ODD)
            slot = _slot(table, gram)
            table[slot], table[slot + _1] = gram, at
        if at + 1 == len(grams) or gram != grams[at + 1]:
            postings[at] |= _LAST


@compiled
def _sifted(grams: Any, bloom: Any, table: Any, places: Any, masks: Any, passed: Any) -> Any:
    """Put those that pass the filter into `passed`, and return their count.

    Each loop does one thing to a block: the first is vectorised, and none waits for memory or guesses a branch.
    """
    kept = _0
    for start in range(_0, u64(len(grams)), _BLOCK):
        block, first = grams[start : start + _BLOCK], kept
        for at in range(u64(len(block))):
            mixed = block[at] * _ODD
            places[at], masks[at] = _scaled(mixed, len(bloom)), _bits(mixed)
        if len(bloom) > _CACHED_WORDS:
            for at in range(u64(len(block))):
                prefetch(bloom, places[at])
        for at in range(u64(len(block))):
            passed[kept] = block[at]
            kept += u64(~bloom[places[at]] & masks[at] == _0)
        for at in range(first, kept):
            prefetch(table, _scaled(passed[at] * _ODD, len(table) // 2) * _2)
    return kept


@compiled
def _match(
    grams: Any,
    bounds: Any,
    first: int,
    bloom: Any,
    table: Any,
    postings: Any,
    floors: Any,
    counts: Any,
    touched: Any,
    passed: Any,
    seen: Any,
    found: Any,
) -> tuple[int, int]:
    """It stops early when `found` might overflow. Returns the next text and the rows filled."""
    rows, places, masks = 0, np.empty(int(_BLOCK), u64), np.empty(int(_BLOCK), u64)
    for text in range(first, bounds.shape[1] - 1):
        if rows + len(counts) > len(found):
            return text, rows
        sets = _0
        for channel in range(len(grams)):
            own, new = grams[channel][bounds[channel, text] : bounds[channel, text + 1]], _0
            for at in range(_sifted(own, bloom, table, places, masks, passed)):
                slot = _slot(table, passed[at])
                posting = table[slot + _1]
                if table[slot] != _0 and not seen[posting >> _6] >> (posting & _63) & _1:
                    seen[posting >> _6] |= _1 << (posting & _63)
                    prefetch(postings, posting)
                    passed[new] = posting
                    new += _1
            for at in range(new):
                posting, entry = passed[at], _0
                seen[posting >> _6] = _0
                while entry < _LAST:
                    entry = u64(postings[posting])
                    number = entry & _NUMBER
                    touched[sets] = number
                    sets += u64(counts[number] == 0)
                    counts[number] += (entry & ~_LAST) >> _WEIGHT_SHIFT
                    posting += _1
        for number in touched[:sets]:
            if counts[number] >= floors[number]:
                found[rows, 0], found[rows, 1], found[rows, 2] = text, number, counts[number]
                rows += 1
            counts[number] = 0
    return bounds.shape[1] - 1, rows
