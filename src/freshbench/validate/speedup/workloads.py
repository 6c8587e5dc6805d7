"""Makes the public and the held-out workloads of a speed-up task from recorded calls, by giving them other inputs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, cycle, islice, takewhile
from random import Random
from statistics import median, median_low
from typing import NamedTuple, TypeVar

from freshbench.ecosystems.workloads import WorkloadSupport
from freshbench.grade.test_bed import TestBed
from freshbench.model.errors import Rejection, some
from freshbench.model.speedup import EntryPoint, RecordedCall, Workload
from freshbench.model.status import Reason
from freshbench.validate.reproductions import in_turn
from freshbench.validate.speedup.recording import Recording
from freshbench.validate.speedup.trials import Trial, try_calls, workload_of

SURVEY_CALLS = 3000
COUNTED_CALLS = 4000
COUNTED_NANOSECONDS = 40_000_000
"""At base. That is about 300 million instructions, which valgrind counts in a second."""
CHECKED_CALLS = 1000
CHARACTERS_TO_TRY = 1_000_000
CHARACTERS_TO_KEEP = 400_000
FEWEST_CALLS = 8
"""Of one entry point."""
MAX_COUNTED_ENTRY_POINTS = 4
MAX_SHARE_OF_DIFFERENCES = 0.01
"""Odd inputs find corners in which even a careful change differs. A submission is not tried on those."""
PUBLIC_CALLS = 12
PUBLIC_CHARACTERS = 6000
DRAWS_FOR_A_CALL = 8
CALLS_FOR_AN_ERROR = 20
T = TypeVar("T", RecordedCall, Trial)


class Workloads(NamedTuple):
    entry_points: list[EntryPoint]
    public: Workload
    counted: Workload
    checks: Workload


def make_workloads(
    bed: TestBed, support: WorkloadSupport, recording: Recording, random: Random, may_be_shown: Callable[[str], bool]
) -> Workloads:
    """A survey of all entry points finds those that gain most. Raises a Rejection if there is no such workload."""
    recorded = in_turn(random.sample(calls, len(calls)) for calls in recording.calls.values())
    variants = _Variants(support, recorded, random)
    originals = _within(recorded, SURVEY_CALLS // 3, CHARACTERS_TO_TRY // 3)
    survey = try_calls(
        bed, recording.modules, _mixed(originals, variants.of(recorded, SURVEY_CALLS), random), repeats=2
    )
    _require_same_behaviour(survey)
    varied = [trial for trial in survey if trial.call in variants.origin]
    entry_points = _gaining_most(varied, may_be_shown)

    fertile = [variants.origin[t.call] for t in varied if t.gives_a_value and t.entry_point in entry_points]
    more = try_calls(bed, recording.modules, variants.of(list(dict.fromkeys(fertile)), 2 * COUNTED_CALLS), repeats=1)
    _require_same_behaviour([*survey, *more])
    chosen = [trial for trial in (*varied, *more) if trial.entry_point in entry_points]
    usable = _of_better_templates([trial for trial in chosen if trial.gives_a_value], variants.origin)
    public = _public_calls([trial.call for trial in usable], may_be_shown)
    # An error that no test expects is an accident of the code, which another author need not repeat.
    expected = {trial.at_base for trial in survey if trial.call not in variants.origin}
    comparable = [t for t in (*varied, *more) if t.agrees and (t.gives_a_value or t.at_base in expected)]
    refused = [trial for trial in comparable if trial.entry_point in entry_points and not trial.gives_a_value]
    counted = _counted_calls([trial for trial in usable if trial.call not in public], refused)

    # The statement must show every function that is counted.
    entry_points = list(dict.fromkeys(call.entry_point for call in public))
    counted = [call for call in counted if call.entry_point in entry_points]
    if len(counted) < FEWEST_CALLS:
        raise Rejection(Reason.SHORT_WORKLOAD, f"Fewer than {FEWEST_CALLS} calls are quick enough to be counted.")
    used = {*public, *counted}
    checks = _within((t.call for t in comparable if t.call not in used), CHECKED_CALLS, CHARACTERS_TO_KEEP // 4)
    imports = workload_of(used).imports
    shown, hidden = (Workload(imports=imports, calls=[call.text for call in calls]) for calls in (public, counted))
    return Workloads(entry_points, shown, hidden, workload_of(checks))


class _Variants:
    """No two variants of an entry point have the same main input, and none has that of a recorded call."""

    def __init__(self, support: WorkloadSupport, recorded: Iterable[RecordedCall], random: Random) -> None:
        self._templates = {call: support.template(call.text) for call in recorded}
        self._known = {template.main_input for template in self._templates.values()}
        self._taken: set[object] = set()
        self._random = random
        self.origin: dict[RecordedCall, RecordedCall] = {}

    def of(self, recorded: Sequence[RecordedCall], count: int) -> list[RecordedCall]:
        """The entry points take turns, however many calls each has."""
        groups = _by_entry_point(recorded).values()
        turns = chain.from_iterable(zip(*map(cycle, groups), strict=False))
        return _within(self._drawn(islice(turns, count * DRAWS_FOR_A_CALL)), count, CHARACTERS_TO_TRY)

    def _drawn(self, recorded: Iterable[RecordedCall]) -> Iterator[RecordedCall]:
        for call in recorded:
            found = self._templates[call].variant(self._random)
            if found and found.main_input not in self._known and (call.name, found.main_input) not in self._taken:
                self._taken.add((call.name, found.main_input))
                variant = call.model_copy(update={"text": found.text})
                self.origin[variant] = call
                yield variant


def _within(calls: Iterable[RecordedCall], count: int, characters: int) -> list[RecordedCall]:
    """The first calls, up to either limit."""
    kept = []
    for call in islice(calls, count):
        characters -= len(call.text)
        if characters < 0:
            break
        kept.append(call)
    return kept


def _mixed(one: Sequence[RecordedCall], other: Sequence[RecordedCall], random: Random) -> list[RecordedCall]:
    return random.sample([*one, *other], len(one) + len(other))


def _require_same_behaviour(trials: Sequence[Trial]) -> None:
    differing = [trial.call for trial in trials if trial.differs]
    compared = len(differing) + sum(trial.agrees for trial in trials)
    if len(differing) > MAX_SHARE_OF_DIFFERENCES * compared:
        names = some(list(dict.fromkeys(call.name for call in differing)))
        detail = f"{len(differing)} of {compared} calls give another result with the reference, among those of {names}."
        shortest = sorted((call.text for call in differing), key=len)[:5]
        raise Rejection(Reason.CHANGED_BEHAVIOUR, detail, "\n".join(text[:300] for text in shortest))


def _gaining_most(trials: Sequence[Trial], may_be_shown: Callable[[str], bool]) -> list[EntryPoint]:
    """Those that save at least two thirds of the share that the best saves. The count decides whether that is real."""
    saved = {}
    for entry, own in _by_entry_point(trial for trial in trials if trial.gives_a_value).items():
        if len(own) >= FEWEST_CALLS and _public_calls([trial.call for trial in own], may_be_shown):
            # The slowest may have paid for an import or for filling a cache.
            usual = sorted(own, key=lambda trial: trial.base_time + trial.fix_time)[:-2]
            saved[entry] = 1 - sum(t.fix_time for t in usual) / max(1, sum(t.base_time for t in usual))
    if not saved:
        raise _without_workload(trials)
    ranked = sorted(saved, key=saved.__getitem__, reverse=True)
    rivals = takewhile(lambda entry: saved[entry] >= saved[ranked[0]] * 2 / 3, ranked[1:MAX_COUNTED_ENTRY_POINTS])
    return [ranked[0], *rivals]


def _of_better_templates(trials: Sequence[Trial], origin: Mapping[RecordedCall, RecordedCall]) -> list[Trial]:
    """A change may help only some kinds of input. So it keeps the half of the trials whose recorded calls gain more."""
    groups = defaultdict(list)
    for trial in trials:
        groups[origin[trial.call]].append(trial)
    ratios = {call: median(t.base_time / max(1, t.fix_time) for t in own) for call, own in groups.items()}
    middle = median_low(ratios[origin[trial.call]] for trial in trials) if len(groups) >= FEWEST_CALLS else 0
    return [trial for trial in trials if ratios[origin[trial.call]] >= middle]


def _counted_calls(trials: Sequence[Trial], refused: Sequence[Trial]) -> list[RecordedCall]:
    """Some calls must raise an error, or a patch could skip its checks of the input whenever valgrind runs it."""
    errors = iter(refused)
    mixed = []
    for position, trial in enumerate(trials):
        mixed.append(trial)
        if position % CALLS_FOR_AN_ERROR == 0:
            mixed += islice(errors, 1)
    # One slow call would stand for the whole workload.
    quick = [trial for trial in mixed if trial.base_time <= COUNTED_NANOSECONDS // FEWEST_CALLS]
    in_time = sum(total <= COUNTED_NANOSECONDS for total in accumulate(trial.base_time for trial in quick))
    return _within((trial.call for trial in quick[:in_time]), COUNTED_CALLS, CHARACTERS_TO_KEEP)


def _without_workload(trials: Sequence[Trial]) -> Rejection:
    if sum(not trial.is_steady for trial in trials) >= max(FEWEST_CALLS, len(trials) / 2):
        return Rejection(Reason.NOISY_WORKLOAD, "The calls that reach the change give other results from run to run.")
    if sum(trial.base_time > COUNTED_NANOSECONDS for trial in trials) > len(trials) / 2:
        return Rejection(Reason.ENDLESS_WORKLOAD, "With other inputs, the calls that reach the change take too long.")
    detail = f"No function that reaches the change gives results that can be compared for {FEWEST_CALLS} new inputs."
    return Rejection(Reason.NO_WORKLOAD, detail)


def _public_calls(calls: Sequence[RecordedCall], may_be_shown: Callable[[str], bool]) -> list[RecordedCall]:
    """Some of each entry point, and at most a quarter of them."""
    room = PUBLIC_CHARACTERS // MAX_COUNTED_ENTRY_POINTS
    chosen = []
    for own in _by_entry_point(calls).values():
        fitting = (call for call in own if len(call.text) <= room and may_be_shown(call.text))
        chosen.append(_within(fitting, min(PUBLIC_CALLS, len(own) // 4), room))
    return in_turn(chosen)[:PUBLIC_CALLS]


def _by_entry_point(items: Iterable[T]) -> dict[EntryPoint, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[item.entry_point].append(item)
    return groups
