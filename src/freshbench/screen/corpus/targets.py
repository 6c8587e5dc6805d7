"""Turns tasks into what a scan of a corpus looks for: one weighted set of n-grams for each view of each file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from freshbench.git import Repository
from freshbench.model.errors import storable
from freshbench.model.screening import Part
from freshbench.screen.git_files import BaseTrees, tree_of
from freshbench.screen.ngrams.index import NgramIndex
from freshbench.screen.ngrams.numba_lexer import every_ngram
from freshbench.screen.ngrams.numba_matcher import WeightedNgrams
from freshbench.screen.ngrams.tokens import Channel, Positions, union
from freshbench.screen.ngrams.weights import weighted_ngrams
from freshbench.screen.rules import CORPUS_RULES, NgramView
from freshbench.screen.task_text import EditedFile, TaskText

_SEAM_LINES = 12
"""The lines on each side of a change that an n-gram of its seam with the old code can reach."""
_TEMPLATE_STATEMENTS = 3
"""Words that this many different statements share come from a template or from a tool's output."""
_MIN_OWN_SHARE = 0.2
"""A statement with less than this share of its own words is a copy of the others, and keeps all its n-grams."""
_HEADER = re.compile(rb'(?s)\s*+(?:(?:#|//)[^\n]*+\s*+|/\*.*?\*/\s*+)*+(?:""".*?""")?')
_LEGAL = re.compile(rb"(?i)copyright|licen[cs]e")
_DOCSTRING = re.compile(rb"""(?s)((?:\A|:[ \t\r]*+\n)\s*+)([rRuU]?("{3}|'{3}).*?\3)""")
_ISSUE_TEMPLATE = re.compile(r"(?m)<!--(?s:.{0,2000}?)-->|^[ \t]*+(?:#{1,6} .{0,60}|[-*] \[[ xX]\].*+)\r?$")
"""Comments, headings and check boxes."""


class ScanTarget(NamedTuple):
    task: int
    part: Part
    path: str
    view: NgramView
    ngrams: WeightedNgrams
    text: bytes
    """The text that the n-grams were taken from."""


def targets_of(tasks: Sequence[TaskText]) -> list[ScanTarget]:
    """Return the targets in the order of their tasks."""
    code = []
    for number, task in enumerate(tasks):
        parts: dict[Part, Sequence[EditedFile]] = {"fix": task.fix, "tests": task.tests}
        for part, files in parts.items():
            for file in files:
                path = storable(file.path)
                code += [ScanTarget(number, part, path, *view, file.after) for view in _views_of(file).items()]
    targets = [*_without_base_trees(code, tasks), *_statement_targets(tasks)]
    return sorted((target for target in targets if len(target.ngrams.hashes)), key=lambda target: target.task)


def _views_of(file: EditedFile) -> dict[NgramView, WeightedNgrams]:
    after = _without_licence(file.after)
    lines = after.split(b"\n")
    runs = [b"\n".join(lines[new.start : new.stop]) for _, new in file.hunks if new]
    added = weighted_ngrams(runs)
    # Changes that are too light apart, such as one short line in many places, are known only by their sequence.
    is_scattered = len(runs) > 1 and added[Channel.WORDS].total < CORPUS_RULES[NgramView.WRITTEN].min_match
    written = weighted_ngrams([b"\n".join(runs)]) if is_scattered else added
    if file.is_python:
        lines = _DOCSTRING.sub(lambda found: found[1] + b"\0" + _blank(found[2]), after).split(b"\n")
    nearby = (b"\n".join(lines[max(new.start - _SEAM_LINES, 0) : new.stop + _SEAM_LINES]) for _, new in file.hunks)
    result = weighted_ngrams([code for text in nearby for code in text.split(b"\0")])
    before = [np.sort(ngrams) for ngrams in every_ngram(file.before)]
    return {
        NgramView.ADDED: added[Channel.WORDS].without(before[Channel.WORDS]),
        NgramView.RESULT: result[Channel.WORDS].without(before[Channel.WORDS]),
        NgramView.RESULT_SHAPE: result[Channel.SHAPE].without(before[Channel.SHAPE]),
        NgramView.ADDED_PROSE: added[Channel.PROSE].without(before[Channel.PROSE]),
        NgramView.WRITTEN: written[Channel.WORDS],
    }


def _without_licence(text: bytes) -> bytes:
    header = _HEADER.match(text)
    return _blank(header[0]) + text[header.end() :] if header and _LEGAL.search(header[0]) else text


def _blank(text: bytes) -> bytes:
    return b"\n" * text.count(b"\n")


def _without_base_trees(targets: list[ScanTarget], tasks: Sequence[TaskText]) -> list[ScanTarget]:
    """Take out of each target what its task's base tree holds, because any corpus may rightly hold that too."""
    numbers_by_base: dict[Repository, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, target in enumerate(targets):
        base = tasks[target.task].base
        if base and target.view is not NgramView.WRITTEN:
            numbers_by_base[base.repo][base.commit].append(number)
    for repo, commits in numbers_by_base.items():
        trees = BaseTrees(repo)
        wanted = []
        for commit, numbers in commits.items():
            trees.add(tree_of(repo, commit))
            wanted.append(union(targets[number].ngrams.hashes for number in numbers))
        for numbers, known in zip(commits.values(), trees.find(wanted, range(len(wanted)), _search), strict=True):
            for number in numbers:
                targets[number] = targets[number]._replace(ngrams=targets[number].ngrams.without(known))
    return targets


def _search(index: NgramIndex, documents: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, Positions]]:
    """Do what `NgramIndex.search` does, with the hashes of the Numba lexer."""
    for number, text in documents:
        yield number, index.postings(ngrams[index.candidates(ngrams)] for ngrams in every_ngram(text))


def _statement_targets(tasks: Sequence[TaskText]) -> Iterator[ScanTarget]:
    views = {}
    for statement in {task.statement for task in tasks if task.statement}:
        passages = [passage.encode(errors="replace") for passage in _ISSUE_TEMPLATE.split(statement)]
        views[statement] = weighted_ngrams(passages)[Channel.PROSE]
    every = np.concatenate([np.empty(0, np.uint64), *(view.hashes for view in views.values())])
    ngrams, counts = np.unique(every, return_counts=True)
    template = ngrams[counts >= _TEMPLATE_STATEMENTS]
    for number, task in enumerate(tasks):
        if task.statement:
            whole = views[task.statement]
            own = whole.without(template)
            kept = own if own.total >= _MIN_OWN_SHARE * whole.total else whole
            text = task.statement.encode(errors="replace")
            yield ScanTarget(number, "statement", "", NgramView.STATEMENT, kept, text)
