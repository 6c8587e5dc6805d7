"""Make the layer of the Rust crates that a project depends on, so that Cargo can build it offline.

Cargo runs on the host to download them. It gets a manifest of ours that holds only names and versions, and it builds
nothing, so no setting or code of the repository has any effect.
"""

import json
import re
import tempfile
import tomllib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from freshbench.ecosystems.base import Context, lock_version
from freshbench.ecosystems.host_programs import run_on_host, unpack_programs
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.record import Value, digest_of
from freshbench.model.snapshot import Layer
from freshbench.model.status import Reason
from freshbench.sandbox import Archive

_PROGRAMS = re.compile(r"opt/[^/]+/(bin/(cargo|rustc)|lib/(librustc_driver|libLLVM|libstd|libz\.|libgcc_s)[^/]*)")
# Cargo wants the manifests of the crates for every platform. The code for Windows is most of their bytes.
_FOR_WINDOWS = re.compile(r".*/(windows(-sys|_\w+)?|winapi(-.*-gnu)?)-\d[^/]*/(lib|src/(?!lib\.rs$).+)")
_UNRESOLVABLE = re.compile(r"failed to select a version|no matching package|failed to parse (manifest|lock)|yanked")
_DEPENDENCIES = re.compile(r"(?:(?:dev|build)[-_])?dependencies")
_OTHER_CHECKSUM = re.compile(r"checksum for `(.+)` changed between lock files")
_REMEDY = "Check the network, and Cargo's settings in ~/.cargo/config.toml."


class Crate(NamedTuple):
    name: str
    versions: str
    features: tuple[str, ...] = ()
    default_features: bool = False
    checksum: str = ""
    """The SHA-256 of an exact version's archive, if it is known."""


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
            found = re.fullmatch(r"[0-9a-f]{64}", str(package.get("checksum")))
            yield Crate(str(package.get("name")), f"={package.get('version')}", checksum=found[0] if found else "")


def dependencies(manifest: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The table, name and details of each dependency in a Cargo.toml, whatever platform it is for."""
    platforms = manifest.get("target")
    for part in (manifest, manifest.get("workspace"), *(platforms.values() if isinstance(platforms, dict) else ())):
        for key, value in part.items() if isinstance(part, dict) else ():
            if _DEPENDENCIES.fullmatch(key) and isinstance(value, dict):
                for name, given in value.items():
                    yield key, name, given if isinstance(given, dict) else {"version": given}


def declared_crates(manifest: dict[str, Any], shared: dict[str, Any] | None = None) -> Iterator[Crate]:
    """The crates that a Cargo.toml asks for by version, with every feature of theirs that it may enable.

    `shared` is the manifest of its workspace.
    """
    inherited = {name: details for _, name, details in dependencies({"workspace": (shared or {}).get("workspace")})}
    features = manifest.get("features")
    enabled = [item for items in features.values() for item in texts(items)] if isinstance(features, dict) else []
    forwarded = [item.replace("?/", "/").partition("/") for item in enabled if "/" in item]
    for _, name, own in dependencies(manifest):
        details = inherited.get(name, {}) if own.get("workspace") else own
        if "version" in details and not details.keys() & {"path", "git", "registry"}:
            wanted = {*texts(own.get("features")), *texts(details.get("features"))}
            wanted.update(feature for crate, _, feature in forwarded if crate == name)
            yield Crate(str(details.get("package", name)), str(details["version"]), tuple(sorted(wanted)), True)


def texts(value: object) -> list[str]:
    """The strings of a list in a manifest, which may hold anything."""
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


class _Resolved(Value):
    crates: tuple[Crate, ...]


def resolved(context: Context, rust: Layer, crates: frozenset[Crate], as_of: datetime, rust_version: str) -> CrateSet:
    """The exact versions as of a date. Those that need a later Rust are taken only if there is no other."""
    manifest = _manifest(crates, f"rust-version = {json.dumps(rust_version)}")

    def resolve() -> _Resolved:
        with _cargo_folder(context, rust) as (programs, folder):
            (folder / "Cargo.toml").write_text(manifest, encoding="utf-8")
            _generate_lock(programs, folder, as_of, '--config=resolver.incompatible-rust-versions="fallback"')
            lock = tomllib.loads((folder / "Cargo.lock").read_text(encoding="utf-8"))
        return _Resolved(crates=tuple(locked_crates(lock)))

    found = context.steps.once("lock", (lock_version(0), "crates", manifest, as_of), _Resolved, resolve)
    return CrateSet(frozenset(found.crates), None)


def crates_layer(context: Context, rust: Layer, sets: Sequence[CrateSet], without: Collection[str] = ()) -> Layer:
    """`rust` is the layer that has Cargo. Each set is resolved alone, because their versions may exclude each other.

    The crates named in `without` are left out, whatever needs them.
    """
    root = f"/opt/crates-{digest_of([*((_manifest(crates), as_of) for crates, as_of in sets), *sorted(without)])[:12]}"

    def keep(path: str) -> bool:
        return not _FOR_WINDOWS.fullmatch(path) and crate_in_folder(path.removeprefix(f"{root}/")) not in without

    def make() -> Layer:
        with _cargo_folder(context, rust) as (programs, folder):
            (folder / "vendor").mkdir()
            for crates, as_of in sets:
                (folder / "Cargo.toml").write_text(_manifest(crates), encoding="utf-8")
                if as_of:
                    _generate_lock(programs, folder, as_of)
                else:
                    (folder / "Cargo.lock").write_text(_lock(crates), encoding="utf-8")
                _cargo(programs, folder, "vendor", "--versioned-dirs", "--no-delete", "--respect-source-config")

            def fill(archive: Archive) -> None:
                for listing in (folder / "vendor").glob("*/.cargo-checksum.json"):
                    # Cargo would miss the files that are left out. It still compares the digest of the whole crate.
                    listing.write_text(json.dumps({**json.loads(listing.read_bytes()), "files": {}}))
                archive.add_tree(folder / "vendor", root, keep)

            return context.layers.write("crates", [root], fill)

    checksums = sorted(crate.checksum for each in sets for crate in each.crates)
    return context.cached_layer(("crates", root, checksums), make)


def crate_in_folder(name: str) -> str | None:
    """The crate that a folder of the layer holds."""
    match = re.fullmatch(r"([\w-]+?)-\d+\.\d+\.\d+[^/]*", name)
    return match[1] if match else None


@contextmanager
def _cargo_folder(context: Context, rust: Layer) -> Iterator[tuple[Path, Path]]:
    """The folder of Cargo's programs, and that of an empty package."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "lib.rs").touch()
        yield unpack_programs(context, rust, _PROGRAMS, folder) / "bin", folder


def _generate_lock(programs: Path, folder: Path, as_of: datetime, *options: str) -> None:
    date = f"--publish-time={as_of:%Y-%m-%dT%H:%M:%SZ}"
    _cargo(programs, folder, "generate-lockfile", "-Zunstable-options", date, *options)


def _manifest(crates: frozenset[Crate], *settings: str) -> str:
    lines = [
        "[package]",
        'name = "freshbench"',
        'edition = "2018"',
        *settings,
        "[lib]",
        'path = "lib.rs"',
        "[workspace]",
    ]
    for number, crate in enumerate(sorted(crates)):
        values = crate.name, crate.versions, crate.features, crate.default_features
        keys = "package", "version", "features", "default-features"
        lines.append(f"[dependencies.crate{number}]")
        lines += [f"{key} = {json.dumps(value)}" for key, value in zip(keys, values, strict=True)]
    return "\n".join(lines)


def _lock(crates: frozenset[Crate]) -> str:
    """Cargo takes a version that has been yanked only if a lock file has it. It also verifies the checksums there."""
    source = 'source = "registry+https://github.com/rust-lang/crates.io-index"'
    lines = ["version = 3"]
    for crate in sorted(crates):
        lines += [
            "[[package]]",
            f"name = {json.dumps(crate.name)}",
            f"version = {json.dumps(crate.versions[1:])}",
            source,
        ]
        lines += [f"checksum = {json.dumps(crate.checksum)}"] if crate.checksum else []
    return "\n".join(lines)


def _cargo(programs: Path, folder: Path, *args: str) -> None:
    env = {"RUSTC": str(programs / "rustc"), "RUSTC_BOOTSTRAP": "1"}
    done = run_on_host([programs / "cargo", *args], folder, env, _REMEDY)
    if done.returncode != 0 and (found := _OTHER_CHECKSUM.search(done.stderr)):
        raise Rejection(
            Reason.ENVIRONMENT, f"The registry's {found[1]} has another checksum than the lock.", done.stderr
        )
    if done.returncode != 0 and _UNRESOLVABLE.search(done.stderr):
        raise Rejection(Reason.ENVIRONMENT, "The project's Rust dependencies cannot be resolved.", done.stderr)
    if done.returncode != 0:
        raise InfrastructureError(f"Cargo could not get the crates: {done.stderr.strip()[-1000:]}", _REMEDY)
