"""Fails a test whose check of a timing would come out otherwise on a machine with another load.

A timer that the project's code reads gives its true value. The difference of two such values also carries the range
from what an idle machine would show to what a loaded one would, and arithmetic keeps the range. So one run tries every
interval at both ends, and all timestamps still agree with each other.
"""

from __future__ import annotations

import ast
import dis
import linecache
import math
import operator
import os
import re
import resource
import sys
import time
from functools import lru_cache
from types import FrameType
from typing import Any, Callable, NamedTuple

from freshbench_clock import BuiltIn, start_time_machine

SLOWDOWN = 5
PAUSE_SECONDS = 0.1
"""A loaded machine takes SLOWDOWN times as long to compute, and also stalls once in any interval."""
MIN_WAIT_SECONDS = 0.001
"""A shorter wait for a core cannot be told from the time between reading two clocks."""
TIMERS = ("perf_counter", "monotonic", "time", "process_time", "thread_time")
RISING = ("log", "log2", "log10", "sqrt")
"""The functions of `math` with which tests work out how a time grows."""
_CHECK = re.compile(r"_?(?:assert|fail)")
_wall_clock, _cpu_clock = time.perf_counter, time.process_time


class _Moment(NamedTuple):
    shown: float
    """What the timer showed, in seconds."""
    wall: float
    cpu: float
    sleeps: int


class _Project:
    root = test_pattern = ""
    report: Callable[[str], None]

    @classmethod
    @lru_cache(maxsize=None)
    def role_of(cls, file: str) -> str:
        """`test` or `program`, and empty for a file outside the work tree."""
        path = os.path.relpath(file, cls.root) if file.endswith(".py") else "../"
        if path.startswith("../"):
            return ""
        return "test" if re.fullmatch(cls.test_pattern, path, re.DOTALL) else "program"


def pretend_load(root: str, test_pattern: str, report: Callable[[str], None]) -> None:
    _Project.root, _Project.test_pattern, _Project.report = root, test_pattern, report
    start_time_machine(time.time())
    for name in TIMERS:
        for form, unit in ((name, 1), (f"{name}_ns", 10**9)):
            real = getattr(time, form)
            setattr(time, form, BuiltIn(_timer(real, unit), real))
    for name in RISING:
        setattr(math, name, BuiltIn(_rising(getattr(math, name)), getattr(math, name)))
    sys.modules.pop("timeit", None)  # It holds a timer from the time of its import.


def _timer(real: Callable[[], float], unit: int) -> Callable[[], float]:
    def read() -> float:
        value = real()
        caller = sys._getframe(1).f_back
        while caller and (caller.f_code.co_filename == "<timeit-src>" or caller.f_globals.get("__name__") == "timeit"):
            caller = caller.f_back
        return reading(value, unit, caller) if caller and is_in_project(caller) else value

    return read


def is_in_project(frame: FrameType) -> bool:
    return bool(_Project.role_of(frame.f_code.co_filename))


def reading(value: float, unit: int, reader: FrameType) -> float:
    """What a timer has just shown, with the moment at which it did."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = _cpu_clock() + children.ru_utime + children.ru_stime
    moment = _Moment(value / unit, _wall_clock(), cpu, resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw)
    is_from_program = _Project.role_of(reader.f_code.co_filename) == "program"
    return _measured(value, moment=moment, unit=unit, is_from_program=is_from_program)


def _rising(real: Callable[..., float]) -> Callable[..., float]:
    def function(number: Any, *more: Any) -> float:
        value = real(number, *more)
        if not isinstance(number, _Measured) or number.moment:
            return value
        ends = tuple(real(end, *more) if end > 0 else -math.inf for end in _bounds(number))
        return _measured(value, number, bounds=ends)

    return function


class _Measured:
    """A timer's reading, which has a `moment`, or a number that is computed from intervals, which has `bounds`."""

    moment: _Moment | None = None
    unit: float = 1
    """How much a reading grows in a second."""
    bounds: tuple[float, float] | None = None
    is_from_program = False
    """Such numbers are often checked against each other, as a total against its parts, and then move together."""

    def __reduce_ex__(self, _: object) -> tuple[type, tuple[float]]:
        return type(_plain(self)), (_plain(self),)

    def __abs__(self) -> float:
        low, high = _bounds(self)
        ends = (0 if low < 0 < high else min(abs(low), abs(high)), max(abs(low), abs(high)))
        return abs(_plain(self)) if self.moment else _measured(abs(_plain(self)), self, bounds=ends)

    def __round__(self, digits: int | None = None) -> float:
        value = round(_plain(self), digits)
        return value if self.moment else _measured(value, self, bounds=_bounds(self))

    def __float__(self) -> float:
        return float(self._converted(float))

    def __int__(self) -> int:
        return int(self._converted(int))

    def _converted(self, kind: type) -> float:
        """The range ends here, because Python insists on a plain number. So a test must not depend on it."""
        low, high = _bounds(self)
        caller = sys._getframe(2)
        may_differ = not self.is_from_program and (not math.isfinite(high - low) or kind(low) != kind(high))
        if may_differ and _Project.role_of(caller.f_code.co_filename) == "test" and _converts(caller, kind):
            _fail(f"{kind.__name__}() of {_plain(self)} could give another number")
        return _plain(self)


class _Float(_Measured, float):  # type: ignore[misc]
    pass


class _Int(_Measured, int):  # type: ignore[misc]
    pass


def _measured(value: float, *operands: object, **fields: object) -> float:
    number = _Int(value) if isinstance(value, int) else _Float(value)
    vars(number).update({"is_from_program": any(map(_is_from_program, operands)), **fields})
    return number


def _is_from_program(number: object) -> bool:
    return isinstance(number, _Measured) and number.is_from_program


def _plain(number: Any) -> float:
    if not isinstance(number, _Measured):
        return number  # type: ignore[no-any-return]
    return int.__int__(number) if isinstance(number, int) else float.__float__(number)  # type: ignore[arg-type]


def _bounds(number: Any) -> tuple[float, float]:
    value = _plain(number)
    if not isinstance(number, _Measured) or number.moment:
        return value, value
    # A mean from `statistics` has the class of its values, and nothing else of them.
    loaded = value * SLOWDOWN + math.copysign(PAUSE_SECONDS, value)
    return number.bounds or (min(value, loaded), max(value, loaded))


def _interval(value: float, last: Any, first: Any) -> float:
    """Only computing takes longer under load. Sleeping does not, and no interval is shorter than its sleep."""
    end, start = last.moment, first.moment
    sign = math.copysign(1, end.wall - start.wall)
    shown, wall, cpu, sleeps = (sign * (late - early) for late, early in zip(end, start))
    if shown <= 0:
        return value  # It is one reading twice, or the test has frozen the clock.
    waited = min(wall - cpu, 0.9 * (shown - min(cpu, shown))) if not sleeps and wall - cpu > MIN_WAIT_SECONDS else 0
    longer = max(0, (SLOWDOWN - 1) * cpu + PAUSE_SECONDS - waited)
    ends = sorted(value + sign * last.unit * change for change in (-waited, longer))
    return _measured(value, last, first, bounds=tuple(ends))


def _compute(how: Callable[[Any, Any], float], left: Any, right: Any) -> float:
    value = how(_plain(left), _plain(right))
    first, second = (getattr(number, "moment", None) for number in (left, right))
    if first and second:
        return _interval(value, left, right) if how is operator.sub else value
    if first or second:
        reading, other = (left, right) if first else (right, left)
        if second and how not in (operator.add, operator.mul):
            return value
        unit = reading.unit if how in (operator.add, operator.sub) else reading.unit * how(1.0, _plain(other))
        return _measured(value, reading, moment=reading.moment, unit=unit)
    low, high = _bounds(right)
    if how in (operator.truediv, operator.floordiv) and low <= 0 <= high:
        return _measured(value, left, right, bounds=(-math.inf, math.inf))
    corners = [how(left_bound, right_bound) for left_bound in _bounds(left) for right_bound in (low, high)]
    return _measured(value, left, right, bounds=(min(corners), max(corners)))


def compare(how: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    outcome = how(_plain(left), _plain(right))
    margins = _bounds(_compute(operator.sub, left, right))
    is_certain = how(margins[0], 0) == how(margins[1], 0)
    move_together = left is right or (_is_from_program(left) and _is_from_program(right))
    if not move_together and not is_certain and _is_a_check(sys._getframe(2)):
        _fail(f"{_plain(left)} and {_plain(right)} could compare the other way")
    return outcome


def _fail(doubt: str) -> None:
    message = f"with another load, {doubt}"
    _Project.report(message)
    raise AssertionError(message)


def _converts(frame: FrameType, kind: type) -> bool:
    """Formatting a number, or sleeping for it, converts it too."""
    statement = _statements(frame.f_code.co_filename).get(frame.f_lineno)
    calls = (node.func for node in ast.walk(statement or ast.Pass()) if isinstance(node, ast.Call))
    return any(getattr(called, "id", "") == kind.__name__ for called in calls)


def _is_a_check(comparing: FrameType) -> bool:
    """A loop that waits, a search for the best of several timings, and the program itself may go either way."""
    if dis.opname[comparing.f_code.co_code[comparing.f_lasti]] != "COMPARE_OP":
        return False  # It is min(), max() or sorted().
    frame: FrameType | None = comparing
    while frame and not is_in_project(frame):
        frame = frame.f_back
    if frame is None or _Project.role_of(frame.f_code.co_filename) != "test":
        return False
    statement = _statements(frame.f_code.co_filename).get(frame.f_lineno)
    if statement is None or isinstance(statement, ast.While):
        return False
    return any(map(_can_fail, ast.walk(statement))) or (frame is comparing and not isinstance(statement, ast.If))


def _can_fail(node: ast.AST) -> bool:
    called = getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""
    return isinstance(node, (ast.Assert, ast.Raise)) or _CHECK.match(called) is not None


@lru_cache(maxsize=None)
def _statements(file: str) -> dict[int, ast.stmt]:
    """The innermost statement of each line. `if late: raise` on one line counts as the `if`, which can fail too."""
    nodes = (node for node in ast.walk(ast.parse("".join(linecache.getlines(file)))) if isinstance(node, ast.stmt))
    found: dict[int, ast.stmt] = {}
    for node in nodes:
        for line in range(node.lineno, (node.end_lineno or node.lineno) + 1):
            if line not in found or found[line].lineno < node.lineno:
                found[line] = node
    return found


def _method(apply: Callable[..., Any], how: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, (int, float)):
            return NotImplemented
        return apply(how, other, self) if is_reflected else apply(how, self, other)

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv"):
    setattr(_Measured, f"__{_name}__", _method(_compute, getattr(operator, _name)))
    setattr(_Measured, f"__r{_name}__", _method(_compute, getattr(operator, _name), is_reflected=True))
for _name in ("lt", "le", "gt", "ge"):
    setattr(_Measured, f"__{_name}__", _method(compare, getattr(operator, _name)))
