"""Which names a piece of Python code binds and uses, and how to build and rewrite such code."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from freshbench.ecosystems.python.interface_syntax import Function

Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
N = TypeVar("N", bound=ast.AST)


def walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Like `ast.walk`, in the order of the source, and without the insides of nested scopes."""
    for node in nodes:
        yield node
        if not isinstance(node, Definition | ast.Lambda | _Comprehension):
            yield from walk_scope(ast.iter_child_nodes(node))


def bound_names(*nodes: ast.AST) -> set[str]:
    names = set()
    for node in walk_scope(nodes):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, Definition | ast.ExceptHandler) and node.name:
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return names


def free_names(*nodes: ast.AST) -> set[str]:
    """The names that these nodes use before they bind them."""
    free: set[str] = set()
    known: set[str] = set()
    for node in nodes:
        free |= _used_by(node) - known
        if isinstance(node, ast.stmt | ast.withitem):
            known |= bound_names(node)
    return free


def _used_by(node: ast.AST) -> set[str]:
    match node:
        case ast.Name():
            return set() if isinstance(node.ctx, ast.Store) else {node.id}
        case ast.AugAssign(target=ast.Name(id=name)):
            return {name} | _used_by(node.value)
        case ast.For() | ast.AsyncFor():
            return _used_by(node.iter) | (free_names(*node.body, *node.orelse) - bound_names(node.target))
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
            body = node.body if isinstance(node.body, list) else [node.body]
            header = [child for child in ast.iter_child_nodes(node) if child not in body]
            return free_names(*header) | (free_names(*body) - set(parameter_names(node.args)))
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            first, *others = node.generators
            results = (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.comprehension))
            targets = bound_names(*(loop.target for loop in node.generators))
            return _used_by(first.iter) | (free_names(*results, *first.ifs, *others) - targets)
        case ast.If() | ast.Try():
            return set().union(*map(_used_by, ast.iter_child_nodes(node)))
    return free_names(*ast.iter_child_nodes(node))


def parameter_names(arguments: ast.arguments) -> list[str]:
    every = (*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg)
    return [argument.arg for argument in every if argument]


def rewritten(node: N, replacement: Callable[[Any], ast.AST | None]) -> N:
    """The tree after `replacement` has had each node, innermost first. It returns None to keep the node.

    The given tree stays as it is, and shares its unchanged parts with the new one.
    """

    def visit(old: ast.AST) -> Any:
        fields: dict[str, object] = {}
        for field, value in ast.iter_fields(old):
            if isinstance(value, list):
                items = [visit(item) if isinstance(item, ast.AST) else item for item in value]
                if items != value:
                    fields[field] = items
            elif isinstance(value, ast.AST) and value._fields and (child := visit(value)) is not value:
                fields[field] = child
        new = changed(old, **fields) if fields else old
        return replacement(new) or new

    result: N = visit(node)
    return result


def changed(node: N, **fields: object) -> N:
    """A shallow copy with other fields."""
    new = type(node).__new__(type(node))
    vars(new).update(vars(node), **fields)
    return new


def substituted(node: N, values: Mapping[str, ast.AST]) -> N:
    """Puts each value in place of its name. A value that is itself a name also renames what binds it."""

    def replacement(part: ast.AST) -> ast.AST | None:
        name = getattr(part, "id", None) or (part.name if isinstance(part, Definition) else "")
        value = values.get(name)
        if isinstance(value, ast.Name):
            return changed(part, **{"id" if isinstance(part, ast.Name) else "name": value.id})
        return value if isinstance(getattr(part, "ctx", None), ast.Load) else None

    return rewritten(node, replacement)


def code(template: str, **values: ast.AST) -> ast.stmt:
    """One statement, with the values in place of the template's names."""
    return substituted(ast.parse(template).body[0], values)


def expression(template: str, **values: ast.AST) -> ast.expr:
    return substituted(ast.parse(template, mode="eval").body, values)


def assignment(target: ast.expr | str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(target, ast.Store()) if isinstance(target, str) else target], value, lineno=0)


def assigned_value(statement: ast.AST, name: str) -> ast.expr | None:
    match statement:
        case ast.Assign(targets=[ast.Name(id=target)]) | ast.AnnAssign(target=ast.Name(id=target)) if target == name:
            return statement.value
    return None


def text_of(statements: Sequence[ast.stmt]) -> str:
    return ast.unparse(ast.Module(list(statements), []))
