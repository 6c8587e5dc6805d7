"""The matching text, for a person to judge."""

from typing import NamedTuple

from freshbench.screen.ngrams.grams import lines_holding
from freshbench.screen.ngrams.tokens import Hashes

GAP_LINES, MOST_LINES, MOST_COLUMNS = 3, 20, 200


class Excerpt(NamedTuple):
    line: int
    """Counted from 1."""
    text: str


def excerpt(document: bytes, grams: Hashes) -> Excerpt:
    """The passage that holds most of `grams`, of which the document must hold one at least."""
    passages: list[list[tuple[int, int]]] = []
    for first, last in lines_holding(document, grams):
        if not passages or first > passages[-1][-1][1] + GAP_LINES:
            passages.append([])
        passages[-1].append((first, last))
    best = max(passages, key=len)
    first, last = best[0][0], best[-1][1]
    lines = document.split(b"\n")[first : min(last + 1, first + MOST_LINES)]
    return Excerpt(first + 1, "\n".join(line.decode(errors="replace")[:MOST_COLUMNS].rstrip() for line in lines))
