"""Bytes to words. Layout, punctuation and comments are dropped, so a formatter changes nothing."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Positions = NDArray[np.intp]

# A `#` that touches the text before it is more often data ("#ff0000", "page#top") than a comment.
_COMMENT = re.compile(rb"#(?<!\S#)[^\r\n]*")
# Every byte beyond ASCII is a letter, so text in any encoding has words and none needs decoding.
_IS_LETTER = bytes(byte >= 128 or chr(byte).isalnum() or chr(byte) == "_" for byte in range(256))
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], dtype=np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_HASHED_BYTES = 64
"""A longer word is known by this many of its bytes and by its length."""


class Words(NamedTuple):
    hashes: Hashes
    offsets: Positions


def without_comments(text: bytes) -> bytes:
    """Line ends stay, so line numbers still hold."""
    return _COMMENT.sub(b"", text.removeprefix(b"\xef\xbb\xbf"))


def words(text: bytes) -> Words:
    """Hash each run of letters, digits and underscores, eight bytes at a step for all words at once."""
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
    return Words(hashes, starts)


def _mixed(values: Hashes) -> Hashes:
    values = values * _ODD
    values ^= values >> np.uint64(32)
    return values
