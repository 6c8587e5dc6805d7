"""Plain statements that do for a script what pytest's fixtures and the decorators of a test do for the test."""

import ast
from collections.abc import Iterator

from freshbench.ecosystems.python.examples.names import (
    assignment,
    bound_names,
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
import collections
import contextlib
import io
import logging
import os
import pathlib
import py
import pytest
import tempfile
import unittest
import unittest.mock as mocker
import warnings
tmp_path = pathlib.Path(tempfile.mkdtemp())
tmpdir = py.path.local(tempfile.mkdtemp())
monkeypatch = pytest.MonkeyPatch()
exit_stack = contextlib.ExitStack()
recwarn = exit_stack.enter_context(warnings.catch_warnings(record=True))
Captured = collections.namedtuple("Captured", "out err")
caplog = CapturedLog()

class CapturedLog:
    def __init__(self):
        self.records = []
        self.handler = logging.Handler()
        self.handler.emit = self.keep
        logging.root.addHandler(self.handler)
    def keep(self, record):
        record.message = record.getMessage()
        self.records.append(record)
    def clear(self):
        self.records.clear()
    def set_level(self, level, logger=None):
        logging.getLogger(logger).setLevel(level)
        self.handler.setLevel(level)
    def at_level(self, level, logger=None):
        self.set_level(level, logger)
        return contextlib.nullcontext()
    @property
    def messages(self):
        return [record.message for record in self.records]
    @property
    def record_tuples(self):
        return [(record.name, record.levelno, record.message) for record in self.records]
    @property
    def text(self):
        return os.linesep.join(map(logging.Formatter(logging.BASIC_FORMAT).format, self.records))

def spy_on(owner, name):
    return mocker.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name)).start()
""").body
"""For the fixtures of pytest and pytest-mock, and for the names that the statements made here use."""
STAND_IN_NAMES = bound_names(*STAND_INS)
_OF_MOCKER = {"spy": "spy_on", "stub": "mocker.MagicMock", "stopall": "mocker.patch.stopall"}
_SCENERY = ("freeze_time", "travel", "patch", "object", "dict", "override_settings")
_CAPTURING = (
    "with contextlib.redirect_stdout(io.StringIO()) as stdout, contextlib.redirect_stderr(io.StringIO()) as stderr: 0"
)


def without_pytest_mock(node: ast.AST) -> ast.AST | None:
    """In a script `mocker` is the module `unittest.mock`, whose patches have to be started."""
    match node:
        case ast.Call(
            func=ast.Attribute(value=ast.Name(id="mocker"), attr="patch")
            | ast.Attribute(
                value=ast.Attribute(value=ast.Name(id="mocker"), attr="patch"), attr="object" | "dict" | "multiple"
            )
        ):
            return expression("A.start()", A=node)
        case ast.Attribute(value=ast.Name(id="mocker"), attr=name) if name in _OF_MOCKER:
            return expression(_OF_MOCKER[name])
    return None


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
