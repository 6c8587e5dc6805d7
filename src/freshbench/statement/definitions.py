"""The names that a module defines."""

import ast
import copy
from collections.abc import Iterator
from itertools import takewhile
from typing import Literal, NamedTuple

from freshbench.statement.syntax import Function, last_name, strings

Kind = Literal["function", "class", "value", "import", "export"]
_LONGEST_DEFAULT = 30
_RECORDS = {"dataclass", "define", "frozen", "mutable", "NamedTuple", "TypedDict", "BaseModel", "Struct"}


class Definition(NamedTuple):
    owner: str
    """The class that holds it; empty at the top of a module."""
    name: str
    kind: Kind
    node: ast.AST
    inherits: bool = False
    """Whether its class has a base."""

    @property
    def function(self) -> Function | None:
        """What a call of it runs."""
        if isinstance(self.node, ast.ClassDef):
            own = next((n for n in self.node.body if isinstance(n, Function) and n.name == "__init__"), None)
            return own or _generated(self.node)
        return self.node if isinstance(self.node, Function) and self.kind == "function" else None

    @property
    def parameters(self) -> list[str]:
        arguments = self._arguments()
        return [one.arg for one in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]

    @property
    def positions(self) -> float:
        """How many arguments it takes without a keyword."""
        arguments = self._arguments()
        return float("inf") if arguments.vararg else len(arguments.posonlyargs) + len(arguments.args)

    @property
    def signature(self) -> str:
        """Without annotations, which are the solver's to choose."""
        return f"({ast.unparse(self._arguments())})" if self.function else ""

    def _arguments(self) -> ast.arguments:
        if (function := self.function) is None:
            return ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
        arguments = copy.deepcopy(function.args)
        static = "staticmethod" in map(last_name, function.decorator_list)
        if (self.owner or self.kind == "class") and not static:
            del (arguments.posonlyargs or arguments.args)[:1]
        for node in ast.walk(arguments):
            if isinstance(node, ast.arg):
                node.annotation = None
        arguments.defaults = [_short(default) for default in arguments.defaults]
        arguments.kw_defaults = [default and _short(default) for default in arguments.kw_defaults]
        return arguments


def _generated(record: ast.ClassDef) -> Function | None:
    """The `__init__` that a dataclass, or its like, gets from its fields."""
    marks = [mark.func if isinstance(mark, ast.Call) else mark for mark in (*record.decorator_list, *record.bases)]
    if _RECORDS.isdisjoint(map(last_name, marks)):
        return None
    fields = [n for n in record.body if isinstance(n, ast.AnnAssign) and "ClassVar" not in ast.unparse(n.annotation)]
    optional = [field.value for field in reversed(list(takewhile(lambda field: field.value, reversed(fields))))]
    function = ast.parse("def __init__(self): ...").body[0]
    assert isinstance(function, ast.FunctionDef)
    function.args.args += [ast.arg(last_name(field.target)) for field in fields]
    function.args.defaults = [ast.Constant(...) if isinstance(one, ast.Call) else one for one in optional if one]
    return function


def _short(default: ast.expr) -> ast.expr:
    text = ast.unparse(default)
    return default if len(text) <= _LONGEST_DEFAULT and not text.startswith("_") else ast.Constant(...)


def definitions(tree: ast.Module) -> dict[tuple[str, str, str], Definition]:
    """By owner, name and role."""
    found: dict[tuple[str, str, str], Definition] = {}
    for one in _defined(tree, None):
        key = one.owner, one.name, one.kind if one.kind in ("import", "export") else "own"
        if key not in found or (one.kind != "value" and _rank(one) >= _rank(found[key])):
            found[key] = one
    return found


def _rank(one: Definition) -> tuple[bool, int]:
    """An overload yields to the real function. Of the variants for several Pythons, the fullest counts."""
    marks = one.function.decorator_list if one.function else []
    return "overload" not in map(last_name, marks), len(one.parameters)


def _defined(parent: ast.AST, owner: ast.ClassDef | None) -> Iterator[Definition]:
    def made(name: str, kind: Kind, node: ast.AST) -> Definition:
        return Definition(owner.name if owner else "", name, kind, node, bool(owner and owner.bases))

    for node in ast.iter_child_nodes(parent):
        if isinstance(node, Function):
            is_property = any(last_name(mark).endswith(("property", "setter")) for mark in node.decorator_list)
            yield made(node.name, "value" if is_property else "function", node)
            for part in ast.walk(node) if owner else ():
                if isinstance(part, ast.Attribute) and isinstance(part.ctx, ast.Store):
                    yield from [made(part.attr, "value", part)] * (last_name(part.value) in ("self", "cls"))
        elif isinstance(node, ast.ClassDef):
            yield made(node.name, "class", node)
            yield from _defined(node, node)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (made(alias.asname or alias.name.partition(".")[0], "import", node) for alias in node.names)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            for name in (n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)):
                if name in ("__all__", "__slots__"):
                    yield from (made(text, "value" if owner else "export", node) for text in strings(node))
                else:
                    yield made(name, "value", node)
        elif isinstance(node, ast.stmt | ast.ExceptHandler):
            yield from _defined(node, owner)
