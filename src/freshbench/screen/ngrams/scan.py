"""Which documents of a corpus hold each set of grams."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from freshbench.screen.ngrams.index import Index
from freshbench.screen.ngrams.tokens import Hashes


class Source(NamedTuple):
    """A document, and the grams that are credited to it."""

    document: int
    grams: Hashes


def find_sources(sets: Sequence[Hashes], documents: Iterable[tuple[int, bytes]]) -> list[list[Source]]:
    """For each set, the documents that hold its grams, the largest share first.

    A gram is credited once, to the document that holds most of its set, and of equals to the first. So a
    fix that was put together from several old files adds up, a hundred versions of one file count as one,
    and two numbers for each gram are all that is remembered. No set affects another.
    """
    index = Index(sets)
    most = np.zeros(len(index.grams), np.intp)
    holder = np.zeros(len(index.grams), np.intp)
    for document, postings in index.scan(documents):
        owners = index.owners[postings]
        held = np.bincount(owners)[owners]
        better = held > most[postings]
        most[postings[better]] = held[better]
        holder[postings[better]] = document

    def sources(number: int) -> list[Source]:
        postings = index.postings_of(number)
        postings = postings[most[postings] > 0]
        grams, holders = index.grams[postings], holder[postings]
        found = [Source(document, grams[holders == document]) for document in np.unique(holders).tolist()]
        return sorted(found, key=lambda source: -len(source.grams))

    return [sources(number) for number in range(len(sets))]
