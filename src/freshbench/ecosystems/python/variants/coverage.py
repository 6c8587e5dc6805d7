"""Inserts coverage probes before the Python statements that the reference changes."""

from collections.abc import Sequence

import libcst as cst

from freshbench.ecosystems.python.variants.mutants import parsed_files
from freshbench.ecosystems.python.variants.syntax_tree import NodeInTree, PythonTree, is_docstring, last_name
from freshbench.ecosystems.runners import PROBE_FILE
from freshbench.ecosystems.variants import ChangedFile, CoverageProbes, LineEdit, Splice, spliced

_HITS = "_freshbench_hits"
_OPEN = f'{_HITS} = __import__("mmap").mmap(__import__("os").open({PROBE_FILE!r}, 2), 0)\n'


def coverage_probes(files: Sequence[ChangedFile]) -> CoverageProbes:
    probes = CoverageProbes()
    for file, tree in parsed_files(files):
        _add_probes(probes, file, tree)
    return probes


def _add_probes(probes: CoverageProbes, file: ChangedFile, tree: PythonTree) -> None:
    numbers: dict[cst.CSTNode, int] = {}

    def probe(place: NodeInTree) -> int:
        if place.node not in numbers:
            numbers[place.node] = probes.count
            if _is_shared(place):
                probes.shared.add(probes.count)
            probes.count += 1
        return numbers[place.node]

    # The line before each hunk is included, because a hunk that only removes lines has no line of its own.
    near = {*file.lines, *(hunk.new.start + step for hunk in file.hunks for step in (0, 1))}
    places = [place for place in tree.walk(near) if _is_statement(place)]
    for place in places:
        for line in _own_lines(tree, place.node) & file.lines:
            probes.of_line[file.path, line] = probe(place)
    for hunk in file.hunks:
        entries = list(filter(None, (_entry(file, tree, place, hunk) for place in places)))
        if entries:
            probes.of_hunk[file.path, hunk.new.start] = probe(entries[-1])
    marks = [_before(tree, node, f"{tree.indent(node)}{_HITS}[{number}] = 1\n") for node, number in numbers.items()]
    if marks:
        first = _before(tree, next(node for node in tree.module.body if not _must_lead(node)), _OPEN)
        probes.texts[file.path] = spliced(spliced(file.text, marks), [first])


def _before(tree: PythonTree, statement: cst.CSTNode, text: str) -> Splice:
    at = tree.offset(tree.lines(statement)[0])
    return Splice(at, at, text)


def _must_lead(node: cst.CSTNode) -> bool:
    first = node.body[0] if isinstance(node, cst.SimpleStatementLine) else None
    return is_docstring(node) or (isinstance(first, cst.ImportFrom) and last_name(first.module) == "__future__")


def _is_statement(place: NodeInTree) -> bool:
    in_block = bool(place.above) and isinstance(place.above[0], cst.IndentedBlock | cst.Module)
    return in_block and isinstance(place.node, cst.BaseStatement) and not _must_lead(place.node)


def _own_lines(tree: PythonTree, node: cst.CSTNode) -> set[int]:
    """The lines of a statement, without the lines of the blocks inside it."""

    def inner(parent: cst.CSTNode) -> set[int]:
        if isinstance(parent, cst.IndentedBlock):
            return {line for statement in parent.body for line in tree.lines(statement)}
        clauses = (child for child in parent.children if hasattr(child, "body"))
        return {line for clause in clauses for line in inner(clause)}

    return set(tree.lines(node)) - inner(node)


def _is_shared(place: NodeInTree) -> bool:
    functions = [node for node in place.above if isinstance(node, cst.FunctionDef)]
    decorators = (last_name(mark.decorator) for function in functions for mark in function.decorators)
    return not functions or any("cache" in name for name in decorators)


def _entry(file: ChangedFile, tree: PythonTree, place: NodeInTree, hunk: LineEdit) -> NodeInTree | None:
    """The first statement of a function, if both sides of the hunk lie in its body."""
    function = place.node
    if not isinstance(function, cst.FunctionDef) or not isinstance(function.body, cst.IndentedBlock):
        return None
    first = next((statement for statement in function.body.body if not is_docstring(statement)), None)
    if first is None or not tree.lines(function.params)[-1] <= hunk.new.start <= tree.lines(function)[-1]:
        return None
    old, new = file.sides
    inside = all(line.startswith(tree.indent(first)) for line in (*old[hunk.old], *new[hunk.new]) if line.strip())
    return NodeInTree(first, (function.body, function, *place.above)) if inside else None
