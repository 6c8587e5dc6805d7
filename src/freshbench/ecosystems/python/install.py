"""Install a Python project into a snapshot: editable installs, and a virtual environment of its locked packages."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from freshbench.ecosystems.base import Installation, InstallRequest
from freshbench.ecosystems.compilers import COMPILERS
from freshbench.ecosystems.python.chosen_requirements import name_of
from freshbench.ecosystems.python.declared_requirements import locked_versions
from freshbench.ecosystems.python.extensions import Extensions
from freshbench.ecosystems.python.local_packages import LocalPackages
from freshbench.ecosystems.python.lock import constraints_of
from freshbench.ecosystems.python.project import PythonProject
from freshbench.ecosystems.python.uv import Uv
from freshbench.ecosystems.python.virtual_environment import VirtualEnvironment, build_environment
from freshbench.ecosystems.python.wheels import BuiltWheel, WheelBuilder
from freshbench.model.errors import Rejection
from freshbench.model.record import digest_of
from freshbench.model.snapshot import PROJECT, TESTBED, VENV
from freshbench.model.status import Reason
from freshbench.sandbox import Archive

# By then setuptools, flit, hatchling and poetry could all make editable wheels.
_EDITABLE_SINCE = datetime(2023, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, kw_only=True)
class PythonInstallation(Installation):
    project: PythonProject
    name: str
    folder: Path
    """The editable installs: the files that make the project's imports lead to the work tree."""
    extensions: Extensions | None = None

    def add_project(self, archive: Archive) -> None:
        folder = self.folder
        if (folder / "bin").is_dir():
            archive.add_tree(folder / "bin", f"{PROJECT}/bin")
        archive.add_tree(folder, f"{PROJECT}/lib", lambda path: path != f"{PROJECT}/lib/bin")
        if self.extensions:
            self.extensions.add_rebuild_command(archive)

    def probe_options(self, changed_files: Sequence[str]) -> dict[str, object]:
        locations = map(self.project.import_location, changed_files)
        modules = sorted({location.module for location in locations if location})
        return {"imports": modules, "project": self.project.fingerprint(self.name)}

    def outside_imports(self, probed: Mapping[str, Any]) -> Mapping[str, object] | None:
        if not probed["imports"]:
            return None
        inside = (f"{TESTBED}/", "__editable__")
        return {
            module: origins
            for module, origins in probed["imports"].items()
            if not any(origin.startswith(inside) for origin in origins)
        }


def install(request: InstallRequest) -> PythonInstallation:
    project, recipe, locked = PythonProject.of(request.tree), request.recipe, request.locked
    version = request.toolchain.version
    platform = request.stack.base.platform
    uv = Uv(version, platform, request.context.wheels / digest_of(version, platform, request.as_of)[:16])
    builder = WheelBuilder(request.context, request.stack, uv, request.as_of, locked)
    backends = replace(builder, as_of=max(builder.as_of, _EDITABLE_SINCE), fixed=PythonProject.of(request.fixed))

    local = LocalPackages(backends, project, request.checkout, request.scratch)
    if locked:
        for folder in locked.subprojects or ["."]:
            local.add(_prefix(folder))
        excluded = local.names
        lock, sources, notes = builder.restore(locked.lock, excluded), locked.sources, []
    else:
        for folder in project.owners(request.changed_files):
            local.add(folder).is_tested = True
        for folder in filter(project.has_package_in, map(_prefix, recipe.subprojects)):
            local.add(folder)
        wanted = local.requirements(recipe)
        excluded = local.names | set(map(name_of, recipe.exclude_packages))
        tested = next(iter(local.by_folder.values())).project
        pins = constraints_of(locked_versions(tested) or locked_versions(project))
        for line in recipe.packages:
            pins.pop(name_of(line), None)
        lock, notes = builder.lock(wanted, pins, excluded), list(wanted.notes)
        sources = (*wanted.sources, "the lock file") if pins else wanted.sources

    packages = [local.by_folder[folder] for folder in sorted(local.by_folder)]
    wheels = {package.project.folder: package.wheel for package in packages if package.wheel}
    _put_on_path(project, wheels.keys(), local.site)
    name = packages[0].name
    venv = request.context.steps.once(
        "packages",
        (builder.lock_version, request.toolchain.layer.digest, lock.text, name, sorted(project.modules)),
        VirtualEnvironment,
        lambda: build_environment(request.context, request.stack, uv, lock.text, VENV, project.fingerprint(name)),
        lambda stored: request.context.layers.has(stored.layer),
    )
    folders = tuple(package.project.place for package in packages)
    installation = PythonInstallation(
        project=project,
        name=name,
        folder=local.site,
        layers=(venv.layer,),
        generated=tuple(wheel.output for wheel in wheels.values()),
        lock=lock.text,
        sources=sources,
        removed_copies=venv.removed_copies,
        notes=(*(package.note for package in packages if package.note), *notes, *lock.notes),
        subprojects=() if folders == (".",) else folders,
    )
    compiled = {project.within(folder).place: wheel for folder, wheel in wheels.items() if wheel.compiled}
    if locked and locked.build_locks.keys() - compiled.keys():
        raise Rejection(
            Reason.ENVIRONMENT, "The project's extensions no longer compile.", "\n".join(installation.notes)
        )
    if locked and not locked.build_locks:
        return installation
    return _with_compilers(installation, backends, compiled) if compiled else installation


def _with_compilers(
    installation: PythonInstallation, builder: WheelBuilder, wheels: Mapping[str, BuiltWheel]
) -> PythonInstallation:
    """A patch may edit compiled code, so the snapshot keeps all that the build needs."""
    languages = {language for wheel in wheels.values() for language in wheel.languages}
    # There are none if the base system or the recipe has supplied a compiler.
    compilers = [builder.compilers(languages)] if languages else []
    layers = dict.fromkeys(layer for wheel in wheels.values() for layer in wheel.layers)
    extensions = Extensions(installation.project, list(wheels.values()))
    path = builder.stack.env["PATH"].split(":")
    if compilers:
        path.append(f"{COMPILERS}/bin")
    return replace(
        installation,
        layers=(*(conda.layer for conda in compilers), *installation.layers, *layers),
        conda_layers=tuple(compilers),
        build_locks={place: wheel.tools_lock for place, wheel in wheels.items()},
        added_to_build=tuple(sorted({line for wheel in wheels.values() for line in wheel.added})),
        variables={"PATH": ":".join(dict.fromkeys(path))},
        extensions=extensions,
        compiled_sources=extensions.sources,
    )


def _prefix(folder: str) -> str:
    return "" if folder == "." else f"{folder}/"


def _put_on_path(project: PythonProject, installed: Collection[str], site: Path) -> None:
    """Released copies of the repository's other packages are left out, so these must be found in the work tree."""
    roots = [root for root in project.import_roots if project.owner(root) not in installed]
    if not roots and not installed:
        roots = [""]
    text = "".join(f"{TESTBED}/{root}".rstrip("/") + "\n" for root in roots if root.isprintable())
    if text:
        (site / "work-tree.pth").write_text(text, encoding="utf-8")
