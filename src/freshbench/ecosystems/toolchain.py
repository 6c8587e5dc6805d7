"""Build layers from packages of conda-forge: Python with the system tools, and others such as the compilers.

The packages are solved and unpacked by this module in a child process, because py-rattler can crash Python on exit.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from freshbench.ecosystems.base import (
    CondaLayer,
    Context,
    InstallRequest,
    ScriptOutput,
    System,
    Toolchain,
    seal_version,
)
from freshbench.model.errors import InfrastructureError, Rejection, refuse_if_disk_was_full
from freshbench.model.snapshot import PYTHON, Environment, Stack
from freshbench.model.status import Reason
from freshbench.sandbox import Archive, Layers
from freshbench.store.cache import StepCache

GLIBC = "2.28"
"""The oldest version that a base system may have."""
# ensurepip's wheels vendor today's release of some twenty projects. conda-meta names paths of the host.
_LEFT_OUT = re.compile(r".*/(ensurepip/_bundled|conda-meta|__pycache__|share/(man|doc|info)|CACHEDIR\.TAG)")
_SUBDIRS = {"linux/amd64": "linux-64", "linux/arm64": "linux-aarch64"}
_UNSOLVABLE_STATUS = 4
_COMPILE_FOLDER = "/job/folder"

C = TypeVar("C", bound=CondaLayer)


class _Unsolvable(Exception):
    """It is not a Rejection, so that no cache stores it: the channel may have the package tomorrow."""


class NotInChannel(InfrastructureError):
    """conda-forge has no such version."""


def conda_toolchain(
    context: Context, system: System, python: str, tools: Sequence[str], locked: Sequence[str] = ()
) -> Toolchain:
    """The layer is made once for all workspaces. With `locked`, it holds exactly those packages."""
    if locked:
        specs = [_exact_spec(package) for package in locked]
    else:
        minor = ".".join(python.split(".")[:2])
        # The ABI keeps out free-threaded builds and other implementations.
        specs = [f"python {python}.*", f"python_abi {minor}.* *_cp{minor.replace('.', '')}", *sorted(tools)]
        if not system.has_git:
            specs.append("git")
    platform = system.stack.base.platform
    try:
        return _shared(context, (platform, specs), Toolchain, lambda layers: _build(context, system, specs, layers))
    except _Unsolvable as error:
        detail = f"conda-forge cannot supply Python {', '.join([python, *tools])}."
        raise Rejection(Reason.ENVIRONMENT, f"{detail} Check `python` and `tools` in the recipe.", str(error)) from None


def conda_layer(
    context: Context,
    platform: str,
    name: str,
    specs: Sequence[str],
    locked: Environment | None = None,
    unused: re.Pattern[str] | None = None,
) -> CondaLayer:
    """The layer /opt/NAME, which all Python versions share. With `locked`, it holds the packages recorded there."""
    prefix = f"/opt/{name}"
    recorded = locked.other_conda_packages.get(name) if locked else None
    wanted = [_exact_spec(package) for package in recorded] if recorded else list(specs)

    def keep(path: str) -> bool:
        return _is_kept(path) and not (unused and unused.fullmatch(path))

    def build(layers: Layers) -> CondaLayer:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary, name)
            packages = _unpack_in_child(folder, prefix, platform, wanted)
            layer = layers.write(name, [prefix], lambda archive: archive.add_tree(folder, prefix, keep))
            return CondaLayer(layer=layer, packages=packages)

    try:
        return _shared(context, (platform, name, wanted), CondaLayer, build)
    except _Unsolvable as error:
        raise NotInChannel(
            f"conda-forge cannot supply {', '.join(specs)}: {str(error).strip()[-1000:]}",
            "Check that FRESHBENCH_CONDA_CHANNEL names a whole mirror.",
        ) from None


def language_layer(
    request: InstallRequest, name: str, package: str, versions: Sequence[str], unused: re.Pattern[str] | None = None
) -> tuple[CondaLayer, str]:
    """The layer /opt/NAME with a compiler or interpreter, and its exact version.

    `versions` are conda's ranges, such as "1.25.*". The first that conda-forge can supply counts.
    """
    platform = request.stack.base.platform
    for wanted in versions:
        try:
            made = conda_layer(request.context, platform, name, [f"{package} {wanted}"], request.locked, unused)
        except NotInChannel:
            if request.locked:
                raise
        else:
            return made, next(row.split("=")[1] for row in made.packages if row.startswith(f"{package}="))
    detail = f"conda-forge has no {package} {' or '.join(versions)}. Name another version as `toolchain` in the recipe."
    raise Rejection(Reason.ENVIRONMENT, detail)


def _shared(context: Context, inputs: object, kind: type[C], build: Callable[[Layers], C]) -> C:
    """The layer is built in the cache that all workspaces share, and linked into this workspace."""
    inputs = seal_version(), inputs
    layers = Layers(context.cache / "layers")

    def from_shared_cache() -> C:
        steps = StepCache(context.cache / "steps", context.steps.retry)
        made = steps.once("interpreter", inputs, kind, lambda: build(layers), lambda stored: layers.has(stored.layer))
        context.layers.borrow(layers, made.layer.digest)
        return made

    return context.steps.once(
        "interpreter", inputs, kind, from_shared_cache, lambda stored: context.layers.has(stored.layer)
    )


def compile_bytecode(
    context: Context,
    stack: Stack,
    folder: Path,
    destination: str,
    *,
    only: Container[str] | None = None,
    fingerprint: Mapping[str, object] | None = None,
    python: str = PYTHON,
) -> ScriptOutput:
    """Compile a folder that will be read-only at `destination`, where Python could not cache its bytecode.

    `only` holds the relative paths to send. Given a project's fingerprint, the answer also lists its `copies`.
    """

    def keep(path: str) -> bool:
        return _is_kept(path) if only is None else os.path.relpath(path, _COMPILE_FOLDER) in only

    options = {"folder": _COMPILE_FOLDER, "destination": destination, "project": fingerprint}
    with context.layers.scratch() as packed:
        with Archive(packed) as archive:
            archive.add_tree(folder, _COMPILE_FOLDER, keep)
        return context.run_script("bytecode.py", options, stack, failure=None, archives=[packed], python=python)


def _is_kept(path: str) -> bool:
    return not _LEFT_OUT.fullmatch(path)


def _exact_spec(package: str) -> str:
    named, _, sha256 = package.partition(" ")
    spec = "{} =={} {}".format(*named.split("=", 2))
    return f"{spec}[sha256={sha256}]" if sha256 else spec


def _build(context: Context, system: System, specs: Sequence[str], layers: Layers) -> Toolchain:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "python")
        packages = _unpack_in_child(folder, PYTHON, system.stack.base.platform, specs)
        # No layer has a Python yet, so the folder's own Python compiles it.
        compiled = compile_bytecode(context, system.stack, folder, PYTHON, python=_COMPILE_FOLDER)

        def fill(archive: Archive) -> None:
            archive.add_tree(folder, PYTHON, _is_kept)
            compiled.copy_files(archive, PYTHON)

        version = next(package.split("=")[1] for package in packages if package.startswith("python="))
        return Toolchain(layer=layers.write("python", [PYTHON], fill), version=version, packages=packages)


def _unpack_in_child(folder: Path, prefix: str, platform: str, specs: Sequence[str]) -> tuple[str, ...]:
    if platform not in _SUBDIRS:
        raise InfrastructureError(f"{platform} is not supported.", f"Use {' or '.join(_SUBDIRS)}.")
    command = [sys.executable, "-P", "-m", __name__, str(folder), prefix, _SUBDIRS[platform], *specs]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == _UNSOLVABLE_STATUS:
        raise _Unsolvable(done.stderr)
    if done.returncode != 0:
        refuse_if_disk_was_full(done.stderr)
        raise InfrastructureError(
            f"Cannot get packages from conda-forge: {done.stderr.strip()[-1000:]}",
            "Check the network, or set FRESHBENCH_CONDA_CHANNEL to the address of a mirror.",
        )
    return tuple(json.loads(done.stdout))


async def _unpack(folder: str, prefix: str, subdir: str, specs: list[str]) -> list[str]:
    """Unpack packages without running any of their code, and return each as `name=version=build sha256`."""
    import rattler

    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in (("__glibc", GLIBC), ("__linux", "4.18"), ("__unix", "0"))
    ]
    platform = rattler.Subdir(subdir)
    channels = [os.environ.get("FRESHBENCH_CONDA_CHANNEL", "conda-forge")]
    gateway = rattler.Gateway()
    # The solver would report a missing or empty listing as unsolvable, which rejects the task. So check the listings
    # first, through the gateway that the solver will use.
    for listing, name in ((platform, "python"), (rattler.Subdir("noarch"), "tzdata")):
        if not any(await gateway.query(channels, [listing], [name], recursive=False)):
            raise LookupError(f"The channel's {listing} listing does not even have {name}.")
    records = await rattler.solve(
        channels,
        [rattler.MatchSpec(spec) for spec in specs],
        gateway=gateway,
        platforms=[platform, "noarch"],
        virtual_packages=system,
    )
    await rattler.install(
        records,
        folder,
        platform=platform,
        alternative_target_prefix=prefix,
        execute_link_scripts=False,
        show_progress=False,
    )
    return sorted(f"{r.name.normalized}={r.version}={r.build} {(r.sha256 or b'').hex()}" for r in records)


def main() -> None:
    import asyncio  # Only the child process needs it.

    try:
        print(json.dumps(asyncio.run(_unpack(sys.argv[1], sys.argv[2], sys.argv[3], sys.argv[4:]))), flush=True)
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(_UNSOLVABLE_STATUS if type(error).__name__ in ("SolverError", "InvalidMatchSpecError") else 1)
    os._exit(0)


if __name__ == "__main__":
    main()
