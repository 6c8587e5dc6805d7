"""How much each gram of a text tells. Two people often write `if not isinstance(other`, and seldom one long name."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from freshbench.screen.ngrams.channels import tokens
from freshbench.screen.ngrams.kernel.lexer import KEYWORDS, LENGTH, MARKS, Channel
from freshbench.screen.ngrams.kernel.matcher import HEAVIEST, Weighed

LONGEST_WORD = 24
LEAST_MARKS = 3
"""In a gram of the shape channel. With fewer it is prose or a list of names, and those all have one shape."""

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
_IMPORTS_AND_ADDRESSES = re.compile(
    rb"(?m)^[ \t]*+(?:from [\w.]++ import (?:\([^()]*+\)|.*+)|import [\w., ]++\r?$)|https?://[\w./-]++"
)
_IS_MARK = np.array([byte in MARKS for byte in range(256)])


def weighed(texts: Sequence[bytes]) -> dict[Channel, Weighed]:
    """No gram spans two of the texts. A gram of shape weighs 1, and any other the letters of its words."""
    grams: dict[Channel, list[NDArray[np.uint64]]] = {channel: [np.empty(0, np.uint64)] for channel in Channel}
    weights: dict[Channel, list[NDArray[np.int64]]] = {channel: [np.empty(0, np.int64)] for channel in Channel}
    for text in texts:
        own = _IMPORTS_AND_ADDRESSES.sub(lambda found: b" " * len(found[0]), text)
        letters, marks = _letters(own), _IS_MARK[np.frombuffer(own, np.uint8)]
        for channel, found in tokens(text).items():
            length, is_shape = LENGTH[channel], channel is Channel.SHAPE
            sums = np.concatenate([[0], (marks if is_shape else letters)[found.places].cumsum(dtype=np.int64)])
            window = sums[length:] - sums[:-length]
            grams[channel].append(found.grams[length - 1 :])
            weights[channel].append(window >= LEAST_MARKS if is_shape else np.clip(window, 1, HEAVIEST))
    return {channel: _set(np.concatenate(grams[channel]), np.concatenate(weights[channel])) for channel in Channel}


def _letters(text: bytes) -> NDArray[np.uint8]:
    """At the start of each word, its weight. The second byte has it too, for a word that follows `\\n`."""
    letters = bytearray(len(text) + 1)
    for found in _WORD.finditer(text):
        word, at = found[0].lower(), found.start()
        is_stock = len(word) == 1 or word in _STOCK or word[:2] == b"__" == word[-2:]
        letters[at] = letters[at + 1] = 0 if is_stock else min(len(word), LONGEST_WORD)
    return np.frombuffer(letters, np.uint8)


def _set(grams: NDArray[np.uint64], weights: NDArray[np.int64]) -> Weighed:
    distinct, first = np.unique(grams[weights > 0], return_index=True)
    return Weighed(distinct, weights[weights > 0][first].astype(np.uint8))
