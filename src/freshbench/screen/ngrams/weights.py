"""Weighs each n-gram of a text by how distinctive it is, for the scan of a corpus.

Two people often both write `if not isinstance(other`, but they seldom choose the same long name.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from freshbench.screen.ngrams.numba_lexer import tokens
from freshbench.screen.ngrams.numba_matcher import MAX_WEIGHT, WeightedNgrams
from freshbench.screen.ngrams.tokens import IS_MARK, KEYWORDS, MIN_MARKS, NGRAM_LENGTH, Channel, Hashes

_MAX_WORD_WEIGHT = 24
_STOCK_WORDS = """
    self cls args kwargs other super isinstance issubclass hasattr getattr setattr len range print property
    staticmethod classmethod str int float bool bytes list dict set tuple object type notimplemented exception
    baseexception valueerror typeerror keyerror attributeerror importerror runtimeerror notimplementederror
    deprecationwarning warnings warn stacklevel typing type_checking any optional union callable iterable iterator
    sequence mapping overload sys version_info pytest mark parametrize raises skipif fixture monkeypatch tmp_path
    assertequal asserttrue assertfalse assertraises assertisinstance
"""
_STOCK = frozenset((KEYWORDS + _STOCK_WORDS).encode().split())
_WORD = re.compile(rb"[\w\x80-\xff]+")
_IMPORTS_AND_URLS = re.compile(
    rb"(?m)^[ \t]*+(?:from [\w.]++ import (?:\([^()]*+\)|.*+)|import [\w., ]++\r?$)|https?://[\w./-]++"
)


def weighted_ngrams(texts: Sequence[bytes]) -> dict[Channel, WeightedNgrams]:
    """A shape n-gram weighs 1, and any other weighs the letters of its words. No n-gram spans two texts."""
    ngrams: dict[Channel, list[Hashes]] = {channel: [np.empty(0, np.uint64)] for channel in Channel}
    weights: dict[Channel, list[NDArray[np.int64]]] = {channel: [np.empty(0, np.int64)] for channel in Channel}
    for text in texts:
        counted = _IMPORTS_AND_URLS.sub(lambda found: b" " * len(found[0]), text)
        letters = _word_weights(counted)
        marks = IS_MARK[np.frombuffer(counted, np.uint8)]
        for channel, found in tokens(text).items():
            length = NGRAM_LENGTH[channel]
            is_shape = channel is Channel.SHAPE
            sums = np.concatenate([[0], (marks if is_shape else letters)[found.offsets].cumsum(dtype=np.int64)])
            window = sums[length:] - sums[:-length]
            ngrams[channel].append(found.ngrams[length - 1 :])
            weights[channel].append(window >= MIN_MARKS if is_shape else np.clip(window, 1, MAX_WEIGHT))
    return {channel: _as_set(np.concatenate(ngrams[channel]), np.concatenate(weights[channel])) for channel in Channel}


def _word_weights(text: bytes) -> NDArray[np.uint8]:
    """Put each word's weight at its first byte, and at its second, where a word that follows `\\n` begins."""
    weights = bytearray(len(text) + 1)
    for found in _WORD.finditer(text):
        word = found[0].lower()
        start = found.start()
        is_stock = len(word) == 1 or word in _STOCK or word[:2] == b"__" == word[-2:]
        weights[start] = weights[start + 1] = 0 if is_stock else min(len(word), _MAX_WORD_WEIGHT)
    return np.frombuffer(weights, np.uint8)


def _as_set(ngrams: Hashes, weights: NDArray[np.int64]) -> WeightedNgrams:
    distinct, first = np.unique(ngrams[weights > 0], return_index=True)
    return WeightedNgrams(distinct, weights[weights > 0][first].astype(np.uint8))
