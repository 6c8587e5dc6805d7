"""The views of each task's fix, with what the solver can read taken out."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from freshbench.git import Repository
from freshbench.model.task import Task
from freshbench.screen.blobs import Blobs
from freshbench.screen.edits import following_renames, read_edits, tree_of
from freshbench.screen.ngrams.index import Index
from freshbench.screen.ngrams.views import NEW_TEXT, Views, views_of


class Fix(NamedTuple):
    views: Views
    paths: tuple[str, ...]
    unread: tuple[str, ...]
    """Those of `paths` that are missing from the clone or over the size limit."""


def read_fixes(repo: Repository, tasks: Sequence[Task]) -> list[Fix]:
    fixes = []
    # For each blob, a bit for each task whose base tree has it: the trees are nearly equal, so each blob
    # is read once.
    readers: dict[str, int] = defaultdict(int)
    for number, task in enumerate(tasks):
        if task.candidate is None:
            raise ValueError(f"{task.id} has no fix to screen")
        base, paths = tree_of(repo, task.change.base_commit), task.candidate.source_files
        fixed = tree_of(repo, task.change.fix_commit)
        edits, unread = read_edits(repo, paths, following_renames(repo, task.change, base, fixed), fixed)
        fixes.append(Fix(views_of(edits), paths, unread))
        for oid in base.values():
            readers[oid] |= 1 << number
    return _without_base_trees(repo, fixes, readers)


def _without_base_trees(repo: Repository, fixes: list[Fix], readers: dict[str, int]) -> list[Fix]:
    index = Index([fix.views[view] for fix in fixes for view in NEW_TEXT])
    visible = np.zeros(len(index.grams), np.bool_)
    oids = list(readers)
    for blob, postings in index.scan(Blobs(repo, oids).texts()):
        bits = np.frombuffer(readers[oids[blob]].to_bytes(len(fixes) // 8 + 1, "little"), np.uint8)
        can_read = np.unpackbits(bits, bitorder="little").view(np.bool_)
        visible[postings] |= can_read[index.owners[postings] // len(NEW_TEXT)]

    def new_views(number: int) -> Views:
        sets = (index.postings_of(number * len(NEW_TEXT) + place) for place in range(len(NEW_TEXT)))
        return {view: index.grams[own[~visible[own]]] for view, own in zip(NEW_TEXT, sets, strict=True)}

    return [fix._replace(views=fix.views | new_views(number)) for number, fix in enumerate(fixes)]
