"""Takes out of a task's sets what its base tree holds: any corpus may rightly hold that too."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from freshbench.git import Repository
from freshbench.screen.blobs import Blobs
from freshbench.screen.edits import tree_of
from freshbench.screen.ngrams.channels import every_gram
from freshbench.screen.ngrams.grams import union
from freshbench.screen.ngrams.index import places_of
from freshbench.screen.ngrams.tokens import Hashes

_SIEVE_SHIFT, _ODD = np.uint64(42), np.uint64(0x9E3779B97F4A7C15)


def known_grams(repo: Repository, commits: Sequence[str], wanted: Sequence[Hashes]) -> list[Hashes]:
    """For each commit, those of its `wanted` grams that its tree holds. Each distinct blob is read once."""
    readers: dict[str, list[int]] = defaultdict(list)
    for number, commit in enumerate(commits):
        for oid in set(tree_of(repo, commit).values()):
            readers[oid].append(number)
    grams = np.concatenate(wanted)
    owners = np.repeat(np.arange(len(wanted)), [len(one) for one in wanted])
    order = np.argsort(grams)
    grams, owners, seen = grams[order], owners[order], np.zeros(len(grams), np.bool_)
    sieve = np.zeros(1 << 64 - int(_SIEVE_SHIFT), np.bool_)
    sieve[grams * _ODD >> _SIEVE_SHIFT] = True
    oids = list(readers)
    for blob, text in Blobs(repo, oids).texts():
        held = union(one[sieve[one * _ODD >> _SIEVE_SHIFT]] for one in every_gram([text]))
        postings = places_of(held, grams)
        can_read = np.zeros(len(commits), np.bool_)
        can_read[readers[oids[blob]]] = True
        seen[postings] |= can_read[owners[postings]]
    grams, owners = grams[seen], owners[seen]
    return [grams[owners == number] for number in range(len(commits))]
