"""Reads the tokens, comments and strings of a syntax tree."""

import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from freshbench.ecosystems.syntax.node_types import CALLS, COMMENTS, NODE_TYPES, STRING_TEXTS, STRINGS
from freshbench.ecosystems.syntax.parsing import Source, descendants, grammar_of

if TYPE_CHECKING:
    from tree_sitter import Node

CUT = b"\0"
_REPORTS = re.compile(
    r"(?i)(?:.*(?:error|exception|warn(?:ing)?|panic|fatal)(?:f|ln)?|errors\.\w+|err|bail|anyhow|ensure|unreachable"
    r"|.*\.expect|(?:debug_)?assert\w*)"
)
_LOGS = re.compile(r"(?i)(?:.*\.)?(?:s?log|logger|console|tracing)(?:\.|::)\w+|debug\w*|trace|info")


def leaves(node: "Node", without: Collection[str] = ()) -> list["Node"]:
    """The tokens below a node, without comments, line ends and the nodes of the types in `without`."""
    skipped = COMMENTS.union(without)
    found = (part for part in descendants(node, not_into=skipped) if not part.child_count)
    return [part for part in found if part.type not in skipped and part.type.strip() and not part.is_missing]


def is_name(node: "Node") -> bool:
    return "identifier" in node.type and not node.child_count


def ancestors(node: "Node") -> Iterator["Node"]:
    while node.parent:
        node = node.parent
        yield node


def line_of(node: "Node") -> int:
    return node.start_point[0] + 1


def on_lines(node: "Node", lines: Collection[int], not_into: Collection[str] = ()) -> Iterator["Node"]:
    """The nodes that reach one of these lines, outer ones first. The types in `not_into` are left out whole."""
    waiting = node.children[::-1]
    while waiting:
        found = waiting.pop()
        if found.type not in not_into and any(row in lines for row in range(line_of(found), found.end_point[0] + 2)):
            yield found
            waiting += found.children[::-1]


def callee(source: Source, node: "Node") -> str:
    """What a call, a `new`, a macro or an attribute calls. Empty for any other node."""
    if node.type == "attribute":
        return source.text_of(node.children[0])
    return source.field(node, CALLS[node.type]) if node.type in CALLS else ""


def calls_around(source: Source, node: "Node") -> Iterator[str]:
    """The calls that have the node in their arguments, from the innermost to the end of its statement."""
    for outer in ancestors(node):
        if outer.type.endswith(("block", "statement_list")):
            return
        name = callee(source, outer)
        if name and node.start_byte >= outer.children[-1].start_byte:
            yield name.rpartition("\n")[2].strip()


def is_log_call(name: str) -> bool:
    return _LOGS.fullmatch(name) is not None


def is_message(source: Source, text: "Node") -> bool:
    """Whether a piece of a string is the wording of an error, a warning or a log entry."""
    if text.type not in STRING_TEXTS or " " not in source.text_of(text.parent).strip():
        return False
    return any(_REPORTS.fullmatch(name) or is_log_call(name) for name in calls_around(source, text))


def is_string(node: "Node") -> bool:
    """TypeScript's keyword `string` has the same type as a literal."""
    return node.type in STRINGS and node.is_named


def is_import(source: Source, node: "Node") -> bool:
    if node.type in NODE_TYPES[source.grammar].imports:
        return True
    value = node.child_by_field_name("value") if node.type == "variable_declarator" else None
    return value is not None and callee(source, value) == "require"


def cut_out(path: str, text: bytes, *, comments: bool = True, imports: bool = True) -> bytes:
    """Puts `CUT` in place of each comment and import, and keeps the line ends. Other languages are left unchanged."""
    grammar = grammar_of(path)
    if grammar is None:
        return text
    source = Source(grammar, text.decode(errors="surrogateescape"))
    pieces = []
    kept_from = 0
    for node in descendants(source.root, not_into=COMMENTS):
        is_cut = comments if node.type in COMMENTS else imports and is_import(source, node)
        if is_cut and node.start_byte >= kept_from:
            pieces += [text[kept_from : node.start_byte], CUT, b"\n" * text.count(b"\n", *node.byte_range)]
            kept_from = node.end_byte
    return b"".join([*pieces, text[kept_from:]])
