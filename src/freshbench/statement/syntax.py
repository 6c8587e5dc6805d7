"""Reading Python that may be newer than our own interpreter, without running it."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
_MOST_REPAIRS = 200
_NEWER = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"^([ \t]*(?:async def|def|class|type) \w+)\[(?:[^\[\]\n]|\[[^\[\]\n]*\])*\]", r"\1"),
        (r"^([ \t]*)type (\w+ =)", r"\1\2"),
        (r"^([ \t]*except\*? )([\w.]+(?:, [\w.]+)+):", r"\1(\2):"),
        (r"^([ \t]*)lazy (?=import |from )", r"\1"),
    )
]
_PLACEHOLDER = re.compile(r"\{[^{}\s]*\}|%(?:\(\w+\))?[-#0+.\d]*[sdrfgx]")


class Module(NamedTuple):
    tree: ast.Module
    unread: frozenset[int] = frozenset()
    """The numbers of lines that could not be parsed, and are not in the tree."""


def parse(source: str) -> Module:
    """A statement that cannot be parsed is left out, so that the rest of its file can still be read."""
    lines = source.replace("\r\n", "\n").removeprefix("\ufeff").split("\n")
    unread: set[int] = set()
    for attempt in range(_MOST_REPAIRS):
        try:
            with warnings.catch_warnings(action="ignore"):
                return Module(ast.parse("\n".join(lines)), frozenset(unread))
        except SyntaxError as error:
            if attempt == 0:
                text = "\n".join(lines)
                for pattern, replacement in _NEWER:
                    text = pattern.sub(replacement, text)
                lines = text.split("\n")
            elif not _leave_out(lines, min(error.lineno or 1, len(lines)) - 1, unread):
                break
        except (ValueError, RecursionError, MemoryError):
            break
    return Module(ast.Module([], []), frozenset(range(1, len(lines) + 1)))


def _leave_out(lines: list[str], place: int, unread: set[int]) -> bool:
    """Replace the function around a line, or else its top-level statement, with `pass`."""

    def indent(number: int) -> int:
        line = lines[number]
        return 999 if not line.strip() or line.lstrip()[0] in ")]}#" else len(line) - len(line.lstrip())

    start = place
    while start and indent(start) and not lines[start].lstrip().startswith(("def ", "async def ")):
        start = next((above for above in range(start - 1, -1, -1) if indent(above) < indent(start)), 0)
    depth = indent(start)
    end = next((below for below in range(place + 1, len(lines)) if indent(below) <= depth), len(lines))
    while start and indent(start - 1) == depth and lines[start - 1].lstrip().startswith("@"):
        start -= 1
    before = len(unread)
    lines[start:end] = [" " * depth + "pass", *[""] * (end - start - 1)]
    unread.update(range(start + 1, end + 1))
    return len(unread) > before


def strings(node: ast.AST) -> Iterator[str]:
    """Its string literals but the docstrings. What is formatted into an f-string reads `{name}` or `{}`."""
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.JoinedStr):
            yield "".join(str(part.value) if isinstance(part, ast.Constant) else _field(part) for part in node.values)
            pending += [part.value for part in node.values if isinstance(part, ast.FormattedValue)]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            yield node.value if isinstance(node.value, str) else node.value.decode(errors="replace")
        elif not is_docstring(node):
            pending += reversed(list(ast.iter_child_nodes(node)))


def _field(node: ast.expr) -> str:
    assert isinstance(node, ast.FormattedValue)
    return "{" + last_name(node.value).strip("_") + "!r" * (node.conversion == ord("r")) + "}"


def pieces_of(text: str) -> list[str]:
    """What stands around its placeholders."""
    return _PLACEHOLDER.split(text)


def fixed_parts(text: str) -> list[str]:
    """What stays the same whatever is formatted into it."""
    return [part.strip() for part in pieces_of(text) if re.search(r"\w", part)]


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def dotted(node: ast.AST) -> str | None:
    """`a.b.c` for a chain of attributes on a name."""
    if isinstance(node, ast.Name):
        return node.id
    owner = dotted(node.value) if isinstance(node, ast.Attribute) else None
    return f"{owner}.{node.attr}" if owner and isinstance(node, ast.Attribute) else None


def last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
