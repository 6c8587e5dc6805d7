"""Adds up how long the cached steps of some work took, whichever command first ran them."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

Seconds = Mapping[str, float]
"""By the name of a step. The time of a step within another is not counted for the outer one."""


class StepTimes:
    def __init__(self, *, with_cached: bool) -> None:
        self._with_cached = with_cached
        self._by_entry: dict[Path, Seconds] = {}
        self._started = time.monotonic()
        self._in_steps = 0.0

    @property
    def is_complete(self) -> bool:
        """False if an earlier version, which recorded no times, had cached one of the steps."""
        return all(self._by_entry.values())

    def by_step(self) -> dict[str, float]:
        total = defaultdict[str, float](float)
        for seconds in self._by_entry.values():
            for name, spent in seconds.items():
                total[name] += spent
        return dict(total)

    def as_step(self, name: str) -> dict[str, float]:
        """With the time so far that no inner step accounts for."""
        seconds = self.by_step()
        seconds[name] = seconds.get(name, 0) + time.monotonic() - self._started - self._in_steps
        return {step: round(spent, 3) for step, spent in seconds.items()}


_CURRENT = ContextVar[StepTimes | None]("step_times", default=None)


@contextmanager
def measuring(*, with_cached: bool) -> Iterator[StepTimes]:
    """Collects the steps of this thread. `with_cached` also counts the time that a cached step once took."""
    times = StepTimes(with_cached=with_cached)
    token = _CURRENT.set(times)
    try:
        yield times
    finally:
        _CURRENT.reset(token)


@contextmanager
def inside_a_step() -> Iterator[None]:
    """This includes waiting for another thread that runs the same step."""
    times, started = _CURRENT.get(), time.monotonic()
    try:
        yield
    finally:
        if times:
            times._in_steps += time.monotonic() - started


def count_step(entry: Path, seconds: Seconds, *, is_cached: bool) -> None:
    times = _CURRENT.get()
    if times and (times._with_cached or not is_cached):
        times._by_entry[entry] = seconds
