"""Turns each fix into the sets of n-grams that are searched for in the repository's history."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from freshbench.git import Repository
from freshbench.model.task import CandidateTask
from freshbench.screen.git_files import BaseTrees
from freshbench.screen.ngrams.index import NgramIndex
from freshbench.screen.ngrams.tokens import Channel, Hashes, minus, ngram_set, sections_of, union
from freshbench.screen.rules import HISTORY_RULES, NgramView
from freshbench.screen.task_text import EditedFile, read_edited_files, trees_of

_NEW_TEXT_VIEWS = (NgramView.ADDED, NgramView.RESULT, NgramView.RESULT_SHAPE)
"""All that the base tree holds is taken out of these views, because the solver can read it."""
_NEARBY_LINES = 3
"""A diff may pair a re-wrapped line with its neighbour, so text this close has not moved."""
_PYTHON_PIECE = re.compile(
    rb"""
      (?P<comment> \#[^\n]* )
    | (?P<long> [rRuU]? (?: "{3} (?:[^"\\]++|\\.|"(?!""))*+ (?:"{3})?
                          | '{3} (?:[^'\\]++|\\.|'(?!''))*+ (?:'{3})? ) )
    | " (?:[^"\\\n]++|\\.)*+ "? | ' (?:[^'\\\n]++|\\.)*+ '?
    | (?P<open> [(\[{] ) | (?P<close> [)\]}] )
    | (?P<newline> \n ) | \\\r?\n
    | [^\s"'\#()\[\]{}\\] [^\n"'\#()\[\]{}\\]*+ | \S
    """,
    re.VERBOSE | re.DOTALL,
)


class FixViews(NamedTuple):
    ngrams: dict[NgramView, Hashes]
    unread: tuple[str, ...]
    """The source files of the fix that are missing from the clone or over the size limit."""


def read_fixes(repo: Repository, tasks: Sequence[CandidateTask]) -> list[FixViews]:
    fixes = []
    base_trees = BaseTrees(repo)
    for task in tasks:
        base, fixed = trees_of(repo, task.change)
        base_trees.add(base)
        files, unread = read_edited_files(repo, task.candidate.source_files, base, fixed)
        by_file = [_views_of(file) for file in files]
        fixes.append(FixViews({view: union(views[view] for views in by_file) for view in HISTORY_RULES}, unread))

    places = [(number, view) for number in range(len(fixes)) for view in _NEW_TEXT_VIEWS]
    sets = [fixes[number].ngrams[view] for number, view in places]
    in_base = base_trees.find(sets, [number for number, _ in places], NgramIndex.search)
    for (number, view), ngrams, known in zip(places, sets, in_base, strict=True):
        fixes[number].ngrams[view] = minus(ngrams, known)
    return fixes


def _views_of(file: EditedFile) -> dict[NgramView, Hashes]:
    old_lines, new_lines = file.before.split(b"\n"), file.after.split(b"\n")
    added = ngram_set(b"\n".join(new_lines[new.start : new.stop]) for _, new in file.hunks)
    replaced = ngram_set(
        b"\n".join(old_lines[max(old.start - _NEARBY_LINES, 0) : old.stop + _NEARBY_LINES])
        for old, new in file.hunks
        if new
    )
    code = between_docstrings(file.after) if file.is_python else [file.after]
    before = ngram_set([file.before])
    new_to_the_file = minus(added, before)
    return {
        NgramView.ADDED: new_to_the_file,
        NgramView.RESULT: minus(ngram_set(code), before),
        NgramView.COPIED: new_to_the_file,
        NgramView.MOVED: minus(added, replaced),
        NgramView.RESULT_SHAPE: _new_shapes(code if file.is_python else [], file.before),
    }


def _new_shapes(code: Sequence[bytes], before: bytes) -> Hashes:
    """Return the shapes of the functions in `code`, less those of the old file. No n-gram spans a docstring."""
    functions = sections_of(b"\0".join(code))[1:]
    stretches = [stretch for function in functions for stretch in function.split(b"\0")]
    return minus(ngram_set(stretches, Channel.SHAPE), ngram_set(sections_of(before)[1:], Channel.SHAPE))


def between_docstrings(source: bytes) -> list[bytes]:
    """Split Python source at each triple-quoted string that begins a statement.

    The source is not parsed, because its syntax may be newer than this interpreter's.
    """
    stretches = []
    kept_from = depth = 0
    starts_statement = True
    for piece in _PYTHON_PIECE.finditer(source):
        kind = piece.lastgroup
        if kind == "long" and starts_statement:
            stretches.append(source[kept_from : piece.start()])
            kept_from = piece.end()
        elif kind == "open":
            depth += 1
        elif kind == "close" and depth:
            depth -= 1
        starts_statement = kind == "newline" and depth == 0
    return [*stretches, source[kept_from:]]
