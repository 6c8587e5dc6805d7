"""What a scan looks for: one set of grams for each view of each file of each task."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from freshbench.git import Repository
from freshbench.model.errors import storable
from freshbench.model.screening import Part
from freshbench.screen.corpus.base_trees import known_grams
from freshbench.screen.corpus.material import Material
from freshbench.screen.corpus.views import View, statement_view, views_of
from freshbench.screen.ngrams.grams import union
from freshbench.screen.ngrams.kernel.matcher import Weighed

TEMPLATE_STATEMENTS = 3
"""Words that so many different statements share are a template's, or a tool's output."""
_LEAST_OWN = 0.2
"""A statement with less than this share of its own is a copy of the others, and keeps all its grams."""


class Target(NamedTuple):
    task: int
    part: Part
    path: str
    view: View
    grams: Weighed
    text: bytes
    """What the grams were taken from."""


def targets_of(materials: Sequence[Material]) -> list[Target]:
    """In the order of their tasks."""
    code = [target for number, material in enumerate(materials) for target in _of_code(number, material)]
    targets = _without_base_trees(code, materials) + list(_of_statements(materials))
    return sorted((target for target in targets if len(target.grams.grams)), key=lambda target: target.task)


def _of_code(number: int, material: Material) -> Iterator[Target]:
    parts: tuple[Part, Part] = "fix", "tests"
    for part, edits in zip(parts, (material.fix, material.tests), strict=True):
        for edit in edits:
            for view, grams in views_of(edit).items():
                yield Target(number, part, storable(edit.path), view, grams, edit.after)


def _without_base_trees(targets: list[Target], materials: Sequence[Material]) -> list[Target]:
    places: dict[Repository, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, target in enumerate(targets):
        if (base := materials[target.task].base) and target.view is not View.WRITTEN:
            places[base.repo][base.commit].append(place)
    for repo, commits in places.items():
        wanted = [union(targets[place].grams.grams for place in own) for own in commits.values()]
        for own, known in zip(commits.values(), known_grams(repo, list(commits), wanted), strict=True):
            for place in own:
                targets[place] = targets[place]._replace(grams=targets[place].grams.without(known))
    return targets


def _of_statements(materials: Sequence[Material]) -> Iterator[Target]:
    views = {text: statement_view(text) for text in {material.statement for material in materials} - {""}}
    every = np.concatenate([np.empty(0, np.uint64), *(view.grams for view in views.values())])
    grams, counts = np.unique(every, return_counts=True)
    common = grams[counts >= TEMPLATE_STATEMENTS]
    for number, material in enumerate(materials):
        if whole := views.get(material.statement):
            own = whole.without(common)
            kept = own if own.total >= _LEAST_OWN * whole.total else whole
            yield Target(number, "statement", "", View.STATEMENT, kept, material.statement.encode(errors="replace"))
