"""Install a Python project into a snapshot: an editable install, and a virtual environment of its locked packages."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

from freshbench.ecosystems.base import Installation, InstallRequest, Toolchain
from freshbench.ecosystems.python.chosen_requirements import choose_requirements, from_metadata, marker_values, name_of
from freshbench.ecosystems.python.declared_requirements import locked_versions, requirement_lists
from freshbench.ecosystems.python.lock import constraints_of
from freshbench.ecosystems.python.project import PythonProject, table
from freshbench.ecosystems.python.uv import Uv
from freshbench.ecosystems.python.wheels import WheelBuilder
from freshbench.ecosystems.toolchain import compile_bytecode
from freshbench.model.errors import Rejection
from freshbench.model.record import Value, digest_of
from freshbench.model.snapshot import PROJECT, PYTHON, TESTBED, VENV, Layer
from freshbench.sandbox import Archive

# By then setuptools, flit, hatchling and poetry could all make editable wheels.
_EDITABLE_SINCE = datetime(2023, 1, 1, tzinfo=UTC)
_NAME = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", re.ASCII)
# A line of a .pth file that starts with "import" is run. A plain path would not have its own .pth files read.
_FIND_PROJECT = f"import site; site.addsitedir({PROJECT + '/lib'!r})\n"


class VirtualEnvironment(Value):
    layer: Layer
    removed_copies: tuple[str, ...]
    """The released or vendored copies of the project that were left out."""


@dataclass(frozen=True, kw_only=True)
class PythonInstallation(Installation):
    project: PythonProject
    name: str
    folder: Path
    """The editable install: the files that make the project's imports lead to the work tree."""
    metadata: str | None = None
    """None if the project could not be built, and is only put on the path."""

    def add_project(self, archive: Archive) -> None:
        folder = self.folder
        if (folder / "bin").is_dir():
            archive.add_tree(folder / "bin", f"{PROJECT}/bin")
        archive.add_tree(folder, f"{PROJECT}/lib", lambda path: path != f"{PROJECT}/lib/bin")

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
    project = PythonProject.of(request.tree)
    version = request.toolchain.version
    platform = request.stack.base.platform
    uv = Uv(version, platform, request.context.wheels / digest_of(version, platform, project.date)[:16])
    builder = WheelBuilder(request.context, request.stack, uv, project.date)
    editable = _install_editable(builder, project, request.checkout, request.scratch)

    markers = marker_values(version, platform)
    declared = requirement_lists(project)
    if editable.metadata is not None:
        outside_metadata = [group for group in declared if group.kind not in ("runtime", "extra")]
        declared = [*from_metadata(editable.metadata, markers), *outside_metadata]
    wanted = choose_requirements(declared, editable.name, project.test_imports(), markers, request.recipe.packages)
    pins = constraints_of(locked_versions(project))
    for line in request.recipe.packages:
        pins.pop(name_of(line), None)
    lock = builder.restore(request.locked.lock) if request.locked else builder.lock(wanted, pins, editable.name)

    venv = request.context.steps.once(
        "packages",
        (builder.lock_version, request.toolchain.layer.digest, lock.text, editable.name, sorted(project.modules)),
        VirtualEnvironment,
        lambda: _build_venv(builder, request.toolchain, lock.text, project.fingerprint(editable.name)),
        lambda stored: request.context.layers.has(stored.layer),
    )
    return replace(
        editable,
        layers=(venv.layer,),
        lock=lock.text,
        sources=(*wanted.sources, "the lock file") if pins else wanted.sources,
        removed_copies=venv.removed_copies,
        notes=(*editable.notes, *wanted.notes, *lock.notes),
    )


def _install_editable(
    builder: WheelBuilder, project: PythonProject, checkout: Sequence[Path], scratch: Path
) -> PythonInstallation:
    folder = scratch / "project"
    packaged = {"build-system", "project"} & set(project.pyproject) or "setup.py" in project.files
    if not packaged:
        return _put_on_path(project, folder, "The repository is not a package, so it is only put on the path.")
    # Build tools stay outside the snapshot, so versions newer than the commit leak nothing.
    builder = replace(builder, as_of=max(builder.as_of, _EDITABLE_SINCE))
    try:
        name, output = builder.build(project.pyproject, checkout)
        (scratch / name).write_bytes(output.read(f"wheel/{name}"))
        builder.uv.install_wheel(scratch / name, folder, f"{VENV}/bin/python")
    except Rejection as failure:
        last = failure.log.strip().rpartition("\n")[2][:300]
        note = f"The project is only put on the path, as it could not be installed. {failure.detail} {last}"
        return _put_on_path(project, scratch / "path", note.strip())
    # Released copies of the repository's other packages are left out, so these must be found in the work tree.
    _write_pth_file([root for root in project.import_roots if root.startswith(tuple(project.subprojects))], folder)
    metadata = next(folder.glob("*.dist-info/METADATA")).read_text(encoding="utf-8", errors="replace")
    name = HeaderParser().parsestr(metadata)["Name"]
    return PythonInstallation(project=project, name=name, folder=folder, metadata=metadata, generated=(output,))


def _put_on_path(project: PythonProject, folder: Path, note: str) -> PythonInstallation:
    folder.mkdir()
    _write_pth_file(project.import_roots or [""], folder)
    names = (
        table(project.pyproject, "project").get("name"),
        table(project.pyproject, "tool", "poetry").get("name"),
        table(project.ini("setup.cfg"), "metadata").get("name"),
        project.setup_arguments.get("name"),
        max(project.modules, key=lambda module: len(project.modules[module]), default=None),
    )
    name = next((name for name in names if isinstance(name, str) and _NAME.fullmatch(name)), "unnamed-project")
    return PythonInstallation(project=project, name=name, folder=folder, notes=(note,))


def _write_pth_file(roots: Sequence[str], folder: Path) -> None:
    text = "".join(f"{TESTBED}/{root}".rstrip("/") + "\n" for root in roots if root.isprintable())
    if text:
        (folder / "work-tree.pth").write_text(text, encoding="utf-8")


def _build_venv(
    builder: WheelBuilder, python: Toolchain, lock: str, fingerprint: dict[str, object]
) -> VirtualEnvironment:
    site = f"{VENV}/lib/python{python.short_version}/site-packages"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "site")
        builder.uv.install_lock(lock, folder, f"{VENV}/bin/python")
        scripts = Path(temporary, "bin")
        (folder / "bin").mkdir(exist_ok=True)
        (folder / "bin").rename(scripts)
        compiled = compile_bytecode(builder.context, builder.stack, folder, site, fingerprint=fingerprint)
        copies = tuple(f"{site}/{path}" for path in compiled.answer["copies"])
        modules = (copy.removesuffix(".py").rpartition("/") for copy in copies if copy.endswith(".py"))
        left_out = (
            *(f"{copy}/" for copy in copies),
            *(f"{parent}/__pycache__/{stem}." for parent, _, stem in modules),
        )

        def keep(path: str) -> bool:
            return not f"{path}/".startswith(left_out)

        def fill(archive: Archive) -> None:
            settings = f"home = {PYTHON}/bin\ninclude-system-site-packages = false\nversion = {python.version}\n"
            archive.add(f"{VENV}/pyvenv.cfg", settings.encode())
            for link in ("python", "python3", f"python{python.short_version}"):
                archive.add_link(f"{VENV}/bin/{link}", f"{PYTHON}/bin/python{python.short_version}")
            archive.add_tree(scripts, f"{VENV}/bin")
            archive.add(f"{site}/project.pth", _FIND_PROJECT.encode())
            archive.add_tree(folder, site, keep)
            compiled.copy_files(archive, site, keep)

        return VirtualEnvironment(layer=builder.context.layers.write("packages", [VENV], fill), removed_copies=copies)
