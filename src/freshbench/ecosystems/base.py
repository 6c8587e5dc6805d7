"""The `Ecosystem` interface, the types that pass through it, and the `Context` in which a snapshot is built."""

import io
import json
import re
import tarfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from freshbench.ecosystems.examples import ExampleScripts
from freshbench.ecosystems.interface import InterfaceAnalyzer
from freshbench.ecosystems.variants import Variants
from freshbench.ecosystems.workloads import WorkloadSupport
from freshbench.formats.text import decode
from freshbench.git.repository import Repository, TreeEntry
from freshbench.host.shipped_files import scripts_digest
from freshbench.model.change import Candidate, Layout
from freshbench.model.config import Limits, Recipe, RecipeAddition
from freshbench.model.errors import InfrastructureError, Rejection, refuse_if_disk_was_full
from freshbench.model.record import Value
from freshbench.model.snapshot import PROJECT, PYTHON, Environment, Layer, Stack, TestCommand
from freshbench.model.status import Reason
from freshbench.sandbox import Archive, Job, Layers, Runtime
from freshbench.store.cache import StepCache

SEAL_VERSION = 3
"""Raise it when the same inputs would give another snapshot."""
LOCK_VERSION = 2
"""Raise it when the same inputs would give another lock, or fail to give one. Shared layers are kept."""
_INSTALL_LIMITS = {"memory_mb": 8192, "processes": 512, "output_mb": 2048, "run_seconds": 1200}
LayoutFinder = Callable[[Sequence[TreeEntry]], Layout]
"""Takes the files of one or more trees, and returns which paths belong to the tests."""


def seal_version() -> tuple[int, str]:
    return SEAL_VERSION, scripts_digest("sealing")


def lock_version(index_revision: int) -> object:
    """The part of the cache key that every result which depends on a lock must have."""
    return seal_version(), LOCK_VERSION, index_revision


class System(Value):
    """The base system with the sandbox's user added."""

    stack: Stack
    has_git: bool


class CondaLayer(Value):
    layer: Layer
    packages: tuple[str, ...]
    """Each as `name=version=build sha256`."""


class Toolchain(CondaLayer):
    version: str
    """Python's full version, such as 3.12.4."""


class ScriptOutput:
    """The tar stream that a sealing script wrote. It is untrusted, so it is never unpacked on the host."""

    def __init__(self, stream: bytes) -> None:
        self._tar = tarfile.open(fileobj=io.BytesIO(stream), mode="r:")  # noqa: SIM115
        self.answer: dict[str, Any] = json.loads(self.read("answer.json"))

    def read(self, name: str) -> bytes:
        member = self._tar.getmember(name)
        content = self._tar.extractfile(member) if member.isreg() else None
        return content.read() if content else b""

    def names(self, folder: str) -> list[str]:
        prefix = f"{folder}/"
        return sorted(name.removeprefix(prefix) for name in self._tar.getnames() if name.startswith(prefix))

    def links(self, folder: str) -> dict[str, str]:
        """The target of each symbolic link in the folder."""
        prefix = f"{folder}/"
        links = (member for member in self._tar.getmembers() if member.issym() and member.name.startswith(prefix))
        return {member.name.removeprefix(prefix): member.linkname for member in links}

    def copy_files(
        self, archive: Archive, destination: str, keep: Callable[[str], bool] = lambda _: True, source: str = "files"
    ) -> None:
        for member in sorted(self._tar.getmembers(), key=lambda member: member.name):
            path = destination + member.name.removeprefix(source)
            if member.name.startswith(f"{source}/") and keep(path):
                archive.add_member(path, member, self._tar)


@dataclass(frozen=True, eq=False)
class Context:
    """One build's access to the sandbox and the caches."""

    runtime: Runtime
    layers: Layers
    steps: StepCache
    cache: Path
    """The folder that all workspaces on this machine share."""
    wheels: Path
    limits: Limits

    @property
    def install_limits(self) -> Limits:
        """The user's limits are for tests and may be too small for an installation, so these have a floor."""
        return Limits(**{name: max(getattr(self.limits, name), least) for name, least in _INSTALL_LIMITS.items()})

    def cached_layer(self, inputs: object, make: Callable[[], Layer]) -> Layer:
        return self.steps.once("layer", (seal_version(), inputs), Layer, make, self.layers.has)

    def run_script(
        self,
        script: str,
        options: Mapping[str, object],
        stack: Stack,
        *,
        failure: str | None,
        files: Mapping[str, bytes] | None = None,
        archives: Sequence[Path] = (),
        python: str = PYTHON,
    ) -> ScriptOutput:
        """Run a script of graders/sealing in a sandbox.

        If the script fails, the task is rejected with the text `failure`. Pass None for a script that runs no code of
        the project: its failure is an infrastructure error.
        """
        inputs = {**(files or {}), "orders.json": json.dumps(options).encode()}
        job = Job.of_script(f"sealing/{script}", self.install_limits, inputs, archives, python)
        outcome = self.runtime.run(stack, job)
        if outcome.status == 0 and not outcome.exceeded:
            with suppress(tarfile.TarError, KeyError, ValueError):
                return ScriptOutput(outcome.stdout)
        refuse_if_disk_was_full(outcome.log)
        limit = f" It passed the limit on {outcome.exceeded}." if outcome.exceeded else ""
        if failure is None:
            raise InfrastructureError(
                f"{script} failed in the sandbox with status {outcome.status}.{limit} {outcome.log[-1500:]}",
                "If you set base_image, it needs glibc 2.28 or later, sh and tar.",
            )
        raise Rejection(Reason.ENVIRONMENT, failure + limit, outcome.log)


def is_utf8_path(path: str) -> bool:
    """Git's bytes that are not UTF-8 are decoded as surrogates, which no record can store."""
    return not re.search("[\ud800-\udfff]", path)


@dataclass(frozen=True)
class CommitTree:
    """The files of one commit, read as data from git's objects."""

    repo: Repository
    commit: str
    layout: Layout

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


class ChangeSetup(NamedTuple):
    """What an ecosystem reads to find out how a change's tests are set up."""

    base: CommitTree
    fixed: CommitTree
    changed_files: Sequence[str]
    environment: str
    """Empty while it is being chosen."""
    recipe: Recipe
    """The user's own."""


class Symptom(NamedTuple):
    """The output of something that failed."""

    text: str
    is_blocking: bool
    """Whether it keeps a test that the change adds or edits from passing."""


@dataclass(frozen=True)
class InstallRequest:
    context: Context
    stack: Stack
    """The base system and the toolchain."""
    toolchain: Toolchain
    environment: str
    """One of the ecosystem's `environments`. It does not count if `locked` is set."""
    tree: CommitTree
    """The base commit."""
    fixed: CommitTree
    """The fix commit, which tells what the fix adds to the build's dependencies. None of its text may be installed."""
    changed_files: Sequence[str]
    """The paths that the fix and the hidden tests change. They tell which packages of a monorepo are needed."""
    as_of: datetime
    """No package may be newer."""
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
    variables: Mapping[str, str] = field(default_factory=dict)
    subprojects: tuple[str, ...] = ()
    conda_layers: tuple[CondaLayer, ...] = ()
    """Those of `layers` that come from conda-forge."""
    build_locks: Mapping[str, str] = field(default_factory=dict)
    added_to_build: tuple[str, ...] = ()
    removed_from_build: tuple[str, ...] = ()
    compiled_sources: str | None = None
    toolchain: str | None = None
    as_of: datetime | None = None
    """It replaces the request's, if what the fix adds needed a later date."""
    test_settings: Mapping[str, object] = field(default_factory=dict)
    """Fields of the `TestCommand` that only the installation can tell, such as the options that compile."""

    def add_project(self, archive: Archive) -> None:
        """Add the project's own installed files to the task's layer."""
        archive.add_folder(PROJECT)

    def probe_options(self, changed_files: Sequence[str]) -> dict[str, object]:
        """Tell graders/sealing/probe.py which modules to locate, and how to recognise a copy of the project."""
        return {"imports": [], "project": None}

    def copies(self, probed: Mapping[str, Any]) -> Sequence[str] | None:
        """Where the snapshot holds another copy of the project, or None if this was not checked."""
        found: list[str] | None = probed["copies"]
        return found

    def outside_imports(self, probed: Mapping[str, Any]) -> Mapping[str, object] | None:
        """The changed modules that load from outside the work tree, or None if this was not checked."""
        return None


class Ecosystem(Protocol):
    """All that the stages need to know about a language and its package manager."""

    name: str
    """Its key in `ECOSYSTEMS`."""
    suffixes: tuple[str, ...]
    """The endings of its code files. An ecosystem that has none is never detected."""
    project_files: tuple[str, ...]
    """The names of the files that make a folder one of its projects."""
    test_code: str
    """Matches the paths of those code files that are likely to hold tests."""
    runners: tuple[str, ...]
    test_programs: tuple[str, ...]
    """A recipe that names one of these runners, or whose `test_command` is a call of one of these, chooses it."""
    tools_in_base_system: bool
    """Whether the build tools are part of the base system, so that no other base system can replace it."""
    ignored_paths: tuple[str, ...]
    """Gitignore patterns for files that running the code writes, which must stay out of a solver's diff."""
    variants: Variants | None
    """It makes mutants and rewrites of a fix. Without it, a mutant can only leave out a hunk."""
    interface: InterfaceAnalyzer | None
    """It finds the names and texts that the hidden tests need and that only the fix introduces."""
    examples: ExampleScripts | None
    """It writes tests as scripts. Without it, a task has no examples and no held-out checks."""
    workloads: WorkloadSupport | None
    """Without it, there are no speed-up tasks."""

    def layout_finder(
        self, repo: Repository, test_paths: Sequence[str] = (), runner_files: Sequence[str] = ()
    ) -> LayoutFinder:
        """Return a function that finds the tests in this repository's trees. The lists come from the recipe."""

    def environments(self, setup: ChangeSetup) -> list[str]:
        """Return the toolchain versions to try for a change, most likely first. There is at least one."""

    def declared_additions(self, setup: ChangeSetup) -> list[RecipeAddition]:
        """What the project's CI files say about its tests, and the dependencies that the fix adds."""

    def repairs(
        self, setup: ChangeSetup, recipe: Recipe, installed: Environment | None, symptoms: Sequence[Symptom]
    ) -> list[RecipeAddition]:
        """What the recipe lacks, to judge by these symptoms. `installed` is None if no snapshot could be made."""

    def needs_compiler(self, path: str) -> bool:
        """Whether an edit of this file has no effect unless the snapshot has a build step for it."""

    def toolchain(
        self, context: Context, system: System, environment: str, tools: Sequence[str], locked: Sequence[str] = ()
    ) -> Toolchain:
        """Make the layer with the recipe's tools and a Python, on which the graders run."""

    def variables(self, system: System, recipe: Recipe) -> dict[str, str]:
        """Return the environment variables of the snapshot."""

    def index_revision(self, context: Context) -> int:
        """Return a number that rises when the package index has changed so that stored locks are out of date."""

    def install(self, request: InstallRequest) -> Installation:
        """Lock and install the project's dependencies. Raises a Rejection if they cannot be installed."""

    def test_command(self, tree: CommitTree, candidate: Candidate, recipe: Recipe) -> TestCommand:
        """Return the command that runs the tests. `tree` is the fix commit, whose tests and settings are used."""
