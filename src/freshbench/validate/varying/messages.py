"""Tells text that is written for people from text that a program works with."""

import re
from collections.abc import Collection
from itertools import takewhile

import libcst as cst

from freshbench.validate.varying.tree import Place, Tree, last_name

_SAYS = re.compile(
    r"_|_?n?gettext|print|s?echo|fail|log|debug|info|warn(ing)?|error|critical|exception|abort|\w+(Error|Warning|Exception)"
)
_HOLDS = re.compile(r"(?i)(\w*_)?(msg|message|err(or)?|warning|reason|hint|help|detail)s?(_\w*)?|__str__")
_READS = re.compile(
    r"(start|end)swith|r?split|r?partition|replace|[lr]?strip|remove(pre|suf)fix|r?find|r?index|count|get|pop"
    r"|[gs]etattr|(full)?match|search|subn?|compile|find(all|iter)|str[fp]time"
)
_PROSE = re.compile(r"[^\W\d_]{2}\W* |\s\W*[^\W\d_]{2}")
Text = cst.SimpleString | cst.FormattedStringText


class Messages:
    def __init__(self, tree: Tree, lines: Collection[int]) -> None:
        # A variable that is raised holds a message, whatever it is called.
        self._raised = {
            _subject(node.value)
            for node, above in tree.walk(lines)
            if isinstance(node, cst.Arg) and (isinstance(above[1], cst.Raise) or last_name(above[0]) == "warn")
        }

    def __contains__(self, place: Place) -> bool:
        node, above = place
        if not isinstance(node, Text) or _is_format_spec(place):
            return False
        direct = isinstance(above[0], cst.Arg) and len(above) > 2 and isinstance(above[2], cst.Raise)
        if not (direct or _PROSE.search(node.value)):
            return False
        inner = list(takewhile(lambda one: not isinstance(one, cst.BaseSuite | cst.Module), above))
        for child, parent in zip([node, *inner], inner, strict=False):
            if _reads(child, parent):
                return False
            if self._says(child, parent, above):
                return True
        return False

    def _says(self, child: cst.CSTNode, parent: cst.CSTNode, above: tuple[cst.CSTNode, ...]) -> bool:
        match parent:
            case cst.Raise():
                return True
            case cst.Assert():
                return child is parent.msg
            case cst.Call():
                owner = next((one.name.value for one in above if isinstance(one, cst.ClassDef)), "")
                called = owner if last_name(parent) == "__init__" else last_name(parent)
                receiver = parent.func.value if isinstance(parent.func, cst.Attribute) else None
                return bool(_SAYS.fullmatch(called)) or (called == "append" and self._holds(receiver))
            case cst.Arg():
                return self._holds(parent.keyword)
            case cst.Assign():
                return any(self._holds(one.target) for one in parent.targets)
            case cst.AnnAssign() | cst.AugAssign():
                return self._holds(parent.target)
            case cst.Return():
                return self._holds(next((one.name for one in above if isinstance(one, cst.FunctionDef)), None))
        return False

    def _holds(self, name: cst.CSTNode | None) -> bool:
        found = last_name(name)
        return bool(found) and (found in self._raised or bool(_HOLDS.fullmatch(found)))


def is_read(place: Place) -> bool:
    """Whether it is text that the program compares, searches for or looks up."""
    node, above = place
    inner = list(takewhile(lambda one: not isinstance(one, cst.BaseSuite | cst.Module), above))
    return isinstance(node, Text) and any(map(_reads, [node, *inner], inner))


def _reads(child: cst.CSTNode, parent: cst.CSTNode) -> bool:
    is_searched = isinstance(parent, cst.Call) and _READS.fullmatch(last_name(parent))
    is_key = isinstance(parent, cst.DictElement) and child is parent.key
    return bool(is_searched) or is_key or isinstance(parent, cst.Comparison | cst.Index)


def _is_format_spec(place: Place) -> bool:
    return isinstance(place.above[0], cst.FormattedStringExpression) and isinstance(place.node, cst.FormattedStringText)


def _subject(value: cst.BaseExpression) -> str:
    """The `a` of `a`, of `a % b` and of `a.format(b)`."""
    if isinstance(value, cst.Call):
        return last_name(value.func.value) if isinstance(value.func, cst.Attribute) else ""
    return last_name(value.left if isinstance(value, cst.BinaryOperation) else value)
