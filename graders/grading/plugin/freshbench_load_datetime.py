"""Gives an interval between two calls of `datetime.now()` the range that freshbench_load.py gives to one of a timer."""

from __future__ import annotations

import operator
import sys
from datetime import datetime, timedelta
from typing import Any, Callable

from freshbench_clock import set_class_method
from freshbench_load import compare, is_in_project, reading

_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001


def measure_datetimes() -> None:
    for name in ("now", "utcnow"):
        set_class_method(datetime, name, _measuring(vars(datetime)[name]))


def _measuring(real: Any) -> Callable[..., datetime]:
    def now(kind: type, *args: Any, **options: Any) -> datetime:
        value: datetime = real.__get__(None, kind)(*args, **options)
        caller = sys._getframe(1)
        if type(value) is not datetime or not is_in_project(caller):
            return value
        instant = _Instant.combine(value, value.timetz())
        instant.seconds = reading((value.replace(tzinfo=None) - _EPOCH).total_seconds(), 1, caller)
        return instant

    return now


class _Instant(datetime):
    seconds: float | None = None
    """None for one that is computed from another."""

    def __sub__(self, other: Any) -> Any:
        difference = super().__sub__(other)
        start = other.seconds if isinstance(other, _Instant) and other.tzinfo == self.tzinfo else None
        if self.seconds is None or start is None:
            return difference
        interval = _Interval(difference.days, difference.seconds, difference.microseconds)
        # Large timestamps are rounded, so their difference is only near the exact one.
        rough = self.seconds - start
        interval.measured = rough + (difference.total_seconds() - float.__float__(rough))
        return interval

    def __repr__(self) -> str:
        return repr(datetime.combine(self, self.timetz()))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return datetime.combine(self, self.timetz()).__reduce_ex__(protocol)


class _Interval(timedelta):
    measured: float

    def total_seconds(self) -> float:
        return self.measured

    def __repr__(self) -> str:
        return repr(+self)

    def __reduce__(self) -> Any:
        return (+self).__reduce__()


def _comparison(how: Callable[[Any, Any], bool]) -> Callable[[_Interval, Any], Any]:
    def method(self: _Interval, other: Any) -> Any:
        return compare(how, self.measured, other.total_seconds()) if isinstance(other, timedelta) else NotImplemented

    return method


for _name in ("lt", "le", "gt", "ge"):
    setattr(_Interval, f"__{_name}__", _comparison(getattr(operator, _name)))
