"""Rewrites a fix as another author might have written it: with other private names and other messages."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from freshbench.ecosystems.rewording import NOT_UTF8, is_in_base, reworded
from freshbench.ecosystems.syntax.definitions import Definition, definitions
from freshbench.ecosystems.syntax.mutants import SyntaxFile
from freshbench.ecosystems.syntax.node_types import STRING_TEXTS
from freshbench.ecosystems.syntax.tokens import ancestors, is_message, is_name, leaves, line_of, on_lines
from freshbench.ecosystems.variants import Reference, Splice, spliced
from freshbench.formats.keywords import has_word
from freshbench.model.validation import Rewrite

if TYPE_CHECKING:
    from tree_sitter import Node

_RENAMED = ("function", "method", "type", "class", "field", "constant", "variable")
_OWN_OBJECT = ("self", "Self", "this", "super")


class SyntaxRewriter:
    """Only a word that the base lacks is renamed, so all its uses are in the files of the fix."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._files = [file for file in reference.files if isinstance(file, SyntaxFile)]
        self._messages = [
            (file, Splice(file.source.start(node), file.source.end(node), text))
            for file in self._files
            for node in on_lines(file.source.root, file.lines)
            if is_message(file.source, node)
            and not NOT_UTF8.search(text := file.source.text_of(node))
            and not is_in_base(reference, text)
        ]
        added = [found for file in self._files for found in _added_definitions(file)]
        private = {found.name for found in added} - {found.name for found in added if not _is_free(found)}
        self._names = [name for name in sorted(private) if self._can_be_renamed(name)]

    @property
    def choices(self) -> int:
        return len(self._names) + len(self._messages)

    def rewrites(self, statement: str) -> list[Rewrite]:
        names = (name for name in self._names if not has_word(statement, name.lstrip("#")))
        found = [Rewrite(kind="name", text=name, replacement=_renamed(name)) for name in names]
        # Phrases that the reference itself searches for in a message must stay in the message.
        phrases = [phrase for file in self._files for phrase in _other_strings(file) if " " in phrase.strip()]
        for file, (_, _, text) in self._messages:
            removed = "".join(line for edit in file.edits for line in file.sides[0][edit.old])
            other = reworded(text, "\n".join([statement, removed, *(phrase for phrase in phrases if phrase in text)]))
            if other != text:
                found.append(Rewrite(kind="message", text=text, replacement=other))
        return list({(rewrite.kind, rewrite.text): rewrite for rewrite in found}.values())

    def patch(self, rewrites: Sequence[Rewrite]) -> str:
        messages = {rewrite.text: rewrite.replacement for rewrite in rewrites if rewrite.kind == "message"}
        names = {rewrite.text: rewrite.replacement for rewrite in rewrites if rewrite.kind == "name"}
        texts: dict[str, str | None] = {}
        for file in self._files:
            source = file.source
            splices = [
                message._replace(text=messages[message.text])
                for owner, message in self._messages
                if owner is file and message.text in messages
            ]
            splices += [
                Splice(source.start(leaf), source.end(leaf), names[source.text_of(leaf)])
                for leaf in leaves(source.root)
                if is_name(leaf) and source.text_of(leaf) in names
            ]
            texts[file.path] = spliced(file.text, splices)
        return self._reference.patch(texts)

    def _can_be_renamed(self, name: str) -> bool:
        reference = self._reference
        if is_in_base(reference, name, "--word-regexp"):
            return False
        others = {*reference.candidate.source_files} - {file.path for file in self._files}
        if any(has_word(reference.read_fix(path).decode(errors="replace"), name) for path in others):
            return False
        if any(has_word(file.text, _renamed(name)) for file in self._files):
            return False
        return all(_has_only_plain_uses(file, name) for file in self._files if name in file.text)


def _added_definitions(file: SyntaxFile) -> list[Definition]:
    return [found for found in definitions(file.source) if line_of(found.node) in file.lines]


def _is_free(found: Definition) -> bool:
    """An attribute may publish a name: that of its own item, or that of a field, as a key for serialisation."""
    holders = [found, *(found._replace(node=outer) for outer in ancestors(found.node) if found.kind == "field")]
    return found.kind in _RENAMED and found.is_private and not any(holder.attributes for holder in holders)


def _has_only_plain_uses(file: SyntaxFile, name: str) -> bool:
    """Not if the word is also in a string, such as a tag or a format, or may name a part of something foreign."""
    source = file.source
    tokens = leaves(source.root)
    for at, leaf in enumerate(tokens):
        text = source.text_of(leaf)
        if leaf.type in STRING_TEXTS and name in text and has_word(text, name):
            return False
        if text == name and is_name(leaf):
            before = [source.text_of(token) for token in tokens[max(at - 2, 0) : at]]
            is_foreign = before[-1:] in (["."], ["?."], ["::"]) and before[0] not in _OWN_OBJECT
            if _is_key(file, leaf) or (is_foreign and not file.types.folder_is_module and not name.startswith("#")):
                return False
    return True


def _is_key(file: SyntaxFile, name: "Node") -> bool:
    parent = name.parent
    return parent is not None and parent.type in file.types.not_renamed and parent.child_by_field_name("value") != name


def _other_strings(file: SyntaxFile) -> Iterator[str]:
    for node in on_lines(file.source.root, file.lines):
        if node.type in STRING_TEXTS and not is_message(file.source, node):
            yield file.source.text_of(node)


def _renamed(name: str) -> str:
    """The first letter stays, because its case can make a name public. The style stays, because lints check it."""
    if name.isupper():
        return f"{name}_OTHER"
    return f"{name}Other" if re.search("[A-Z]", name) else f"{name}_other"
