"""Adds to a snapshot what a Go project needs: the toolchain, the modules, and the compiled packages of the base."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from freshbench.ecosystems.base import CommitTree, CondaLayer, Installation, InstallRequest
from freshbench.ecosystems.build_cache import link_cache, warm_cache_layer
from freshbench.ecosystems.compilers import COMPILERS, compilers_layer
from freshbench.ecosystems.go.download import MODULES, lock_text, modules_layer
from freshbench.ecosystems.go.modules import Checksums, GoModules, checksums
from freshbench.ecosystems.toolchain import language_layer
from freshbench.git.repository import TreeEntry
from freshbench.model.errors import Rejection
from freshbench.model.snapshot import BUILD_CACHE, PROJECT, TESTBED, Layer, Stack
from freshbench.model.status import Reason
from freshbench.sandbox import Archive

GOROOT = "/opt/go/go"
NEWEST = "newest"
WORKSPACE = f"{PROJECT}/go.work"
GO_CACHE = f"{BUILD_CACHE}/go"
_UNUSED = re.compile(rf"{GOROOT}/(?:test|api|doc|misc|src/.*(?:/testdata|_test\.go))")
# The files of a layer are dated 2000, and Go would clear its cache of all that it has not used for five days.
_GO = f"""#!/bin/sh
date +%s 2>/dev/null > "$GOCACHE/trim.txt"
exec {GOROOT}/bin/go "$@"
"""
_PACKAGES = '{{.ImportPath}}|{{.Dir}}|{{if .Standard}}0{{else}}{{len .CgoFiles}}{{end}}|{{join .Imports ","}}'
_OUTSIDE = re.compile(rf"(?:{GOROOT}|{MODULES})/|{TESTBED}/(?:.*/)?vendor/")
# Each entry of the cache's index ends in the time at which it was written.
_WITHOUT_TIMES = (
    f"find {GO_CACHE} -type f -name '*-a' -exec sed -i -E 's/[0-9]{{19}}$/1000000000000000000/' {{}} + && "
    f"rm -f {GO_CACHE}/trim.txt {GO_CACHE}/README"
)


@dataclass(frozen=True, kw_only=True)
class GoInstallation(Installation):
    request: InstallRequest
    caches: tuple[Layer, ...]
    workspace: str
    found_copies: tuple[str, ...]

    def add_project(self, archive: Archive) -> None:
        archive.add(f"{PROJECT}/bin/go", _GO.encode(), executable=True)
        if self.workspace:
            archive.add(WORKSPACE, self.workspace.encode())
        link_cache(archive, self.request, self.caches)
        archive.add_folder(GO_CACHE)

    def copies(self, probed: Mapping[str, Any]) -> Sequence[str]:
        return self.found_copies


def install(request: InstallRequest) -> Installation:
    context = request.context
    base, fixed = (GoModules(tree, request.changed_files) for tree in (request.tree, request.fixed))
    if not base.changed or set(fixed.changed) - set(base.folder_of.values()):
        raise Rejection(Reason.ENVIRONMENT, "The change is to a Go module that the base commit does not have.")
    if base.is_vendored and _vendored(request.fixed) - _vendored(request.tree):
        raise Rejection(
            Reason.ENVIRONMENT, "The fix puts code into vendor/, which a solver can neither read nor write."
        )
    go, version = language_layer(request, "go", "go-nocgo", _versions(request.environment), _UNUSED)
    wanted = checksums(request.locked.lock) if request.locked else _checksums(base) | _checksums(fixed)
    own = base.folder_of.keys() | fixed.folder_of.keys()
    copies = [key for key in wanted if key[0] in own and not key[1].endswith("/go.mod")]
    wanted = {key: checksum for key, checksum in wanted.items() if key not in copies}
    layers = [go.layer, *([modules_layer(context, go.layer, wanted)] if wanted else [])]

    workspace = _workspace(base, fixed) if base.needs_our_workspace else ""
    variables = _variables(request, base)
    setup = f"{f'printf %s {shlex.quote(workspace)} > {WORKSPACE}; ' if workspace else ''}{_in_folder(base)}"
    stack = request.stack.plus(*layers).model_copy(update={"env": {**request.stack.env, **variables}})
    dependencies, uses_c = _dependencies(request, stack, f"{setup} CGO_ENABLED=1 go list", base)
    compilers: list[CondaLayer] = []
    if uses_c:
        compilers = [compilers_layer(context, stack.base.platform, (), request.locked)]
        variables |= {"CGO_ENABLED": "1", "CC": "gcc", "CXX": "g++", "PATH": f"{variables['PATH']}:{COMPILERS}/bin"}
        layers.append(compilers[0].layer)
        stack = stack.plus(compilers[0].layer).model_copy(update={"env": {**stack.env, **variables}})
    caches = _caches(request, stack, f"{setup} go list -e -export -deps -buildvcs=false", base, dependencies)
    return GoInstallation(
        request=request,
        layers=(*layers, *caches),
        caches=caches,
        conda_layers=(go, *compilers),
        toolchain=f"Go {version}",
        workspace=workspace,
        variables=variables,
        lock=lock_text(wanted),
        sources=tuple(base.files),
        subprojects=tuple(folder.rstrip("/") or "." for folder in base.members if base.members != [""]),
        removed_copies=tuple(f"{module}@{version}" for module, version in copies),
        found_copies=_copies(request, layers, sorted(own)),
        added_to_build=tuple(sorted(fixed.requirements - base.requirements)),
        removed_from_build=tuple(sorted(_names(base.requirements) - _names(fixed.requirements))),
    )


def packages_of(modules: GoModules) -> tuple[str, list[str]]:
    """The folder in which to call Go, and the patterns of the changed modules' packages."""
    if len(modules.changed) == 1:
        return modules.changed[0], ["./..."]
    top = modules.own_workspace or ""
    return top, [f"./{folder.removeprefix(top)}..." for folder in modules.changed]


def _in_folder(modules: GoModules) -> str:
    return f"cd {shlex.quote(f'./{packages_of(modules)[0]}')} &&"


def _versions(environment: str) -> list[str]:
    """The latest patch of the version that the project names, or else a later version."""
    if environment == NEWEST:
        return ["1.*"]
    return [f"{'.'.join(environment.split('.')[:2])}.*,>={environment}", f">={environment}"]


def _names(requirements: set[str]) -> set[str]:
    return {requirement.partition("@")[0] for requirement in requirements}


def _vendored(tree: CommitTree) -> set[TreeEntry]:
    return {entry for entry in tree.entries if "vendor" in entry.path.split("/") and not entry.path.endswith(".txt")}


def _checksums(modules: GoModules) -> Checksums:
    return {} if modules.is_vendored else modules.checksums


def _workspace(base: GoModules, fixed: GoModules) -> str:
    version = max(base.go_version("go"), fixed.go_version("go"), (1, 18))
    uses = "".join(f"use {json.dumps(TESTBED + f'/{folder}'[:-1])}\n" for folder in base.members)
    return f"go {'.'.join(map(str, version))}\n{uses}"


def _variables(request: InstallRequest, modules: GoModules) -> dict[str, str]:
    own_workspace = "off" if modules.own_workspace is None else f"{TESTBED}/{modules.own_workspace}go.work"
    variables = {
        "GOCACHE": GO_CACHE,
        "GOMODCACHE": MODULES,
        "GOFLAGS": "-gcflags=all=-dwarf=false",  # Information for a debugger takes a seventh of the compiler's time.
        "GOPROXY": "off",
        "GOSUMDB": "off",
        "GOTOOLCHAIN": "local",
        "GOWORK": WORKSPACE if modules.needs_our_workspace else own_workspace,
        "CGO_ENABLED": "0",
    }
    path = request.stack.path_with(f"{PROJECT}/bin", f"{GOROOT}/bin")
    return {**variables, **request.recipe.env, "PATH": path}


def _dependencies(request: InstallRequest, stack: Stack, go_list: str, modules: GoModules) -> tuple[list[str], bool]:
    """The packages that the base imports and that hold none of its code, and whether any package has C code."""
    listing = shlex.join(["-e", "-deps", "-test", "-f", _PACKAGES, *packages_of(modules)[1]])
    options = {"command": f"mkdir /tmp/listed; {go_list} {listing} > /tmp/listed/packages", "cache": "/tmp/listed"}
    failure = "Go cannot list the project's packages at the base commit."
    output = request.context.run_script("warm_cache.py", options, stack, failure=failure, archives=request.checkout)
    rows = [line.split("|") for line in output.read("files/packages").decode(errors="replace").splitlines()]
    outside, uses_c = {"C"}, False
    links = tuple(f"{TESTBED}/{entry.path}/" for entry in request.tree.entries if entry.mode == "120000")
    # A package is listed after its imports. A dependency may import the project, and then has its code inlined.
    for package, folder, c_files, imports in (row for row in rows if len(row) == 4):
        uses_c |= c_files != "0"
        is_outside = _OUTSIDE.match(folder) and not f"{folder}/".startswith(links)
        if is_outside and outside.issuperset(filter(None, imports.split(","))):
            outside.add(package)
    importable = (package for package in outside if package != "C" and not package.startswith("vendor/"))
    return sorted(importable), uses_c and request.recipe.env.get("CGO_ENABLED") != "0"


def _caches(
    request: InstallRequest, stack: Stack, go_list: str, modules: GoModules, dependencies: Sequence[str]
) -> tuple[Layer, ...]:
    """Tasks share the first layer if they import the same packages of the same modules. It has none of the project."""

    def warm(name: str, arguments: Sequence[str], below: Sequence[Layer] = ()) -> Layer:
        command = f"date +%s > {GO_CACHE}/trim.txt; {go_list} {shlex.join(arguments)} > /dev/null && {_WITHOUT_TIMES}"
        return warm_cache_layer(request, stack, name, f"mkdir -p {GO_CACHE}; export GOGC=400; {command}", below=below)

    inputs = "go cache", stack.digest, dependencies, sorted(_vendored(request.tree))
    shared = request.context.cached_layer(inputs, lambda: warm("dependencies", [*dependencies, "testing"]))
    return shared, warm("project", ["-test", *packages_of(modules)[1]], [shared])


def _copies(request: InstallRequest, layers: Sequence[Layer], modules: Sequence[str]) -> tuple[str, ...]:
    """Go's own source vendors some modules. The module cache writes a capital letter as "!" and the small letter."""
    escaped = (re.sub("[A-Z]", lambda letter: f"!{letter[0].lower()}", module) for module in modules)
    names = "|".join(map(re.escape, [*modules, *escaped]))
    copy = re.compile(rf"{MODULES}/(?:{names})@[^/]*|.*/vendor/(?:{names})")
    return tuple(path for layer in layers for path in request.context.layers.paths_in(layer) if copy.fullmatch(path))
