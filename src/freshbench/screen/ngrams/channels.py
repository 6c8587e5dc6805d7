"""The grams of one text in each channel of the compiled lexer, with their places."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from freshbench.screen.ngrams.excerpt import GAP_LINES, MOST_COLUMNS, MOST_LINES, Excerpt
from freshbench.screen.ngrams.kernel.lexer import LENGTH, Channel, Lexer
from freshbench.screen.ngrams.tokens import Hashes


class Tokens(NamedTuple):
    grams: Hashes
    """The gram that ends at each."""
    places: NDArray[np.uint32]


def tokens(text: bytes) -> dict[Channel, Tokens]:
    places = np.empty((len(Channel), len(text) + 1), np.uint32)
    grams, bounds = Lexer().lex([text], places)
    counts = zip(Channel, bounds[:, 1].tolist(), strict=True)
    return {channel: Tokens(grams[channel, :count], places[channel, :count]) for channel, count in counts}


def every_gram(texts: Sequence[bytes]) -> list[Hashes]:
    """By channel, with repeats and short grams: what a scan would see of the texts."""
    grams, bounds = Lexer().lex(texts)
    return [grams[channel, : bounds[channel, -1]] for channel in Channel]


def passage(text: bytes, found: Tokens, channel: Channel, grams: Hashes) -> Excerpt:
    """The lines that hold most of `grams`, which are sorted. Of a long line, the part where they begin."""
    sieve = np.zeros(1 << 16, np.bool_)
    sieve[grams >> np.uint64(48)] = True
    held = np.flatnonzero(sieve[found.grams >> np.uint64(48)])
    held = held[grams[np.minimum(grams.searchsorted(found.grams[held]), len(grams) - 1)] == found.grams[held]]
    if not len(held):
        return Excerpt(1, "")
    starts = found.places[np.maximum(held - LENGTH[channel] + 1, 0)]
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
    first, last = ends.searchsorted(starts), ends.searchsorted(found.places[held])
    runs = np.split(np.arange(len(first)), np.flatnonzero(first[1:] > last[:-1] + GAP_LINES) + 1)
    best = max(runs, key=len)
    line, start = int(first[best[0]]), int(starts[best[0]])
    start = max(text.rfind(b"\n", 0, start) + 1, start - MOST_COLUMNS // 2)
    lines = text[start:].split(b"\n", MOST_LINES)[: min(int(last[best[-1]]) - line + 1, MOST_LINES)]
    columns = MOST_COLUMNS * (5 if len(lines) == 1 else 1)
    return Excerpt(line + 1, "\n".join(one[:columns].decode(errors="replace").rstrip() for one in lines))
