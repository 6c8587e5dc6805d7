"""Tasks whose fix repeats that of an earlier task."""

from collections.abc import Sequence

from freshbench.model.change import Candidate
from freshbench.model.evidence import NearDuplicate
from freshbench.model.task import Task
from freshbench.overlap import minhash
from freshbench.overlap.grams import GRAM_WORDS, gram_set, minus, union
from freshbench.overlap.patches import blocks
from freshbench.overlap.tokens import Hashes

LEAST_GRAMS = 12
"""Unrelated fixes of a line or two are often equal: the same guard, the same import."""

_METHOD: dict[str, str | int | float] = {
    "scheme": minhash.SCHEME,
    "seed": minhash.SEED,
    "permutations": minhash.PERMUTATIONS,
    "bands": minhash.BANDS,
    "threshold": minhash.THRESHOLD,
    "gram_words": GRAM_WORDS,
    "least_grams": LEAST_GRAMS,
}


def near_duplicates(tasks: Sequence[Task]) -> dict[str, NearDuplicate]:
    """By the id of each task that repeats others, the earliest of them."""
    ordered = sorted(tasks, key=lambda task: (task.change.first_public_at, task.change.landed_at, task.id))
    fixes = [
        (task.id, grams)
        for task in ordered
        if task.candidate and len(grams := _changed_grams(task.candidate)) >= LEAST_GRAMS
    ]
    return {
        fixes[later][0]: NearDuplicate(of=fixes[earlier][0], jaccard=round(jaccard, 4), method=_METHOD)
        for later, earlier, jaccard in minhash.repeats([grams for _, grams in fixes])
    }


def _changed_grams(candidate: Candidate) -> Hashes:
    patch = candidate.fix_patch.encode(errors="surrogateescape")
    source = [block for block in blocks(patch) if block.path in candidate.source_files]
    added = gram_set(block.text for block in source if block.added)
    removed = gram_set(block.text for block in source if not block.added)
    # Text on both sides was only re-indented or moved, which two different fixes may do to one block.
    # Removed grams are inverted, so that taking code out never equals putting it in.
    return union([minus(added, removed), ~minus(removed, added)])
