"""Parses a Python file with libcst, locates its nodes in the text, and tells which strings are messages for people."""

import re
from collections.abc import Collection, Iterator
from itertools import accumulate, takewhile
from typing import NamedTuple

import libcst as cst
from libcst.metadata import CodePosition, MetadataWrapper, PositionProvider

from freshbench.ecosystems.rewording import NOT_UTF8

BOM = "\ufeff"
_NOT_CODE = (cst.Annotation, cst.TypeAlias, cst.TypeParameters, cst.EmptyLine, cst.TrailingWhitespace)
_SHOWS_MESSAGE = re.compile(
    r"_|_?n?gettext|print|s?echo|fail|log|debug|info|warn(ing)?|error|critical|exception|abort|\w+(Error|Warning|Exception)"
)
_HOLDS_MESSAGE = re.compile(r"(?i)(\w*_)?(msg|message|err(or)?|warning|reason|hint|help|detail)s?(_\w*)?|__str__")
_READS_STRING = re.compile(
    r"(start|end)swith|r?split|r?partition|replace|[lr]?strip|remove(pre|suf)fix|r?find|r?index|count|get|pop"
    r"|[gs]etattr|(full)?match|search|subn?|compile|find(all|iter)|str[fp]time"
)
_PROSE = re.compile(r"[^\W\d_]{2}\W* |\s\W*[^\W\d_]{2}")
_COMMA = re.compile(r"(?:[\s\\]|#.*\n)*,[ \t]*")
_STRING = cst.SimpleString | cst.FormattedStringText


class NodeInTree(NamedTuple):
    node: cst.CSTNode
    above: tuple[cst.CSTNode, ...]
    """The ancestors of the node, nearest first."""


def last_name(node: cst.CSTNode | None) -> str:
    """The `b` of `a.b`, of `a.b(c)` and of `b`."""
    node = node.func if isinstance(node, cst.Call) else node
    node = node.attr if isinstance(node, cst.Attribute) else node
    return node.value if isinstance(node, cst.Name) else ""


def is_docstring(node: cst.CSTNode) -> bool:
    small = node.body[0] if isinstance(node, cst.SimpleStatementLine) and node.body else node
    return isinstance(small, cst.Expr) and isinstance(small.value, cst.BaseString | cst.Ellipsis)


class PythonTree:
    def __init__(self, text: str, module: cst.Module) -> None:
        self.text = text
        self.module = module
        self._ranges = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
        self._starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        if text.startswith(BOM):
            self._starts[0] = len(BOM)
        # libcst counts columns in its own print-out, which loses some blanks: a form feed, or the space in `A :`.
        rows = zip(_readable(text).split("\n"), module.code.split("\n"), strict=False)
        self._shifted = {number: pair for number, pair in enumerate(rows, 1) if pair[0].rstrip() != pair[1].rstrip()}

    @classmethod
    def of(cls, text: str) -> "PythonTree | None":
        """None for text that does not parse, or whose lines git and Python would count differently."""
        if re.search(r"\r(?!\n)", text):
            return None
        module = module_of(text)
        try:
            return None if module is None else cls(text, module)
        except RecursionError:
            return None

    def lines(self, node: cst.CSTNode) -> range:
        first = node.decorators[0] if isinstance(node, cst.FunctionDef | cst.ClassDef) and node.decorators else node
        return range(self._ranges[first].start.line, self._ranges[node].end.line + 1)

    def span(self, node: cst.CSTNode) -> tuple[int, int]:
        """The offsets of the node in the text, without its own parentheses."""
        found = self._ranges[node]
        return self._at(found.start, is_end=False), self._at(found.end, is_end=True)

    def span_with_comma(self, node: cst.CSTNode) -> tuple[int, int]:
        start, end = self.span(node)
        comma = _COMMA.match(self.text, end)
        return start, comma.end() if comma else end

    def _at(self, position: CodePosition, *, is_end: bool) -> int:
        column = position.column
        if position.line in self._shifted:
            real, printed = self._shifted[position.line]
            marks = [found.start() for found in re.finditer(r"\S", real)]
            passed = len("".join(printed[:column].split()))
            column = [-1, *marks][passed] + 1 if is_end else [*marks, len(real)][passed]
        return self.offset(position.line) + column

    def offset(self, line: int) -> int:
        return self._starts[line - 1]

    def code(self, node: cst.CSTNode) -> str:
        return self.text[slice(*self.span(node))]

    def enclosed_code(self, node: cst.BaseExpression) -> str:
        """The code of the node, in parentheses if it has any."""
        return f"({self.code(node)})" if node.lpar else self.code(node)

    def indent(self, statement: cst.CSTNode) -> str:
        head = self.text[self.offset(self.lines(statement)[0]) : self.span(statement)[1]]
        return head[: len(head) - len(head.lstrip())]

    def walk(self, lines: Collection[int]) -> Iterator[NodeInTree]:
        """The nodes that touch these lines and can affect behaviour, parents first."""
        stack = [NodeInTree(self.module, ())]
        while stack:
            node, above = stack.pop()
            yield NodeInTree(node, above)
            for child in reversed(node.children):
                # Blanks that are never printed, as in a `case` without a guard, have no position.
                if child not in self._ranges or _is_inert(child, node):
                    continue
                if any(line in lines for line in self._outer_lines(child)):
                    stack.append(NodeInTree(child, (node, *above)))

    def _outer_lines(self, node: cst.CSTNode) -> range:
        """The position of a block leaves out the decorators of its first statement."""
        lines = self.lines(node)
        return range(self.lines(node.body[0])[0], lines.stop) if isinstance(node, cst.IndentedBlock) else lines


def module_of(text: str) -> cst.Module | None:
    """libcst knows the syntax of every Python version."""
    try:
        return cst.parse_module(_readable(text))
    except (cst.ParserSyntaxError, SyntaxError, ValueError, RecursionError):
        return None


def _readable(text: str) -> str:
    """A letter stands for each byte that is not UTF-8, so that columns stay as they are."""
    return NOT_UTF8.sub("\u00aa", text.removeprefix(BOM))


def _is_inert(node: cst.CSTNode, parent: cst.CSTNode) -> bool:
    if isinstance(parent, cst.If) and last_name(parent.test) == "TYPE_CHECKING" and node is parent.body:
        return True
    if isinstance(node, cst.SimpleStatementLine):
        return all(map(is_docstring, node.body))
    if isinstance(node, cst.If):
        return last_name(node.test) == "TYPE_CHECKING" and node.orelse is None
    if isinstance(node, cst.FunctionDef):
        return any(last_name(mark.decorator) == "overload" for mark in node.decorators)
    return isinstance(node, _NOT_CODE) or is_docstring(node)


class MessageStrings:
    """`place in messages` says whether a string on these lines is a message."""

    def __init__(self, tree: PythonTree, lines: Collection[int]) -> None:
        # A variable that is raised holds a message, whatever it is called.
        self._raised = {
            _subject(node.value)
            for node, above in tree.walk(lines)
            if isinstance(node, cst.Arg) and (isinstance(above[1], cst.Raise) or last_name(above[0]) == "warn")
        }

    def __contains__(self, place: NodeInTree) -> bool:
        node, above = place
        if not isinstance(node, _STRING) or _is_format_spec(place):
            return False
        direct = isinstance(above[0], cst.Arg) and len(above) > 2 and isinstance(above[2], cst.Raise)
        if not (direct or _PROSE.search(node.value)):
            return False
        inner = _within_statement(above)
        for child, parent in zip([node, *inner], inner, strict=False):
            if _reads(child, parent):
                return False
            if self._shows(child, parent, above):
                return True
        return False

    def _shows(self, child: cst.CSTNode, parent: cst.CSTNode, above: tuple[cst.CSTNode, ...]) -> bool:
        match parent:
            case cst.Raise():
                return True
            case cst.Assert():
                return child is parent.msg
            case cst.Call():
                owner = next((outer.name.value for outer in above if isinstance(outer, cst.ClassDef)), "")
                called = owner if last_name(parent) == "__init__" else last_name(parent)
                receiver = parent.func.value if isinstance(parent.func, cst.Attribute) else None
                return bool(_SHOWS_MESSAGE.fullmatch(called)) or (called == "append" and self._holds(receiver))
            case cst.Arg():
                return self._holds(parent.keyword)
            case cst.Assign():
                return any(self._holds(assigned.target) for assigned in parent.targets)
            case cst.AnnAssign() | cst.AugAssign():
                return self._holds(parent.target)
            case cst.Return():
                return self._holds(next((outer.name for outer in above if isinstance(outer, cst.FunctionDef)), None))
        return False

    def _holds(self, name: cst.CSTNode | None) -> bool:
        found = last_name(name)
        return bool(found) and (found in self._raised or bool(_HOLDS_MESSAGE.fullmatch(found)))


def is_read(place: NodeInTree) -> bool:
    """Whether the node is a string that the program compares, searches for or looks up."""
    node, above = place
    inner = _within_statement(above)
    return isinstance(node, _STRING) and any(map(_reads, [node, *inner], inner))


def _within_statement(above: tuple[cst.CSTNode, ...]) -> list[cst.CSTNode]:
    return list(takewhile(lambda node: not isinstance(node, cst.BaseSuite | cst.Module), above))


def _reads(child: cst.CSTNode, parent: cst.CSTNode) -> bool:
    is_searched = isinstance(parent, cst.Call) and _READS_STRING.fullmatch(last_name(parent))
    is_key = isinstance(parent, cst.DictElement) and child is parent.key
    return bool(is_searched) or is_key or isinstance(parent, cst.Comparison | cst.Index)


def _is_format_spec(place: NodeInTree) -> bool:
    return isinstance(place.above[0], cst.FormattedStringExpression) and isinstance(place.node, cst.FormattedStringText)


def _subject(value: cst.BaseExpression) -> str:
    """The `a` of `a`, of `a % b` and of `a.format(b)`."""
    if isinstance(value, cst.Call):
        return last_name(value.func.value) if isinstance(value.func, cst.Attribute) else ""
    return last_name(value.left if isinstance(value, cst.BinaryOperation) else value)
