"""Finds the functions that a fix changes, and whether it changes anything else in their module."""

import ast
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from freshbench.ecosystems.python.project import parse_python

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_WHOLE_FILE = 0, 2**31


def changed_functions(source: bytes, lines: Collection[int] | None) -> list[tuple[int, int]]:
    """The first and last line of each outermost function that holds one of the lines. None stands for all lines."""
    module = parse_python(source)
    if module is None:
        return [_WHOLE_FILE]
    spans = [
        (min(node.lineno for node in (function, *function.decorator_list)), function.end_lineno or 0)
        for function in _outermost_functions(module)
    ]
    # Where the last lines of a function are removed, the change lies on the line after it.
    return [(first, last) for first, last in spans if lines is None or any(first <= n <= last + 1 for n in lines)]


def _outermost_functions(parent: ast.AST) -> Iterator[_Function]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, _Function):
            yield node
        elif not isinstance(node, ast.expr):
            yield from _outermost_functions(node)


def changes_only_functions(before: bytes, after: bytes) -> bool:
    """New and removed global names do not count, although an unchanged function may use one."""
    old_tree, new_tree = parse_python(before), parse_python(after)
    if old_tree is None or new_tree is None:
        return False
    try:
        old, new = _Outline(old_tree), _Outline(new_tree)
    except (RecursionError, ValueError):  # A very long expression or number cannot be dumped.
        return False
    new_or_gone = (old.names ^ new.names) - {""}
    old_rest, new_rest = ([step for step in side.steps if step.binds not in new_or_gone] for side in (old, new))
    # The callers of a method that is gone may now get an inherited one.
    return old.functions <= new.functions and old_rest == new_rest


class _Step(NamedTuple):
    """Something that happens when the module is imported."""

    code: str
    binds: str = ""
    """Set if it only binds this global name, which matters only to code that uses the name."""


class _Outline:
    def __init__(self, module: ast.Module) -> None:
        self.functions: set[str] = set()
        self.steps: list[_Step] = []
        self._add(module.body, "")
        self.names = {step.binds for step in self.steps}

    def _add(self, body: Sequence[ast.stmt], prefix: str) -> None:
        for node in body:
            if isinstance(node, _Function):
                self.functions.add(prefix + node.name)
                calls = [call for call in ast.walk(node.args) if isinstance(call, ast.Call)]
                self._note(prefix + node.name, [*node.decorator_list, *calls])
            elif isinstance(node, ast.ClassDef):
                self.steps.append(_Step(f"class {prefix}{node.name}"))
                self._note(prefix + node.name, [*node.decorator_list, *node.bases, *node.keywords])
                self._add(node.body, f"{prefix}{node.name}.")
            elif isinstance(node, ast.If):
                self._note(f"{prefix}if", [node.test])
                self._add(node.body, prefix)
                self.steps.append(_Step(f"{prefix}else"))
                self._add(node.orelse, prefix)
                self.steps.append(_Step(f"{prefix}end"))
            elif isinstance(node, ast.Import | ast.ImportFrom) and not prefix:
                origin = "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    name = alias.asname or alias.name
                    is_special = name == "*" or origin == "__future__"
                    self.steps.append(_Step(f"{origin} {alias.name} {name}", "" if is_special else name))
            elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                self.steps.append(_Step(prefix + ast.dump(node), "" if prefix else _assigned_name(node)))

    def _note(self, owner: str, parts: Sequence[ast.AST]) -> None:
        self.steps += (_Step(f"{owner} {ast.dump(part)}") for part in parts)


def _assigned_name(node: ast.stmt) -> str:
    """Python itself reads names such as `__all__`."""
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return "" if name.startswith("__") else name
    return ""
