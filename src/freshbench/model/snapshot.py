"""A sealed file system, described so that either runtime can start it."""

import re
from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from freshbench.model.config import RecipeAddition, RunnerName, Service
from freshbench.model.network import Mode
from freshbench.model.record import Record, Value, digest_of, omitted_if_empty

TESTBED = "/testbed"
USER = "solver"
UID = 1000
HOME = f"/home/{USER}"
PYTHON = "/opt/python"
"""The interpreter and system tools."""
VENV = "/opt/venv"
"""The locked packages."""
PROJECT = "/opt/project"
"""The project's editable install: metadata, scripts and a pointer to the work tree."""
BUILD_CACHE = f"{PROJECT}/cache"
"""Where a compiler keeps what it has built. It starts with links to the layers that were built from the base."""
REBUILD = "rebuild-extensions"
"""The command that compiles the project again if its compiled sources have changed."""


class Base(Record):
    """The operating system under every snapshot."""

    origin: Literal["registry", "engine", "archive", "debian"]
    reference: str
    """For a pulled image, its name pinned by digest; else what the user named or what was made."""
    digest: str
    """The image's id, or the SHA-256 of the root file system's archive."""
    platform: str
    env: dict[str, str] = {}
    """The variables that the image sets."""

    @property
    def is_image(self) -> bool:
        return self.origin in ("registry", "engine")


class Layer(Value):
    """An uncompressed tar archive in the workspace, named by its SHA-256."""

    name: str
    digest: str
    size: int
    roots: tuple[str, ...]
    """The absolute paths that it supplies."""
    writable: bool = False
    """Whether its files belong to the sandbox's user. All others belong to root."""


class Stack(Value):
    """A base, the layers over it, and the variables that every command sees."""

    base: Base
    layers: tuple[Layer, ...] = ()
    env: dict[str, str] = {}

    @property
    def digest(self) -> str:
        return digest_of(self.base.digest, [layer.digest for layer in self.layers], self.env)

    def path_with(self, *folders: str) -> str:
        """The PATH with these folders first. That of a snapshot which is built again has them already."""
        return ":".join(dict.fromkeys([*folders, *self.env["PATH"].split(":")]))

    def plus(self, *layers: Layer) -> "Stack":
        return self.model_copy(update={"layers": (*self.layers, *layers)})


class Environment(Value):
    """All that is installed, exactly enough to install it again."""

    python: str
    """In a project of another language, only the graders use it."""
    conda_packages: tuple[str, ...]
    """The interpreter and system tools, each as `name=version=build sha256`."""
    lock: str
    """A requirements file with hashes, or its like in another ecosystem."""
    as_of: str
    """No package in `lock` was uploaded after this instant."""
    sources: tuple[str, ...]
    """Where in the repository the requirements were found."""
    removed_copies: tuple[str, ...] = ()
    subprojects: tuple[str, ...] = omitted_if_empty(())
    """The folders of the repository's packages that are installed, unless that is the top folder alone."""
    other_conda_packages: dict[str, tuple[str, ...]] = omitted_if_empty({})
    """Like `conda_packages`, for each further layer from conda-forge, such as the compilers, by its name."""
    build_locks: dict[str, str] = omitted_if_empty({})
    """For each folder with compiled code, the lock of its build tools."""
    added_to_build: tuple[str, ...] = omitted_if_empty(())
    """The build requirements that the fix adds, and its crates as `name@version`. The problem statement names them."""
    removed_from_build: tuple[str, ...] = omitted_if_empty(())
    """The dependencies that the fix takes out of a manifest which the grader owns. The problem statement names them."""
    toolchain: str | None = omitted_if_empty(None)
    """The language and its version, such as "Go 1.25.3", unless that is Python."""


class Check(Value):
    name: str
    result: Literal["passed", "failed", "not run"]
    detail: str


class TestCommand(Value):
    __test__ = False

    command: str
    """A shell command that ends up running the test runner, or that writes `junit`."""
    package_commands: dict[str, str] = omitted_if_empty({})
    """If `command` starts the runner for several packages, each start by its folder. The grader runs these instead."""
    build: str | None = None
    """A shell command that runs first, after the patch is applied."""
    junit: str | None = omitted_if_empty(None)
    runner: RunnerName | None = omitted_if_empty(None)
    """The framework that `command` starts, unless that is pytest or `junit` is set."""
    services: tuple[Service, ...] = omitted_if_empty(())
    compiled_sources: str | None = omitted_if_empty(None)
    """Matches the paths from which extension modules are built. With it, `REBUILD` runs before `build`."""
    ecosystem: str | None = omitted_if_empty(None)
    """That of the task's layout."""
    doctests: dict[str, str] = omitted_if_empty({})
    """By test id, the code of examples in the base's comments. A submission may edit those, so this copy is run."""

    @property
    def whole_build(self) -> str | None:
        if not self.compiled_sources:
            return self.build
        return f"{REBUILD} || exit\n{self.build}" if self.build else REBUILD

    def is_compiled(self, path: str) -> bool:
        return bool(self.compiled_sources and re.fullmatch(self.compiled_sources, path, re.DOTALL))


class Snapshot(Value):
    stack: Stack
    environment: Environment
    tests: TestCommand
    history: Literal["full", "none"]
    checks: tuple[Check, ...]
    notes: tuple[str, ...] = ()
    """Each way in which the snapshot departs from what the repository asks for."""
    recipe_additions: tuple[RecipeAddition, ...] = omitted_if_empty(())
    """What was added to the user's recipe for this snapshot."""


class Isolation(Value):
    """The runtime, network policy and limits under which a command really ran."""

    runtime: Literal["docker", "local"]
    network: Mode = "none"
    allowed: tuple[str, ...] = ()
    """The allowlist, each entry as HOST or HOST:PORT."""
    uid: int = UID
    memory_mb: int
    processes: int
    output_mb: int
    seconds: int

    @property
    def retrieval_assisted(self) -> bool:
        """Whether the fix could have been looked up anywhere."""
        return self.network == "open"

    @model_serializer(mode="wrap")
    def _serialize(self, as_usual: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Without a network there are no further keys: releases hold the digests of such records."""
        fields: dict[str, Any] = as_usual(self)
        if self.network == "none":
            fields.pop("allowed", None)
            return fields
        return {**fields, "retrieval_assisted": self.retrieval_assisted}
