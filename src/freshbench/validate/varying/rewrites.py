"""What another author of the same fix could have put differently: private names, and the words of messages."""

import codecs
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise

import libcst as cst

from freshbench.git import GitError
from freshbench.model.grader_checks import Rewrite
from freshbench.validate.varying.messages import Messages, is_read
from freshbench.validate.varying.reference import File, Reference
from freshbench.validate.varying.tree import NOT_UTF8, Place, Splice, Tree, last_name, spliced

# A name that also ends in an underscore belongs to a protocol, such as `_missing_` or `__len__`.
_PRIVATE = re.compile(r"_+[^\W_](?:\w*[^\W_])?")
_ESCAPE = r"\\N\{[^}]*\}|\\x\w\w|\\u\w{4}|\\U\w{8}|\\."
_PLACEHOLDER = r"\{(?:[^{}]|\{[^{}]*\})*\}|%(?:\([^()]+\))?[-#0+]*[\d.*]*(?:l(?=[diuf]))?[a-zA-Z%]|\$\w+"
_TOKEN = re.compile(rf"{_ESCAPE}|{_PLACEHOLDER}|(?P<word>[^\W\d_]{{2,}})", re.DOTALL)
_COMPOSES = re.compile(r"""["'](_\w*)(?:[{%]|["']\s*\+)""")
_FILLER = "zz"
_ATTRS = ("define", "frozen", "mutable", "s", "attrs")


class Rewriter:
    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._files = reference.files
        self._messages = [(file, *message) for file in self._files for message in _messages(file)]
        self._messages = [one for one in self._messages if not self._in_base(one[0].text[one[1] : one[2]])]
        self._names = [name for name in sorted({*self._defined()} - {*self._fixed()}) if self._can_be_renamed(name)]

    @property
    def choices(self) -> int:
        """How many private names and messages the reference adds."""
        return len(self._names) + len(self._messages)

    def rewrites(self, statement: str) -> list[Rewrite]:
        """Of all that the statement does not give."""
        names = (name for name in self._names if not _word(name).search(statement))
        found = [Rewrite(kind="name", text=name, replacement=_renamed(name)) for name in names]
        # Words that the reference itself looks for in a message must stay in it.
        sought = [file.text[slice(*_within(tree, at.node))] for file, tree, at in self._places() if is_read(at)]
        for file, start, end in self._messages:
            text = file.text[start:end]
            removed = "".join(line for edit in file.edits for line in file.sides[0][edit.old])
            given = "\n".join([statement, removed, *(one for one in sought if " " in one.strip() and one in text)])
            if (reworded := _reworded(text, given)) != text:
                found.append(Rewrite(kind="message", text=text, replacement=reworded))
        return list({(one.kind, one.text): one for one in found}.values())

    def patch(self, rewrites: Sequence[Rewrite]) -> str:
        words = {one.text: one.replacement for one in rewrites if one.kind == "message"}
        names = {one.text: one.replacement for one in rewrites if one.kind == "name"}

        def rename(text: str) -> str:
            return re.sub(r"\b_\w+", lambda found: names.get(found[0], found[0]), text)

        texts: dict[str, str | None] = {}
        for file in self._files:
            own = ((start, end) for other, start, end in self._messages if other is file)
            splices = [Splice(start, end, words[text]) for start, end in own if (text := file.text[start:end]) in words]
            texts[file.path] = None
            texts[rename(file.path)] = rename(spliced(file.text, splices))
        return self._reference.patch(texts)

    def _defined(self) -> Iterator[str]:
        for file in self._files:
            if file.tree:
                names = [*file.path.removesuffix(".py").split("/"), *map(_definition, file.tree.walk(file.lines))]
                yield from filter(_PRIVATE.fullmatch, names)

    def _places(self) -> Iterator[tuple[File, Tree, Place]]:
        for file in self._files:
            if file.tree:
                yield from ((file, file.tree, place) for place in file.tree.walk(file.lines))

    def _fixed(self) -> Iterator[str]:
        """Names that are not the reference's alone to choose, or that stand where no rewrite reaches."""
        reference = self._reference
        ours = {part for file in self._files for part in file.path.removesuffix(".py").split("/")}
        for _, tree, place in self._places():
            yield from _borrowed(tree, place, ours)
        for path in {*reference.candidate.source_files} - {file.path for file in self._files}:
            if not path.endswith(".pyi"):
                content = reference.repo.read(reference.change.fix_commit, path) or b""
                yield from re.findall(r"\b_\w+", f"{path} {content.decode(errors='replace')}")

    def _can_be_renamed(self, name: str) -> bool:
        """A name that nothing spells out is called by a framework or put together at run time, and must stay."""
        source = "\n".join(f"{file.path}\n{file.text}" for file in self._files)
        if _is_composed(name, source) or _word(_renamed(name)).search(source):
            return False
        overrides = re.search(rf"super\([^()]*\)\.{name}\b", source)
        is_used = len(_word(name).findall(source)) > 1 or _word(name).search(self._reference.candidate.test_patch)
        base = self._reference.repo.entries(self._reference.change.base_commit)
        is_new = not any(_word(name).search(entry.path) for entry in base) and not self._in_base(name, "--word-regexp")
        return bool(is_used) and is_new and not overrides

    def _in_base(self, text: str, *options: str) -> bool:
        if "\n" in text:
            return any(text in file.old for file in self._files)
        try:
            arguments = ("--quiet", "-I", "--fixed-strings", *options, "-f", "-", self._reference.change.base_commit)
            self._reference.repo.run("grep", *arguments, stdin=text.encode(errors="surrogateescape"))
        except GitError:
            return False
        return True


def _word(name: str) -> re.Pattern[str]:
    return re.compile(rf"\b{name}\b")


def _is_composed(name: str, source: str) -> bool:
    """As by `f"_visit_{kind}"`. A bare underscore fits any name, so there the rest must be in quotes somewhere."""
    starts = (start for start in set(_COMPOSES.findall(source)) if name.startswith(start))
    return any(start.strip("_") or re.search(rf"""["']{name.removeprefix(start)}["']""", source) for start in starts)


def _renamed(name: str) -> str:
    bare = name.lstrip("_")
    return name.removesuffix(bare) + ("OTHER_" if bare.isupper() else "other_") + bare


def _definition(place: Place) -> str:
    node, above = place
    if isinstance(node, cst.FunctionDef | cst.ClassDef | cst.Param | cst.AsName):
        return last_name(node.name)
    target = isinstance(node, cst.Name | cst.Attribute) and next(
        (one for one in above if not isinstance(one, cst.Element | cst.Tuple)), None
    )
    is_bound = isinstance(target, cst.AssignTarget) or (isinstance(target, cst.AnnAssign) and target.target is node)
    # An attribute of another object may be that object's own.
    is_ours = not isinstance(node, cst.Attribute) or last_name(node.value) in ("self", "cls")
    return last_name(node) if is_bound and is_ours else ""


def _borrowed(tree: Tree, place: Place, ours: Collection[str]) -> list[str]:
    """Names that it takes from other code, or from which other code derives a name."""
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
    if isinstance(node, cst.AnnAssign | cst.Assign) and isinstance(owner := above[2:3] and above[2], cst.ClassDef):
        is_attrs = any(last_name(mark.decorator) in _ATTRS for mark in owner.decorators)
        return re.findall(r"^\w+", tree.code(node)) if is_attrs else []
    return []


def _messages(file: File) -> Iterator[tuple[int, int]]:
    """Where each one is, within its quotes."""
    if file.tree:
        messages = Messages(file.tree, file.lines)
        for place in file.tree.walk(file.lines):
            # A record cannot hold bytes that are not UTF-8.
            if place in messages and not NOT_UTF8.search(file.tree.code(place.node)):
                yield _within(file.tree, place.node)


def _within(tree: Tree, text: cst.CSTNode) -> tuple[int, int]:
    start, end = tree.span(text)
    prefix, quote = (text.prefix, text.quote) if isinstance(text, cst.SimpleString) else ("", "")
    return start + len(prefix + quote), end - len(quote)


def _words(text: str) -> Iterable[re.Match[str]]:
    return (token for token in _TOKEN.finditer(text) if token["word"])


def _reworded(message: str, given: str) -> str:
    """Words that are not given are spelt otherwise, and two that are given but not side by side are parted."""
    known = re.findall(r"[^\W\d_]{2,}", re.sub(_ESCAPE, " ", given).lower()) + re.findall(
        r"[^\W\d_]{2,}", given.lower()
    )
    pairs, singles = set(pairwise(known)), set(known)
    words = list(_words(message))
    splices = [Splice(*word.span(), _respelt(word[0])) for word in words if word[0].lower() not in singles]
    for left, right in pairwise(words):
        pair = left[0].lower(), right[0].lower()
        if message[left.end() : right.start()] == " " and singles.issuperset(pair) and pair not in pairs:
            splices.append(Splice(left.end(), left.end(), f" {_FILLER}"))
    return spliced(message, splices)


def _respelt(word: str) -> str:
    return codecs.encode(word, "rot13") if word.isascii() else _FILLER
