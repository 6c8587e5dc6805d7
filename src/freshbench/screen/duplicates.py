"""Tasks whose fix repeats that of an earlier task."""

from collections.abc import Callable, Sequence

from freshbench.formats.diffs import blocks
from freshbench.model.screening import NearDuplicate
from freshbench.model.task import Task
from freshbench.screen.ngrams import minhash
from freshbench.screen.ngrams.grams import GRAM_WORDS, gram_set, minus, union
from freshbench.screen.ngrams.tokens import Hashes

LEAST_GRAMS = 12
"""Unrelated fixes of a line or two are often equal: the same guard, the same import."""

METHOD: dict[str, str | int | float] = {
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
    candidates = [(task.id, task.candidate) for task in ordered if task.candidate]
    return repeated([(id, changed_grams(one.fix_patch, one.source_files.__contains__)) for id, one in candidates])


def repeated(fixes: Sequence[tuple[str, Hashes]]) -> dict[str, NearDuplicate]:
    """The same for ids with their changed grams, oldest first."""
    fixes = [(id, grams) for id, grams in fixes if len(grams) >= LEAST_GRAMS]
    return {
        fixes[later][0]: NearDuplicate(of=fixes[earlier][0], jaccard=round(jaccard, 4), method=METHOD)
        for later, earlier, jaccard in minhash.repeats([grams for _, grams in fixes])
    }


def changed_grams(patch: str, is_source: Callable[[str], bool]) -> Hashes:
    source = [block for block in blocks(patch.encode(errors="surrogateescape")) if is_source(block.path)]
    added = gram_set(block.text for block in source if block.added)
    removed = gram_set(block.text for block in source if not block.added)
    # Text on both sides was only re-indented or moved, which two different fixes may do to one block.
    # Removed grams are inverted, so that taking code out never equals putting it in.
    return union([minus(added, removed), ~minus(removed, added)])
