"""Splits bytes into tokens and hashes their n-grams, with NumPy. Layout and `#` comments are ignored.

A set of n-grams is a sorted array of 64-bit hashes without repeats.
"""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Positions = NDArray[np.intp]


class Channel(IntEnum):
    """A way to read a text as tokens."""

    WORDS = 0
    """Words, without comments."""
    SHAPE = 1
    """Keywords, punctuation marks and names. Only the pattern in which names repeat counts, so renaming keeps it."""
    PROSE = 2
    """Words, with comments. Only the Numba lexer reads this channel."""


# Numba's cache does not notice a change to these three constants. After one, touch `numba_lexer.py`.
NGRAM_LENGTH = {Channel.WORDS: 4, Channel.SHAPE: 16, Channel.PROSE: 8}
"""Tokens in an n-gram. The Numba lexer needs each length to divide 64."""
MARKS = b"!$%&*./:<=>?@[]^{|}~"
"""The punctuation that formatters and diffs leave alone."""
KEYWORDS = (
    "false none true and as assert async await break class continue def del elif else except finally for from "
    "global if import in is lambda nonlocal not or pass raise return try while with yield"
)
MIN_MARKS = 3
"""A shape n-gram with fewer marks is prose or a list of names. Those all have the same shape, so it is ignored."""
IS_MARK = np.array([byte in MARKS for byte in range(256)])

# A `#` that touches the text before it is more often data ("#ff0000", "page#top") than a comment.
_COMMENT = re.compile(rb"#(?<!\S#)[^\r\n]*")
# Every byte beyond ASCII is a letter, so text in any encoding has words and none needs decoding.
_IS_LETTER = bytes(byte >= 128 or chr(byte).isalnum() or chr(byte) == "_" for byte in range(256))
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], dtype=np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_STEP = np.uint64(0xD6E8FEB86659FD93)
_HASHED_BYTES = 64
"""A longer word is identified by this many of its bytes and by its length."""


class HashedTokens(NamedTuple):
    """The hash of each token, or of the n-gram that starts at it, and the offset of each token in the text."""

    hashes: Hashes
    offsets: Positions


class NgramBatch(NamedTuple):
    """The n-grams of several texts in order. Those of text `i` are `hashes[starts[i]:ends[i]]`."""

    hashes: Hashes
    starts: Positions
    ends: Positions


def ngram_set(texts: Iterable[bytes]) -> Hashes:
    """Return the distinct n-grams of the texts. No n-gram spans two texts."""
    hashes, starts, ends = ngrams_of_each(list(texts))
    return union(hashes[start:end] for start, end in zip(starts, ends, strict=True))


def ngrams_of_each(texts: Sequence[bytes]) -> NgramBatch:
    """Read all the texts in one pass, because NumPy's overhead for each call would outweigh a small file."""
    code = [_without_comments(text) for text in texts]
    hashes, offsets = _word_ngrams(b"\n".join(code))
    bounds = np.searchsorted(offsets, np.cumsum([0, *(len(text) + 1 for text in code)]))
    return NgramBatch(hashes, bounds[:-1], np.maximum(bounds[:-1], bounds[1:] - (NGRAM_LENGTH[Channel.WORDS] - 1)))


def lines_holding(text: bytes, ngrams: Hashes) -> tuple[Positions, Positions]:
    """Return the first lines and the last lines, counted from 0, of all occurrences of `ngrams`."""
    code = _without_comments(text)
    hashes, offsets = _word_ngrams(code)
    lines = line_numbers(code, offsets)
    starts = np.flatnonzero(np.isin(hashes, ngrams))
    return lines[starts], lines[starts + NGRAM_LENGTH[Channel.WORDS] - 1]


def line_numbers(text: bytes, offsets: NDArray[np.integer]) -> Positions:
    return np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")).searchsorted(offsets)


def union(sets: Iterable[Hashes]) -> Hashes:
    ordered = np.sort(np.concatenate([np.empty(0, np.uint64), *sets]))
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def is_among(ngrams: Hashes, known: Hashes) -> NDArray[np.bool_]:
    """Say for each of `ngrams` whether it is in `known`, which must be sorted."""
    if not len(known):
        return np.zeros(len(ngrams), np.bool_)
    found: NDArray[np.bool_] = known[np.minimum(known.searchsorted(ngrams), len(known) - 1)] == ngrams
    return found


def minus(ngrams: Hashes, known: Hashes) -> Hashes:
    return ngrams[~is_among(ngrams, known)]


def words(text: bytes) -> HashedTokens:
    """Hash each run of letters, digits and underscores. Each step takes eight bytes of all words at once."""
    padded = b" " + text + b" " * 8
    letters = np.frombuffer(padded.translate(_IS_LETTER), dtype=np.bool_)
    edges = np.flatnonzero(letters[1:] != letters[:-1])
    starts = edges[::2]
    lengths = edges[1::2] - starts
    eight_from: Hashes = np.ndarray((len(text),), dtype="<u8", buffer=padded, offset=1, strides=(1,))

    hashes = _mixed(eight_from[starts] & _FIRST_BYTES[np.minimum(lengths, 8)]) + lengths.astype(np.uint64)
    longer = np.flatnonzero(lengths > 8)
    for done in range(8, _HASHED_BYTES, 8):
        if not len(longer):
            break
        left = lengths[longer] - done
        piece = eight_from[starts[longer] + done] & _FIRST_BYTES[np.minimum(left, 8)]
        hashes[longer] = _mixed(hashes[longer] * _ODD + piece)
        longer = longer[left > 8]
    return HashedTokens(hashes, starts)


def _word_ngrams(code: bytes) -> HashedTokens:
    hashes, offsets = words(code)
    length = NGRAM_LENGTH[Channel.WORDS]
    count = max(len(hashes) - length + 1, 0)
    ngrams = hashes[:count] * _STEP
    for place in range(1, length):
        ngrams += hashes[place : place + count]
        ngrams *= _STEP
    return HashedTokens(ngrams, offsets)


def _without_comments(text: bytes) -> bytes:
    """Line ends are kept, so line numbers do not change."""
    return _COMMENT.sub(b"", text.removeprefix(b"\xef\xbb\xbf"))


def _mixed(values: Hashes) -> Hashes:
    values = values * _ODD
    values ^= values >> np.uint64(32)
    return values
