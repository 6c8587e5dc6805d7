"""Searches for the calls on which a change gains most. It goes by timings; the count then decides whether they gain."""

from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from random import Random
from statistics import median, median_low
from typing import NamedTuple

from freshbench.model.errors import Rejection, some
from freshbench.model.speedup import EntryPoint, RecordedCall
from freshbench.model.status import Reason
from freshbench.validate.speedup.trials import Trial
from freshbench.validate.speedup.variants import CHARACTERS_TO_TRY, Variants, by_entry_point, within

TryCalls = Callable[[Sequence[RecordedCall], int], list[Trial]]
"""Takes the calls, and how often each side runs them."""
SURVEY_CALLS = 3000
FURTHER_CALLS = 8000
FEWEST_CALLS = 8
"""Of one entry point."""
MAX_ENTRY_POINTS = 4
SLOW_CALL_NANOSECONDS = 40_000_000
MAX_SHARE_OF_DIFFERENCES = 0.01
"""Odd inputs find corners in which even a careful change differs. A submission is not tried on those."""

# A test against quadratic time has an input that takes the base far too long. A short piece of it shows the gain too.
LONG_CALL = 2000
MAX_LONG_CALLS = 30
FIRST_LENGTHS = range(400, 600)
LENGTHS = range(200, 2500)
SHORTENED_CALLS = 200
RATIO_OF_A_LONG_CALL = 1.5


class Findings(NamedTuple):
    gaining: list[Trial]
    """Of the variants that may be counted. Each gives a value."""
    others: list[Trial]
    """Of all variants, with those of `gaining`, whose results a submission must repeat."""


def search(recorded: Sequence[RecordedCall], variants: Variants, try_calls: TryCalls, random: Random) -> Findings:
    """Raises a Rejection if the change alters results, or if no entry point has enough calls with results."""
    short = [call for call in recorded if len(call.text) < LONG_CALL]
    calls = [*within(short, SURVEY_CALLS // 3, CHARACTERS_TO_TRY // 3), *variants.of(short, SURVEY_CALLS)]
    survey = try_calls(random.sample(calls, len(calls)), 2)
    _require_same_behaviour(survey)
    varied = [trial for trial in survey if trial.call in variants.origin]

    ordinary = by_entry_point(short)
    long = [c for c in recorded if len(c.text) >= LONG_CALL and len(ordinary.get(c.entry_point, ())) >= FEWEST_CALLS]
    scaling_badly = _scaling_badly(long[:MAX_LONG_CALLS], variants, try_calls)
    if scaling_badly:
        # Such an input repeats one pattern, which a patch could answer by itself. So each gets an ordinary part.
        mixed = [
            variant
            for entry, own in by_entry_point(scaling_badly).items()
            for variant in variants.shortened(own, SHORTENED_CALLS, LENGTHS, fillers=ordinary[entry])
        ]
        # The shortest come first, because a run ends when its time is up.
        more = try_calls(sorted(mixed, key=lambda call: len(call.text)), 1)
        gaining = [trial for trial in random.sample(more, len(more)) if trial.gives_a_value]
    else:
        entry_points = _gaining_most(varied)
        chosen = [trial for trial in varied if trial.gives_a_value and trial.entry_point in entry_points]
        more = try_calls(variants.of(list(variants.by_origin(chosen)), FURTHER_CALLS), 1)
        gaining = _better_half([*chosen, *(trial for trial in more if trial.gives_a_value)], variants)
    _require_same_behaviour([*survey, *more])

    # An error that no test expects is an accident of the code, which another author need not repeat.
    expected = {trial.at_base for trial in survey if trial.call not in variants.origin}
    agreeing = (trial for trial in (*varied, *more) if trial.agrees)
    return Findings(gaining, [trial for trial in agreeing if trial.gives_a_value or trial.at_base in expected])


def _scaling_badly(long: Sequence[RecordedCall], variants: Variants, try_calls: TryCalls) -> list[RecordedCall]:
    """Those of the long calls that gain much even when their inputs are cut down."""
    shortened = [variant for call in long for variant in variants.shortened([call], 3, FIRST_LENGTHS)]
    groups = variants.by_origin(trial for trial in try_calls(shortened, 1) if trial.gives_a_value)
    return [call for call, own in groups.items() if len(own) > 1 and _ratio(own) >= RATIO_OF_A_LONG_CALL]


def _ratio(trials: Iterable[Trial]) -> float:
    return median(trial.base_time / max(1, trial.fix_time) for trial in trials)


def _gaining_most(trials: Sequence[Trial]) -> list[EntryPoint]:
    """Those that save at least two thirds of the share that the best saves."""
    saved = {}
    for entry, own in by_entry_point(trial for trial in trials if trial.gives_a_value).items():
        if len(own) >= FEWEST_CALLS:
            # The slowest may have paid for an import or for filling a cache.
            usual = sorted(own, key=lambda trial: trial.base_time + trial.fix_time)[:-2]
            saved[entry] = 1 - sum(t.fix_time for t in usual) / max(1, sum(t.base_time for t in usual))
    if not saved:
        raise _without_workload(trials)
    best, *others = sorted(saved, key=saved.__getitem__, reverse=True)[:MAX_ENTRY_POINTS]
    return [best, *takewhile(lambda entry: saved[entry] >= saved[best] * 2 / 3, others)]


def _better_half(trials: Sequence[Trial], variants: Variants) -> list[Trial]:
    """A change may help only some kinds of input. So the trials of the recorded calls that gain less are left out."""
    ratios = {call: _ratio(own) for call, own in variants.by_origin(trials).items()}
    of_origin = [ratios[variants.origin[trial.call]] for trial in trials]
    middle = median_low(of_origin) if len(ratios) >= FEWEST_CALLS else 0
    return [trial for trial, ratio in zip(trials, of_origin, strict=True) if ratio >= middle]


def _require_same_behaviour(trials: Sequence[Trial]) -> None:
    differing = [trial.call for trial in trials if trial.differs]
    compared = len(differing) + sum(trial.agrees for trial in trials)
    if len(differing) > MAX_SHARE_OF_DIFFERENCES * compared:
        names = some(list(dict.fromkeys(call.name for call in differing)))
        detail = f"{len(differing)} of {compared} calls give another result with the reference, among those of {names}."
        shortest = sorted((call.text for call in differing), key=len)[:5]
        raise Rejection(Reason.CHANGED_BEHAVIOUR, detail, "\n".join(text[:300] for text in shortest))


def _without_workload(trials: Sequence[Trial]) -> Rejection:
    if sum(not trial.is_steady for trial in trials) >= max(FEWEST_CALLS, len(trials) / 2):
        return Rejection(Reason.NOISY_WORKLOAD, "The calls that reach the change give other results from run to run.")
    if sum(trial.base_time > SLOW_CALL_NANOSECONDS for trial in trials) > len(trials) / 2:
        return Rejection(Reason.ENDLESS_WORKLOAD, "With other inputs, the calls that reach the change take too long.")
    detail = f"No function that reaches the change gives results that can be compared for {FEWEST_CALLS} new inputs."
    return Rejection(Reason.NO_WORKLOAD, detail)
