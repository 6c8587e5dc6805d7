"""Tells strings that are messages for people from strings that the program works with."""

import re
from collections.abc import Collection
from itertools import takewhile

import libcst as cst

from freshbench.ecosystems.python.variants.syntax_tree import NodeInTree, PythonTree, last_name

_SHOWS_MESSAGE = re.compile(
    r"_|_?n?gettext|print|s?echo|fail|log|debug|info|warn(ing)?|error|critical|exception|abort|\w+(Error|Warning|Exception)"
)
_HOLDS_MESSAGE = re.compile(r"(?i)(\w*_)?(msg|message|err(or)?|warning|reason|hint|help|detail)s?(_\w*)?|__str__")
_READS_STRING = re.compile(
    r"(start|end)swith|r?split|r?partition|replace|[lr]?strip|remove(pre|suf)fix|r?find|r?index|count|get|pop"
    r"|[gs]etattr|(full)?match|search|subn?|compile|find(all|iter)|str[fp]time"
)
_PROSE = re.compile(r"[^\W\d_]{2}\W* |\s\W*[^\W\d_]{2}")
_STRING = cst.SimpleString | cst.FormattedStringText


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
