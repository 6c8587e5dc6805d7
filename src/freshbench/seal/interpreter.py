"""The layer that holds Python and the system tools."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.record import Value
from freshbench.model.snapshot import PYTHON, Layer
from freshbench.model.status import Reason
from freshbench.sandbox import Archive, Layers
from freshbench.seal import conda
from freshbench.seal.compiled import compile_folder
from freshbench.seal.context import Context, seal_version
from freshbench.seal.system import System
from freshbench.store.steps import StepCache

# ensurepip's wheels vendor today's release of some twenty projects. conda-meta names paths of the host.
_LEFT_OUT = re.compile(r".*/(ensurepip/_bundled|conda-meta|__pycache__|share/(man|doc|info)|CACHEDIR\.TAG)")
_SUBDIRS = {"linux/amd64": "linux-64", "linux/arm64": "linux-aarch64"}


class Toolchain(Value):
    layer: Layer
    version: str
    """In full, such as 3.12.4."""
    packages: tuple[str, ...]

    @property
    def short_version(self) -> str:
        return ".".join(self.version.split(".")[:2])


def interpreter(
    context: Context, system: System, python: str, tools: Sequence[str], locked: Sequence[str] = ()
) -> Toolchain:
    minor = ".".join(python.split(".")[:2])
    # The ABI keeps out free-threaded builds and other implementations.
    specs = [f"python {python}.*", f"python_abi {minor}.* *_cp{minor.replace('.', '')}", *sorted(tools)]
    specs += [] if system.has_git else ["git"]
    specs = [_exactly(package) for package in locked] or specs
    inputs = (seal_version(), system.stack.base.platform, specs)
    cached = Layers(context.cache / "layers")

    def borrow() -> Toolchain:
        found = StepCache(context.cache / "steps", context.steps.retry).once(
            "interpreter",
            inputs,
            Toolchain,
            lambda: _make(context, system, specs, cached),
            lambda found: cached.has(found.layer),
        )
        context.layers.borrow(cached, found.layer.digest)
        return found

    try:
        return context.steps.once("interpreter", inputs, Toolchain, borrow, lambda i: context.layers.has(i.layer))
    except _Unsolvable as error:
        detail = f"conda-forge cannot supply Python {python}{''.join(f', {tool}' for tool in tools)}."
        raise Rejection(Reason.ENVIRONMENT, f"{detail} Check `python` and `tools` in the recipe.", str(error)) from None


def _exactly(package: str) -> str:
    named, _, sha256 = package.partition(" ")
    spec = "{} =={} {}".format(*named.split("=", 2))
    return f"{spec}[sha256={sha256}]" if sha256 else spec


class _Unsolvable(Exception):
    """Not a Rejection until it is past the caches: the channel may have the package tomorrow."""


def _make(context: Context, system: System, specs: Sequence[str], layers: Layers) -> Toolchain:
    platform = system.stack.base.platform
    if platform not in _SUBDIRS:
        raise InfrastructureError(f"{platform} is not supported.", f"Use {' or '.join(_SUBDIRS)}.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "python")
        done = subprocess.run(
            [sys.executable, "-P", "-m", conda.__name__, str(folder), _SUBDIRS[platform], *specs],
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode == conda.UNSOLVABLE:
            raise _Unsolvable(done.stderr)
        if done.returncode != 0:
            raise InfrastructureError(
                f"Cannot get Python from conda-forge: {done.stderr.strip()[-1000:]}",
                "Check the network, or set FRESHBENCH_CONDA_CHANNEL to the address of a mirror.",
            )
        packages = tuple(json.loads(done.stdout))

        def keep(path: str) -> bool:
            return not _LEFT_OUT.fullmatch(path)

        compiled = compile_folder(context, system.stack, folder, PYTHON, keep=keep, own_python=True)

        def fill(archive: Archive) -> None:
            archive.add_tree(folder, PYTHON, keep)
            compiled.copy_files(archive, PYTHON)

        full = next(package.split("=")[1] for package in packages if package.startswith("python="))
        return Toolchain(layer=layers.write("python", [PYTHON], fill), version=full, packages=packages)
