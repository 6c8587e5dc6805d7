"""Recognises assertions, and writes those of unittest as plain `assert` statements and `with` blocks."""

import ast
import re

from freshbench.ecosystems.python.examples.names import code, expression, walk_scope
from freshbench.ecosystems.python.interface_syntax import last_name

_CONDITIONS = {
    **{f"assert{kind}Equal": "A == B" for kind in ("", "List", "Tuple", "Dict", "Set", "MultiLine")},
    "assertSequenceEqual": "list(A) == list(B)",
    "assertNotEqual": "A != B",
    "assertIs": "A is B",
    "assertIsNot": "A is not B",
    "assertIsNone": "A is None",
    "assertIsNotNone": "A is not None",
    "assertTrue": "A",
    "assertFalse": "not A",
    "assertIn": "A in B",
    "assertNotIn": "A not in B",
    "assertIsInstance": "isinstance(A, B)",
    "assertNotIsInstance": "not isinstance(A, B)",
    "assertLess": "A < B",
    "assertLessEqual": "A <= B",
    "assertGreater": "A > B",
    "assertGreaterEqual": "A >= B",
}
_RAISES = {"raises": 1, "assertRaises": 1, "assertRaisesRegex": 2}
"""Each function that expects an error, with the number of its own arguments."""
_EXPECTS = re.compile(r"raises|warns|deprecated_call|Raises\w+|assert\w+")


def plain(statement: ast.stmt) -> ast.stmt:
    match statement:
        case ast.Expr(value=ast.Call(func=function, args=[first, *rest]) as call):
            name = last_name(function)
            if name in _CONDITIONS and (rest or "B" not in _CONDITIONS[name]):
                return ast.Assert(expression(_CONDITIONS[name], A=first, B=[*rest, first][0]))
            if len(call.args) > _RAISES.get(name, len(call.args)):
                own, (called, *arguments) = call.args[: _RAISES[name]], call.args[_RAISES[name] :]
                expecting, calling = ast.Call(function, own, []), ast.Call(called, arguments, call.keywords)
                return code("with A: B", A=expecting, B=calling)
    return statement


def is_assertion(statement: ast.AST) -> bool:
    match statement:
        case ast.With(items=[ast.withitem(context_expr=ast.Call(func=function)), *_]):
            return _EXPECTS.fullmatch(last_name(function)) is not None
        case ast.Expr(value=ast.Call(func=function)):
            return last_name(function).startswith("assert")
    return isinstance(statement, ast.Assert)


def has_assertion(statements: list[ast.stmt]) -> bool:
    return any(map(is_assertion, walk_scope(statements)))


def expected_error(statement: ast.stmt) -> str | None:
    """For a block that only expects an error: the name of that error's class, or "" if it has no single name."""
    match statement:
        case ast.With(items=[ast.withitem(context_expr=ast.Call(func=function, args=[error, *_]))]):
            return last_name(error) if last_name(function) in _RAISES else None
    return None
