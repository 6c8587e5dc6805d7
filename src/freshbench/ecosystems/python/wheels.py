"""Lock requirements, and build wheels in a sandbox, from the work tree or from an sdist."""

import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet
from pydantic import RootModel

from freshbench.ecosystems.base import CondaLayer, Context, ScriptOutput, lock_version
from freshbench.ecosystems.compilers import COMPILERS, compilers_layer
from freshbench.ecosystems.crates import CrateSet, crates_layer
from freshbench.ecosystems.python.added_dependencies import added_to_build
from freshbench.ecosystems.python.chosen_requirements import ChosenRequirements, applicable, marker_values, name_of
from freshbench.ecosystems.python.compilers import (
    BUILD_VARIABLES,
    LANGUAGE_OF_PROGRAM,
    BuildCaches,
    crates_of,
)
from freshbench.ecosystems.python.lock import PackageLock, resolve_lock
from freshbench.ecosystems.python.project import PythonProject, strings, table
from freshbench.ecosystems.python.sdists import download_sdist, pyproject_of
from freshbench.ecosystems.python.uv import Uv, index_gaps, index_url
from freshbench.ecosystems.python.virtual_environment import build_environment
from freshbench.model.errors import Rejection
from freshbench.model.record import digest_of
from freshbench.model.snapshot import PROJECT, TESTBED, Environment, Layer, Stack
from freshbench.model.status import Reason
from freshbench.store.files import locked, write_file

MAX_ROUNDS = 8
"""Each round learns of more build tools or compilers that the backend wants."""
MAX_COMPILED_SDIST_MB = 5
"""A larger dependency without a wheel takes too long to compile, and another Python probably has a wheel for it."""
# What these backends always ask for once they are running. Offering it at once saves a round.
_ASKED_FOR = {"hatchling.build": ["editables~=0.3"], "pdm.backend": ["editables"]}
_WHEEL = re.compile(r"\w[\w.+!-]*\.whl", re.ASCII)
_MISSING_SOURCE = re.compile(r"([\w./-]+)\.(c|cpp|cc)\b")


class BuiltWheel(NamedTuple):
    name: str
    output: ScriptOutput
    """It holds the wheel, and the files that the build wrote into the work tree."""
    settings: dict[str, Any]
    """How graders/sealing/compiling.py repeats the build, given the compilers and `layers`."""
    layers: tuple[Layer, ...]
    tools_lock: str
    languages: frozenset[str]
    repeat: Callable[[Mapping[str, str]], ScriptOutput]
    """Runs the same build in a work tree where the given files have other texts."""
    added: tuple[str, ...] = ()
    """The build requirements and crates that `layers` have for the sake of the fix."""

    @property
    def content(self) -> bytes:
        return self.output.read(f"wheel/{self.name}")

    @property
    def compiled(self) -> list[str]:
        """The paths in a snapshot of the extension modules and programs that the build has made."""
        found = [f"{TESTBED}/{name}" for name in self.output.names("files") if name.endswith(".so")]
        with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            for name in archive.namelist():
                if ".data/scripts/" in name and archive.read(name).startswith(b"\x7fELF"):
                    found.append(f"{PROJECT}/bin/{name.rpartition('/')[2]}")
                elif ".data/" not in name and name.endswith(".so"):
                    found.append(f"{PROJECT}/lib/{name}")
        return found


@dataclass
class _BuildNeeds:
    """What the rounds of one build have shown so far."""

    provided: list[str]
    crates: list[CrateSet]
    """They are fetched if the build calls Cargo."""
    languages: set[str] = field(default_factory=set)
    cythonize: dict[str, str] = field(default_factory=dict)
    replacements: tuple[str, ...] = ()
    """Requirements that are installed in place of the provided ones with the same names."""


@dataclass(frozen=True)
class WheelBuilder:
    context: Context
    stack: Stack
    """The system and the interpreter."""
    uv: Uv
    as_of: datetime
    published: Environment | None = None
    """The environment that is being built again."""
    building: tuple[str, ...] = ()
    """The sdists that are being built, so that a build which depends on itself is noticed."""
    fixed: PythonProject | None = None
    """The fix commit. Only the names and versions of its build's dependencies are read."""

    @property
    def lock_version(self) -> object:
        return lock_version(index_gaps(self.context).filled)

    def lock(self, wanted: ChosenRequirements, pins: Mapping[str, str], excluded: Collection[str] = ()) -> PackageLock:
        inputs = (self.lock_version, self.uv.python, self.uv.platform, wanted, pins, sorted(excluded), self.as_of)
        return self.context.steps.once("lock", inputs, PackageLock, lambda: self._resolve(wanted, pins, excluded))

    def _resolve(self, wanted: ChosenRequirements, pins: Mapping[str, str], excluded: Collection[str]) -> PackageLock:
        """uv is offered no wheel from an earlier build, so a lock does not depend on what was built before."""
        with tempfile.TemporaryDirectory() as folder:
            uv = replace(self.uv, wheels=Path(folder), note_gap=index_gaps(self.context).note)
            return resolve_lock(uv, wanted, pins, excluded, self.as_of, partial(self._from_sdist, uv.wheels))

    def restore(self, text: str, excluded: Collection[str]) -> PackageLock:
        """Check a published lock, and rebuild the wheels that were built from sdists for it."""
        pinned = tuple(re.findall(r"^[\w.-]+==[^\s;+]+", text, re.MULTILINE))
        stray = re.search(r"^(?![\w.-]+==|\s+--hash=|\s*$).*", text, re.MULTILINE)
        if stray:
            raise Rejection(Reason.ENVIRONMENT, f"The lock has a line that is no pinned package: {stray[0][:200]}")
        if pinned:
            with suppress(Rejection):  # The lock omits some packages, so it may not resolve.
                self._resolve(ChosenRequirements(required=pinned), {}, excluded)
        return PackageLock(text=text)

    def compilers(self, languages: Collection[str]) -> CondaLayer:
        return compilers_layer(self.context, self.uv.platform, languages, self.published)

    def build(self, source: PythonProject | tuple[str, bytes], archives: Sequence[Path] = ()) -> BuiltWheel:
        """Build an editable wheel of a package of the work tree in `archives`, or a wheel of a named sdist."""
        pyproject = source.pyproject if isinstance(source, PythonProject) else pyproject_of(*source)
        system = table(pyproject, "build-system")
        backend = str(system.get("build-backend") or "setuptools.build_meta:__legacy__")
        crates = [crates_of(source, self.as_of)] if isinstance(source, PythonProject) else []
        needs = _BuildNeeds([*strings(system.get("requires")), *_ASKED_FOR.get(backend, [])], crates)
        if "build-backend" not in system:
            needs.provided[:0] = ["setuptools", "wheel"]
        settings = {"backend": backend, "backend_path": strings(system.get("backend-path"))}
        built = self._rounds(source, archives, settings, needs)
        if not (isinstance(source, PythonProject) and self.fixed and built.compiled):
            return built
        # A patch is compiled in the snapshot, so the base is built again with what the fix adds to its build.
        fixed = self.fixed.within(source.folder)
        added = added_to_build(source, fixed, self.uv.python, has_rust="rust" in needs.languages)
        if added.requirements or added.crates:
            more = replace(deepcopy(needs), replacements=added.requirements, crates=[*crates, *added.crates])
            builder = replace(self, as_of=max(self.as_of, fixed.date)) if added.requirements else self
            try:
                built = builder._rounds(source, archives, settings, more)
            except Rejection:
                return built  # Validation shows whether the fix can do without them.
        return built._replace(added=added.named)

    def _rounds(
        self,
        source: PythonProject | tuple[str, bytes],
        archives: Sequence[Path],
        settings: dict[str, Any],
        needs: _BuildNeeds,
    ) -> BuiltWheel:
        for _ in range(MAX_ROUNDS):
            try:
                built = self._round(source, archives, settings, needs)
            except Rejection as failure:
                if not (isinstance(source, PythonProject) and _add_cython_sources(source, failure.log, needs)):
                    raise
                continue
            if built:
                return built
        raise Rejection(
            Reason.ENVIRONMENT, f"The build backend {settings['backend']} keeps asking for more.", str(needs)
        )

    def _round(
        self,
        source: PythonProject | tuple[str, bytes],
        archives: Sequence[Path],
        settings: dict[str, Any],
        needs: _BuildNeeds,
    ) -> BuiltWheel | None:
        """None if the build asks for more, which is then added to `needs`."""
        project, sdist = (source, None) if isinstance(source, PythonProject) else (None, source)
        tools, tools_lock = self._tools(needs, project)
        compilers = [self.compilers(needs.languages).layer] if needs.languages else []
        uses_crates = project and "rust" in needs.languages
        crates = [crates_layer(self.context, compilers[0], needs.crates)] if uses_crates else []
        # The build tools are left out of the key, because they change often and the compilers' caches allow for that.
        caches = BuildCaches(self.context, project, (*self.stack.layers, *compilers, *crates)) if project else None
        cache = caches.earlier() if caches and compilers else None
        settings = {
            **settings,
            "kind": "editable" if project else "wheel",
            "folder": f"{TESTBED}/{project.folder}" if project else None,
            "provided": needs.provided,
            "cythonize": needs.cythonize,
            "tools": tools.roots[0],
            "compilers": COMPILERS if compilers else None,
            "crates": crates[0].roots[0] if crates else None,
            "cache": cache.roots[0] if cache else None,
            "variables": BUILD_VARIABLES if compilers else {},
        }
        send_cache = bool(caches and compilers and not cache)

        def run(replaced: Mapping[str, str], *, send_cache: bool = False) -> ScriptOutput:
            """A later call uses the cache that the first has made."""
            options = {
                "package": settings,
                "sdist": f"/job/{sdist[0]}" if sdist else None,
                "stand_ins": self._stand_ins(sdist),
                "send_cache": send_cache,
                "replaced": replaced,
            }
            return self.context.run_script(
                "backend.py",
                options,
                self.stack.plus(tools, *compilers, *crates, *filter(None, [cache])),
                failure=f"The build backend {settings['backend']} fails.",
                files=dict([sdist] if sdist else []),
                archives=archives,
            )

        output = run({}, send_cache=send_cache)
        wheels = [name for name in output.names("wheel") if _WHEEL.fullmatch(name)]
        if not wheels:
            needs.provided += strings(output.answer.get("needs"))
            needs.languages.update(filter(None, map(LANGUAGE_OF_PROGRAM.get, strings(output.answer.get("called")))))
            return None
        if caches and send_cache:
            cache = caches.add(output)
            settings["cache"] = cache.roots[0]
        layers = (tools, *crates, *filter(None, [cache]))
        return BuiltWheel(wheels[0], output, settings, layers, tools_lock, frozenset(needs.languages), run)

    def _stand_ins(self, sdist: tuple[str, bytes] | None) -> list[str]:
        """The compilers that this build gets if it calls them. A published snapshot gets none that it did not have."""
        if sdist:
            is_small = len(sdist[1]) <= MAX_COMPILED_SDIST_MB * 2**20
            return [program for program, language in LANGUAGE_OF_PROGRAM.items() if language == "c" and is_small]
        return list(LANGUAGE_OF_PROGRAM) if self.published is None or self.published.build_locks else []

    def _tools(self, needs: _BuildNeeds, project: PythonProject | None) -> tuple[Layer, str]:
        provided = applicable(needs.provided, marker_values(self.uv.python, self.uv.platform))
        replaced = set(map(name_of, needs.replacements))
        lines = {*needs.replacements, *(str(line) for line in provided if name_of(line.name) not in replaced)}
        recorded = self.published.build_locks.get(project.place) if self.published and project else None
        wanted = ChosenRequirements(required=tuple(sorted(lines)))
        lock = (self.restore(recorded, ()) if recorded else self.lock(wanted, {})).text
        root = f"/opt/build-tools-{digest_of(lock)[:12]}"
        inputs = "build tools", self.lock_version, self.uv.python, self.uv.platform, lock
        make = partial(build_environment, self.context, self.stack, self.uv, lock, root)
        return self.context.cached_layer(inputs, lambda: make().layer), lock

    def _from_sdist(self, offered: Path, name: str, versions: SpecifierSet) -> str | None:
        sdist = None if name in self.building else download_sdist(index_url(), name, versions, self.as_of)
        if sdist is None:
            return None

        def build() -> RootModel[str]:
            wheel = replace(self, building=(*self.building, name), published=None).build(sdist)
            with locked(self.uv.wheels.with_suffix(".lock")):
                if not (self.uv.wheels / wheel.name).exists():
                    write_file(self.uv.wheels / wheel.name, wheel.content)
            return RootModel[str](wheel.name)

        inputs = self.lock_version, self.stack.digest, self.as_of, self.building, sdist[0]
        try:
            kept = self.context.steps.once(
                "sdist", inputs, RootModel[str], build, lambda made: (self.uv.wheels / made.root).exists()
            )
        except Rejection:
            return None
        shutil.copy(self.uv.wheels / kept.root, offered)
        return f"{name} has no wheel, so one was built from {sdist[0]}."


def _add_cython_sources(project: PythonProject, log: str, needs: _BuildNeeds) -> bool:
    """Some projects leave it to a Makefile to turn Cython into C. Returns whether the log names such a C file."""
    named = {f"{stem}.pyx": f"{stem}.{suffix}" for stem, suffix in _MISSING_SOURCE.findall(log)}
    missing = {
        source: output
        for source, output in named.items()
        if source in project.files and output not in project.files and source not in needs.cythonize
    }
    if not (missing and re.search("No such file|missing", log)):
        return False
    needs.cythonize |= missing
    needs.provided.append("Cython")
    return True
