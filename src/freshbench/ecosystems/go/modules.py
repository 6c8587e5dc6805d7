"""Reads go.mod, go.sum and go.work, to find the modules of a repository that a change needs."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from freshbench.ecosystems.base import CommitTree
from freshbench.ecosystems.layouts import project_folder

_IGNORED_BY_GO = re.compile(r"(?:.*/)?(?:testdata|vendor|[._][^/]*)/.*", re.DOTALL)
_WORD = re.compile(r'"([^"\n]*)"|`([^`\n]*)`|(//.*)|([()]|(?:(?!//)[^\s()"`])+)')
_CHECKSUM = re.compile(r"(?m)^(\w[\w.~/+-]*) (v[\w.+-]+(?:/go\.mod)?) (h1:[\w+/=]+)\s*$", re.ASCII)

Checksums = dict[tuple[str, str], str]
"""By module and version. The version of a go.mod alone ends in "/go.mod"."""


def directives(text: str, name: str) -> Iterator[list[str]]:
    """The arguments of each directive of that name in a go.mod or go.work, whether or not it stands in a block."""
    block = None
    for line in text.split("\n"):
        words = [quoted or raw or plain for quoted, raw, comment, plain in _WORD.findall(line) if not comment]
        if words[-1:] == ["("]:
            block = words[0]
        elif words == [")"]:
            block = None
        elif words and block == name:
            yield words
        elif words[1:] and block is None and words[0] == name:
            yield words[1:]


def checksums(text: str) -> Checksums:
    return {(module, version): checksum for module, version, checksum in _CHECKSUM.findall(text)}


class GoModules:
    """The modules that hold a change's files, and those of the repository that they require. Folders end in a slash."""

    def __init__(self, tree: CommitTree, changed_files: Sequence[str]) -> None:
        self.tree = tree
        manifests = {path for path in tree.files if posixpath.basename(path) == "go.mod"}
        self._manifests = {path for path in manifests if not _IGNORED_BY_GO.fullmatch(path) and path.isprintable()}
        owners = (project_folder(path, "go.mod", self._manifests) for path in changed_files)
        shallowest = sorted((path.removesuffix("go.mod") for path in self._manifests), key=len)[:1]
        self.changed = sorted({folder for folder in owners if folder is not None}) or shallowest

    @cached_property
    def folder_of(self) -> dict[str, str]:
        """By the path of each module of the repository."""
        folders = sorted((path.removesuffix("go.mod") for path in self._manifests), key=len, reverse=True)
        return {words[0]: folder for folder in folders for words in self._read(folder, "module")}

    @cached_property
    def own_workspace(self) -> str | None:
        """The folder of the repository's go.work, if that uses all changed modules."""
        folder = project_folder(f"{self.changed[0]}go.mod", "go.work", self.tree.files) if self.changed else None
        return folder if folder is not None and set(self.changed) <= set(self._used_by(folder)) else None

    @cached_property
    def members(self) -> list[str]:
        """The modules to build together. Without them, Go would download a published copy of the project."""
        found = list(self.changed) if self.own_workspace is None else self._used_by(self.own_workspace)
        for folder in found:
            replaced = {words[0] for words in self._read(folder, "replace") if words[-1].startswith(".")}
            required = {words[0] for words in self._read(folder, "require")} - replaced
            found += sorted({self.folder_of[module] for module in required & self.folder_of.keys()} - set(found))
        return found

    @property
    def needs_our_workspace(self) -> bool:
        return len(self.members) > (1 if self.own_workspace is None else len(self._used_by(self.own_workspace)))

    @property
    def is_vendored(self) -> bool:
        folder = self.members[0] if self.own_workspace is None else self.own_workspace
        return not self.needs_our_workspace and f"{folder}vendor/modules.txt" in self.tree.files

    @property
    def files(self) -> list[str]:
        """The files that fix the versions of the dependencies."""
        names = [folder + name for folder in self.members for name in ("go.mod", "go.sum")]
        names += [] if self.own_workspace is None else [f"{self.own_workspace}go.work{end}" for end in ("", ".sum")]
        return [name for name in names if name in self.tree.files]

    @property
    def checksums(self) -> Checksums:
        return checksums("\n".join(self.tree.text(path) for path in self.files if path.endswith(".sum")))

    @property
    def requirements(self) -> set[str]:
        """Each as MODULE@VERSION."""
        rows = (words for folder in self.members for words in self._read(folder, "require"))
        return {"@".join(words[:2]) for words in rows if words[0] not in self.folder_of}

    def go_version(self, *names: str) -> tuple[int, ...]:
        """The highest version that these directives name."""
        texts = (self.tree.text(path) for path in self.files if not path.endswith(".sum"))
        stated = (words[0] for text in texts for name in names for words in directives(text, name))
        found = filter(None, (re.match(r"(?:go)?(1(?:\.\d{1,3}){1,2})", version) for version in stated))
        return max((tuple(map(int, match[1].split("."))) for match in found), default=(1, 16))

    def _used_by(self, workspace: str) -> list[str]:
        used = directives(self.tree.text(f"{workspace}go.work"), "use")
        manifests = (posixpath.normpath(f"{workspace}{words[0]}/go.mod") for words in used)
        return [path.removesuffix("go.mod") for path in manifests if path in self._manifests]

    def _read(self, folder: str, name: str) -> Iterator[list[str]]:
        return directives(self.tree.text(f"{folder}go.mod"), name)
