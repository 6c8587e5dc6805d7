"""From counts of grams to a graded verdict. docs/screening.md has the measurements behind the numbers."""

from collections.abc import Sequence
from typing import NamedTuple

from freshbench.model.screening import Verdict
from freshbench.screen.ngrams.scan import Source
from freshbench.screen.ngrams.views import NEW_TEXT, View

EXACT, LIKELY, REVIEW = 0.9, 0.5, 0.3
LEAST = {View.ADDED: 6, View.RESULT: 4, View.COPIED: 12, View.MOVED: 12}
"""A document that is credited with fewer grams shares an idiom, and does not count."""
CHANCE = 6
"""One short line gives this many grams, and two people can write the same line: never reject on it."""
ENOUGH = 12
"""Under this many new grams, half of a fix could be old and still miss the least count."""
PASSAGE = 40
"""About ten lines of code. Less than this, taken from the base tree, is ordinary reuse."""
MOSTLY = 0.7
"""Code that follows a sibling's pattern shares half of its grams with it; a copy shares more."""

_GRAVEST_FIRST: tuple[Verdict, ...] = ("exact", "likely", "review", "clean", "too_small")


class Finding(NamedTuple):
    """One view of a fix against a corpus."""

    view: View
    total: int
    sources: tuple[Source, ...]

    @classmethod
    def of(cls, view: View, total: int, sources: Sequence[Source]) -> "Finding":
        return cls(view, total, tuple(source for source in sources if len(source.grams) >= LEAST[view]))

    @property
    def matched(self) -> int:
        return sum(len(source.grams) for source in self.sources)

    @property
    def containment(self) -> float:
        return self.matched / self.total if self.total else 0.0

    @property
    def verdict(self) -> Verdict:
        return self._of_new_text() if self.view in NEW_TEXT else self._of_visible_text()

    def _of_new_text(self) -> Verdict:
        if self.containment >= LIKELY and self.matched > CHANCE:
            return "exact" if self.containment >= EXACT else "likely"
        # A whole old function is worth a look however much new code surrounds it.
        if self.containment >= REVIEW or any(len(source.grams) >= PASSAGE for source in self.sources):
            return "review"
        return "clean" if self.total >= ENOUGH else "too_small"

    def _of_visible_text(self) -> Verdict:
        """These views can raise an alarm, but finding nothing in them does not clear a fix."""
        if self.matched < PASSAGE or self.containment < MOSTLY:
            return "too_small"
        # A new order within a file may be the very fix, and so may new code that comes with a move.
        only_a_copy = self.view is View.COPIED and self.total - self.matched < PASSAGE
        return "exact" if only_a_copy and self.containment >= EXACT else "review"


def gravest(findings: Sequence[Finding]) -> Finding:
    """The finding that decides; of equals, the first."""
    return min(findings, key=lambda finding: _GRAVEST_FIRST.index(finding.verdict))
