"""Finds out whether a fix changes nothing but functions. A test that enters none of them cannot notice such a fix."""

import ast
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from freshbench.ecosystems.python.project import parse_python


class _Statement(NamedTuple):
    """Something that runs when the module is imported."""

    code: str
    private_to: str = ""
    """Set if all that it does is to bind this global name, which only code that uses the name can notice."""


def changed_functions(before: bytes, after: bytes) -> list[str] | None:
    """The qualified names of the new and edited functions. None if the module differs in any other way."""
    old_tree, new_tree = parse_python(before), parse_python(after)
    if old_tree is None or new_tree is None:
        return None
    old, new = _Outline(old_tree), _Outline(new_tree)
    # The callers of a method that is gone may now get an inherited one.
    if old.functions.keys() - new.functions.keys():
        return None
    on_one_side = (old.names ^ new.names) - {""}
    old_rest, new_rest = (
        [item for item in side.statements if item.private_to not in on_one_side] for side in (old, new)
    )
    if old_rest != new_rest:
        return None
    return sorted(name for name, code in new.functions.items() if old.functions.get(name) != code)


class _Outline:
    def __init__(self, module: ast.Module) -> None:
        self.functions: dict[str, list[str]] = defaultdict(list)
        self.statements: list[_Statement] = []
        self._add(module.body, "")
        self.names = {statement.private_to for statement in self.statements}

    def _add(self, body: Sequence[ast.stmt], prefix: str) -> None:
        for node in body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                self.functions[prefix + node.name].append(ast.dump(node))
                self._note(prefix + node.name, node.decorator_list)
                self._note(prefix + node.name, [call for call in ast.walk(node.args) if isinstance(call, ast.Call)])
            elif isinstance(node, ast.ClassDef):
                self.statements.append(_Statement(f"class {prefix}{node.name}"))
                self._note(prefix + node.name, [*node.decorator_list, *node.bases, *node.keywords])
                self._add(node.body, f"{prefix}{node.name}.")
            elif isinstance(node, ast.If):
                self._note(f"{prefix}if", [node.test])
                self._add(node.body, prefix)
                self.statements.append(_Statement(f"{prefix}else"))
                self._add(node.orelse, prefix)
                self.statements.append(_Statement(f"{prefix}end"))
            elif isinstance(node, ast.Import | ast.ImportFrom) and not prefix:
                origin = "." * node.level + (node.module or "") if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    name = alias.asname or alias.name
                    is_special = name == "*" or origin == "__future__"
                    self.statements.append(_Statement(f"{origin} {alias.name} {name}", "" if is_special else name))
            elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                self.statements.append(_Statement(prefix + ast.dump(node), "" if prefix else _assigned_name(node)))

    def _note(self, owner: str, parts: Sequence[ast.AST]) -> None:
        self.statements += (_Statement(f"{owner} {ast.dump(part)}") for part in parts)


def _assigned_name(node: ast.stmt) -> str:
    """Python itself reads names such as `__all__`."""
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return "" if name.startswith("__") else name
    return ""
