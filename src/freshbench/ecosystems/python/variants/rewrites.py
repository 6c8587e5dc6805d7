"""Rewrites a Python fix as another author might have written it: with other private names and other messages."""

import re
from collections.abc import Collection, Iterator, Sequence

import libcst as cst

from freshbench.ecosystems.python.variants.mutants import parsed_files
from freshbench.ecosystems.python.variants.syntax_tree import (
    MessageStrings,
    NodeInTree,
    PythonTree,
    is_read,
    last_name,
)
from freshbench.ecosystems.rewording import NOT_UTF8, is_in_base, reworded
from freshbench.ecosystems.variants import ChangedFile, Reference, Splice, spliced
from freshbench.model.validation import Rewrite

# A name that also ends in an underscore belongs to a protocol, such as `_missing_` or `__len__`.
_PRIVATE = re.compile(r"_+[^\W_](?:\w*[^\W_])?")
_COMPOSES = re.compile(r"""["'](_\w*)(?:[{%]|["']\s*\+)""")
_ATTRS = ("define", "frozen", "mutable", "s", "attrs")


class PythonRewriter:
    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._files = reference.files
        self._parsed = parsed_files(self._files)
        self._messages = [
            (file, start, end)
            for file, tree in self._parsed
            for start, end in _message_spans(file, tree)
            if not is_in_base(self._reference, file.text[start:end])
        ]
        free_names = set(self._defined()) - set(self._fixed())
        self._names = [name for name in sorted(free_names) if self._can_be_renamed(name)]

    @property
    def choices(self) -> int:
        return len(self._names) + len(self._messages)

    def rewrites(self, statement: str) -> list[Rewrite]:
        names = (name for name in self._names if not _word(name).search(statement))
        found = [Rewrite(kind="name", text=name, replacement=_renamed(name)) for name in names]
        # Phrases that the reference itself searches for in a message must stay in the message.
        searched = [tree.text[slice(*_within(tree, place.node))] for tree, place in self._places() if is_read(place)]
        phrases = [phrase for phrase in searched if " " in phrase.strip()]
        for file, start, end in self._messages:
            text = file.text[start:end]
            removed = "".join(line for edit in file.edits for line in file.sides[0][edit.old])
            given = "\n".join([statement, removed, *(phrase for phrase in phrases if phrase in text)])
            other = reworded(text, given)
            if other != text:
                found.append(Rewrite(kind="message", text=text, replacement=other))
        return list({(rewrite.kind, rewrite.text): rewrite for rewrite in found}.values())

    def patch(self, rewrites: Sequence[Rewrite]) -> str:
        messages = {rewrite.text: rewrite.replacement for rewrite in rewrites if rewrite.kind == "message"}
        names = {rewrite.text: rewrite.replacement for rewrite in rewrites if rewrite.kind == "name"}

        def rename(text: str) -> str:
            return re.sub(r"\b_\w+", lambda found: names.get(found[0], found[0]), text)

        texts: dict[str, str | None] = {}
        for file in self._files:
            splices = [
                Splice(start, end, messages[file.text[start:end]])
                for owner, start, end in self._messages
                if owner is file and file.text[start:end] in messages
            ]
            texts[file.path] = None
            texts[rename(file.path)] = rename(spliced(file.text, splices))
        return self._reference.patch(texts)

    def _defined(self) -> Iterator[str]:
        for file, tree in self._parsed:
            names = [*file.path.removesuffix(".py").split("/"), *map(_definition, tree.walk(file.lines))]
            yield from filter(_PRIVATE.fullmatch, names)

    def _places(self) -> Iterator[tuple[PythonTree, NodeInTree]]:
        for file, tree in self._parsed:
            for place in tree.walk(file.lines):
                yield tree, place

    def _fixed(self) -> Iterator[str]:
        """Names that other code dictates, or that occur in a file which is not rewritten."""
        reference = self._reference
        ours = {part for file in self._files for part in file.path.removesuffix(".py").split("/")}
        for tree, place in self._places():
            yield from _borrowed(tree, place, ours)
        for path in {*reference.candidate.source_files} - {file.path for file in self._files}:
            if not path.endswith(".pyi"):
                content = reference.repo.read(reference.change.fix_commit, path) or b""
                yield from re.findall(r"\b_\w+", f"{path} {content.decode(errors='replace')}")

    def _can_be_renamed(self, name: str) -> bool:
        """A name that no code mentions is called by a framework or built at run time, so it must stay."""
        source = "\n".join(f"{file.path}\n{file.text}" for file in self._files)
        if _is_composed(name, source) or _word(_renamed(name)).search(source):
            return False
        overrides = re.search(rf"super\([^()]*\)\.{name}\b", source)
        is_used = len(_word(name).findall(source)) > 1 or _word(name).search(self._reference.candidate.test_patch)
        is_in_a_path = any(map(_word(name).search, self._reference.base_entries))
        is_new = not is_in_a_path and not is_in_base(self._reference, name, "--word-regexp")
        return bool(is_used) and is_new and not overrides


def _word(name: str) -> re.Pattern[str]:
    return re.compile(rf"\b{name}\b")


def _is_composed(name: str, source: str) -> bool:
    """Whether code such as `f"_visit_{kind}"` can build the name. After a bare `_`, the rest must occur in quotes."""
    starts = (start for start in set(_COMPOSES.findall(source)) if name.startswith(start))
    return any(start.strip("_") or re.search(rf"""["']{name.removeprefix(start)}["']""", source) for start in starts)


def _renamed(name: str) -> str:
    bare = name.lstrip("_")
    return name.removesuffix(bare) + ("OTHER_" if bare.isupper() else "other_") + bare


def _definition(place: NodeInTree) -> str:
    node, above = place
    if isinstance(node, cst.FunctionDef | cst.ClassDef | cst.Param | cst.AsName):
        return last_name(node.name)
    if not isinstance(node, cst.Name | cst.Attribute):
        return ""
    target = next((outer for outer in above if not isinstance(outer, cst.Element | cst.Tuple)), None)
    is_bound = isinstance(target, cst.AssignTarget) or (isinstance(target, cst.AnnAssign) and target.target is node)
    # An attribute of another object may be that object's own.
    is_ours = not isinstance(node, cst.Attribute) or last_name(node.value) in ("self", "cls")
    return last_name(node) if is_bound and is_ours else ""


def _borrowed(tree: PythonTree, place: NodeInTree, ours: Collection[str]) -> list[str]:
    """Names that the node takes from other code, or from which other code derives a name."""
    node, above = place
    match node:
        case cst.ImportAlias():
            source = above[0].module if isinstance(above[0], cst.ImportFrom) else node.name
            if source is not None and last_name(source) not in ours:
                return re.findall(r"\w+", tree.code(node.name))
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name(value=name)), *_]):
            if re.search(rf"(?<!self)(?<!cls)\.{name}\b|\bgetattr\(.*['\"]{name}['\"]", tree.code(node.value)):
                return [name]
    # attrs takes the field `_size` as the argument `size`.
    owner = above[2] if len(above) > 2 else None
    if isinstance(node, cst.AnnAssign | cst.Assign) and isinstance(owner, cst.ClassDef):
        is_attrs = any(last_name(mark.decorator) in _ATTRS for mark in owner.decorators)
        return re.findall(r"^\w+", tree.code(node)) if is_attrs else []
    return []


def _message_spans(file: ChangedFile, tree: PythonTree) -> Iterator[tuple[int, int]]:
    """The offsets of each message, inside its quotes."""
    messages = MessageStrings(tree, file.lines)
    for place in tree.walk(file.lines):
        # A record cannot hold bytes that are not UTF-8.
        if place in messages and not NOT_UTF8.search(tree.code(place.node)):
            yield _within(tree, place.node)


def _within(tree: PythonTree, text: cst.CSTNode) -> tuple[int, int]:
    start, end = tree.span(text)
    prefix, quote = (text.prefix, text.quote) if isinstance(text, cst.SimpleString) else ("", "")
    return start + len(prefix + quote), end - len(quote)
