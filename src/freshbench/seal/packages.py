"""The layer of locked packages: a virtual environment that all tasks with the same lock share."""

import tempfile
from pathlib import Path

from freshbench.model.record import Value
from freshbench.model.snapshot import PROJECT, PYTHON, VENV, Layer
from freshbench.sandbox import Archive
from freshbench.seal.compiled import compile_folder
from freshbench.seal.installed import install_lock
from freshbench.seal.interpreter import Toolchain
from freshbench.seal.project import Project
from freshbench.seal.wheels import Builder

# A line of a .pth file that starts with "import" is run. A plain path would not have its own .pth files read.
_FIND_PROJECT = f"import site; site.addsitedir({PROJECT + '/lib'!r})\n"


class Packages(Value):
    layer: Layer
    removed_copies: tuple[str, ...]


def packages(builder: Builder, python: Toolchain, lock: str, project: Project, name: str) -> Packages:
    context = builder.context
    return context.steps.once(
        "packages",
        (context.lock_version, python.layer.digest, lock, name, sorted(project.modules)),
        Packages,
        lambda: _make(builder, python, lock, project.fingerprint(name)),
        lambda found: context.layers.has(found.layer),
    )


def _make(builder: Builder, python: Toolchain, lock: str, fingerprint: dict[str, object]) -> Packages:
    site = f"{VENV}/lib/python{python.short_version}/site-packages"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "site")
        install_lock(builder.uv, lock, folder, f"{VENV}/bin/python")
        scripts = Path(temporary, "bin")
        (folder / "bin").mkdir(exist_ok=True)
        (folder / "bin").rename(scripts)
        compiled = compile_folder(builder.context, builder.stack, folder, site, fingerprint=fingerprint)
        copies = tuple(f"{site}/{path}" for path in compiled.answer["copies"])
        modules = (copy.removesuffix(".py").rpartition("/") for copy in copies if copy.endswith(".py"))
        gone = (
            *(f"{copy}/" for copy in copies),
            *(f"{parent}/__pycache__/{stem}." for parent, _, stem in modules),
        )

        def keep(path: str) -> bool:
            return not f"{path}/".startswith(gone)

        def fill(archive: Archive) -> None:
            settings = f"home = {PYTHON}/bin\ninclude-system-site-packages = false\nversion = {python.version}\n"
            archive.add(f"{VENV}/pyvenv.cfg", settings.encode())
            for link in ("python", "python3", f"python{python.short_version}"):
                archive.add_link(f"{VENV}/bin/{link}", f"{PYTHON}/bin/python{python.short_version}")
            archive.add_tree(scripts, f"{VENV}/bin")
            archive.add(f"{site}/project.pth", _FIND_PROJECT.encode())
            archive.add_tree(folder, site, keep)
            compiled.copy_files(archive, site, keep)

        return Packages(layer=builder.context.layers.write("packages", [VENV], fill), removed_copies=copies)
