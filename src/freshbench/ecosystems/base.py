"""The `Ecosystem` interface, and the types that pass through it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from freshbench.ecosystems.context import Context, ScriptOutput, System
from freshbench.ecosystems.interface import InterfaceAnalyzer
from freshbench.ecosystems.toolchain import Toolchain
from freshbench.ecosystems.variants import Variants
from freshbench.formats.text import decode
from freshbench.git import Repository
from freshbench.git.repository import TreeEntry
from freshbench.model.change import Candidate, Layout
from freshbench.model.config import Recipe
from freshbench.model.snapshot import PROJECT, Environment, Layer, Stack, TestCommand
from freshbench.sandbox import Archive

LayoutFinder = Callable[[Sequence[TreeEntry]], Layout]
"""Takes the files of one or more trees, and returns which paths belong to the tests."""


def is_utf8_path(path: str) -> bool:
    """Git's bytes that are not UTF-8 are decoded as surrogates, which no record can store."""
    return not re.search("[\ud800-\udfff]", path)


class CommitTree:
    """The files of one commit, read as data from git's objects."""

    def __init__(self, repo: Repository, commit: str, layout: Layout) -> None:
        self.repo = repo
        self.commit = commit
        self.layout = layout

    @cached_property
    def entries(self) -> Sequence[TreeEntry]:
        return self.repo.entries(self.commit)

    @cached_property
    def files(self) -> dict[str, str]:
        """The object id of each regular file, by path."""
        return {entry.path: entry.oid for entry in self.entries if entry.mode.startswith("100")}

    @cached_property
    def date(self) -> datetime:
        return datetime.fromtimestamp(int(self.repo.text("log", "-1", "--format=%ct", self.commit)), UTC)

    def text(self, path: str) -> str:
        """The text of a file, or an empty string if the commit has no such file."""
        return decode(self.contents([path])[0], errors="replace") if path in self.files else ""

    def contents(self, paths: Sequence[str]) -> list[bytes]:
        return [content or b"" for _, content in self.repo.blobs(self.files[path] for path in paths)]


@dataclass(frozen=True)
class InstallRequest:
    context: Context
    stack: Stack
    """The base system and the toolchain."""
    toolchain: Toolchain
    tree: CommitTree
    """The base commit."""
    checkout: Sequence[Path]
    """Archives that hold the base commit's work tree and git history."""
    recipe: Recipe
    locked: Environment | None
    """If set, exactly these packages are installed and nothing is resolved."""
    scratch: Path
    """A temporary folder that lasts until the snapshot is finished."""


@dataclass(frozen=True, kw_only=True)
class Installation:
    """What an ecosystem adds to a snapshot. This class adds nothing; an ecosystem that installs extends it."""

    layers: tuple[Layer, ...] = ()
    """Read-only layers, which tasks with the same lock share."""
    generated: tuple[ScriptOutput, ...] = ()
    """Files that the installation wrote into the work tree."""
    lock: str = ""
    sources: tuple[str, ...] = ()
    removed_copies: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def add_project(self, archive: Archive) -> None:
        """Add the project's own installed files to the task's layer."""
        archive.add_folder(PROJECT)

    def probe_options(self, changed_files: Sequence[str]) -> dict[str, object]:
        """Tell graders/sealing/probe.py which modules to locate, and how to recognise a copy of the project."""
        return {"imports": [], "project": None}

    def outside_imports(self, probed: Mapping[str, Any]) -> Mapping[str, object] | None:
        """The changed modules that load from outside the work tree, or None if this was not checked."""
        return None


class Ecosystem(Protocol):
    """All that the stages need to know about a language and its package manager."""

    name: str
    """Its key in `ECOSYSTEMS`."""
    tools_in_base_system: bool
    """Whether the build tools are part of the base system, so that no other base system can replace it."""
    ignored_paths: tuple[str, ...]
    """Gitignore patterns for files that running the code writes, which must stay out of a solver's diff."""
    variants: Variants | None
    """It makes mutants and rewrites of a fix. Without it, a mutant can only leave out a hunk."""
    interface: InterfaceAnalyzer | None
    """It finds the names and texts that the hidden tests need and that only the fix introduces."""

    def layout_finder(
        self, repo: Repository, test_paths: Sequence[str] = (), runner_files: Sequence[str] = ()
    ) -> LayoutFinder:
        """Return a function that finds the tests in this repository's trees. The lists come from the recipe."""

    def environments(self, tree: CommitTree, recipe: Recipe) -> list[str]:
        """Return the toolchain versions to try for a base commit, most likely first. There is at least one."""

    def toolchain(
        self, context: Context, system: System, environment: str, tools: Sequence[str], locked: Sequence[str] = ()
    ) -> Toolchain:
        """Make the layer for one of the `environments`. It always includes a Python, on which the graders run."""

    def variables(self, system: System, recipe: Recipe) -> dict[str, str]:
        """Return the environment variables of the snapshot."""

    def index_revision(self, context: Context) -> int:
        """Return a number that rises when the package index has changed so that stored locks are out of date."""

    def install(self, request: InstallRequest) -> Installation:
        """Lock and install the project's dependencies. Raises a Rejection if they cannot be installed."""

    def test_command(self, tree: CommitTree, candidate: Candidate, recipe: Recipe) -> TestCommand:
        """Return the command that runs the tests. `tree` is the fix commit, whose tests and settings are used."""
