"""Installs node_modules in a sandbox, keeps it in a read-only layer, and links the work tree to that layer.

The layer mirrors the work tree, so Node.js finds a package's own dependencies from its real path.
"""

import hashlib
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from freshbench.ecosystems.base import CondaLayer, InstallRequest, ScriptOutput, lock_version
from freshbench.ecosystems.compilers import COMPILERS, compilers_layer
from freshbench.ecosystems.node.copies import in_work_tree
from freshbench.ecosystems.node.download import Downloader
from freshbench.ecosystems.node.lock_files import Package
from freshbench.ecosystems.node.managers import REGISTRY
from freshbench.ecosystems.node.project import table
from freshbench.model.errors import storable
from freshbench.model.record import Value
from freshbench.model.snapshot import TESTBED, Layer, Stack
from freshbench.sandbox import Archive

NODE = "/opt/node"
MODULES = "/opt/node-modules"
_NODE_GYP = f"{NODE}/lib/node_modules/npm/node_modules/node-gyp/bin/node-gyp.js"
_ENTRY = re.compile(r"(?:(?!node_modules/)[^/]+/)*node_modules/(?:(?:@[^/]+|\.bin)/[^/]+|(?!\.bin$)[^/@][^/]*)")


class Modules(Value):
    layer: Layer
    failed_scripts: tuple[str, ...]
    compilers: tuple[CondaLayer, ...]
    """What addons were compiled with. The snapshot does not need it."""


@dataclass(frozen=True)
class InstallJob:
    """All that the content of node_modules depends on."""

    stack: Stack
    root: str
    command: str
    files: Mapping[str, bytes]
    packages: Sequence[Package]
    own_names: Collection[str]


def modules_layer(request: InstallRequest, job: InstallJob, downloader: Downloader) -> Modules:
    context = request.context

    def make() -> Modules:
        tarballs, inputs = request.scratch / "tarballs", request.scratch / "node-inputs.tar"
        tarballs.mkdir()
        downloader.download(job.packages, tarballs)
        with Archive(inputs) as archive:
            archive.add_tree(tarballs, "/job/tarballs")
            for path, content in job.files.items():
                archive.add(f"{TESTBED}/{path}", content)
        options = {
            "root": in_work_tree(job.root),
            "command": job.command,
            "registry": REGISTRY,
            "packages": [package.model_dump() for package in job.packages],
            "own_names": sorted(job.own_names),
            "node_gyp": _NODE_GYP,
        }

        def run(*compilers: CondaLayer) -> ScriptOutput:
            env = {**job.stack.env, "npm_config_nodedir": NODE, "PATH": f"{COMPILERS}/bin:{job.stack.env['PATH']}"}
            stack = job.stack.plus(*(each.layer for each in compilers)).model_copy(update={"env": env})
            failure = "The package manager cannot install the project's dependencies."
            return context.run_script("node_modules.py", options, stack, failure=failure, archives=[inputs])

        output, compilers = run(), []
        if any(table(output.answer, "failed").values()):
            compilers = [compilers_layer(context, job.stack.base.platform, (), request.locked)]
            output = run(*compilers)
        layer = context.layers.write("node_modules", [MODULES], lambda archive: _fill(archive, output))
        failed = tuple(map(storable, sorted(table(output.answer, "failed"))))
        return Modules(layer=layer, failed_scripts=failed, compilers=tuple(compilers))

    packages = sorted(map(str, job.packages))
    files = {path: hashlib.sha256(content).hexdigest() for path, content in job.files.items()}
    key = lock_version(0), job.stack.digest, job.root, job.command, files, packages, sorted(job.own_names)
    return context.steps.once("packages", key, Modules, make, lambda made: context.layers.has(made.layer))


def _fill(archive: Archive, output: ScriptOutput) -> None:
    """A link that leads out of node_modules is meant for a member of the workspace."""
    archive.add_folder(MODULES)
    for path, target in sorted(output.links("files").items()):
        reached = posixpath.normpath(posixpath.join(TESTBED, posixpath.dirname(path), target))
        if "node_modules" not in reached.split("/"):
            archive.add_link(f"{MODULES}/{path}", reached)
    output.copy_files(archive, MODULES)


def work_tree_links(request: InstallRequest, layer: Layer) -> dict[str, str]:
    """A link for each package and program. node_modules itself stays a folder, where tools can write their caches."""
    paths = (path.removeprefix(f"{MODULES}/") for path in request.context.layers.paths_in(layer))
    return {path: f"{MODULES}/{path}" for path in paths if _ENTRY.fullmatch(path)}
