"""Adds to a snapshot what a JavaScript project needs: Node.js, its package manager and node_modules.

The host chooses and downloads the tarballs, and the project's own package manager installs them in a sandbox.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from freshbench.ecosystems.base import Installation, InstallRequest
from freshbench.ecosystems.node.copies import compiled_into, find_copies, in_work_tree, without_copies
from freshbench.ecosystems.node.download import Downloader, Resolution
from freshbench.ecosystems.node.lock_files import lock_text, locked_packages, recorded_as_unavailable, recorded_packages
from freshbench.ecosystems.node.managers import NPM_VARIABLES, manager_of
from freshbench.ecosystems.node.manifests import Manifests
from freshbench.ecosystems.node.modules_layer import NODE, InstallJob, modules_layer, work_tree_links
from freshbench.ecosystems.node.project import MANIFEST, Dependency, NodeProject
from freshbench.ecosystems.node.versions import OLDEST, is_older, node_versions
from freshbench.ecosystems.toolchain import language_layer
from freshbench.model.errors import Rejection, some
from freshbench.model.snapshot import PROJECT, TESTBED, Layer
from freshbench.model.status import Reason
from freshbench.sandbox import Archive

__all__ = ["install", "node_versions"]

_UNUSED = re.compile(rf"{NODE}/(?:lib/[^/]*\.a|lib/node_modules/(?:corepack|npm/(?:docs|man))|bin/corepack)")


@dataclass(frozen=True, kw_only=True)
class NodeInstallation(Installation):
    links: Mapping[str, str]
    """By their paths in the work tree. The ecosystem's `ignored_paths` hide them from git."""
    found_copies: tuple[str, ...]

    def add_project(self, archive: Archive) -> None:
        archive.add_folder(PROJECT)
        for path, target in sorted(self.links.items()):
            archive.add_link(f"{TESTBED}/{path}", target)

    def copies(self, probed: Mapping[str, Any]) -> Sequence[str] | None:
        """Yarn's script does not name all that it holds, so with Yarn only the audit can rule a copy out."""
        has_yarn = any(layer.name == "yarn" for layer in self.layers)
        return self.found_copies or (None if has_yarn else ())


def install(request: InstallRequest) -> Installation:
    context = request.context
    base, fixed = (NodeProject(tree, request.changed_files) for tree in (request.tree, request.fixed))
    if not base.manifest(base.root) and base.tree.text(base.root + MANIFEST).strip() not in ("", "{}"):
        raise Rejection(Reason.ENVIRONMENT, f"{base.root}{MANIFEST} is not valid JSON at the base commit.")
    manifests, manager = Manifests(base, fixed), manager_of(base)
    own = manifests.folder_of
    if manifests.added and not request.locked:
        # A dependency that the fix adds may have been released after the base commit.
        request = replace(request, as_of=max(request.as_of, request.fixed.date))
    node, version = language_layer(request, "node", "nodejs", _versions(request.environment), _UNUSED)
    conda_layers = [node, *manager.layer(request)]
    tools = [conda.layer for conda in conda_layers]
    programs = [f"{layer.roots[0]}/bin" for layer in reversed(tools)]
    path = request.stack.path_with(*programs)
    variables = {**NPM_VARIABLES, **manager.variables, **request.recipe.env, "PATH": path}

    downloader = Downloader(request, node.layer)
    in_node = [
        f"{name} in Node.js {version}, which is not known to be older than the base; name an older one as `toolchain`"
        for name in compiled_into(context, node.layer, own)
        if not is_older(
            downloader.versions_in_node.get(name.replace("-", "_")), base.manifest(own[name]).get("version")
        )
    ]
    resolution = _resolve(request, base, fixed, manifests, downloader)
    left_out = _left_out(base, manifests, resolution)
    notes = [
        f"{d.name} is not installed, because {_why_unavailable(cause, resolution)}." for d, cause in left_out.items()
    ]
    installed: list[Layer] = []
    # Yarn runs no script in a project that it has not installed.
    if base.dependencies or resolution.packages or len(base.members) > 1 or manager.name == "yarn":
        stack = request.stack.plus(*tools).model_copy(update={"env": {**request.stack.env, **variables}})
        command = f"({manager.install}) && npx patch-package" if manifests.uses_patch_package else manager.install
        job = InstallJob(stack, base.root, command, manifests.files(left_out), resolution.packages, own)
        modules = modules_layer(request, job, downloader)
        installed.append(modules.layer)
        conda_layers += modules.compilers
        if modules.failed_scripts:
            notes.append(f"The install script of {some(modules.failed_scripts)} failed. It ran without a network.")

    if len(tools) > 1 and compiled_into(context, tools[-1], own):
        tools.pop()
        notes.append(
            f"{manager.name} is left out, because it holds a published copy of the project. Use npm to run scripts."
        )
    cleaned = [without_copies(context, layer, own) for layer in (*tools, *installed)]
    if cleaned[0].removed:
        notes.append("npm depends on this project and now loads it from the work tree, so npm fails if that does.")
    links = work_tree_links(request, cleaned[-1].layer) if installed else {}
    added = (d for d in manifests.newly_available if d not in left_out)
    return NodeInstallation(
        layers=tuple(each.layer for each in cleaned),
        links=links | {path: in_work_tree(folder) for path, folder in manifests.links.items()},
        conda_layers=tuple(conda_layers),
        toolchain=f"Node.js {version}",
        variables=variables,
        as_of=request.as_of,
        lock=lock_text(manager.name, resolution.packages, resolution.unavailable),
        sources=(*(folder + MANIFEST for folder in base.members), *filter(None, [base.lock_file])),
        subprojects=tuple(folder.rstrip("/") or "." for folder in base.members if base.members != [""]),
        removed_copies=tuple(sorted({f"{copy.name}@{copy.version}" for each in cleaned for copy in each.removed})),
        found_copies=(*in_node, *(copy.path for each in cleaned for copy in find_copies(context, each.layer, own))),
        added_to_build=tuple(sorted({f"{d.name}@{d.spec}" for d in added})),
        notes=tuple(dict.fromkeys(notes)),
    )


def _versions(environment: str) -> list[str]:
    """conda-forge lacks many releases, so another of the same major version will do, or else the newest."""
    return list(dict.fromkeys([f"{environment}.*", f"{environment.partition('.')[0]}.*", f">={OLDEST}"]))


def _resolve(
    request: InstallRequest, base: NodeProject, fixed: NodeProject, manifests: Manifests, downloader: Downloader
) -> Resolution:
    if request.locked:
        names = recorded_as_unavailable(request.locked.lock)
        return Resolution(packages=recorded_packages(request.locked.lock), unavailable={name: name for name in names})
    locked = {*locked_packages(base), *(locked_packages(fixed) if manifests.added else ())}
    wanted = [*map(manifests.requirement, manifests.dependencies)]
    if not (locked or wanted):
        return Resolution(packages=())
    wanted += [] if locked else manifests.overrides
    overridden = {requirement.name for requirement in manifests.overrides}
    # Yarn wants the packages for other systems too, before it decides to skip them.
    return downloader.resolve(locked, wanted, overridden, all_platforms=base.manager == "yarn")


def _left_out(base: NodeProject, manifests: Manifests, resolution: Resolution) -> dict[Dependency, str]:
    """The dependencies that cannot be had from a registry, each with its cause."""
    left_out = {d: resolution.unavailable[d.name] for d in manifests.dependencies if d.name in resolution.unavailable}
    for dependency, cause in left_out.items():
        if dependency.section == "dependencies" and dependency.folder in base.changed:
            if cause in resolution.absent:
                raise Rejection(Reason.ENVIRONMENT, f"The npm registry lacks a dependency: {cause}.")
            raise Rejection(
                Reason.ENVIRONMENT,
                f"The project needs {cause}, and only packages from a registry are downloaded. "
                "To build it, give the recipe an `image` that has the dependencies, with `junit`.",
            )
    return left_out


def _why_unavailable(package: str, resolution: Resolution) -> str:
    return f"the registry lacks {package}" if package in resolution.absent else f"{package} is not from a registry"
