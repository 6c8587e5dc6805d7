"""Chooses the version of Rust, and makes its layer."""

import re

from freshbench.ecosystems.base import CondaLayer, InstallRequest
from freshbench.ecosystems.layouts import project_folder
from freshbench.ecosystems.rust.workspace import Workspace, parsed_toml, table
from freshbench.ecosystems.toolchain import conda_layer, language_layer
from freshbench.model.snapshot import Layer

RUST = "/opt/rust"
USUAL = "1.96"
"""Rust keeps old code compiling, so all projects that allow it share the layer of this version. It links with LLD."""
# The package brings a C compiler, which the layer of compilers already has, and a second copy of LLVM.
_USED = (
    r"bin(?:/(?:cargo|cargo-fmt|rustc|rustdoc|rustfmt))?"
    r"|lib(?:/(?:librustc_driver|libLLVM|libstd-|libtest-|libz\.|libgcc_s)[^/]*)?"
    r"|lib/rustlib(?:/[^/]*-linux-gnu(?:/bin(?:/(?:rust-lld|rust-objcopy|gcc-ld(?:/ld\.lld)?))?)?)?"
    r"|lib/rustlib/[^/]*-linux-gnu/lib(?:/(?!libLLVM|librustc-\w+_rt\.)[^/]*)?"
)
_UNUSED = re.compile(rf"{RUST}/(?!(?:{_USED})$).*")
_VERSION = re.compile(r"1\.\d{1,3}(?:\.\d{1,2})?")


def pinned_version(workspace: Workspace) -> str | None:
    """The version in the project's rust-toolchain file. A channel such as "stable" or "nightly" names none."""
    for name in ("rust-toolchain.toml", "rust-toolchain"):
        folder = project_folder(f"{workspace.root.folder}{name}", name, workspace.tree.files)
        if folder is not None:
            text = workspace.tree.text(folder + name)
            found = _VERSION.match(str(table(parsed_toml(text), "toolchain").get("channel", text.strip())))
            return found[0] if found else None
    return None


def least_version(*workspaces: Workspace) -> str:
    """The usual version, unless a member's `rust-version` asks for a later one."""
    stated = (workspace.setting(member, "rust-version") for workspace in workspaces for member in workspace.members)
    minors = (int(version.split(".")[1]) for version in (USUAL, *stated) if _VERSION.fullmatch(version))
    return f"1.{max(minors)}"


def rust_layer(request: InstallRequest) -> tuple[CondaLayer, str]:
    """conda-forge lacks some releases, so the latest patch of the version will do."""
    minor = ".".join(request.environment.split(".")[:2])
    return language_layer(request, "rust", "rust", [f"{minor}.*"], _UNUSED)


def downloading_layer(request: InstallRequest) -> Layer:
    """The Cargo that runs on the host. Older ones cannot resolve as of a date."""
    platform = request.stack.base.platform
    return conda_layer(request.context, platform, "rust", [f"rust {USUAL}.*"], None, _UNUSED).layer
