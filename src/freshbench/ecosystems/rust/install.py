"""Adds to a snapshot what a Rust project needs: the toolchain, a linker, the crates, and the compiled base."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from freshbench.ecosystems.base import Installation, InstallRequest
from freshbench.ecosystems.build_cache import link_cache
from freshbench.ecosystems.compilers import COMPILERS, compilers_layer
from freshbench.ecosystems.crates import crate_in_folder, crates_layer
from freshbench.ecosystems.layouts import command_in
from freshbench.ecosystems.rust.dependencies import PublishedCopies, added_crates, crate_sets, lock_text, removed_crates
from freshbench.ecosystems.rust.doctests import unchanged_doctests
from freshbench.ecosystems.rust.features import feature_options
from freshbench.ecosystems.rust.toolchain import RUST, downloading_layer, rust_layer
from freshbench.ecosystems.rust.warm_caches import TARGET, WarmCaches, may_link
from freshbench.ecosystems.rust.workspace import MANIFEST, Workspace
from freshbench.model.errors import Rejection
from freshbench.model.snapshot import PROJECT, PYTHON, Layer
from freshbench.model.status import Reason
from freshbench.sandbox import Archive

CARGO_HOME = f"{PROJECT}/cargo"
NIGHTLY = {"RUSTC_BOOTSTRAP": "1"}
_NEEDS_NIGHTLY = re.compile(r"\bE0554\b|only accepted on the nightly compiler|requires a nightly version of Cargo")
# A later compiler has more warnings, and a project may have made them errors.
_CONFIG = """net.offline = true
build.rustflags = ["--cap-lints=warn"]
build.rustdocflags = ["--cap-lints=warn"]
profile.dev.debug = 0
profile.test.debug = 0
source.crates-io.replace-with = "snapshot"
"""
_OPTIONS = re.compile(r"--(?:all-features|no-default-features|release|(?:features|profile)=.*)")


@dataclass(frozen=True, kw_only=True)
class RustInstallation(Installation):
    request: InstallRequest
    caches: tuple[Layer, ...]
    files: Mapping[str, str]
    found_copies: tuple[str, ...]

    def add_project(self, archive: Archive) -> None:
        for path, text in self.files.items():
            archive.add(path, text.encode())
        archive.add_folder(f"{CARGO_HOME}/no-crates")
        link_cache(archive, self.request, self.caches, may_link)

    def copies(self, probed: Mapping[str, Any]) -> Sequence[str]:
        return self.found_copies


def install(request: InstallRequest) -> Installation:
    context = request.context
    fixed = Workspace(request.fixed, request.changed_files)
    base = Workspace(request.tree, request.changed_files, fixed.root.folder)
    if not base.members or {each.folder for each in fixed.members} - {each.folder for each in base.members}:
        raise Rejection(Reason.ENVIRONMENT, "The change needs a Cargo package that the base commit does not have.")
    libraries = {package.library for each in (base, fixed) for package in each.published.values()}
    rust, version, in_toolchain = rust_layer(request, libraries)
    compilers = compilers_layer(context, request.stack.base.platform, (), request.locked)
    sets, as_of = crate_sets(request, base, fixed, version)
    copies = PublishedCopies(base, fixed, sets)
    removed = {crate.name for crate in copies.crates}
    crates = [crates_layer(context, downloading_layer(request), sets, removed)] if sets else []
    folder = crates[0].roots[0] if crates else f"{CARGO_HOME}/no-crates"
    config = f"{_CONFIG}source.snapshot.directory = {json.dumps(folder)}\n{copies.config}"
    files = {f"{CARGO_HOME}/config.toml": config, f"{CARGO_HOME}/no-crates/.keep": "", **copies.files}

    layers = rust.layer, compilers.layer, *crates
    variables = _variables(request)
    stack = request.stack.plus(*layers).model_copy(update={"env": {**request.stack.env, **variables}})
    names, choices = [each.name for each in (*fixed.changed, *fixed.dependants)], []
    if request.recipe.test_command:
        asked_for, options = _arguments(request.recipe.test_command)
        names, choices = asked_for or names, [options]
    packages = [member for name in names for member in base.members if member.name == name]
    warm = WarmCaches(request, stack, base, files, packages)
    choices = choices or feature_options(base, fixed, request.changed_files)
    is_later = as_of > max(request.as_of, request.fixed.date)
    notes = [f"A crate of that time has been yanked, so the crates are those of {as_of:%Y-%m-%d}."] if is_later else []
    try:
        options, caches = _first_that_compiles(warm, choices)
    except Rejection as rejection:
        if not _NEEDS_NIGHTLY.search(rejection.log):
            raise
        variables |= NIGHTLY
        notes.append(f"The project needs a nightly compiler. It gets Rust {version} with RUSTC_BOOTSTRAP=1.")
        nightly = replace(warm, stack=stack.model_copy(update={"env": {**stack.env, **NIGHTLY}}))
        options, caches = _first_that_compiles(nightly, choices)
    if options != choices[0]:
        notes.append(f"The base does not compile with {shlex.join(choices[0])}, so fewer features are tested.")
    command = request.recipe.test_command or cargo_test(fixed, options)
    return RustInstallation(
        request=request,
        layers=(*layers, *caches),
        caches=caches,
        files=files,
        conda_layers=(rust, compilers),
        toolchain=f"Rust {version}",
        variables=variables,
        lock=lock_text(sets),
        as_of=as_of,
        sources=(base.lock_file,) if base.lock_file else tuple(each.folder + MANIFEST for each in base.built),
        subprojects=tuple(each.folder.rstrip("/") or "." for each in packages if len(base.members) > 1 or each.folder),
        removed_copies=tuple(f"{crate.name}@{crate.versions[1:]}" for crate in copies.crates),
        found_copies=(*in_toolchain, *_copies(request, crates, copies)),
        added_to_build=added_crates(base, fixed),
        removed_from_build=removed_crates(base, fixed),
        notes=tuple(notes),
        test_settings={"command": command, "doctests": unchanged_doctests(base, fixed, request.changed_files)},
    )


def cargo_test(workspace: Workspace, options: Sequence[str] = ()) -> str:
    packages = (word for package in (*workspace.changed, *workspace.dependants) for word in ("-p", package.name))
    command, folder = shlex.join(["cargo", "test", *packages, *options]), workspace.root.folder
    return command_in(folder, command)


def _first_that_compiles(
    warm: WarmCaches, choices: Sequence[tuple[str, ...]]
) -> tuple[tuple[str, ...], tuple[Layer, ...]]:
    """If some old test compiles with none of the choices, it is enough that the code does."""
    if len(choices) > 1:
        for options in choices:
            try:
                return options, warm.build(options, needs_tests=True)
            except Rejection:
                continue
    for options in choices[:-1]:
        try:
            return options, warm.build(options, needs_tests=False)
        except Rejection:
            continue
    return choices[-1], warm.build(choices[-1], needs_tests=False)


def _arguments(command: str) -> tuple[list[str], tuple[str, ...]]:
    """The packages of a `cargo test` command, and the options that decide how they are compiled."""
    try:
        line = "\0".join(shlex.split(command)).partition("\0--\0")[0]
    except ValueError as error:
        raise Rejection(Reason.ENVIRONMENT, f"The recipe's `test_command` cannot be read: {error}.") from None
    line = line.replace("\0-p\0", "\0--package\0").replace("\0-F\0", "\0--features\0")
    words = re.sub("(--(?:package|features|profile))\0", r"\1=", line).replace(" ", ",").split("\0")
    packages = [word.partition("=")[2] for word in words if word.startswith("--package=")]
    return packages, tuple(filter(_OPTIONS.fullmatch, words))


def _variables(request: InstallRequest) -> dict[str, str]:
    """Build scripts find the libraries among the recipe's `tools` through pkg-config."""
    variables = {
        "CARGO_HOME": CARGO_HOME,
        "CARGO_TARGET_DIR": TARGET,
        "INSTA_FORCE_PASS": "0",
        "INSTA_UPDATE": "no",
        "PKG_CONFIG_PATH": f"{PYTHON}/lib/pkgconfig:{PYTHON}/share/pkgconfig",
    }
    path = request.stack.path_with(f"{RUST}/bin", f"{COMPILERS}/bin")
    return {**variables, **request.recipe.env, "PATH": path}


def _copies(request: InstallRequest, layers: Sequence[Layer], copies: PublishedCopies) -> tuple[str, ...]:
    return tuple(
        path
        for layer in layers
        for path in request.context.layers.paths_in(layer)
        if crate_in_folder(path.removeprefix(f"{layer.roots[0]}/")) in copies.own
    )
