"""Lists what a file defines outside the bodies of its functions, each with its declaration."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING, NamedTuple

from freshbench.ecosystems.syntax.node_types import COMMENTS, FUNCTION_VALUES, NODE_TYPES
from freshbench.ecosystems.syntax.parsing import Source, descendants
from freshbench.ecosystems.syntax.tokens import ancestors, is_import, is_name, leaves

if TYPE_CHECKING:
    from tree_sitter import Node

_CODE = frozenset({"block", "statement_block", "token_tree", "arguments", "argument_list", "literal_value", "array"})
"""What these nodes define is local."""
_HAS_MEMBERS = ("field_declaration_list", "object_type")
COMMENT_MARKS = re.compile(r"(?m)^[ \t]*(?://[/!]?|/\*+|\*(?= |$)) ?|\s*\*/$")
_LONGEST_DEFAULT = 30


class Definition(NamedTuple):
    source: Source
    node: "Node"
    kind: str
    owner: str
    """The type or the object that has it as a member. Empty at the top of a module."""
    name: str
    is_dictated: bool = False
    """Whether it is a member of a trait, of its implementation or of an enum, and so is as public as they are."""

    @property
    def key(self) -> tuple[str, str, bool]:
        return self.owner, self.name, self.kind == "export"

    @property
    def outermost(self) -> "Node":
        """The node with the keywords before it, such as `export const`."""
        wrappers = NODE_TYPES[self.source.grammar].wrappers
        return [self.node, *takewhile(lambda outer: outer.type in wrappers, ancestors(self.node))][-1]

    @property
    def parameters(self) -> "Node | None":
        function = _value(self.node) or self.node
        return function.child_by_field_name("parameters") or function.child_by_field_name("parameter")

    @property
    def is_private(self) -> bool:
        head = re.match(rf"(?s).*?(?<![\w$]){re.escape(self.name)}(?![\w$])(?!\)| \*?\w+\))", self._joined(self.head))
        pattern = NODE_TYPES[self.source.grammar].private
        return not self.is_dictated and head is not None and re.fullmatch(pattern, head[0]) is not None

    @property
    def head(self) -> list["Node"]:
        """The tokens of the declaration, which end before its body, its members or its value."""
        node = self.node
        keywords = [leaf for outer in ancestors(node) for leaf in outer.children[:2] if not leaf.is_named]
        keywords = [leaf for leaf in keywords if self.outermost.start_byte <= leaf.start_byte < node.start_byte]
        end = _end_of_head(node, self.kind)
        found = sorted(keywords, key=lambda leaf: leaf.start_byte)
        found += [leaf for leaf in leaves(node) or [node] if leaf.start_byte < end]
        while found[-1].type in ("=", ":", ";", ",", "=>") and len(found) > 1:
            found.pop()
        return found

    @property
    def declaration(self) -> str:
        """On one line. It has the traits that a type derives, because tests need them in order to compile."""
        if self.kind in ("export", "macro"):
            return self.name + "!" * (self.kind == "macro")
        keyword = NODE_TYPES[self.source.grammar].keywords.get(self.node.type, "")
        text = " ".join(" ".join([*self._derived, keyword, self._joined(self.head)]).split())
        # A variable may have no type but that of its value.
        value = self.node.child_by_field_name("value")
        literal = value.named_children[0] if value and value.named_child_count else None
        if literal and literal.type == "composite_literal" and not self.source.field(self.node, "type"):
            text += f" = {' '.join(self.source.field(literal, 'type').split())}{{...}}"
        return re.sub(r"(?<=\() |,? (?=\))|,$", "", text)

    @property
    def shape(self) -> list[str]:
        """The declaration without the names of its parameters, which no caller sees."""
        tokens = ["" if leaf.type == "identifier" else self.source.text_of(leaf) for leaf in self.head]
        return [*self._derived, "".join(token or "_" for token in tokens).replace(",)", ")")]

    @property
    def attributes(self) -> list["Node"]:
        return [node for node in self._preamble() if node.type not in COMMENTS]

    @property
    def documentation(self) -> str:
        comments = (self.source.text_of(node).strip() for node in self._preamble() if node.type in COMMENTS)
        return COMMENT_MARKS.sub("", "\n".join(comments)).strip()

    @property
    def _derived(self) -> list[str]:
        return [text for text in map(self.source.text_of, self.attributes) if text.startswith("#[derive")]

    def _preamble(self) -> list["Node"]:
        node = self.outermost
        if node.parent and node.parent.named_child_count == 1 and node.parent.parent:
            node = node.parent
        found: list[Node] = []
        while (before := node.prev_named_sibling) and before.type in (*COMMENTS, "attribute_item"):
            if before.end_point[0] < node.start_point[0] - 1:
                break
            found.insert(0, node := before)
        return found

    def _joined(self, tokens: list["Node"]) -> str:
        """A long default value is part of the fix, and is left out."""
        text = ""
        end = 0
        for leaf in tokens:
            if leaf.start_byte >= end:
                default = _long_default(leaf, self.node)
                text += " " * (leaf.start_byte > end) + ("..." if default else self.source.text_of(leaf))
                end = (default or leaf).end_byte
        return text.strip()


def definitions(source: Source) -> list[Definition]:
    return list(_defined(source, source.root, "", is_dictated=False))


def _defined(source: Source, parent: "Node", owner: str, *, is_dictated: bool) -> Iterator[Definition]:
    kinds = NODE_TYPES[source.grammar].definitions
    for node in parent.named_children:
        kind = "variant" if parent.type == "enum_body" and is_name(node) else kinds.get(node.type)
        if kind is None:
            if node.type not in _CODE and not node.type.endswith("parameters"):
                yield from _defined(source, node, owner, is_dictated=is_dictated)
        elif kind == "implementation":
            implementer = _type_name(source, node.child_by_field_name("type"))
            trait = source.field(node, "trait")
            if trait:
                yield Definition(source, node, kind, implementer, trait)
            yield from _defined(source, node, implementer, is_dictated=bool(trait))
        elif kind == "export" or not is_import(source, node):
            own = _type_name(source, node.child_by_field_name("receiver")) or owner
            names = _names(source, node, kind)
            if _value(node) or kind == "function":
                kind = "method" if own else "function"
            for name in names:
                yield Definition(source, node, kind, own, name, is_dictated or kind == "variant")
            if names and kind not in ("function", "method"):
                inner = "" if kind == "module" or names[0] == "exports" else names[0]
                yield from _defined(source, node, inner, is_dictated=kind in ("trait", "variant"))


def _names(source: Source, node: "Node", kind: str) -> list[str]:
    if is_name(node):
        return [source.text_of(node)]
    if node.type == "use_declaration":
        tokens = leaves(node)
        last = (leaf for leaf, after in pairwise(tokens) if after.type in (",", "}", ";"))
        return [source.text_of(leaf) for leaf in last if is_name(leaf) and tokens[0].type == "pub"]
    for field in ("alias", "name", "property", "key", "left"):
        parts = [part.child_by_field_name("property") or part for part in node.children_by_field_name(field)]
        if parts:
            return [source.text_of(part) for part in parts if is_name(part)]
    return []


def _type_name(source: Source, node: "Node | None") -> str:
    """`T` for `(t *T[K])` or `&'a module::T<K>`."""
    parts = [node, *descendants(node)] if node else []
    return next((source.text_of(part) for part in parts if part.type == "type_identifier"), "")


def _value(node: "Node") -> "Node | None":
    """The function that a definition assigns to its name."""
    value = node.child_by_field_name("value") or node.child_by_field_name("right")
    return value if value and value.type in FUNCTION_VALUES else None


def _end_of_head(node: "Node", kind: str) -> int:
    function = _value(node)
    for field in ("body", "value", "right"):
        part = (function or node).child_by_field_name(field)
        is_alias = node.type == "type_alias_declaration"
        is_positional = part is not None and part.type == "ordered_field_declaration_list"
        if part and not is_alias and not is_positional and not (kind == "variant" and field == "body"):
            return part.start_byte
    opening = (part for part in descendants(node) if part.type == "{" or part.type in _HAS_MEMBERS)
    first = next(opening, None) if kind == "type" else None
    return first.start_byte if first else node.end_byte


def _long_default(leaf: "Node", definition: "Node") -> "Node | None":
    for outer in takewhile(lambda outer: outer != definition and outer.start_byte == leaf.start_byte, ancestors(leaf)):
        follows_equals = outer.prev_sibling is not None and outer.prev_sibling.type == "="
        if follows_equals and outer.parent != definition and outer.end_byte - outer.start_byte > _LONGEST_DEFAULT:
            return outer
    return None
