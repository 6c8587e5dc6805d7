"""What a fix wrote, seen in four ways. Each way is a set of grams, and has its own rule for a verdict."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from freshbench.formats.diffs import Hunk
from freshbench.screen.ngrams.docstrings import between_docstrings
from freshbench.screen.ngrams.grams import gram_set, minus, union
from freshbench.screen.ngrams.tokens import Hashes

_NEARBY_LINES = 3
"""A diff may pair a re-wrapped line with its neighbour, so text this close has not moved."""


class View(StrEnum):
    ADDED = "added"
    """The added lines, less all that the solver can read."""
    RESULT = "result"
    """The fixed files without docstrings, less all that the solver can read. It has the seams between new
    and old code, so it sees a deletion too, and new prose cannot dilute it."""
    COPIED = "copied"
    """The added lines, less what the same file held."""
    MOVED = "moved"
    """The added lines, less what stood in their place."""


class Edit(NamedTuple):
    """One file of a fix. A side that does not exist is empty."""

    path: str
    before: bytes
    after: bytes
    hunks: tuple[Hunk, ...]


Views = dict[View, Hashes]
NEW_TEXT = (View.ADDED, View.RESULT)
"""The views from which a caller that has the base tree subtracts the rest of it."""


def views_of(edits: Iterable[Edit]) -> Views:
    files = [_of_file(edit) for edit in edits]
    return {view: union(file[view] for file in files) for view in View}


def _of_file(edit: Edit) -> Views:
    old_lines, new_lines = edit.before.split(b"\n"), edit.after.split(b"\n")
    added = gram_set(b"\n".join(new_lines[new.start : new.stop]) for _, new in edit.hunks)
    replaced = gram_set(
        b"\n".join(old_lines[max(old.start - _NEARBY_LINES, 0) : old.stop + _NEARBY_LINES])
        for old, new in edit.hunks
        if new
    )
    code = between_docstrings(edit.after) if edit.path.endswith((".py", ".pyi", ".pyx")) else [edit.after]
    before = gram_set([edit.before])
    new_here = minus(added, before)
    return {
        View.ADDED: new_here,
        View.RESULT: minus(gram_set(code), before),
        View.COPIED: new_here,
        View.MOVED: minus(added, replaced),
    }
