"""Whether a system does better on the tasks that it could have seen."""

from collections.abc import Iterator
from typing import Literal

from freshbench.evaluate.analysis.words import chance, points, span
from freshbench.evaluate.statistics import ALPHA, Gap, Rate, holm, unpaired
from freshbench.evaluate.table import Entrant, Table, share
from freshbench.model.record import Value

CAVEAT = (
    "The two groups hold different tasks, and their difficulty may differ. So a gap does not prove contamination, "
    "and the lack of one does not rule it out."
)
Kind = Literal["cutoff", "anchor"]
_WORDS = {"cutoff": ("before its cutoff", "after it"), "anchor": ("on the anchor", "on the rest of the frontier")}


class _Of(Value):
    system: str
    kind: Kind
    older: Rate
    """Before the cutoff, or in the anchor."""
    newer: Rate


class Contrast(Gap, _Of):
    p_adjusted: float
    is_sign: bool
    sentence: str


class Contamination(Value):
    contrasts: tuple[Contrast, ...]
    caveat: str = CAVEAT
    not_checked: dict[str, tuple[str, ...]]
    """The systems for which each cause rules out a contrast."""


def contamination_of(table: Table) -> Contamination:
    found: list[_Of] = []
    skipped: dict[str, tuple[str, ...]] = {}
    for one in table.entrants:
        for split in _splits(one, table):
            if isinstance(split, str):
                skipped[split] = (*skipped.get(split, ()), one.name)
            else:
                found.append(split)
    gaps = [unpaired(split.older, split.newer) for split in found]
    adjusted = holm([gap.p_value for gap in gaps])
    return Contamination(contrasts=tuple(map(_contrast, found, gaps, adjusted)), not_checked=skipped)


def _splits(one: Entrant, table: Table) -> Iterator[_Of | str]:
    def split(kind: Kind, older: list[str], newer: list[str]) -> _Of:
        before, after = (Rate.of([judged[task] for task in tasks]) for tasks in (older, newer))
        return _Of(system=one.name, kind=kind, older=before, newer=after)

    # A run that was cut short would look worse on whichever tasks came last.
    judged = {task: share([bool(row.resolved) for row in rows]) for task, rows in one.telling.items()}
    if not judged:
        yield "No trial has a verdict, or the agent crashed in all."
        return
    dates = {task: date for task in judged if (date := table.known[task].first_public_at)}
    if not dates:
        yield "Before and after the cutoff: the tasks have no dates. Give --tasks or --release."
    elif not one.cutoff:
        yield "Before and after the cutoff: no cutoff is known. Give --cutoff."
    else:
        older, newer = ([task for task, date in dates.items() if (date < one.cutoff) == side] for side in (True, False))
        lack = f"Before and after the cutoff: every task is {'older' if older else 'newer'} than it."
        yield split("cutoff", older, newer) if older and newer else lack
    older = [task for task in judged if "anchor" in one.sets[task]]
    newer = [task for task in judged if "frontier" in one.sets[task] and "anchor" not in one.sets[task]]
    lack = "Anchor against frontier: it needs tasks of the anchor, and others of the frontier."
    yield split("anchor", older, newer) if older and newer else lack


def _contrast(split: _Of, gap: Gap, adjusted: float) -> Contrast:
    is_sign, (older, newer) = adjusted < ALPHA and gap.gap > 0, _WORDS[split.kind]
    verdict = "That is a sign of contamination, or of easier tasks" if is_sign else "That is within the noise"
    if adjusted < ALPHA and not is_sign:
        verdict = "It does better on the newer tasks, which is no sign of contamination"
    sentence = (
        f"{split.system} resolves {points(split.older.rate)}% of {split.older.total} {older} and "
        f"{points(split.newer.rate)}% of {split.newer.total} {newer}, a gap of {points(gap.gap)} points "
        f"(95% interval {span(gap)}). {verdict} ({chance(adjusted)}, adjusted)."
    )
    return Contrast(**dict(split), **dict(gap), p_adjusted=adjusted, is_sign=is_sign, sentence=sentence)
