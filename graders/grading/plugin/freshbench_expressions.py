"""Writes a running call as an expression that repeats it, with literals and the project's public names alone.

An object of the project is written as the call that returned it. So the expression means the same under any patch that
keeps the project's behaviour, whatever that patch does to the object's fields.
"""

from __future__ import annotations

import builtins
import datetime
import decimal
import enum
import fractions
import inspect
import math
import sys
from collections.abc import Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any, Callable, NamedTuple

MAX_CHARACTERS = 20_000
MAX_TEXT = 4000
"""Of a longer input, the start and the end are kept."""
MAX_ITEMS = 2000
MAX_OBJECTS = 200_000
ITEMS_OF_A_RESULT = 10
SYMBOLS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=", "and": "&", "or": "|", "xor": "^"}
SYMBOLS.update(add="+", sub="-", mul="*", truediv="/", mod="%")
OPERATORS = {
    **{f"__{name}__": f"({{0}} {symbol} {{1}})" for name, symbol in SYMBOLS.items()},
    **{f"__{name}__": f"{name}({{0}})" for name in ("str", "repr", "len", "bool", "int", "iter", "reversed")},
    "__getitem__": "{0}[{1}]",
    "__contains__": "({1} in {0})",
    "__call__": "{0}({1})",
}
CONSTRUCTORS = ("__init__", "__new__")
_BRACKETS = {list: "[{}]", tuple: "({})", set: "set([{}])", frozenset: "frozenset([{}])"}
_LITERALS = (type(None), bool, int, float, str, bytes, range)
_DATES = (datetime.date, datetime.datetime, datetime.timedelta)
_NUMBERS: dict[Any, str] = {decimal.Decimal: "decimal", fractions.Fraction: "fractions"}


class Inexpressible(Exception):
    pass


class Expression(NamedTuple):
    text: str
    modules: frozenset[str] = frozenset()
    """Those that it needs imported."""
    reach: int = 0
    """How near the calls in it came to the change."""


class Function(NamedTuple):
    function: Any
    public: object
    """What a caller names, which may be a wrapper of `function`."""
    owner: str
    """The class that defines it, if any."""
    name: str
    form: str
    """function, method or property. A static method has its class in `public`."""


def joined(template: str, parts: list[Expression]) -> Expression:
    text = template.format(*(part.text for part in parts))
    if len(text) > MAX_CHARACTERS:
        raise Inexpressible
    modules = frozenset(module for part in parts for module in part.modules)
    return Expression(text, modules, max((part.reach for part in parts), default=0))


def listed(parts: list[Expression]) -> Expression:
    return joined(", ".join(["{}"] * len(parts)), parts)


class Expressions:
    def __init__(self, is_source: Callable[[str], bool]) -> None:
        self._is_source = is_source
        self._modules_seen = 0
        self._known: dict[int, tuple[object, Expression]] = {}
        """By id. Each object is kept alive, so that its id stays its own."""
        self._functions: dict[int, list[Function]] = {}
        """By the id of their code, which the results of one decorator share."""
        self._public_modules: set[str] = set()

    def of_call(self, frame: FrameType) -> tuple[Function, Expression]:
        """The frame must not have run yet."""
        self._find_public_names()
        values = frame.f_locals
        for found in self._functions.get(id(frame.f_code), ()):
            cells = zip(frame.f_code.co_freevars, found.function.__closure__ or ())
            if all(values.get(name, cell.cell_contents) is cell.cell_contents for name, cell in cells):
                return found, self._call(found, *_arguments(found.function, values))
        raise Inexpressible

    def remember(self, value: object, expression: Expression) -> None:
        if type(value) in (list, tuple):
            for position, item in enumerate(value[:ITEMS_OF_A_RESULT]):  # type: ignore[index]
                if type(item) not in (list, tuple):
                    self.remember(item, expression._replace(text=f"{expression.text}[{position}]"))
        elif type(value) not in (*_LITERALS, *_BRACKETS, dict) and len(self._known) < MAX_OBJECTS:
            self._known.setdefault(id(value), (value, expression))

    def _call(self, found: Function, positional: list[Any], named: dict[str, Any]) -> Expression:
        if found.form == "function":
            receiver = self.of_value(found.public)
        else:
            first, *positional = positional
            receiver = self.of_value(type(first) if found.name == "__init__" else first)
        if not all(name.isidentifier() for name in named):
            raise Inexpressible
        keywords = [joined(f"{name}={{}}", [self.of_value(value)]) for name, value in named.items()]
        if found.form == "property":
            template = f"{{0}}.{found.name}"
        elif found.name in CONSTRUCTORS or not found.owner:
            template = "{0}({1})"
        else:
            template = OPERATORS.get(found.name, f"{{0}}.{found.name}({{1}})")
        return joined(template, [receiver, listed([*map(self.of_value, positional), *keywords])])

    def of_value(self, value: Any) -> Expression:
        kind: Any = type(value)
        if kind in _LITERALS and (kind is not float or math.isfinite(value)):
            if kind in (str, bytes) and len(value) > MAX_TEXT:
                value = value[: MAX_TEXT // 2] + value[-MAX_TEXT // 2 :]
            return Expression(ascii(value))
        if kind in _BRACKETS and len(value) <= MAX_ITEMS:
            items = [self.of_value(item) for item in value]
            items = sorted(items, key=lambda item: item.text) if kind in (set, frozenset) else items
            return joined("({},)" if kind is tuple and len(items) == 1 else _BRACKETS[kind], [listed(items)])
        if kind is dict and len(value) <= MAX_ITEMS:
            pairs = [joined("{}: {}", [self.of_value(key), self.of_value(item)]) for key, item in value.items()]
            return joined("{{{}}}", [listed(pairs)])
        if id(value) in self._known:
            return self._known[id(value)][1]
        if kind in _DATES and getattr(value, "tzinfo", None) in (None, datetime.timezone.utc):
            return Expression(repr(value), frozenset(["datetime"]))
        if kind in _NUMBERS:
            return Expression(f"{_NUMBERS[kind]}.{value!r}", frozenset([_NUMBERS[kind]]))
        name = getattr(value, "__name__", "") if kind in (type, type(len)) else ""
        if name and getattr(builtins, name, None) is value:
            return Expression(name)
        raise Inexpressible

    def _find_public_names(self) -> None:
        """Packages come before their modules, so that an object gets its shortest name."""
        if self._modules_seen == len(sys.modules):
            return
        self._modules_seen = len(sys.modules)
        new = {name: module for name, module in list(sys.modules.items()) if name not in self._public_modules}
        for name in sorted(new, key=lambda name: (name.count("."), name)):
            if self._is_public_module(name, new[name]):
                self._public_modules.add(name)
                for attribute, value in list(vars(new[name]).items()):
                    if not attribute.startswith("_") and self._is_offered(value, attribute, new[name]):
                        self._add(value, attribute, Expression(f"{name}.{attribute}", frozenset([name])))

    def _is_public_module(self, name: str, module: object) -> bool:
        """A function may hide a submodule of the same name."""
        if type(module) is not ModuleType or not self._is_source(vars(module).get("__file__") or ""):
            return False
        parent, _, last = name.rpartition(".")
        is_reachable = not parent or vars(sys.modules.get(parent, sys)).get(last) is module
        return is_reachable and all(part.isidentifier() and part[0] != "_" for part in name.split("."))

    def _is_offered(self, value: Any, name: str, module: ModuleType) -> bool:
        """A module that only imports a name for its own use may do without it after a patch."""
        is_named = isinstance(value, (type, FunctionType)) or type(value).__module__ == "functools"
        home = getattr(value if is_named else type(value), "__module__", "")
        is_meant = f"{home}.".startswith(f"{module.__name__}.") or name in vars(module).get("__all__", ())
        return is_meant and self._is_source(getattr(sys.modules.get(home), "__file__", None) or "")

    def _add(self, value: Any, name: str, expression: Expression) -> None:
        if id(value) in self._known:
            return
        self._known[id(value)] = value, expression
        functions = _methods(value) if isinstance(value, type) else _functions(value, value, "", name, "function")
        for found in functions:
            self._functions.setdefault(id(found.function.__code__), []).append(found)
        for member in value if isinstance(value, enum.EnumMeta) else ():  # type: ignore[var-annotated]
            self.remember(member, expression._replace(text=f"{expression.text}.{member.name}"))


def _methods(kind: type) -> Iterator[Function]:
    for owner in kind.__mro__[:-1]:
        for name, member in vars(owner).items():
            if name.startswith("_") and name not in (*OPERATORS, *CONSTRUCTORS):
                continue
            if isinstance(member, property) or type(member).__name__ == "cached_property":
                getter = getattr(member, "fget", None) or getattr(member, "func", None)
                yield from _functions(getter, kind, owner.__name__, name, "property")
            else:
                form = "function" if isinstance(member, staticmethod) and name != "__new__" else "method"
                is_bound = isinstance(member, (staticmethod, classmethod))
                yield from _functions(member.__func__ if is_bound else member, kind, owner.__name__, name, form)


def _functions(wrapper: object, public: object, owner: str, name: str, form: str) -> Iterator[Function]:
    """The first Python function that a call of `wrapper` enters. A cache, for one, is compiled code."""
    function = getattr(wrapper, "__wrapped__", None) if type(wrapper).__module__ == "functools" else wrapper
    if type(function) is FunctionType and not function.__code__.co_flags & inspect.CO_COROUTINE:
        yield Function(function, public, owner, name, form)


def _arguments(function: FunctionType, values: Any) -> tuple[list[Any], dict[str, Any]]:
    """Those that have their default are left out, and the later ones are then named."""
    code = function.__code__
    names = iter(code.co_varnames)
    first = [next(names) for _ in range(code.co_argcount)]
    keyword_only = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = values[next(names)] if code.co_flags & inspect.CO_VARARGS else ()
    named = dict(values[next(names)]) if code.co_flags & inspect.CO_VARKEYWORDS else {}
    defaults = {**dict(zip(first[::-1], (function.__defaults__ or ())[::-1])), **(function.__kwdefaults__ or {})}
    given = [name for name in (*first, *keyword_only) if name not in defaults or values[name] is not defaults[name]]
    by_position = first if rest else [name for name, other in zip(first, given) if name == other]
    named.update((name, values[name]) for name in given if name not in by_position)
    return [*(values[name] for name in by_position), *rest], named
