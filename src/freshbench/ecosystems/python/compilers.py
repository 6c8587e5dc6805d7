"""The settings for compiling extension modules, a project's crates, and the cache that makes a second build quick."""

import posixpath
import re
from dataclasses import dataclass
from datetime import datetime

from freshbench.ecosystems.base import Context, ScriptOutput
from freshbench.ecosystems.crates import Crate, CrateSet, declared_crates, locked_crates
from freshbench.ecosystems.python.project import PythonProject, table
from freshbench.git.repository import SUBMODULE
from freshbench.model.record import Value, digest_of
from freshbench.model.snapshot import PYTHON, Layer
from freshbench.sandbox import Archive

BUILD_CACHE = "/opt/build-cache"
LANGUAGE_OF_PROGRAM = {
    **dict.fromkeys(("cc", "gcc", "c++", "g++"), "c"),
    **dict.fromkeys(("cargo", "rustc"), "rust"),
    "gfortran": "fortran",
}
# Little optimisation and no debugging information, because a patch waits for the compiler.
_FLAGS = "-O1 -g0 -DNDEBUG -fno-strict-overflow"
BUILD_VARIABLES = {
    "CFLAGS": _FLAGS,
    "CXXFLAGS": _FLAGS,
    "CPATH": f"{PYTHON}/include",
    "LIBRARY_PATH": f"{PYTHON}/lib",
    "PKG_CONFIG_PATH": f"{PYTHON}/lib/pkgconfig:{PYTHON}/share/pkgconfig",
    "CARGO_NET_OFFLINE": "true",
    "CARGO_INCREMENTAL": "0",
    "CARGO_PROFILE_DEV_DEBUG": "0",
    "CARGO_PROFILE_RELEASE_OPT_LEVEL": "0",
    "CARGO_PROFILE_RELEASE_LTO": "off",
    "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "16",
    "CARGO_PROFILE_RELEASE_DEBUG": "0",
}
_NOT_BUILT = re.compile(r"(?:.*/)?(?:fuzz|examples?|bench\w*|docs?)/.*")


def crates_of(project: PythonProject, as_of: datetime) -> CrateSet:
    """A package's Rust code may use crates anywhere in the repository. The lock nearest to the package counts."""
    locks = _cargo_files(project, "Cargo.lock")
    inside = [path for path in locks if path.startswith(project.folder)]
    above = [path for path in locks if project.folder.startswith(path.removesuffix("Cargo.lock"))]
    nearest = min(inside, key=len, default=None) or max(above, key=len, default=None)
    if nearest:
        return CrateSet(frozenset(locked_crates(project.top.toml(nearest))), None)
    return CrateSet(direct_crates(project), as_of)


def direct_crates(project: PythonProject) -> frozenset[Crate]:
    manifests = map(project.top.toml, _cargo_files(project, "Cargo.toml"))
    return frozenset(crate for manifest in manifests for crate in declared_crates(manifest))


def own_crates(project: PythonProject) -> set[str]:
    """The names of the crates whose source is in the repository."""
    manifests = map(project.top.toml, _cargo_files(project, "Cargo.toml"))
    return {str(table(manifest, "package").get("name")) for manifest in manifests}


def _cargo_files(project: PythonProject, name: str) -> list[str]:
    paths = (path for path in project.top.files if posixpath.basename(path) == name)
    return [path for path in paths if not _NOT_BUILT.fullmatch(path) and not project.layout.is_test(path)]


class _Caches(Value):
    by_commit: dict[str, Layer] = {}


@dataclass(frozen=True)
class BuildCaches:
    """The layers of compiled objects that tasks share. A task takes only one that was made from its own past."""

    context: Context
    project: PythonProject
    tools: tuple[Layer, ...]

    def earlier(self) -> Layer | None:
        known = self._known()
        layers = (known[commit] for commit in self.project.repo.ancestors_among(self.project.commit, known))
        return next(filter(self.context.layers.has, layers), None)

    def add(self, output: ScriptOutput) -> Layer:
        root = f"{BUILD_CACHE}-{digest_of(self.project.folder)[:12]}"

        def fill(archive: Archive) -> None:
            archive.add_folder(root)
            output.copy_files(archive, root, source="cache")

        layer = self.context.layers.write("build cache", [root], fill)
        self.context.steps.put(
            "build-cache", self._key, _Caches(by_commit={**self._known(), self.project.commit: layer})
        )
        return layer

    @property
    def _key(self) -> object:
        submodules = [entry.oid for entry in self.project.top.entries if entry.mode == SUBMODULE]
        return self.project.folder, submodules, [layer.digest for layer in self.tools]

    def _known(self) -> dict[str, Layer]:
        return (self.context.steps.get("build-cache", self._key, _Caches) or _Caches()).by_commit
