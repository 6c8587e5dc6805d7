"""Makes mutants from a syntax tree.

A mutant that does not compile costs a build and shows nothing. So each edit keeps the types, and keeps every variable
and import in use.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, cast

from freshbench.ecosystems.syntax.definitions import definitions
from freshbench.ecosystems.syntax.node_types import BLOCKS, COMMENTS, NODE_TYPES, NUMBERS, STRING_TEXTS, NodeTypes
from freshbench.ecosystems.syntax.parsing import Source, descendants, parse
from freshbench.ecosystems.syntax.tokens import (
    ancestors,
    callee,
    calls_around,
    is_import,
    is_log_call,
    is_message,
    is_name,
    leaves,
    line_of,
    on_lines,
)
from freshbench.ecosystems.variants import ChangedFile, LineEdit, Mutant, Splice
from freshbench.model.validation import STATEMENT_LEFT_OUT

if TYPE_CHECKING:
    from tree_sitter import Node


def _both_ways(pairs: str) -> dict[str, str]:
    forwards = dict(pair.split("/") for pair in pairs.split())
    return forwards | {second: first for first, second in forwards.items()}


_OPERATORS = _both_ways("==/!= ===/!== </<= >/>= &&/||") | {"-": "+", "-=": "+=", "+=": "=", "|": "&", "++": "--"}
_NEXT_TO_A_NUMBER = {"+": "-", "*": "+", "/": "*", "%": "*"}
"""Elsewhere, the operands may be strings or durations, which lack the other operator."""
_REVERSED = _both_ways("</> <=/>=")
_OPPOSITES = _both_ways(
    "min/max Min/Max any/all some/every floor/ceil Floor/Ceil first/last is_some/is_none is_ok/is_err "
    "HasPrefix/HasSuffix TrimPrefix/TrimSuffix TrimLeft/TrimRight Index/LastIndex IndexByte/LastIndexByte "
    "ToLower/ToUpper starts_with/ends_with strip_prefix/strip_suffix trim_start/trim_end to_lowercase/to_uppercase "
    "startsWith/endsWith trimStart/trimEnd indexOf/lastIndexOf toLowerCase/toUpperCase"
)
_CAPACITY_HINT = re.compile(r".*(?:with_capacity|reserve(?:_exact)?|\.Grow)")
_ENDS_A_FUNCTION = re.compile(r"(?:panic|unreachable|return|super)\b")
_SHORT = 30


class _Edit(NamedTuple):
    node: "Node"
    text: str
    what: str = ""


class SyntaxFile(ChangedFile):
    @cached_property
    def source(self) -> Source:
        return self._parse(self.text)

    @property
    def types(self) -> NodeTypes:
        return NODE_TYPES[self.source.grammar]

    def behaves_differently(self, text: str) -> bool | None:
        other = self._parse(text)
        if other.root.has_error and not self.source.root.has_error:
            return None
        return self._tokens(other) != self._own_tokens

    def can_leave_out(self, hunk: LineEdit) -> bool:
        """Not if it declares what other code needs, or holds the last use of something that must be used."""
        ours, theirs = self._own_names, _Names.of(self._parse(self.without(hunk)))
        lost = {name for name in ours.bound if not theirs.bound[name]}
        if ours.defined - theirs.defined or any(theirs.written[name] for name in lost):
            return False
        if ours.imports != theirs.imports and ours.written - ours.imports == theirs.written - theirs.imports:
            return False
        return not (self.types.unused_is_error and theirs.unused - ours.unused)

    def faults(self) -> Iterator[Mutant]:
        return self._mutants(_faults)

    def mistakes(self) -> Iterator[Mutant]:
        return self._mutants(_mistakes)

    def _mutants(self, edits_of: Callable[[Source, "Node"], Iterator[_Edit]]) -> Iterator[Mutant]:
        source, types = self.source, self.types
        for place in on_lines(source.root, self.lines, types.not_mutated | types.types_only | types.imports | COMMENTS):
            for node, text, what in edits_of(source, place):
                if line_of(node) in self.lines and not _has_no_effect(source, node):
                    what = what or f"`{_short(source.text_of(node))}` to `{_short(text)}`"
                    yield Mutant(self, line_of(node), what, Splice(source.start(node), source.end(node), text))

    @cached_property
    def _own_tokens(self) -> list[str]:
        return self._tokens(self.source)

    @cached_property
    def _own_names(self) -> "_Names":
        return _Names.of(self.source)

    def _tokens(self, source: Source) -> list[str]:
        return list(map(source.text_of, leaves(source.root, self.types.types_only)))

    def _parse(self, text: str) -> Source:
        return cast(Source, parse(self.path, text))


class _Names(NamedTuple):
    """How often each name occurs in a file. Scopes are ignored, so a few mutants still fail to compile."""

    defined: set[tuple[str, str, bool]]
    bound: Counter[str]
    """As a variable that is declared, or in an import."""
    imports: Counter[str]
    written: Counter[str]

    @classmethod
    def of(cls, source: Source) -> "_Names":
        types = NODE_TYPES[source.grammar]
        names = cls({found.key for found in definitions(source)}, Counter(), Counter(), Counter())
        for node in descendants(source.root):
            if is_name(node):
                names.written[source.text_of(node)] += 1
            elif is_import(source, node):
                paths = (source.text_of(leaf) for leaf in leaves(node) if leaf.type in STRING_TEXTS)
                packages = [re.sub(r"[./]v\d+$", "", path).rpartition("/")[2] for path in paths]
                names.written.update(packages)
                names.imports.update([*packages, *(source.text_of(leaf) for leaf in leaves(node) if is_name(leaf))])
            elif node.type in types.bindings:
                for part in node.children_by_field_name(types.bindings[node.type]):
                    names.bound.update(source.text_of(leaf) for leaf in leaves(part) or [part] if is_name(leaf))
        names.bound.update(names.imports)
        del names.bound["_"]
        return names

    @property
    def unused(self) -> set[str]:
        return {name for name, count in self.bound.items() if self.written[name] <= count}


def _faults(source: Source, node: "Node") -> Iterator[_Edit]:
    parent = node.parent
    if parent is None:
        return
    if not node.is_named and _is_operator(node, parent):
        is_arithmetic = any(part.type in NUMBERS for part in parent.children)
        if node.type in _OPERATORS:
            yield _Edit(node, _OPERATORS[node.type])
        elif node.type in _NEXT_TO_A_NUMBER and is_arithmetic:
            yield _Edit(node, _NEXT_TO_A_NUMBER[node.type])
    elif node.type == "!" and parent.type == "unary_expression":
        yield _Edit(node, " ", "`!` left out")
    elif node.type in ("true", "false") and not node.child_count:
        yield _Edit(node, "false" if node.type == "true" else "true")
    elif _is_plain_number(source, node):
        yield _Edit(node, str(int(source.text_of(node)) + 1))
    elif node.type in STRING_TEXTS and parent.named_child_count == 1 and not is_message(source, node):
        yield _Edit(node, f"XX{source.text_of(node)}")
    elif (condition := _condition(node)) and condition.type not in ("binary_expression", "unary_expression"):
        yield _Edit(condition, f"!({source.text_of(condition)})", "condition negated")
    elif _can_be_left_out(source, node):
        yield _Edit(node, NODE_TYPES[source.grammar].never.format(source.text_of(node)), STATEMENT_LEFT_OUT)


def _mistakes(source: Source, node: "Node") -> Iterator[_Edit]:
    if condition := _condition(node):
        yield _Edit(condition, f"false && ({source.text_of(condition)})", "condition never true")
        yield _Edit(condition, f"true || ({source.text_of(condition)})", "condition always true")
    elif node.type == "binary_expression":
        operator = node.child_by_field_name("operator")
        if operator and operator.type in _REVERSED:
            yield _Edit(operator, _REVERSED[operator.type])
        elif operator and operator.type in ("&&", "||") and _is_tested(node):
            neutral = "true ||" if operator.type == "&&" else "false &&"
            for part in filter(None, map(node.child_by_field_name, ("left", "right"))):
                text = source.text_of(part)
                yield _Edit(part, f"({neutral} ({text}))", f"`{_short(text)}` left out of the condition")
    elif node.type == "call_expression" and (function := node.child_by_field_name("function")):
        name = (leaves(function) or [function])[-1]
        if source.text_of(name) in _OPPOSITES:
            yield _Edit(name, _OPPOSITES[source.text_of(name)])
    elif node.type == "continue" and node.parent and not node.parent.named_child_count:
        yield _Edit(node, "break")
    elif _is_plain_number(source, node) and int(source.text_of(node)) > 1:
        yield _Edit(node, str(int(source.text_of(node)) - 1))


def _is_operator(token: "Node", parent: "Node") -> bool:
    is_binary = parent.type != "unary_expression" and parent.child_by_field_name("operator") == token
    return is_binary or parent.type == "inc_statement"


def _is_plain_number(source: Source, node: "Node") -> bool:
    """Not the number of a tuple's field, and not a case's label, which the next case may have."""
    if node.type not in NUMBERS or not node.is_named or not re.fullmatch(r"0|[1-9]\d{0,17}", source.text_of(node)):
        return False
    near = [outer.type for outer, _ in zip(ancestors(node), range(2), strict=False)]
    return near[0] != "field_expression" and near != ["expression_list", "expression_case"]


def _condition(node: "Node") -> "Node | None":
    """The condition of an `if`, unless it binds names. A loop with another condition would mostly hang."""
    if node.type not in ("if_statement", "if_expression", "ternary_expression"):
        return None
    found = node.child_by_field_name("condition")
    if found and found.type == "parenthesized_expression":
        found = next(part for part in found.named_children if part.type not in COMMENTS)
    return None if found is None or found.type.startswith("let_") else found


def _is_tested(node: "Node") -> bool:
    """Whether only the truth of the expression counts. In JavaScript, `a || b` may also choose a value."""
    outer = next(outer for outer in ancestors(node) if outer.type not in (node.type, "parenthesized_expression"))
    condition = outer.child_by_field_name("condition")
    return condition is not None and condition.start_byte <= node.start_byte < condition.end_byte


def _can_be_left_out(source: Source, node: "Node") -> bool:
    if node.type not in NODE_TYPES[source.grammar].statements or not node.parent or node.parent.type not in BLOCKS:
        return False
    inner = node.named_children[0] if node.named_child_count else node
    has_block = inner.child_by_field_name("body") or inner.child_by_field_name("consequence")
    is_compound = node.type == "expression_statement" and (has_block or inner.type.endswith("block"))
    is_idle = inner.type == "string" or is_log_call(callee(source, inner)) or source.text_of(node).startswith("_ =")
    is_hint = _CAPACITY_HINT.fullmatch(callee(source, inner))
    return not (is_compound or is_idle or is_hint or _ENDS_A_FUNCTION.match(source.text_of(node)))


def _has_no_effect(source: Source, node: "Node") -> bool:
    """Whether the node only says what to log, what to import or how much memory to set aside."""
    for outer in ancestors(node):
        if callee(source, outer) == "make":
            kind, *sizes = outer.children[-1].named_children
            hints = sizes if kind.type == "map_type" else sizes[1:]
            return any(hint.start_byte <= node.start_byte for hint in hints)
    return any(
        is_log_call(name) or name in ("require", "import") or _CAPACITY_HINT.fullmatch(name)
        for name in calls_around(source, node)
    )


def _short(code: str) -> str:
    line = " ".join(code.encode(errors="replace").decode().split())
    return line if len(line) <= _SHORT else f"{line[:_SHORT]}..."
