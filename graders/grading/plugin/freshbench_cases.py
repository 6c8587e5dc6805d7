"""Describes collected tests: where their code lies, and which fixtures and parameter values they get."""

from __future__ import annotations

import enum
import inspect
import math
from contextlib import suppress
from typing import Any, Callable

MAX_CODE_CHARACTERS = 2000


class CaseDescriber:
    """Tells a `case` event for each test that is a Python function. No test runs."""

    def __init__(self, root: str, tell: Callable[..., None]) -> None:
        self.root = root + "/"
        self.tell = tell

    def pytest_collection_finish(self, session: Any) -> None:
        for item in session.items:
            # A test of another kind, or a value whose repr fails, just gives no example.
            with suppress(Exception):
                self.tell("case", self.describe(item))
        del session.items[:]

    def describe(self, item: Any) -> dict[str, object]:
        given = getattr(getattr(item, "callspec", None), "params", {})
        fixtures = item._fixtureinfo.name2fixturedefs
        places = {name: self.place(fixtures[name][-1].func) for name in item.fixturenames if name in fixtures}
        classes = [(inspect.getmodule(kind), kind.__qualname__) for kind in item.cls.__mro__] if item.cls else []
        paths = [(self.relative(getattr(module, "__file__", "")), name) for module, name in classes]
        codes = {name: _code(value, vars(item.module)) for name, value in given.items()}
        return {
            "test": item.nodeid,
            "function": self.place(item.function),
            "classes": [(path, name) for path, name in paths if path],
            "fixtures": {name: place for name, place in places.items() if place},
            "parameters": {name: code for name, code in codes.items() if len(code) <= MAX_CODE_CHARACTERS},
            "rows": dict(filter(None, (_row(mark, given) for mark in item.iter_markers("parametrize")))),
        }

    def place(self, function: Any) -> tuple[str, int] | None:
        code = getattr(inspect.unwrap(function), "__code__", None)
        path = self.relative(code.co_filename) if code else ""
        return (path, code.co_firstlineno) if code and path else None

    def relative(self, path: str) -> str:
        return path[len(self.root) :] if path.startswith(self.root) else ""


def _row(mark: Any, given: dict[str, object]) -> tuple[str, int] | None:
    """The names that a `parametrize` mark sets, and the position of this case's values in its list."""
    if len(mark.args) < 2 or not isinstance(mark.args[1], (list, tuple)):
        return None
    names = mark.args[0].replace(",", " ").split() if isinstance(mark.args[0], str) else list(mark.args[0])
    is_bare = isinstance(mark.args[0], str) and len(names) == 1
    for position, row in enumerate(mark.args[1]):
        values = row.values if type(row).__name__ == "ParameterSet" else [row] if is_bare else row
        if all(given[name] is value for name, value in zip(names, values)):
            return ",".join(names), position
    return None


def _code(value: Any, names: dict[str, object]) -> str:
    """An expression for the value, in terms of the test module's names. It may be wrong, which running it shows."""
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    if kind in (list, tuple):
        items = "".join(f"{_code(item, names)}, " for item in value)
        return f"[{items}]" if kind is list else f"({items})"
    if kind is dict:
        return "{" + ", ".join(f"{_code(key, names)}: {_code(item, names)}" for key, item in value.items()) + "}"
    if isinstance(value, enum.Enum):
        return f"{_code(kind, names)}.{value.name}"
    if value is None or kind in (bool, int, float, str, bytes):
        return repr(value)
    own_name = getattr(value, "__name__", "")
    for name, known in names.items():
        if known is value:
            return name
        if inspect.ismodule(known) and name.isidentifier() and vars(known).get(own_name) is value:
            return f"{name}.{own_name}"
    return own_name or repr(value)
