"""Reads what the changed files add, and which names and strings the hidden tests use."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from posixpath import dirname, splitext
from typing import TYPE_CHECKING, cast

from freshbench.ecosystems.interface import ChangeTrees, FileVersions
from freshbench.ecosystems.literals import TestLiterals
from freshbench.ecosystems.syntax.definitions import Definition, definitions
from freshbench.ecosystems.syntax.node_types import CALLS, COMMENTS, NODE_TYPES, STRING_TEXTS
from freshbench.ecosystems.syntax.parsing import Source, descendants, grammar_of, parse
from freshbench.ecosystems.syntax.tokens import (
    CUT,
    ancestors,
    callee,
    calls_around,
    cut_out,
    is_import,
    is_name,
    is_string,
    leaves,
    line_of,
    on_lines,
)

if TYPE_CHECKING:
    from tree_sitter import Node

_WORD = re.compile(r"[^\W\d]\w*")
_ESCAPES = {r"\n": "\n", r"\t": "\t", r"\r": "\r"}
_VERB = re.compile(r"%(?:\[\d+\])?[-+#0.\d]*([vwqTtc])")
_DESCRIBES_A_TEST = re.compile(
    r"(?:\w+\.)?(?:test|it|describe|suite)(?:\.\w+)?|\w+\.Run|[tb]\.(?:Error|Fatal|Log|Skip)f?"
)
_SEARCHES = re.compile(r"(?i).*(?:contains?|includes|match|throw|prefix|suffix|(?:starts|ends)_?with)\w*")


class ParsedFile:
    def __init__(self, versions: FileVersions) -> None:
        self.versions = versions
        self.path = versions.path
        self.old, self.new = (cast(Source, parse(self.path, text)) for text in (versions.before, versions.after))
        self.types = NODE_TYPES[self.new.grammar]
        self.module = dirname(self.path) if self.types.folder_is_module else self.path
        added = set(versions.added)
        self.lines = {number for number, line in enumerate(versions.after.split("\n"), 1) if line in added}
        """The numbers of the added lines, and of the lines that equal one."""

    @cached_property
    def definitions(self) -> list[Definition]:
        return definitions(self.new)

    @cached_property
    def old_definitions(self) -> list[Definition]:
        return definitions(self.old)

    @property
    def exports(self) -> list[Definition]:
        return [found for found in self.definitions if found.kind in ("export", "property") and not found.owner]

    @cached_property
    def old_names(self) -> set[str]:
        return {self.old.text_of(leaf) for leaf in leaves(self.old.root) if is_name(leaf)}

    @cached_property
    def added_nodes(self) -> list["Node"]:
        return [node for node in on_lines(self.new.root, self.lines) if line_of(node) in self.lines]

    def added_code(self, *, imports: bool = True) -> dict[int, str]:
        """The added lines by number, without comments."""
        text = cut_out(self.path, self.versions.after.encode(), imports=not imports).replace(CUT, b"").decode()
        lines = enumerate(map(str.strip, text.split("\n")), 1)
        return {number: line for number, line in lines if line and number in self.lines}

    @property
    def added_remarks(self) -> list[str]:
        """The comments within code. Those above a definition are its documentation."""
        comments = (node for node in self.added_nodes if node.type in COMMENTS)
        inner = (node for node in comments if any(outer.type.endswith("block") for outer in ancestors(node)))
        return [line.strip() for node in inner for line in self.new.text_of(node).split("\n") if line.strip()]

    @property
    def added_properties(self) -> set[str]:
        """Without the methods that are called, which may well be those of the standard library."""
        names = (node for node in self.added_nodes if "property_identifier" in node.type)
        called = {callee(self.new, node).rpartition(".")[2] for node in self.added_nodes}
        return set(map(self.new.text_of, names)) - called

    @property
    def adds_unparsed_code(self) -> bool:
        return not self.old.root.has_error and any(node.is_error for node in on_lines(self.new.root, self.lines))

    def strings(self, *, new: bool) -> list[tuple[str, str]]:
        source = self.new if new else self.old
        nodes = self.added_nodes if new else descendants(source.root)
        return [("", string_value(source, node)) for node in nodes if is_string(node) and not _is_path(source, node)]


def parsed_files(files: Iterable[FileVersions]) -> list[ParsedFile]:
    return [ParsedFile(file) for file in files if grammar_of(file.path)]


class HiddenTests:
    """What the changed test files use. Files in other languages, such as test data, count as plain words."""

    def __init__(self, trees: ChangeTrees) -> None:
        self._files = parsed_files(trees.tests)
        data = [line for file in trees.tests if not grammar_of(file.path) for line in file.added if line.strip()]
        self.added_names = set(_WORD.findall("\n".join(data)))
        """The names in the added lines."""
        self.names = set(self.added_names)
        self.members = set(self.added_names)
        """The names that are used as a part of something else."""
        self.keys: set[str] = set()
        self.own_names = {found.name for file in self._files for found in file.definitions if not found.owner}
        self.most_arguments: Counter[str] = Counter()
        self._imported: list[str] = []
        old = "\n".join(text for file in self._files for _, text in file.strings(new=False))
        self.literals = TestLiterals(used=data, sought=[], old=old)
        for file in self._files:
            self._read_names(file)
            self._read_added_code(file)

    def can_see_private_names_of(self, file: ParsedFile) -> bool:
        if file.types.folder_is_module:
            return any(test.module == file.module for test in self._files)
        # Rust's tests may be a submodule of the code that they test.
        return file.types.is_static

    def imports(self, path: str) -> bool:
        ending = splitext(path)[0].removesuffix("/index").rpartition("/")[2]
        return any(splitext(name)[0].removesuffix("/index").endswith(f"/{ending}") for name in self._imported)

    def new_tests(self, fail_to_pass: Sequence[str]) -> set[str]:
        """A name that is an ordinary word would be found in any text."""
        failing = set(_WORD.findall(" ".join(fail_to_pass)))
        functions = (found for file in self._files for found in file.definitions if found.kind == "function")
        names = {found.name for found in functions if found.name in failing or found.name.startswith("Test")}
        files = {file.path.rpartition("/")[2] for file in self._files if file.versions.is_new}
        return {name for name in names if re.search(r".[_A-Z]", name)} | {name for name in files if "test" in name}

    def _read_names(self, file: ParsedFile) -> None:
        """The arguments of a macro have no syntax tree, so a member is known by the tokens next to it."""
        tokens = leaves(file.new.root)
        for at, leaf in enumerate(tokens):
            # In a macro, a name such as `default` is taken for a keyword.
            if not is_name(leaf) and leaf.type not in ("default", "union"):
                continue
            name = file.new.text_of(leaf)
            self.names.add(name)
            if line_of(leaf) in file.lines:
                self.added_names.add(name)
            is_key = leaf.type.startswith("shorthand") or (at + 1 < len(tokens) and tokens[at + 1].type == ":")
            if is_key and line_of(leaf) in file.lines:
                self.keys.add(name)
            # In `super::error::Kind`, `error` is a module. In `Parser::parse::<u8>`, `parse` is a method.
            following = [token.type for token in tokens[at + 1 : at + 3]]
            is_qualifier = following[:1] == ["::"] and following[1:] != ["<"]
            follows_owner = tokens[at - 1].type in (".", "?.", "::", "fn") and not is_qualifier
            if is_key or follows_owner or leaf.type.startswith(("field_", "property_")):
                self.members.add(name)

    def _read_added_code(self, file: ParsedFile) -> None:
        source = file.new
        for node in on_lines(source.root, file.lines):
            if node.type in CALLS and (arguments := node.child_by_field_name("arguments")):
                name = callee(source, node).rpartition(".")[2]
                self.most_arguments[name] = max(self.most_arguments[name], arguments.named_child_count)
            elif node.type == "regex_pattern":
                self.literals.used.append(source.text_of(node))
                self.literals.sought.append(source.text_of(node))
            elif is_string(node):
                text = string_value(source, node)
                call = next(calls_around(source, node), "")
                if _is_path(source, node):
                    self._imported.append(text)
                elif not _DESCRIBES_A_TEST.fullmatch(call):
                    self.literals.used.append(text)
                    if _SEARCHES.fullmatch(call.rpartition(".")[2]):
                        self.literals.sought.append(re.escape(text))


def string_value(source: Source, node: "Node") -> str:
    """The text of a string literal, with `{name}` or `{}` where a value is filled in."""
    text = "".join(_string_parts(source, node))
    return _VERB.sub(lambda verb: '"{}"' if verb[1] == "q" else "{}", text)


def _string_parts(source: Source, node: "Node") -> Iterator[str]:
    for part in node.named_children:
        text = source.text_of(part)
        if part.type in STRING_TEXTS:
            yield text
        elif part.type == "escape_sequence":
            yield _ESCAPES.get(text, text[1:] if text[1:] in "\"'`\\" else text)
        elif part.type == "template_substitution":
            name = re.fullmatch(r"\$\{(?:\w+\.)*(\w+)\}", text)
            yield f"{{{name[1]}}}" if name else "{}"


def _is_path(source: Source, string: "Node") -> bool:
    """Whether the string names a module to import."""
    if string.parent and string.parent.child_by_field_name("source") == string:
        return True
    return any(
        is_import(source, outer) or callee(source, outer) in ("require", "import") for outer in ancestors(string)
    )
