"""Finds the name that an author could have written by mistake in place of another, such as `end` for `start`."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

import libcst as cst

from freshbench.ecosystems.python.variants.syntax_tree import NodeInTree, PythonTree

_OPPOSITES = {
    frozenset(pair.split("/"))
    for pair in re.findall(
        r"\S+",
        "start/end start/stop begin/end first/last min/max minimum/maximum low/high lo/hi lower/upper left/right"
        " top/bottom width/height row/col row/column rows/cols rows/columns x/y i/j old/new prev/next previous/next"
        " before/after head/tail keys/values src/dst src/dest source/target parent/child inner/outer"
        " prefix/suffix open/close opening/closing read/write encode/decode in/out input/output stdout/stderr"
        " include/exclude lhs/rhs 1/2",
    )
}
_STRING_METHODS = ("lstrip/rstrip", "ljust/rjust", "partition/rpartition", "removeprefix/removesuffix")
_MIRRORED = {name: other for pair in _STRING_METHODS for name, other in (pair.split("/"), pair.split("/")[::-1])}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_USE = re.compile(r"\(\)|\(|\[|\.\w+|")
"""What follows a name: a call without or with arguments, an index, an attribute, or none of these."""
_BINDS = (cst.AssignTarget, cst.AnnAssign, cst.AugAssign, cst.For, cst.CompFor, cst.NamedExpr, cst.Del)
_GROUPS = (cst.Tuple, cst.List, cst.Element, cst.StarredElement)


def sibling(tree: PythonTree, place: NodeInTree) -> str | None:
    """A name that exists at this place, is used in the same way, and is easily confused with the one that is read."""
    node, above = place
    if not isinstance(node, cst.Name):
        return None
    parent = above[0]
    if isinstance(parent, cst.Attribute) and node is parent.attr:
        if not _is_read(parent, above[1:]):
            return None
        if node.value in _MIRRORED:
            return _MIRRORED[node.value]
        prefix, code = f"{tree.code(parent.value)}.", _code_with_same_receiver(tree, parent, above)
        names = set(re.findall(rf"{re.escape(prefix)}(\w+)", code))
    elif _is_read(node, above):
        local, shared = names_in_scope(place)
        functions = [outer for outer in above if isinstance(outer, cst.FunctionDef)]
        prefix, code = "", tree.code(functions[-1]) if functions and node.value in local else tree.text
        names = next((scope for scope in (local, shared) if node.value in scope), set())
    else:
        return None
    use = _USE.findall(tree.text, end := tree.span(node)[1], end + 200)[0]
    table = next((tree.code(outer) for outer in above[:3] if isinstance(outer, cst.Tuple | cst.List | cst.Set)), "")

    def fits(name: str) -> bool:
        own, other = (rf"(?<![\w.]){re.escape(prefix + found)}\b" for found in (node.value, name))
        is_alias = re.search(rf"(?m)({own} = {other}|{other} = {own})\s*$", code)
        return use in re.findall(f"{other}({_USE.pattern})", code) and not is_alias and not re.search(other, table)

    likeness = {name: _likeness(node.value, name) for name in sorted(names)}
    return max((name for name in likeness if likeness[name] and fits(name)), key=likeness.__getitem__, default=None)


def names_in_scope(place: NodeInTree) -> tuple[set[str], set[str]]:
    """The local names and the module's names that are certain to be bound before this place."""
    local: set[str] = set()
    shared: set[str] = set()
    path = (place.node, *place.above)
    for (child, node), parent in zip(pairwise(path), (*path[2:], None), strict=True):
        match node:
            case cst.FunctionDef() | cst.Lambda() if child is node.body:
                local.update(_bound(node.params))
            case cst.For() if child is node.body:
                local.update(_bound(node.target))
            case cst.ListComp() | cst.SetComp() | cst.DictComp() | cst.GeneratorExp() if child is not node.for_in:
                local.update(_bound(node.for_in.target))
            case cst.IndentedBlock() | cst.Module() if not isinstance(parent, cst.ClassDef):
                earlier = node.body[: node.body.index(child)] if child in node.body else ()
                (local if parent else shared).update(name for statement in earlier for name in _bound(statement))
    return local, shared


def _bound(node: cst.CSTNode) -> Iterator[str]:
    """The names that a statement, a target or a list of parameters always binds."""
    parts: list[cst.CSTNode] = []
    match node:
        case cst.Name():
            yield node.value
        case cst.FunctionDef() | cst.ClassDef() | cst.Param():
            parts = [node.name]
        case cst.ImportAlias():
            parts = [node.asname.name if node.asname else node.name]
        case cst.Assign():
            parts = [assigned.target for assigned in node.targets]
        case cst.AnnAssign() if node.value:
            parts = [node.target]
        case cst.Import() | cst.ImportFrom() if not isinstance(node.names, cst.ImportStar):
            parts = [*node.names]
        case cst.SimpleStatementLine() | cst.Parameters():
            parts = [*node.children]
        case cst.Tuple() | cst.List():
            parts = [element.value for element in node.elements]
    for part in parts:
        yield from _bound(part)


def _is_read(node: cst.CSTNode, above: tuple[cst.CSTNode, ...]) -> bool:
    """False for a target, a keyword, a name that is being defined, and the bases of a class."""
    if any(isinstance(a, cst.Arg) and isinstance(b, cst.ClassDef) for a, b in pairwise(above)):
        return False
    groups = list(takewhile(lambda outer: isinstance(outer, _GROUPS), above))
    outermost, parent = (node, *groups)[-1], above[len(groups)]
    if isinstance(parent, _BINDS):
        return outermost is not parent.target
    if isinstance(parent, cst.Arg | cst.Param):
        return outermost is (parent.value if isinstance(parent, cst.Arg) else parent.default)
    return not isinstance(parent, cst.FunctionDef | cst.ClassDef | cst.AsName | cst.NameItem | cst.MatchPattern)


def _code_with_same_receiver(tree: PythonTree, attribute: cst.Attribute, above: tuple[cst.CSTNode, ...]) -> str:
    """The class for `self`, and else the function. While an object is being set up, only the lines before count."""
    scopes = [node for node in above if isinstance(node, cst.FunctionDef | cst.ClassDef)]
    if not scopes or isinstance(scopes[0], cst.ClassDef) or scopes[0].name.value.endswith("init__"):
        return tree.text[tree.span(scopes[0])[0] if scopes else 0 : tree.offset(tree.lines(attribute)[0])]
    classes = [scope for scope in scopes if isinstance(scope, cst.ClassDef)]
    return tree.code(classes[0] if classes and tree.code(attribute.value) in ("self", "cls") else scopes[0])


def _likeness(name: str, other: str) -> float:
    """0 unless the names differ in one word, and either those words are opposites or the rest is most of the name."""
    words, others = _WORD.findall(name), _WORD.findall(other)
    if len(words) != len(others) or _style(name) != _style(other) or name.endswith("__"):
        return 0
    differing = [{a.lower(), b.lower()} for a, b in zip(words, others, strict=True) if a.lower() != b.lower()]
    if len(differing) != 1 or differing[0] == {"get", "set"}:
        return 0
    if differing[0] in _OPPOSITES:
        return 1
    shared = sum(len(a) for a, b in zip(words, others, strict=True) if a == b)
    share = shared / (shared + max(map(len, differing[0])))
    # Other numbers are mostly versions, and the tests run on only one.
    return share if share > 0.5 and not any(map(str.isdigit, differing[0])) else 0


def _style(name: str) -> tuple[bool, ...]:
    return name.startswith("_"), name.isupper(), name.islower()
