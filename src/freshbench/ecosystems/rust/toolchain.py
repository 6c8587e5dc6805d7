"""Chooses the version of Rust, and makes its layer."""

import re
import tarfile
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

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
_RELEASE_OF_1_1 = datetime(2015, 6, 25, tzinfo=UTC)
_BETWEEN_RELEASES = timedelta(weeks=6)
_LIBRARY = re.compile(r".*/lib/rustlib/[^/]*/lib/lib(\w+)-[0-9a-f]+\.(?:rlib|rmeta)")
_OF_RUST_ITSELF = {"std", "core", "alloc", "test", "proc_macro", "sysroot", "unwind"}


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


def rust_layer(request: InstallRequest, libraries: Collection[str]) -> tuple[CondaLayer, str, list[str]]:
    """The layer, its version, and its compiled copies of the project's `libraries` that may be later than the base.

    The standard library comes with the crates that it uses, such as hashbrown and libc. Their repositories get a
    version from before the base commit. conda-forge lacks some releases, so the latest patch of a version will do.
    """
    minor = ".".join(request.environment.split(".")[:2])
    made, version = language_layer(request, "rust", "rust", [f"{minor}.*"], _UNUSED)
    last = last_minor_before(request.tree.date)
    if int(version.split(".")[1]) <= last:
        return made, version, []
    with tarfile.open(request.context.layers.existing(made.layer.digest)) as tar:
        compiled = filter(None, map(_LIBRARY.fullmatch, tar.getnames()))
    copies = [f"/{found[0]}" for found in compiled if found[1] in libraries and found[1] not in _OF_RUST_ITSELF]
    if not copies or request.locked or request.recipe.toolchain:
        return made, version, copies
    return *language_layer(request, "rust", "rust", [f"1.{last - back}.*" for back in range(3)], _UNUSED), []


def last_minor_before(date: datetime) -> int:
    """The last version whose patches had all been released by then, which is so once the next version is out."""
    return (date - timedelta(days=1) - _RELEASE_OF_1_1) // _BETWEEN_RELEASES


def downloading_layer(request: InstallRequest) -> Layer:
    """The Cargo that runs on the host. Older ones cannot resolve as of a date."""
    platform = request.stack.base.platform
    return conda_layer(request.context, platform, "rust", [f"rust {USUAL}.*"], None, _UNUSED).layer
