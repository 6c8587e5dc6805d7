"""Parses a file with the grammar that its name calls for. tree-sitter is imported only when a file is parsed."""

from collections.abc import Container, Iterator
from functools import cache, lru_cache
from importlib import import_module
from posixpath import splitext
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tree_sitter import Language, Node

Grammar = Literal["go", "rust", "javascript", "typescript", "tsx"]
_GRAMMARS: dict[str, Grammar] = {
    ".go": "go",
    ".rs": "rust",
    **dict.fromkeys((".js", ".cjs", ".mjs", ".jsx"), "javascript"),
    **dict.fromkeys((".ts", ".cts", ".mts"), "typescript"),
    ".tsx": "tsx",
}


class Source:
    """A text with its syntax tree. Offsets count characters, although tree-sitter counts bytes."""

    def __init__(self, grammar: Grammar, text: str) -> None:
        from tree_sitter import Parser

        self.grammar = grammar
        self.text = text
        self._bytes = text.encode(errors="surrogateescape")
        self.root = Parser(_language(grammar)).parse(self._bytes).root_node

    def start(self, node: "Node") -> int:
        return self._offset(node.start_byte)

    def end(self, node: "Node") -> int:
        return self._offset(node.end_byte)

    def text_of(self, node: "Node | None") -> str:
        return self._bytes[node.start_byte : node.end_byte].decode(errors="surrogateescape") if node else ""

    def field(self, node: "Node", name: str) -> str:
        """The text of a named part of a node, or an empty string if it has none."""
        return self.text_of(node.child_by_field_name(name))

    def _offset(self, byte: int) -> int:
        return byte if len(self._bytes) == len(self.text) else len(self._bytes[:byte].decode(errors="surrogateescape"))


def grammar_of(path: str) -> Grammar | None:
    return _GRAMMARS.get(splitext(path)[1])


def can_be_parsed(path: str) -> bool:
    """By a grammar, or by Python itself."""
    return path.endswith((".py", ".pyi")) or grammar_of(path) is not None


@lru_cache(maxsize=32)
def parse(path: str, text: str) -> Source | None:
    """None for a file of another language. A text with syntax errors has `root.has_error`."""
    grammar = grammar_of(path)
    return Source(grammar, text) if grammar else None


def descendants(node: "Node", *, not_into: Container[str] = ()) -> Iterator["Node"]:
    """The nodes below `node`, in the order of the text. The children of the types in `not_into` are left out."""
    waiting = node.children[::-1]
    while waiting:
        found = waiting.pop()
        yield found
        if found.type not in not_into:
            waiting += found.children[::-1]


@cache
def _language(grammar: Grammar) -> "Language":
    from tree_sitter import Language

    if grammar in ("typescript", "tsx"):
        return Language(getattr(import_module("tree_sitter_typescript"), f"language_{grammar}")())
    return Language(import_module(f"tree_sitter_{grammar}").language())
