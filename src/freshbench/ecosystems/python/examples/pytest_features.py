"""Plain statements that do for a script what pytest's fixtures and the decorators of a test do for the test."""

import ast
from collections.abc import Iterator

from freshbench.ecosystems.python.examples.names import (
    assignment,
    changed,
    code,
    expression,
    free_names,
    parameter_names,
    rewritten,
    walk_scope,
)
from freshbench.ecosystems.python.interface_syntax import Function, last_name

STAND_INS = ast.parse("""
import collections, contextlib, io, pathlib, pytest, tempfile, unittest
tmp_path = pathlib.Path(tempfile.mkdtemp())
monkeypatch = pytest.MonkeyPatch()
exit_stack = contextlib.ExitStack()
Captured = collections.namedtuple("Captured", "out err")
""").body
"""For the fixtures of pytest, and for the names that the statements made here use."""
_SCENERY = ("freeze_time", "travel", "patch", "object", "dict", "override_settings")
_CAPTURING = (
    "with contextlib.redirect_stdout(io.StringIO()) as stdout, contextlib.redirect_stderr(io.StringIO()) as stderr: 0"
)


def with_captured_output(body: list[ast.stmt]) -> list[ast.stmt]:
    """What runs before each `capsys.readouterr()` goes into a block that captures its output."""
    done: list[ast.stmt] = []
    waiting: list[ast.stmt] = []
    for statement in body:
        if "capsys" in free_names(statement):
            if waiting:
                done.append(changed(code(_CAPTURING), body=waiting))
            done.append(rewritten(statement, _captured))
            waiting = []
        elif isinstance(statement, ast.Assert) and not waiting:
            done.append(statement)
        else:
            waiting.append(statement)
    return done + waiting


def _captured(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(id="capsys"), attr="readouterr")):
            return expression("Captured(stdout.getvalue(), stderr.getvalue())")
        case ast.Attribute(value=ast.Call(func=ast.Name(id="Captured")), attr="out" | "err"):
            return expression(f"std{node.attr}.getvalue()")
    return None


def within_decorators(test: Function) -> list[ast.stmt]:
    """A decorator that sets the scene for a test can also be entered. Each `patch` gives the test an argument."""
    calls = [call for call in test.decorator_list if isinstance(call, ast.Call) and last_name(call.func) in _SCENERY]
    names = iter(parameter_names(test.args))
    items = []
    for call in reversed(calls):
        is_given = len(call.args) == {"patch": 1, "object": 2}.get(last_name(call.func))
        name = next(names, None) if is_given and all(keyword.arg != "new" for keyword in call.keywords) else None
        items.append(ast.withitem(call, ast.Name(name, ast.Store()) if name else None))
    return [ast.With(items[::-1], test.body, lineno=0)] if items else test.body


def up_to_yield(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """A fixture's set-up, with `return` for its `yield`. The context managers around that stay entered."""
    for step in body:
        if not any(isinstance(node, ast.Yield) for node in walk_scope([step])):
            yield step
            continue
        match step:
            case ast.Expr(value=ast.Yield(value=value)):
                yield ast.Return(value)
            case ast.With():
                for item in step.items:
                    entered = expression("exit_stack.enter_context(A)", A=item.context_expr)
                    yield assignment(item.optional_vars, entered) if item.optional_vars else ast.Expr(entered)
                yield from up_to_yield(step.body)
            case ast.Try():
                yield from up_to_yield(step.body)
        return
