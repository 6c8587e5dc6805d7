"""Make the layer of a virtual environment from a lock: the tests' packages, or a project's build tools."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from freshbench.ecosystems.base import Context, ScriptOutput
from freshbench.ecosystems.python.uv import Uv
from freshbench.ecosystems.toolchain import compile_bytecode
from freshbench.model.record import Value
from freshbench.model.snapshot import PROJECT, PYTHON, VENV, Layer, Stack
from freshbench.sandbox import Archive

BATCH_MB = 200
"""The sources that one sandbox compiles. So the size of an environment does not depend on a sandbox's memory."""
_READ_IN_SANDBOX = (".py", ".pyi", ".whl", ".zip", ".egg", ".pyz", ".egg-info", ".tar.gz")
# A line of a .pth file that starts with "import" is run. A plain path would not have its own .pth files read.
_FIND_PROJECT = f"import site; site.addsitedir({PROJECT + '/lib'!r})\n"


class VirtualEnvironment(Value):
    layer: Layer
    removed_copies: tuple[str, ...]
    """The released or vendored copies of the project that were left out."""


def build_environment(
    context: Context, stack: Stack, uv: Uv, lock: str, root: str, fingerprint: Mapping[str, object] | None = None
) -> VirtualEnvironment:
    """Copies of the project with this `fingerprint` are left out. Only the environment at `VENV` finds the project."""
    python = "python" + ".".join(uv.python.split(".")[:2])
    site = f"{root}/lib/{python}/site-packages"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "site")
        uv.install_lock(lock, folder, f"{root}/bin/python")
        scripts = Path(temporary, "bin")
        (folder / "bin").mkdir(exist_ok=True)
        (folder / "bin").rename(scripts)
        compiled = list(_compile(context, stack, folder, site, fingerprint))
        copies = tuple(sorted(f"{site}/{path}" for output in compiled for path in output.answer["copies"]))
        modules = (copy.removesuffix(".py").rpartition("/") for copy in copies if copy.endswith(".py"))
        left_out = (
            *(f"{copy}/" for copy in copies),
            *(f"{parent}/__pycache__/{stem}." for parent, _, stem in modules),
        )

        def keep(path: str) -> bool:
            return not f"{path}/".startswith(left_out)

        def fill(archive: Archive) -> None:
            settings = f"home = {PYTHON}/bin\ninclude-system-site-packages = false\nversion = {uv.python}\n"
            archive.add(f"{root}/pyvenv.cfg", settings.encode())
            for link in ("python", "python3", python):
                archive.add_link(f"{root}/bin/{link}", f"{PYTHON}/bin/{python}")
            archive.add_tree(scripts, f"{root}/bin")
            if root == VENV:
                archive.add(f"{site}/project.pth", _FIND_PROJECT.encode())
            archive.add_tree(folder, site, keep)
            for output in compiled:
                output.copy_files(archive, site, keep)

        layer = context.layers.write("packages" if root == VENV else "build tools", [root], fill)
        return VirtualEnvironment(layer=layer, removed_copies=copies)


def _compile(
    context: Context, stack: Stack, folder: Path, site: str, fingerprint: Mapping[str, object] | None
) -> Iterator[ScriptOutput]:
    batches: list[set[Path]] = [{folder}]
    size = 0
    for top in sorted(folder.iterdir()):
        if size > BATCH_MB * 2**20:
            batches.append({folder})
            size = 0
        paths = [path for path in (top, *top.rglob("*")) if path.name.endswith(_READ_IN_SANDBOX) or path.is_dir()]
        batches[-1].update(paths)
        size += sum(path.lstat().st_size for path in paths)
    for batch in batches:
        names = {str(path.relative_to(folder)) for path in batch}
        yield compile_bytecode(context, stack, folder, site, only=names, fingerprint=fingerprint)
