"""Bytes to the grams of three channels, in one pass. docs/corpora.md says what each channel ignores.

Bytes are classed 64 at a time, into masks of one bit each. A gram's hash is shifted left before each token
is added, so the oldest token drops out by itself. Every number is unsigned: Numba makes a float of a mixed sum.
"""

import string
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64 as u64
from numpy.typing import NDArray

from freshbench.screen.ngrams.kernel.machine import BLOCK, byte_class, compiled, eight_bytes, trailing_zeros
from freshbench.screen.ngrams.tokens import Hashes


class Channel(IntEnum):
    WORDS = 0
    SHAPE = 1
    PROSE = 2


LENGTH = {Channel.WORDS: 4, Channel.SHAPE: 16, Channel.PROSE: 8}
"""Tokens in a gram. Each divides 64."""
MARKS = b"!$%&*./:<=>?@[]^{|}~"
"""The punctuation that formatters and diffs leave alone."""

KEYWORDS = (
    "false none true and as assert async await break class continue def del elif else except finally for from "
    "global if import in is lambda nonlocal not or pass raise return try while with yield"
)
_PADDING = b"\n" * (3 * BLOCK)
_LONGEST_COMMENT = 4
"""In blocks. Without it, one `#` would hide the rest of a text whose line ends were lost."""

_letters = byte_class((string.ascii_letters + string.digits + "_").encode() + bytes(range(128, 256)))
_marks, _hashes, _line_ends = byte_class(MARKS), byte_class(b"#"), byte_class(b"\r\n")
_backslashes, _escaped_ends, _escaped_tabs = byte_class(b"\\"), byte_class(b"rn"), byte_class(b"t")

_ODD, _OTHER, _FOLD = u64(0x9E3779B97F4A7C15), u64(0xD6E8FEB86659FD93), u64(0x2020202020202020)
_NAME = u64(0xA0761D6478BD642F)
_0, _1, _63 = u64(0), u64(1), u64(63)
_WORD_STEP, _SHAPE_STEP, _PROSE_STEP = (u64(64 // LENGTH[channel]) for channel in Channel)
_REACH = u64(LENGTH[Channel.SHAPE])
_FIRST_BYTES = np.array([(1 << 8 * min(max(count - 8, 0), 8)) - 1 for count in range(BLOCK + 9)], u64)
"""At `8 + n`, a mask of `n` bytes, for any `n` from -8 to 64."""
_REPEATS = np.array([((2 * far + 1) * int(_OTHER) << int(_SHAPE_STEP) * far) % 2**64 for far in range(17)], u64)
"""What a name adds that last stood so far back. It is shifted out together with that earlier token."""
_SLOT_SHIFT = u64(54)
_SLOTS = 1 << 10


def _keyword_table() -> Hashes:
    table = np.zeros(_SLOTS, u64)
    for word in KEYWORDS.split():
        value = int.from_bytes(word.encode(), "little") * int(_ODD) % 2**64
        value = (value ^ value >> 32) * int(_OTHER) % 2**64
        value ^= value >> 32
        assert not table[value >> int(_SLOT_SHIFT)], word
        table[value >> int(_SLOT_SHIFT)] = value
    return table


_KEYWORD_AT = _keyword_table()


class Lexed(NamedTuple):
    """Text `i` has `grams[channel, bounds[channel, i]:bounds[channel, i + 1]]`, one for each of its tokens.

    A gram ends at its token, so the first few of a text are short.
    """

    grams: Hashes
    bounds: NDArray[np.uint64]


class Lexer:
    """It keeps its memory between calls, so a result holds only until the next."""

    def __init__(self) -> None:
        self._grams = np.empty((len(Channel), 0), u64)

    def lex(self, texts: Sequence[bytes], places: NDArray[np.uint32] | None = None) -> Lexed:
        """`places`, if given, is filled like `grams`, with the offset of each token in its text."""
        data = np.frombuffer(b"\n".join([*texts, _PADDING]), np.uint8)
        if self._grams.shape[1] < len(data):
            self._grams = np.empty((len(Channel), 2 * len(data)), u64)
        bounds = np.zeros((len(Channel), len(texts) + 1), u64)
        _lex(data, np.fromiter(map(len, texts), u64, len(texts)), self._grams, bounds, places)
        return Lexed(self._grams, bounds)


@compiled
def _lex(data: Any, sizes: Any, grams: Any, bounds: Any, places: Any) -> None:
    word_grams, shape_grams, prose_grams = grams[0], grams[1], grams[2]
    words = shapes = proses = start = clock = _0
    last_seen = np.zeros(_SLOTS, u64)
    for number in range(len(sizes)):
        end = start + sizes[number]
        word_gram = shape_gram = prose_gram = in_word = in_escape = in_comment = _0
        comment_blocks = 0
        clock += _REACH
        at, ahead = start, _letters(data, start)
        while at < end:
            letters, ahead = ahead, _letters(data, at + u64(BLOCK))
            backslashes = _backslashes(data, at)
            escaped = backslashes << _1 | in_escape
            in_escape = backslashes >> _63
            # Code inside a JSON string or a notebook has its line ends written as \n.
            escaped_ends = escaped & _escaped_ends(data, at)
            letters &= ~(escaped_ends | escaped & _escaped_tabs(data, at))
            line = ~(_line_ends(data, at) | escaped_ends)
            opens = (_hashes(data, at) | in_comment) & line
            # The carry of this sum runs from each `#` to the end of its line.
            comment = ((line + opens) ^ line | opens) & line
            comment_blocks = comment_blocks + 1 if comment == ~_0 else 0
            in_comment = comment >> _63 if comment_blocks < _LONGEST_COMMENT else _0
            tokens = letters & ~(letters << _1 | in_word) | _marks(data, at) & ~comment
            in_word = letters >> _63
            if end - at < u64(BLOCK):
                tokens &= (_1 << (end - at)) - _1
            while tokens:
                bit = trailing_zeros(tokens)
                tokens &= tokens - _1
                place = at + bit
                run = letters >> bit | ahead << _1 << (_63 - bit)
                is_word = run & _1
                size = trailing_zeros(~run) + (is_word ^ _1)
                token = ((eight_bytes(data, place) | _FOLD * is_word) & _FIRST_BYTES[size + u64(8)]) * _ODD
                token ^= token >> u64(32)
                token += (eight_bytes(data, place + u64(8)) | _FOLD) & _FIRST_BYTES[size]
                done = u64(16)
                while done < size:
                    token *= _ODD
                    token ^= token >> u64(32)
                    token += (eight_bytes(data, place + done) | _FOLD) & _FIRST_BYTES[size + u64(8) - done]
                    done += u64(8)
                token *= _OTHER
                token ^= token >> u64(32)
                # A mark writes to the next free slot of these channels too, but does not take it.
                if places is not None:
                    places[0, words] = places[1, shapes] = places[2, proses] = place - start
                word = token * is_word
                prose_grams[proses] = prose_gram = (prose_gram << _PROSE_STEP * is_word) + word
                proses += is_word
                if comment >> bit & _1:
                    continue
                word_grams[words] = word_gram = (word_gram << _WORD_STEP * is_word) + word
                words += is_word
                slot = token >> _SLOT_SHIFT
                is_name = _0 - (is_word & u64(_KEYWORD_AT[slot] != token))
                # Two stamps are close only if they are of one token, and then they differ by its distance.
                clock += _1
                stamp = token + clock
                repeat = _REPEATS[min(stamp - last_seen[slot], _REACH)]
                last_seen[slot] = stamp
                shape_gram = (shape_gram << _SHAPE_STEP) + (token ^ (token ^ (_NAME + repeat)) & is_name)
                shape_grams[shapes] = shape_gram
                shapes += _1
            at += u64(BLOCK)
        bounds[0, number + 1], bounds[1, number + 1], bounds[2, number + 1] = words, shapes, proses
        start = end + _1
