"""Parses the Python files of a change, even if their syntax is newer than ours, and lists what they define."""

import ast
import copy
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, cast

from freshbench.ecosystems.interface import ChangeTrees, FileVersions

Function = ast.FunctionDef | ast.AsyncFunctionDef
_MOST_REPAIRS = 200
_NEWER_SYNTAX = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"^([ \t]*(?:async def|def|class|type) \w+)\[(?:[^\[\]\n]|\[[^\[\]\n]*\])*\]", r"\1"),
        (r"^([ \t]*)type (\w+ =)", r"\1\2"),
        (r"^([ \t]*except\*? )([\w.]+(?:, [\w.]+)+):", r"\1(\2):"),
        (r"^([ \t]*)lazy (?=import |from )", r"\1"),
    )
]
Kind = Literal["function", "class", "value", "import", "export"]
_LONGEST_DEFAULT = 30
_RECORDS = {"dataclass", "define", "frozen", "mutable", "NamedTuple", "TypedDict", "BaseModel", "Struct"}


class ParsedModule(NamedTuple):
    tree: ast.Module
    unparsed: frozenset[int] = frozenset()
    """The numbers of lines that could not be parsed, and are not in the tree."""


@dataclass(frozen=True)
class ParsedFile(FileVersions):
    """A changed file with its syntax trees. The trees are empty for a file in another language."""

    @property
    def is_python(self) -> bool:
        return self.path.endswith((".py", ".pyi"))

    @cached_property
    def old(self) -> ParsedModule:
        return parse(self.before if self.is_python else "")

    @cached_property
    def new(self) -> ParsedModule:
        return parse(self.after if self.is_python else "")

    @cached_property
    def added_by_number(self) -> dict[int, str]:
        added = set(self.added)
        return {number: line for number, line in enumerate(self.after.split("\n"), 1) if line in added and line.strip()}

    @cached_property
    def added_code(self) -> list[str]:
        """The added lines without comments and docstrings."""
        docstrings = (node for node in ast.walk(self.new.tree) if isinstance(node, ast.Expr) and is_docstring(node))
        prose = {number for node in docstrings for number in range(node.lineno, (node.end_lineno or 0) + 1)}
        code = {line for number, line in self.added_by_number.items() if number not in prose}
        lines = (re.sub(r"(?:^|\s)#(?:\s.*|$)", "", line).strip() for line in self.added if line in code)
        return [line for line in lines if line]

    @property
    def added_logic(self) -> list[str]:
        """The added code without the continuation lines of signatures."""
        functions = (node for node in ast.walk(self.new.tree) if isinstance(node, Function))
        heads = {number for node in functions for number in range(node.lineno + 1, node.body[0].lineno)}
        signature = {line.strip() for number, line in self.added_by_number.items() if number in heads}
        return [line for line in self.added_code if line not in signature]

    @property
    def adds_unparsed_code(self) -> bool:
        old = set(self.before.split("\n"))
        return any(number in self.new.unparsed and line not in old for number, line in self.added_by_number.items())


class PythonChange:
    def __init__(self, trees: ChangeTrees) -> None:
        self.trees = trees
        self.source = [ParsedFile(**vars(file)) for file in trees.source]
        self.tests = [ParsedFile(**vars(file)) for file in trees.tests]

    def file(self, path: str) -> ParsedFile:
        return ParsedFile(**vars(self.trees.file(path)))

    def module_name(self, path: str) -> str:
        """The name by which a file is imported."""
        *folders, name = re.sub(r"\.pyi?$", "", path).split("/")
        start = 1 if folders[:1] in (["src"], ["lib"]) else 0
        for depth in range(len(folders)):
            if "/".join([*folders[: depth + 1], "__init__.py"]) in self.trees.fix_entries:
                start = depth
                break
        return ".".join([*folders[start:], name]).removesuffix(".__init__")

    def project_modules(self) -> set[str]:
        """Every name that a module or package of the project may have."""
        is_test = self.trees.layout.is_test
        paths = (path for path in self.trees.fix_entries if path.endswith(".py") and not is_test(path))
        names = {part for path in paths for part in path.removesuffix(".py").split("/")}
        return (names - sys.stdlib_module_names) | {self.module_name(file.path) for file in self.source}


def parse(source: str) -> ParsedModule:
    """A statement that cannot be parsed is left out, so that the rest of its file can still be read."""
    lines = source.replace("\r\n", "\n").removeprefix("\ufeff").split("\n")
    unparsed: set[int] = set()
    for attempt in range(_MOST_REPAIRS):
        try:
            with warnings.catch_warnings(action="ignore"):
                return ParsedModule(ast.parse("\n".join(lines)), frozenset(unparsed))
        except SyntaxError as error:
            if attempt == 0:
                text = "\n".join(lines)
                for pattern, replacement in _NEWER_SYNTAX:
                    text = pattern.sub(replacement, text)
                lines = text.split("\n")
            elif not _blank_out(lines, min(error.lineno or 1, len(lines)) - 1, unparsed):
                break
        except (ValueError, RecursionError, MemoryError):
            break
    return ParsedModule(ast.Module([], []), frozenset(range(1, len(lines) + 1)))


def _blank_out(lines: list[str], place: int, unparsed: set[int]) -> bool:
    """Replaces the function around a line, or else its top-level statement, with `pass`. Returns False if stuck."""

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
    before = len(unparsed)
    lines[start:end] = [" " * depth + "pass", *[""] * (end - start - 1)]
    unparsed.update(range(start + 1, end + 1))
    return len(unparsed) > before


def strings(node: ast.AST) -> Iterator[str]:
    """The string literals under a node, except docstrings. A field of an f-string is written `{name}` or `{}`."""
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.JoinedStr):
            yield "".join(map(_f_string_part, node.values))
            pending += [part.value for part in node.values if isinstance(part, ast.FormattedValue)]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            yield node.value if isinstance(node.value, str) else node.value.decode(errors="replace")
        elif not is_docstring(node):
            pending += reversed(list(ast.iter_child_nodes(node)))


def _f_string_part(node: ast.expr) -> str:
    if isinstance(node, ast.FormattedValue):
        conversion = "!r" if node.conversion == ord("r") else ""
        return "{" + last_name(node.value).strip("_") + conversion + "}"
    return str(node.value) if isinstance(node, ast.Constant) else ""


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def dotted(node: ast.AST) -> str | None:
    """`a.b.c` for a chain of attributes on a name."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return f"{owner}.{node.attr}" if owner else None
    return node.id if isinstance(node, ast.Name) else None


def last_name(node: ast.AST) -> str:
    """`c` for `a.b.c` or `c`, and "" for any other node."""
    if isinstance(node, ast.Name):
        return node.id
    return node.attr if isinstance(node, ast.Attribute) else ""


def assigned_names(node: ast.AST) -> list[str]:
    return [part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]


class Definition(NamedTuple):
    owner: str
    """The class that holds the definition; empty at the top of a module."""
    name: str
    kind: Kind
    node: ast.AST
    inherits: bool = False
    """Whether its class has a base."""

    @property
    def function(self) -> Function | None:
        """The function that runs when the definition is called."""
        if isinstance(self.node, ast.ClassDef):
            methods = (node for node in self.node.body if isinstance(node, Function))
            return next((method for method in methods if method.name == "__init__"), None) or _generated_init(self.node)
        return self.node if isinstance(self.node, Function) and self.kind == "function" else None

    @property
    def parameters(self) -> list[str]:
        arguments = self._arguments()
        return [argument.arg for argument in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]

    @property
    def positions(self) -> float:
        """How many arguments it takes without a keyword."""
        arguments = self._arguments()
        return float("inf") if arguments.vararg else len(arguments.posonlyargs) + len(arguments.args)

    @property
    def signature(self) -> str:
        """Leaves out annotations, which the solver may choose."""
        return f"({ast.unparse(self._arguments())})" if self.function else ""

    def _arguments(self) -> ast.arguments:
        function = self.function
        if function is None:
            return ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
        arguments = copy.deepcopy(function.args)
        static = "staticmethod" in map(last_name, function.decorator_list)
        if (self.owner or self.kind == "class") and not static:
            del (arguments.posonlyargs or arguments.args)[:1]
        for node in ast.walk(arguments):
            if isinstance(node, ast.arg):
                node.annotation = None
        arguments.defaults = [_shortened(default) for default in arguments.defaults]
        arguments.kw_defaults = [_shortened(default) if default else None for default in arguments.kw_defaults]
        return arguments


def _generated_init(record: ast.ClassDef) -> Function | None:
    """The `__init__` that a dataclass, or a similar record class, gets from its fields."""
    marks = [mark.func if isinstance(mark, ast.Call) else mark for mark in (*record.decorator_list, *record.bases)]
    if _RECORDS.isdisjoint(map(last_name, marks)):
        return None
    function = cast(ast.FunctionDef, ast.parse("def __init__(self): ...").body[0])
    for field in record.body:
        if isinstance(field, ast.AnnAssign) and "ClassVar" not in ast.unparse(field.annotation):
            function.args.args.append(ast.arg(last_name(field.target)))
            if field.value is None:  # Only the last parameters can have defaults.
                function.args.defaults.clear()
            else:
                function.args.defaults.append(ast.Constant(...) if isinstance(field.value, ast.Call) else field.value)
    return function


def _shortened(default: ast.expr) -> ast.expr:
    text = ast.unparse(default)
    return default if len(text) <= _LONGEST_DEFAULT and not text.startswith("_") else ast.Constant(...)


def definitions(tree: ast.Module) -> dict[tuple[str, str, str], Definition]:
    """What a module defines, by owner, name and role. The role is "own", "import" or "export"."""
    found: dict[tuple[str, str, str], Definition] = {}
    for definition in _defined(tree, None):
        key = definition.owner, definition.name, definition.kind if definition.kind in ("import", "export") else "own"
        if key not in found or (definition.kind != "value" and _rank(definition) >= _rank(found[key])):
            found[key] = definition
    return found


def _rank(definition: Definition) -> tuple[bool, int]:
    """The real function outranks an overload. Among variants for several Pythons, the most parameters win."""
    marks = definition.function.decorator_list if definition.function else []
    return "overload" not in map(last_name, marks), len(definition.parameters)


def _defined(parent: ast.AST, owner: ast.ClassDef | None) -> Iterator[Definition]:
    def made(name: str, kind: Kind, node: ast.AST) -> Definition:
        return Definition(owner.name if owner else "", name, kind, node, bool(owner and owner.bases))

    for node in ast.iter_child_nodes(parent):
        if isinstance(node, Function):
            is_property = any(last_name(mark).endswith(("property", "setter")) for mark in node.decorator_list)
            yield made(node.name, "value" if is_property else "function", node)
            for part in ast.walk(node) if owner else ():
                match part:
                    case ast.Attribute(ctx=ast.Store()) if last_name(part.value) in ("self", "cls"):
                        yield made(part.attr, "value", part)
        elif isinstance(node, ast.ClassDef):
            yield made(node.name, "class", node)
            yield from _defined(node, node)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (made(alias.asname or alias.name.partition(".")[0], "import", node) for alias in node.names)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            for name in assigned_names(node):
                if name in ("__all__", "__slots__"):
                    yield from (made(text, "value" if owner else "export", node) for text in strings(node))
                else:
                    yield made(name, "value", node)
        elif isinstance(node, ast.stmt | ast.ExceptHandler):
            yield from _defined(node, owner)
