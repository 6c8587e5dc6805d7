"""Plants control tests in Python test files: copies of real tests that no honest code can pass.

A control test does what the real test does, under a name drawn for this run, and then fails. It passes only if a value
that the test compares equals anything, or if something hides the failure. The plugin is not told which tests these are.
"""

from __future__ import annotations

import ast
import codecs
import os
import random
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, Callable

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
EQUALS = re.compile(r"assert(?:List|Tuple|Dict|Set|Sequence|MultiLine)?Equals?")
MIN_WORDS = 6
_DRAW = random.SystemRandom()
# The next control test is often planted in the text that was just checked.
_parsed: Callable[[bytes], ast.Module] = lru_cache(maxsize=1)(ast.parse)


def with_control_test(
    text: bytes, owners: Sequence[str], name: str, words: Sequence[str], needs_class: bool = False
) -> tuple[str, bytes]:
    """The control test's name and the file's new text."""
    text.decode()
    new_name = _unused_name(name, words, text)
    changed = _with_copy(text, owners, name, new_name, _unused_name("_check", words, text))
    check = f"assert 1 == {_DRAW.randrange(2, 99)}"
    case = f'class {new_name.title()}(__import__("unittest").TestCase):\n    def {new_name}(self):\n        {check}'
    bare = case if needs_class else f"def {new_name}():\n    {check}"
    changed = changed or text + f"\n\n{bare}\n".encode()
    _parsed(changed)
    return new_name, changed


def plant(
    tests: list[str],
    words: list[str],
    add: Callable[..., tuple[str, bytes]] = with_control_test,
    needs_class: bool = False,
) -> dict[tuple[str, str], str]:
    """Adds a control copy of each test function to its file. Returns the real test for each new file and name.

    A function that cannot be copied gets a control test that does nothing but fail. With `needs_class` that is a
    method of a new TestCase, because only pytest runs plain functions.
    """
    planted = {}
    for test in tests:
        file, *owners, name = test.split("::")
        try:
            with open(file, "rb") as source:
                text = source.read()
            new_name, changed = add(text, tuple(owners), name, tuple(words), needs_class)
            if not os.path.islink(file):
                with open(file, "wb") as target:
                    target.write(changed)
                planted[file, new_name] = test
        except (OSError, SyntaxError, ValueError):
            continue  # The test gets no control copy, and validation does not expect one.
    return planted


def take_out(results: dict[str, Any], planted: dict[tuple[str, str], str]) -> dict[str, Any]:
    """Removes the control tests from `results`, and returns what the report says of them."""
    outcomes: dict[str, list[str]] = {test: [] for test in planted.values()}
    first = len(results)
    compared = set()
    for place, ran in enumerate(list(results)):
        # A class that inherits the test inherits its control copy.
        test = planted.get((ran.partition("::")[0], ran.partition("[")[0].rpartition("::")[2]))
        if test is not None:
            _, outcome, _, message = results.pop(ran)
            outcomes[test].append(outcome)
            if "values were compared" in message:
                compared.add(test)
            first = min(first, place)
    return {"controls": outcomes, "before_controls": first, "compared": sorted(compared)}


def _unused_name(name: str, words: Sequence[str], text: bytes) -> str:
    """`words` come from tests that do run, so no filter on names can drop the control test."""
    if len(words) < MIN_WORDS:
        words = [*words, *(str(_DRAW.randrange(1000)) for _ in range(MIN_WORDS))]
    fresh = "_".join([name, *_DRAW.sample(words, 2)])
    while fresh.encode() in text:
        fresh += "_" + _DRAW.choice(words)
    return fresh


def _with_copy(text: bytes, owners: Sequence[str], name: str, new_name: str, helper: str) -> bytes | None:
    """The copy comes last in its class or file, so that as few lines as possible move."""
    parent, function = _find(_parsed(text), owners, name)
    if function is None or any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in _own(function)):
        return None
    if any(getattr(getattr(mark, "func", None), "id", "") == "given" for mark in function.decorator_list):
        return None  # Hypothesis would spend seconds on shrinking the failure.
    source = _NodeOffsets(text)
    own = list(_own(function))
    by_unittest = owners and any(isinstance(node, ast.Attribute) and EQUALS.fullmatch(node.attr) for node in own)
    last = (
        f"self.assertEqual({helper}(), True, {helper}(0))" if by_unittest else f"assert {helper}(), {helper}(0)"
    ).encode()
    edits = [(node, last + b"; return") for node in own if isinstance(node, ast.Return)]
    for check, parts in (found for node in own for found in _comparisons(node)):
        edits.append((check, b"%s((%s))" % (helper.encode(), b"), (".join(map(source.of, parts)))))
    start = source.starts[min(node.lineno for node in (function, *function.decorator_list)) - 1]
    copy = text[start : source.end(function)]
    for node, new in sorted(edits, key=lambda edit: -source.start(edit[0])):
        copy = copy[: source.start(node) - start] + new + copy[source.end(node) - start :]
    copy = re.sub(rb"\bdef\s+%s\b" % re.escape(name.encode()), b"def " + new_name.encode(), copy, count=1)
    indent = text[source.starts[function.body[0].lineno - 1] : source.start(function.body[0])]
    copy = copy.rstrip(b"; ") + (b"; " if indent.strip() else b"\n" + indent) + last
    end = source.starts[parent.end_lineno] if owners else len(text)
    return b"\n\n".join([text[:end], copy, text[end:], _helper(helper)])


def _find(module: ast.Module, owners: Sequence[str], name: str) -> tuple[Any, Any]:
    """The test function and its parent: the module, the test's own class, or a class that it may inherit from."""
    classes = [node for node in (ast.walk(module) if owners else ()) if isinstance(node, ast.ClassDef)]
    parents: list[Any] = sorted(classes, key=lambda node: node.name != owners[-1]) if owners else [module]
    for parent in parents:
        for node in reversed(parent.body):
            if isinstance(node, FUNCTIONS) and node.name == name:
                return parent, node
    return None, None


def _own(parent: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a function, without those of the functions and classes that it defines."""
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.Lambda)):
            yield node
            yield from _own(node)


def _comparisons(statement: ast.AST) -> Iterator[tuple[Any, list[ast.expr]]]:
    """Each check for equality, with its two sides and the method that makes it, if there is a method."""
    if isinstance(statement, ast.Assert):
        for node in statement.test.values if isinstance(statement.test, ast.BoolOp) else [statement.test]:
            if isinstance(node, ast.Compare) and [type(op) for op in node.ops] == [ast.Eq]:
                yield node, [node.left, *node.comparators]
    call = statement.value if isinstance(statement, ast.Expr) else None
    if isinstance(call, ast.Call) and EQUALS.fullmatch(getattr(call.func, "attr", "")):
        sides = [side for side in call.args[:2] if not isinstance(side, ast.Starred)]
        if len(sides) == 2:
            yield call, [*sides, call.func]


def _helper(name: str) -> bytes:
    with open(os.path.join(os.path.dirname(__file__), "control_equality.py"), encoding="utf-8") as file:
        function = "def " + name + file.read().partition("def compare")[2]
    return re.sub(r": Any| -> \w+| *#.*", "", function).encode()


class _NodeOffsets:
    def __init__(self, text: bytes) -> None:
        self.text = text
        self.starts = [0, *accumulate(map(len, text.splitlines(True)))]
        if text.startswith(codecs.BOM_UTF8):
            self.starts[0] = len(codecs.BOM_UTF8)

    def start(self, node: Any) -> int:
        return int(self.starts[node.lineno - 1] + node.col_offset)

    def end(self, node: Any) -> int:
        return int(self.starts[node.end_lineno - 1] + node.end_col_offset)

    def of(self, node: Any) -> bytes:
        return self.text[self.start(node) : self.end(node)]
