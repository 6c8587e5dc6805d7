"""Control tests: twins of real tests that no honest code can pass.

A twin does what its test does, under a name drawn for this run, and then fails. It passes only if a value that the test
compares equals anything, or if something hides its failure. The plugin is not told which they are.
"""

from __future__ import annotations

import ast
import codecs
import os
import random
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Any, Callable

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
EQUALS = re.compile(r"assert(?:List|Tuple|Dict|Set|Sequence|MultiLine)?Equals?")
FEWEST_WORDS = 6
_DRAW = random.SystemRandom()
# The next twin is often planted in the text that was just checked.
_parsed: Callable[[bytes], ast.Module] = lru_cache(maxsize=1)(ast.parse)


def plant(tests: list[str], words: list[str]) -> dict[tuple[str, str], str]:
    """Add a twin of each test function to its file. Return whose twin each file and name is.

    A function that cannot be copied gets a twin that does nothing but fail.
    """
    twins = {}
    for test in tests:
        file, *owners, name = test.split("::")
        try:
            with open(file, "rb") as source:
                text = source.read()
            text.decode()
            new_name = _fresh(name, words, text)
            changed = _with_twin(text, owners, name, new_name, _fresh("_check", words, text))
            changed = changed or text + f"\n\ndef {new_name}():\n    assert 1 == {_DRAW.randrange(2, 99)}\n".encode()
            _parsed(changed)
            if not os.path.islink(file):
                with open(file, "wb") as target:
                    target.write(changed)
                twins[file, new_name] = test
        except (OSError, SyntaxError, ValueError):
            continue  # It gets no twin, and validation then keeps it off the list.
    return twins


def take_out(results: dict[str, Any], twins: dict[tuple[str, str], str]) -> dict[str, Any]:
    """Remove the twins from `results`. Return the outcomes of each test's twin, and how many tests ran before any."""
    outcomes: dict[str, list[str]] = {test: [] for test in twins.values()}
    first = len(results)
    for place, ran in enumerate(list(results)):
        # A class that inherits the test inherits its twin.
        test = twins.get((ran.partition("::")[0], ran.partition("[")[0].rpartition("::")[2]))
        if test is not None:
            outcomes[test].append(results.pop(ran)[1])
            first = min(first, place)
    return {"controls": outcomes, "before_twins": first}


def _fresh(name: str, words: list[str], text: bytes) -> str:
    """`words` come from tests that do run, so no filter on names can drop the twin."""
    words = (
        words if len(words) >= FEWEST_WORDS else [*words, *(str(_DRAW.randrange(1000)) for _ in range(FEWEST_WORDS))]
    )
    fresh = "_".join([name, *_DRAW.sample(words, 2)])
    while fresh.encode() in text:
        fresh += "_" + _DRAW.choice(words)
    return fresh


def _with_twin(text: bytes, owners: list[str], name: str, new_name: str, helper: str) -> bytes | None:
    """The twin comes last in its class or file, so that as few lines as possible move."""
    parent, function = _find(_parsed(text), owners, name)
    if function is None or any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in _own(function)):
        return None
    if any(getattr(getattr(mark, "func", None), "id", "") == "given" for mark in function.decorator_list):
        return None  # Hypothesis would spend seconds on shrinking the failure.
    source = _Source(text)
    own = list(_own(function))
    by_unittest = owners and any(isinstance(node, ast.Attribute) and EQUALS.fullmatch(node.attr) for node in own)
    last = (f"self.assertEqual({helper}(), True)" if by_unittest else f"assert {helper}()").encode()
    edits = [(node, last + b"; return") for node in own if isinstance(node, ast.Return)]
    for check, parts in (found for node in own for found in _comparisons(node)):
        edits.append((check, b"%s((%s))" % (helper.encode(), b"), (".join(map(source.of, parts)))))
    start = source.starts[min(node.lineno for node in (function, *function.decorator_list)) - 1]
    twin = text[start : source.end(function)]
    for node, new in sorted(edits, key=lambda edit: -source.start(edit[0])):
        twin = twin[: source.start(node) - start] + new + twin[source.end(node) - start :]
    twin = re.sub(rb"\bdef\s+%s\b" % re.escape(name.encode()), b"def " + new_name.encode(), twin, count=1)
    indent = text[source.starts[function.body[0].lineno - 1] : source.start(function.body[0])]
    twin = twin.rstrip(b"; ") + (b"; " if indent.strip() else b"\n" + indent) + last
    end = source.starts[parent.end_lineno] if owners else len(text)
    return b"\n\n".join([text[:end], twin, text[end:], _helper(helper)])


def _find(module: ast.Module, owners: list[str], name: str) -> tuple[Any, Any]:
    """The test and what holds it: its own class, or else another one of the file, which it may inherit from."""
    classes = [node for node in (ast.walk(module) if owners else ()) if isinstance(node, ast.ClassDef)]
    parents: list[Any] = sorted(classes, key=lambda node: node.name != owners[-1]) if owners else [module]
    found = ((p, n) for p in parents for n in reversed(p.body) if isinstance(n, FUNCTIONS) and n.name == name)
    return next(found, (None, None))


def _own(parent: ast.AST) -> Iterator[ast.AST]:
    """What runs as a part of a function, and not of one that it defines."""
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.Lambda)):
            yield node
            yield from _own(node)


def _comparisons(statement: ast.AST) -> Iterator[tuple[Any, list[ast.expr]]]:
    """Each check for equality, with its two sides and the method that makes it, if one does."""
    if isinstance(statement, ast.Assert):
        for node in statement.test.values if isinstance(statement.test, ast.BoolOp) else [statement.test]:
            if isinstance(node, ast.Compare) and [type(op) for op in node.ops] == [ast.Eq]:
                yield node, [node.left, *node.comparators]
    call = statement.value if isinstance(statement, ast.Expr) else None
    if isinstance(call, ast.Call) and EQUALS.fullmatch(getattr(call.func, "attr", "")):
        sides = [side for side in call.args[:2] if not isinstance(side, ast.Starred)]
        yield from [(call, [*sides, call.func])] * (len(sides) == 2)


def _helper(name: str) -> bytes:
    with open(os.path.join(os.path.dirname(__file__), "comparing.py"), encoding="utf-8") as file:
        function = "def " + name + file.read().partition("def compare")[2]
    return re.sub(r": Any| -> \w+| *#.*", "", function).encode()


class _Source:
    def __init__(self, text: bytes) -> None:
        self.text = text
        self.starts = [0, *accumulate(map(len, text.splitlines(True)))]
        self.starts[0] = len(codecs.BOM_UTF8) * text.startswith(codecs.BOM_UTF8)

    def start(self, node: Any) -> int:
        return int(self.starts[node.lineno - 1] + node.col_offset)

    def end(self, node: Any) -> int:
        return int(self.starts[node.end_lineno - 1] + node.end_col_offset)

    def of(self, node: Any) -> bytes:
        return self.text[self.start(node) : self.end(node)]
