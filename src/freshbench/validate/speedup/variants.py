"""Draws variants of recorded calls, and remembers from which call each came."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, cycle, islice
from random import Random
from typing import TypeVar

from freshbench.ecosystems.workloads import Shortening, WorkloadSupport
from freshbench.model.speedup import EntryPoint, RecordedCall
from freshbench.validate.speedup.trials import Trial

CHARACTERS_TO_TRY = 1_000_000
DRAWS_FOR_A_CALL = 8
T = TypeVar("T", RecordedCall, Trial)
_Shorten = Callable[[], Shortening | None]


class Variants:
    """No two variants of an entry point have the same main input, and none has that of a recorded call."""

    def __init__(self, support: WorkloadSupport, recorded: Iterable[RecordedCall], random: Random) -> None:
        self._templates = {call: support.template(call.text) for call in recorded}
        self._known = {template.main_input for template in self._templates.values()}
        self._taken: set[object] = set()
        self._random = random
        self.origin: dict[RecordedCall, RecordedCall] = {}

    def of(self, recorded: Sequence[RecordedCall], count: int) -> list[RecordedCall]:
        return self._drawn(recorded, count, lambda: None)

    def shortened(
        self, recorded: Sequence[RecordedCall], count: int, lengths: range, fillers: Sequence[RecordedCall] = ()
    ) -> list[RecordedCall]:
        """Each input is cut down to one of `lengths`, and gets the input of one of `fillers` in its middle."""
        inputs = [self._templates[call].main_input for call in fillers] or [None]
        choice = self._random.choice
        return self._drawn(recorded, count, lambda: Shortening(choice(lengths), choice(inputs)))

    def by_origin(self, trials: Iterable[Trial]) -> dict[RecordedCall, list[Trial]]:
        groups = defaultdict(list)
        for trial in trials:
            groups[self.origin[trial.call]].append(trial)
        return groups

    def _drawn(self, recorded: Sequence[RecordedCall], count: int, shortening: _Shorten) -> list[RecordedCall]:
        """The entry points take turns, however many calls each has."""
        turns = chain.from_iterable(zip(*map(cycle, by_entry_point(recorded).values()), strict=False))
        return within(self._new(islice(turns, count * DRAWS_FOR_A_CALL), shortening), count, CHARACTERS_TO_TRY)

    def _new(self, recorded: Iterable[RecordedCall], shortening: _Shorten) -> Iterator[RecordedCall]:
        for call in recorded:
            found = self._templates[call].variant(self._random, shortening())
            if found and found.main_input not in self._known and (call.name, found.main_input) not in self._taken:
                self._taken.add((call.name, found.main_input))
                variant = call.model_copy(update={"text": found.text})
                self.origin[variant] = call
                yield variant


def within(calls: Iterable[RecordedCall], count: int, characters: int) -> list[RecordedCall]:
    """The first calls, up to either limit."""
    kept = []
    for call in islice(calls, count):
        characters -= len(call.text)
        if characters < 0:
            break
        kept.append(call)
    return kept


def by_entry_point(items: Iterable[T]) -> dict[EntryPoint, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[item.entry_point].append(item)
    return groups
