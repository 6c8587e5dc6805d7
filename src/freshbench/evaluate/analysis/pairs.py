"""Two systems on the same tasks."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from freshbench.evaluate.analysis.words import chance, counted, points, span
from freshbench.evaluate.statistics import ALPHA, Gap, holm, paired
from freshbench.evaluate.table import Entrant, Table
from freshbench.model.record import Value

SETTINGS = {
    "model": "model",
    "harness": "harness",
    "budget": "budget",
    "network": "network policy",
    "allowed": "allowlist",
    "runtime": "runtime",
    "slice": "slice",
    "graded_by": "grader",
    "release_version": "release",
}


class _Between(Value):
    a: str
    b: str
    tasks: int
    """Those that both answer for."""


class Pair(Gap, _Between):
    """The gap is `a` minus `b`."""

    p_adjusted: float
    significant: bool
    differs_in: tuple[str, ...]
    sentence: str
    only_a: tuple[str, ...]
    only_b: tuple[str, ...]
    """The tasks on which that one does better."""


def pairs_of(table: Table) -> list[Pair]:
    names, places = np.array(list(table.known), dtype=object), list(combinations(range(len(table.entrants)), 2))
    gaps = [paired(apart[~np.isnan(apart)]) for apart in (table.scores[a] - table.scores[b] for a, b in places)]
    assisted = {one.name for one in table.entrants if any(row.resolved and row.is_assisted for row in one.rows)}
    short = {one.name for one in table.entrants if not one.is_whole}
    pairs = []
    for (a, b), gap, adjusted in zip(places, gaps, holm([gap.p_value for gap in gaps]), strict=True):
        first, second, apart = table.entrants[a], table.entrants[b], table.scores[a] - table.scores[b]
        common, differs = int((~np.isnan(apart)).sum()), _differences(first, second)
        both = (first.name, second.name)
        sentences = [
            _sentence(both, common, gap, adjusted, len(gaps)),
            *[f"They differ in {', '.join(differs)}."] * bool(differs),
            *(f"{name} lacks some verdicts." for name in both if name in short),
            *(f"{name} has assisted successes." for name in both if name in assisted),
        ]
        pairs.append(
            Pair(
                **dict(gap),
                a=first.name,
                b=second.name,
                tasks=common,
                p_adjusted=adjusted,
                significant=adjusted < ALPHA,
                differs_in=differs,
                sentence=" ".join(sentences),
                only_a=tuple(names[apart > 1e-9]),
                only_b=tuple(names[apart < -1e-9]),
            )
        )
    return pairs


def ranks_of(names: Sequence[str], pairs: Sequence[Pair]) -> dict[str, tuple[int, int]]:
    best, worst = dict.fromkeys(names, 1), dict.fromkeys(names, len(names))
    for pair in pairs:
        if pair.significant:
            winner, loser = (pair.a, pair.b) if pair.gap > 0 else (pair.b, pair.a)
            best[loser] += 1
            worst[winner] -= 1
    return {name: (best[name], worst[name]) for name in names}


def _differences(first: Entrant, second: Entrant) -> tuple[str, ...]:
    stated = first.setup.keys() & second.setup.keys()
    return tuple(words for key, words in SETTINGS.items() if key in stated and first.setup[key] != second.setup[key])


def _sentence(names: tuple[str, str], tasks: int, gap: Gap, adjusted: float, count: int) -> str:
    if not tasks:
        return f"{names[0]} and {names[1]} have no task in common, so they cannot be compared."
    how = f"{points(abs(gap.gap))} points {'ahead of' if gap.gap > 0 else 'behind'}" if gap.gap else "level with"
    test = chance(adjusted) + f", adjusted for {count} pairs" * (count > 1)
    if adjusted < ALPHA:
        verdict = f"The gap exceeds the noise ({test})."
    elif gap.p_value < ALPHA:
        verdict = f"Among so many comparisons, that is within the noise ({test}; alone, {chance(gap.p_value)})."
    else:
        verdict = f"That is within the noise ({test}): these tasks do not show which is better."
    if (gap.p_value < ALPHA) == (gap.ci_low <= 0 <= gap.ci_high):
        verdict += " The interval is approximate, and the exact test decides."
    return f"{names[0]} is {how} {names[1]} on {counted(tasks, 'task')} (95% interval {span(gap)}). {verdict}"
