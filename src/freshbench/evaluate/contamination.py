"""Tests whether a system does better on the tasks that it could have seen in training."""

from collections.abc import Iterator
from typing import Literal

from freshbench.evaluate.result_table import ResultTable, SystemResults, mean
from freshbench.evaluate.statistics import (
    ALPHA,
    Rate,
    RateGap,
    format_interval,
    format_p_value,
    format_points,
    holm,
    unpaired,
)
from freshbench.model.record import Value

CAVEAT = (
    "The two groups hold different tasks, and their difficulty may differ. So a gap does not prove contamination, "
    "and the lack of one does not rule it out."
)
_GROUP_TITLES = {
    "cutoff": ("before its cutoff", "after it"),
    "anchor": ("on the anchor", "on the rest of the frontier"),
}


class _AgeSplit(Value):
    system: str
    kind: Literal["cutoff", "anchor"]
    older: Rate
    """The rate on the tasks from before the cutoff, or on the anchor."""
    newer: Rate


class AgeContrast(RateGap, _AgeSplit):
    p_adjusted: float
    is_sign: bool
    """Whether the system does significantly better on the older tasks."""
    sentence: str


class Contamination(Value):
    contrasts: tuple[AgeContrast, ...]
    caveat: str = CAVEAT
    not_checked: dict[str, tuple[str, ...]]
    """Each reason why a test could not be made, with the systems that it applies to."""


def contamination_of(table: ResultTable) -> Contamination:
    splits: list[_AgeSplit] = []
    skipped: dict[str, tuple[str, ...]] = {}
    for system in table.systems:
        for split in _splits(system, table):
            if isinstance(split, str):
                skipped[split] = (*skipped.get(split, ()), system.name)
            else:
                splits.append(split)
    gaps = [unpaired(split.older, split.newer) for split in splits]
    adjusted = holm([gap.p_value for gap in gaps])
    return Contamination(contrasts=tuple(map(_contrast, splits, gaps, adjusted)), not_checked=skipped)


def _splits(system: SystemResults, table: ResultTable) -> Iterator[_AgeSplit | str]:
    """The split at the cutoff and the split at the anchor. A string says why a split cannot be made."""
    # Only trials with a verdict count, or an interrupted run would look worse on whichever tasks came last.
    scores = {task: mean([bool(row.resolved) for row in rows]) for task, rows in system.informative_trials.items()}
    if not scores:
        yield "No trial has a verdict, or the agent crashed in every trial."
        return
    older, newer = table.split_at_cutoff(system, scores)
    if older and newer:
        yield _AgeSplit(system=system.name, kind="cutoff", older=Rate.of(older), newer=Rate.of(newer))
    elif older or newer:
        yield f"Before and after the cutoff: every task is {'older' if older else 'newer'} than the cutoff."
    elif table.dates.keys().isdisjoint(scores):
        yield "Before and after the cutoff: the tasks have no dates. Give --tasks or --release."
    else:
        yield "Before and after the cutoff: no cutoff is known. Give --cutoff."

    sets = system.sets
    older = [score for task, score in scores.items() if "anchor" in sets[task]]
    newer = [score for task, score in scores.items() if "frontier" in sets[task] and "anchor" not in sets[task]]
    if older and newer:
        yield _AgeSplit(system=system.name, kind="anchor", older=Rate.of(older), newer=Rate.of(newer))
    else:
        yield "Anchor against frontier: the results need both anchor tasks and other frontier tasks."


def _contrast(split: _AgeSplit, gap: RateGap, adjusted: float) -> AgeContrast:
    is_sign = adjusted < ALPHA and gap.gap > 0
    if is_sign:
        verdict = "That is a sign of contamination, or of easier tasks"
    elif adjusted < ALPHA:
        verdict = "It does better on the newer tasks, which is no sign of contamination"
    else:
        verdict = "That is within the noise"
    older, newer = _GROUP_TITLES[split.kind]
    sentence = (
        f"{split.system} resolves {format_points(split.older.rate)}% of {split.older.total} {older} and "
        f"{format_points(split.newer.rate)}% of {split.newer.total} {newer}, a gap of {format_points(gap.gap)} points "
        f"(95% interval {format_interval(gap)}). {verdict} ({format_p_value(adjusted)}, adjusted)."
    )
    return AgeContrast(**dict(split), **dict(gap), p_adjusted=adjusted, is_sign=is_sign, sentence=sentence)
