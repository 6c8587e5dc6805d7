"""Makes the mutants that resemble real mistakes: a sibling name, a dropped guard, and a site that is left unfixed."""

import builtins
import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import TypeVar

import libcst as cst

from freshbench.ecosystems.python.variants.siblings import names_in_scope, sibling
from freshbench.ecosystems.python.variants.syntax_tree import NodeInTree, PythonTree, last_name
from freshbench.ecosystems.variants import ChangedFile, LineEdit, Splice, spliced

_Site = TypeVar("_Site")
_MAX_PAIRED_LINES = 60
"""Pairing the old lines of an edit with the new ones takes quadratic time, and a longer edit is a rewrite."""
_TOKEN = re.compile(r"\w+|\S")
_ALWAYS_DEFINED = {*keyword.kwlist, *dir(builtins), *dir(str), *dir(list), *dir(dict)}
_TAKES_CHOICES = ("isinstance", "issubclass", "startswith", "endswith", "set", "frozenset")
_PLATFORM = re.compile(r"TYPE_CHECKING|version_info|sys\.platform|os\.name|\b(PY_?\d|PYPY|WIN)")
"""The tests run on one platform, where such a condition is constant."""
_LITERALS = (cst.BaseString, cst.BaseNumber, cst.List, cst.Tuple, cst.Set, cst.Dict)


def mistakes(file: ChangedFile, tree: PythonTree, places: Sequence[NodeInTree]) -> Iterator[tuple[int, str, Splice]]:
    """Each mistake in these places, with its line and its kind."""
    for place in places:
        node = place.node
        if name := sibling(tree, place):
            yield tree.lines(node)[0], "sibling name", Splice(*tree.span(node), name)
        if isinstance(node, cst.BooleanOperation) and not _PLATFORM.search(tree.code(node)):
            for dropped, kept in _droppable_operands(tree, node):
                if _is_added(file, tree, dropped):
                    yield tree.lines(dropped)[0], "guard left out", Splice(*tree.span(node), tree.enclosed_code(kept))
        if isinstance(node, cst.Tuple | cst.List | cst.Set | cst.Dict) and _is_table(place):
            for item in _some(_added_items(file, tree, node.elements)):
                yield tree.lines(item)[0], "item left out", _without_item(tree, node, item)
    leaves = {tree.lines(at.node)[0]: at for at in places if isinstance(at.node, cst.Name | cst.SimpleString)}
    for edit in file.edits:
        for sites in _similar_edits(file, edit, leaves):
            for line, old in _some(sites):
                start = tree.offset(line)
                splice = Splice(start, start + len(tree.text[start : tree.offset(line + 1)].rstrip()), old.rstrip())
                if file.behaves_differently(spliced(file.text, [splice])):
                    yield line, "site left unfixed", splice


def _some(sites: Sequence[_Site]) -> list[_Site]:
    """The first, middle and last of several sites, so that one long table does not decide the score."""
    return [sites[at] for at in sorted({0, len(sites) // 2, len(sites) - 1})] if len(sites) > 1 else []


def _droppable_operands(
    tree: PythonTree, node: cst.BooleanOperation
) -> Iterator[tuple[cst.BaseExpression, cst.BaseExpression]]:
    """Each single operand that matters, with the side that remains."""
    for dropped, kept in ((node.left, node.right), (node.right, node.left)):
        is_chain = isinstance(dropped, cst.BooleanOperation) and type(dropped.operator) is type(node.operator)
        is_implied = isinstance(node.operator, cst.And) and _implies(tree.code(kept), tree.code(dropped))
        is_needed = re.search(r":=|\byield\b", tree.code(dropped))
        if not (is_chain or is_implied or is_needed or isinstance(kept, _LITERALS)):
            yield dropped, kept


def _implies(test: str, guard: str) -> bool:
    """Whether the guard likely adds nothing to `test`, as in `a is not None and a == b`, or only narrows a type."""
    if narrowed := re.match(r"(?:isinstance|hasattr)\((\w+),", guard):
        return bool(re.search(rf"\b{narrowed[1]}\b", test))
    subject = re.escape(guard.removesuffix(" is not None"))
    return bool(re.match(rf"isinstance\({subject},|{subject}( ==| in | is (?!not)|$)|[\w.]+ == {subject}$", test))


def _is_table(place: NodeInTree) -> bool:
    """False for a row, a target or a list of types, which has a fixed length."""
    node, (parent, *outer) = place
    match parent:
        case cst.ComparisonTarget():
            return isinstance(parent.operator, cst.In | cst.NotIn)
        case cst.For() | cst.CompFor():
            return node is parent.iter
        case cst.Arg() if isinstance(node, cst.Tuple):
            return last_name(outer[0]) in _TAKES_CHOICES
        case cst.Assign() | cst.AnnAssign():
            target = parent.targets[0].target if isinstance(parent, cst.Assign) else parent.target
            if isinstance(node, cst.Tuple):
                return last_name(target).isupper() and len({type(item.value) for item in node.elements}) == 1
            return bool(last_name(target))
    return isinstance(parent, cst.ExceptHandler | cst.Arg) or isinstance(node, cst.Set)


def _added_items(file: ChangedFile, tree: PythonTree, items: Sequence[cst.CSTNode]) -> list[cst.CSTNode]:
    """The items that the fix adds, without those that are repeated."""
    counts = Counter(map(tree.code, items))
    single = (item for item in items if isinstance(item, cst.Element | cst.DictElement))
    return [item for item in single if counts[tree.code(item)] == 1 and _is_added(file, tree, item)]


def _is_added(file: ChangedFile, tree: PythonTree, node: cst.CSTNode) -> bool:
    """Whether the node starts on an added line, and is not in the lines which that one replaces."""
    line = tree.lines(node)[0]
    old = next((file.sides[0][edit.old] for edit in file.edits if edit.new.start < line <= edit.new.stop), [])
    was_there = re.search(rf"(?<!\w){re.escape(_one_quote(tree.code(node)))}(?!\w)", _one_quote("".join(old)))
    return line in file.lines and not was_there


def _one_quote(code: str) -> str:
    return code.replace("'", '"')


def _without_item(tree: PythonTree, table: cst.CSTNode, item: cst.CSTNode) -> Splice:
    start, end = tree.span_with_comma(item)
    if isinstance(table, cst.Tuple) and len(table.elements) == 2 and item is table.elements[0]:
        last = table.elements[1]
        return Splice(start, tree.span_with_comma(last)[1], f"{tree.code(last)},")
    return Splice(start, end, "")


def _similar_edits(file: ChangedFile, edit: LineEdit, leaves: dict[int, NodeInTree]) -> list[list[tuple[int, str]]]:
    """Groups the lines that gain and lose the same tokens. Each has its number and its old text."""
    old, new = file.sides[0][edit.old], file.sides[1][edit.new]
    groups = defaultdict(list)
    for line, after in enumerate(new if max(len(old), len(new)) <= _MAX_PAIRED_LINES else [], edit.new.start + 1):
        same_depth = [before for before in old if _indent(before) == _indent(after)]
        for before in get_close_matches(after, same_depth, n=1) if line in leaves else []:
            old.remove(before)
            lost, gained = _lost_tokens(before, after), _lost_tokens(after, before)
            if gained and _are_defined(lost, leaves[line]):
                groups[lost, gained].append((line, before))
    return list(groups.values())


def _indent(line: str) -> str:
    return line.removesuffix(line.lstrip())


def _lost_tokens(before: str, after: str) -> tuple[str, ...]:
    """A name that is only written less often does not count, so that `a or -a` and `b or -b` are the same edit."""
    tokens, others = (Counter(_TOKEN.findall(_one_quote(line))) for line in (before, after))
    return tuple(sorted(token for token in tokens - others if not (token.isidentifier() and token in others)))


def _are_defined(tokens: Sequence[str], place: NodeInTree) -> bool:
    """False if the fix may have renamed one of these, so that the old line would only raise an error."""
    return set(filter(str.isidentifier, tokens)) <= _ALWAYS_DEFINED.union(*names_in_scope(place))
