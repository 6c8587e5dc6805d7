"""Fixes that are nearly equal as wholes, removed lines included: among the tasks, and in another benchmark's rows."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from freshbench.model.screening import NearDuplicate
from freshbench.screen.corpus.material import NOT_CODE, Material
from freshbench.screen.duplicates import LEAST_GRAMS, changed_grams, repeated
from freshbench.screen.ngrams.minhash import Sketches
from freshbench.screen.ngrams.tokens import Hashes

CHANNEL = "minhash"
_LARGEST_PATCH = 1 << 20


class Twins:
    def __init__(self, materials: Sequence[Material]) -> None:
        self._fixes = [(one.id, _grams(one.patch)) for one in materials]

    def among_tasks(self) -> dict[str, NearDuplicate]:
        return repeated(self._fixes)

    def of_row(self, fields: Mapping[str, Any]) -> Iterator[tuple[int, int, int, str]]:
        """Each task's number, the sizes of intersection and union, and the row's patch."""
        patch = fields.get("patch")
        text = patch.decode(errors="replace") if isinstance(patch, bytes) else patch
        if isinstance(text, str) and len(text) <= _LARGEST_PATCH and len(grams := _grams(text)) >= LEAST_GRAMS:
            yield from ((*found, text) for found in self._sketches.like(grams))

    @cached_property
    def _sketches(self) -> Sketches:
        sketches = Sketches()
        for number, (_, grams) in enumerate(self._fixes):
            if len(grams) >= LEAST_GRAMS:
                sketches.add(number, grams)
        return sketches


def _grams(patch: str) -> Hashes:
    return changed_grams(patch.encode(errors="replace").decode(), lambda path: not NOT_CODE.fullmatch(path))
