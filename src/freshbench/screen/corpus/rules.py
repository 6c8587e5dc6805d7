"""From shared weight to a graded verdict. docs/corpora.md explains the numbers."""

from collections.abc import Sequence
from math import ceil, inf
from typing import NamedTuple

from freshbench.model.screening import Verdict
from freshbench.screen.corpus.views import LEAST_WRITTEN, View
from freshbench.screen.ngrams.verdict import EXACT, LIKELY


class Rule(NamedTuple):
    share: float
    """Of a view's weight, from which it is flagged."""
    least: int
    """A document with less of a file shares an idiom, and does not count."""
    passage: float = inf
    """This much of one file is flagged whatever its share."""
    firm: float = inf
    """With less, the verdict does not go beyond `review`."""
    small: float = 0
    """With less than `firm`, a document must hold this share of the file."""
    likely: float = LIKELY
    exact: float = EXACT

    def floor(self, total: int) -> int:
        return max(self.least, ceil(min(self.share * total, self.passage)), ceil(min(self.small * total, self.firm)))


RULES = {
    View.ADDED: Rule(0.15, 70, passage=600, firm=120, small=0.25),
    View.RESULT: Rule(0.3, 80, firm=150),
    View.RESULT_SHAPE: Rule(0.4, 12, firm=24, likely=0.7, exact=inf),
    View.ADDED_PROSE: Rule(0.15, 60, passage=1200, firm=400),
    View.WRITTEN: Rule(0.9, LEAST_WRITTEN),
    View.STATEMENT: Rule(0.3, 300, firm=300),
}
_CLEARING = View.ADDED, View.STATEMENT


class Held(NamedTuple):
    """One file in one view: its weight, and the most of it that any one document holds."""

    total: int
    matched: int


def flag(view: View, files: Sequence[Held]) -> Verdict | None:
    rule, matched = RULES[view], sum(file.matched for file in files)
    share = matched / max(sum(file.total for file in files), 1)
    if matched >= rule.firm and share >= rule.likely:
        return "exact" if share >= rule.exact else "likely"
    return "review" if share >= rule.share or any(file.matched >= rule.passage for file in files) else None


def can_clear(view: View, files: Sequence[Held]) -> bool:
    """Whether a copy of half of this text would have counted. Only then does finding none mean anything."""
    least = RULES[view].least
    countable = sum(file.total for file in files if file.total >= least)
    return view in _CLEARING and countable >= max(2 * least, sum(file.total for file in files) / 2)
