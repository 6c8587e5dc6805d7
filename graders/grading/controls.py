"""Control tests: twins of real tests that no honest code can pass.

A twin does what its test does, under a name drawn for this run, and then fails. It passes only if a value that the test
compares equals a text that nobody has seen, or if something hides its failure. The plugin is not told which they are.
"""

from __future__ import annotations

import ast
import codecs
import os
import random
import re
from collections.abc import Iterator
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
EQUALS = re.compile(r"assert(?:(?:List|Tuple|Dict|Set|Sequence|MultiLine|Count)?Equal)s?")
WORDS = ("again", "basic", "both", "default", "empty", "extra", "mixed", "nested", "other", "plain", "simple", "twice")
_DRAW = random.SystemRandom()


def plant(tests: list[str]) -> dict[tuple[str, str], str]:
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
            new_name = _fresh_name(name, text)
            changed = _with_twin(text, owners, name, new_name)
            if changed is None:
                changed = b"%s\n\ndef %s():\n    assert %s == %s\n" % (text, new_name.encode(), _nonce(), _nonce())
            ast.parse(changed)
            if not os.path.islink(file):
                with open(file, "wb") as target:
                    target.write(changed)
                twins[file, new_name] = test
        except (OSError, SyntaxError, ValueError):
            continue  # It gets no twin, and validation then keeps it off the list.
    return twins


def take_out(report: dict[str, Any], twins: dict[tuple[str, str], str]) -> dict[str, list[str]]:
    """Remove the twins' results from a report, and return the outcomes of each test's twin."""
    outcomes: dict[str, list[str]] = {test: [] for test in twins.values()}
    for ran in list(report["results"]):
        # A class that inherits the test inherits its twin.
        test = twins.get((ran.partition("::")[0], ran.partition("[")[0].rpartition("::")[2]))
        if test is not None:
            outcomes[test].append(report["results"].pop(ran)[1])
    return outcomes


def _fresh_name(name: str, text: bytes) -> str:
    """Made of words that the file's other tests use."""
    used = {word.decode() for found in re.findall(rb"def test_?(\w+)", text) for word in found.split(b"_") if word}
    words = sorted({*used, *WORDS})
    fresh = "_".join([name, *_DRAW.sample(words, 2)])
    while fresh.encode() in text:
        fresh += "_" + _DRAW.choice(words)
    return fresh


def _with_twin(text: bytes, owners: list[str], name: str, new_name: str) -> bytes | None:
    """The twin comes last in its class or file, so that as few lines as possible move."""
    parent: Any = ast.parse(text)
    for owner in owners:
        parent = next((n for n in reversed(parent.body) if isinstance(n, ast.ClassDef) and n.name == owner), None)
        if parent is None:
            return None
    function: Any = next((n for n in reversed(parent.body) if isinstance(n, FUNCTIONS) and n.name == name), None)
    if function is None or any(isinstance(n, (ast.Return, ast.Yield, ast.YieldFrom)) for n in _own(function)):
        return None
    if any(getattr(getattr(mark, "func", None), "id", "") == "given" for mark in function.decorator_list):
        return None  # Hypothesis would spend seconds on shrinking the failure.
    bom = codecs.BOM_UTF8 if text.startswith(codecs.BOM_UTF8) else b""
    lines = text[len(bom) :].splitlines(True)
    body = function.body[0]
    indent = lines[body.lineno - 1][: body.col_offset]
    if indent.strip():  # The body is on the line of the definition.
        return None
    copy = list(lines)
    for node in sorted(_own(function), key=lambda node: -getattr(node, "lineno", 0)):
        _trap(node, lines, copy)
    copy[function.lineno - 1] = re.sub(rb"def\s+\w+", b"def " + new_name.encode(), copy[function.lineno - 1], count=1)
    first = min(node.lineno for node in (function, *function.decorator_list))
    uses_unittest = any(isinstance(n, ast.Attribute) and EQUALS.fullmatch(n.attr) for n in _own(function))
    last = b"self.assertEqual(%s, %s)" if owners and uses_unittest else b"assert %s == %s"
    twin = [b"\n\n", *copy[first - 1 : function.end_lineno], b"\n", indent, last % (_nonce(), _nonce()), b"\n"]
    end = parent.end_lineno if owners else len(lines)
    return b"".join([bom, *lines[:end], *twin, *lines[end:]])


def _own(parent: ast.AST) -> Iterator[ast.AST]:
    """What runs as a part of a function, and not of one that it defines."""
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.Lambda)):
            yield node
            yield from _own(node)


def _trap(node: Any, lines: list[bytes], copy: list[bytes]) -> None:
    """Turn a check for equality into a way out of the twin, open only to a value that equals anything."""
    sides = _compared(node)
    if not sides or lines[node.lineno - 1][: node.col_offset].strip():
        return
    if lines[node.end_lineno - 1][node.end_col_offset :].strip()[:1] not in (b"", b"#"):
        return
    actual, expected = sorted(sides, key=lambda side: _spoilt(side) is not None)
    spoilt = _spoilt(expected)
    if spoilt is None:
        test = b"%s in ((%s), (%s))" % (_nonce(), _source(actual, lines), _source(expected, lines))
    elif _spoilt(actual) is None:
        test = b"((%s) == %s) is True" % (_source(actual, lines), spoilt)
    else:
        return
    indent = lines[node.lineno - 1][: node.col_offset]
    copy[node.lineno - 1 : node.end_lineno] = [b""] * (node.end_lineno - node.lineno + 1)
    copy[node.lineno - 1] = b"%sif %s: return\n" % (indent, test)


def _compared(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Assert) and isinstance(node.test, ast.Compare):
        is_equality = len(node.test.ops) == 1 and isinstance(node.test.ops[0], ast.Eq)
        return [node.test.left, *node.test.comparators] if is_equality else []
    call = node.value if isinstance(node, ast.Expr) else None
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and EQUALS.fullmatch(call.func.attr):
        return call.args[:2] if len(call.args) > 1 else []
    return []


def _spoilt(node: ast.AST) -> bytes | None:
    """A literal with its shape kept and each value replaced. None for what is no literal."""
    if isinstance(node, (ast.List, ast.Tuple)) and node.elts:
        items = b"".join((_spoilt(item) or _nonce()) + b", " for item in node.elts)
        return (b"[%s]" if isinstance(node, ast.List) else b"(%s)") % items
    if isinstance(node, ast.Dict) and node.keys and all(isinstance(key, ast.Constant) for key in node.keys):
        keys = (ascii(key.value).encode() for key in node.keys if isinstance(key, ast.Constant))
        pairs = (b"%s: %s" % (key, _spoilt(value) or _nonce()) for key, value in zip(keys, node.values))
        return b"{%s}" % b", ".join(pairs)
    return _nonce() if isinstance(node, (ast.Constant, ast.JoinedStr, ast.List, ast.Tuple, ast.Dict, ast.Set)) else None


def _source(node: Any, lines: list[bytes]) -> bytes:
    part = lines[node.lineno - 1 : node.end_lineno]
    part[-1] = part[-1][: node.end_col_offset]
    return b"".join(part)[node.col_offset :]


def _nonce() -> bytes:
    return b'"%s"' % "".join(_DRAW.choices("abcdefghijklmnopqrstuvwxyz", k=_DRAW.randint(9, 14))).encode()
