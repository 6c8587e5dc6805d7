"""Make the layer of the Rust crates that a project depends on, so that Cargo can build it offline.

Cargo runs on the host to download them. It gets a manifest of ours that holds only names and versions, and it builds
nothing, so no setting or code of the repository has any effect.
"""

import json
import os
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from freshbench.ecosystems.base import Context
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.record import digest_of
from freshbench.model.snapshot import Layer
from freshbench.model.status import Reason
from freshbench.sandbox import Archive

CARGO_SECONDS = 900
_PROGRAMS = re.compile(r"opt/[^/]+/(bin/(cargo|rustc)|lib/(librustc_driver|libLLVM|libstd|libz\.|libgcc_s)[^/]*)")
# Cargo wants the manifests of the crates for every platform. The code for Windows is most of their bytes.
_FOR_WINDOWS = re.compile(r".*/(windows(-sys|_\w+)?|winapi(-.*-gnu)?)-\d[^/]*/(lib|src/(?!lib\.rs$).+)")
_UNRESOLVABLE = re.compile(r"failed to select a version|no matching package|failed to parse (manifest|lock)|yanked")


class Crate(NamedTuple):
    name: str
    versions: str
    features: tuple[str, ...] = ()
    default_features: bool = False


class CrateSet(NamedTuple):
    """Crates that one build uses together."""

    crates: frozenset[Crate]
    as_of: datetime | None
    """The date as of which they are resolved. None if they are all that a lock file lists."""


def locked_crates(lock: dict[str, Any]) -> Iterator[Crate]:
    """The crates of a Cargo.lock that come from the default registry."""
    packages = lock.get("package")
    for package in packages if isinstance(packages, list) else []:
        if isinstance(package, dict) and str(package.get("source")).endswith("/crates.io-index"):
            yield Crate(str(package.get("name")), f"={package.get('version')}")


def declared_crates(manifest: dict[str, Any]) -> Iterator[Crate]:
    """The crates that a Cargo.toml asks for by version."""
    for key, value in manifest.items():
        if not isinstance(value, dict):
            continue
        if not key.endswith("dependencies"):
            yield from declared_crates(value)
            continue
        for name, given in value.items():
            details = given if isinstance(given, dict) else {"version": given}
            features = details.get("features")
            if "version" in details and not details.keys() & {"path", "git", "registry"}:
                wanted = tuple(map(str, features)) if isinstance(features, list) else ()
                yield Crate(str(details.get("package", name)), str(details["version"]), wanted, default_features=True)


def crates_layer(context: Context, rust: Layer, sets: Sequence[CrateSet]) -> Layer:
    """`rust` is the layer that has Cargo. Each set is resolved alone, because their versions may exclude each other."""
    root = f"/opt/crates-{digest_of([(_manifest(crates), as_of) for crates, as_of in sets])[:12]}"

    def make() -> Layer:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            with tarfile.open(context.layers.existing(rust.digest)) as tar:
                tar.extractall(folder, (member for member in tar if _PROGRAMS.fullmatch(member.name)), filter="tar")
            programs = folder / rust.roots[0][1:] / "bin"
            (folder / "lib.rs").touch()
            (folder / "vendor").mkdir()
            for crates, as_of in sets:
                (folder / "Cargo.toml").write_text(_manifest(crates), encoding="utf-8")
                if as_of:
                    date = f"--publish-time={as_of:%Y-%m-%dT%H:%M:%SZ}"
                    _cargo(programs, folder, "generate-lockfile", "-Zunstable-options", date)
                else:
                    (folder / "Cargo.lock").write_text(_lock(crates), encoding="utf-8")
                _cargo(programs, folder, "vendor", "--versioned-dirs", "--no-delete", "--respect-source-config")

            def fill(archive: Archive) -> None:
                for listing in (folder / "vendor").glob("*/.cargo-checksum.json"):
                    # Cargo would miss the files that are left out. It still compares the digest of the whole crate.
                    listing.write_text(json.dumps({**json.loads(listing.read_bytes()), "files": {}}))
                archive.add_tree(folder / "vendor", root, lambda path: not _FOR_WINDOWS.fullmatch(path))

            return context.layers.write("crates", [root], fill)

    return context.cached_layer(("crates", root), make)


def _manifest(crates: frozenset[Crate]) -> str:
    lines = ["[package]", 'name = "freshbench"', 'edition = "2021"', "[lib]", 'path = "lib.rs"', "[workspace]"]
    for number, crate in enumerate(sorted(crates)):
        values = crate.name, crate.versions, crate.features, crate.default_features
        keys = "package", "version", "features", "default-features"
        lines.append(f"[dependencies.crate{number}]")
        lines += [f"{key} = {json.dumps(value)}" for key, value in zip(keys, values, strict=True)]
    return "\n".join(lines)


def _lock(crates: frozenset[Crate]) -> str:
    """Cargo takes a version that has been yanked only if a lock file has it."""
    source = 'source = "registry+https://github.com/rust-lang/crates.io-index"'
    rows = (f"name = {json.dumps(name)}\nversion = {json.dumps(exact[1:])}" for name, exact, *_ in sorted(crates))
    return "version = 3\n" + "".join(f"[[package]]\n{row}\n{source}\n" for row in rows)


def _cargo(programs: Path, folder: Path, *args: str) -> None:
    env = {**os.environ, "RUSTC": str(programs / "rustc"), "RUSTC_BOOTSTRAP": "1"}
    remedy = "Check the network, and Cargo's settings in ~/.cargo/config.toml."
    try:
        done = subprocess.run(
            [programs / "cargo", *args], cwd=folder, env=env, capture_output=True, timeout=CARGO_SECONDS, check=False
        )
    except (subprocess.TimeoutExpired, OSError) as error:
        raise InfrastructureError(f"Cargo could not get the crates: {error}", remedy) from None
    log = done.stderr.decode(errors="replace")
    if done.returncode != 0 and _UNRESOLVABLE.search(log):
        raise Rejection(Reason.ENVIRONMENT, "The project's Rust dependencies cannot be resolved.", log)
    if done.returncode != 0:
        raise InfrastructureError(f"Cargo could not get the crates: {log.strip()[-1000:]}", remedy)
