"""Unpack layers into folders of the host, and list the mounts that form a local sandbox's file system."""

import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from freshbench.host.leftovers import partial_in, scratch_in
from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import Base, Stack
from freshbench.sandbox.docker.images import export_base
from freshbench.sandbox.layers import Layers, tree_sha256
from freshbench.sandbox.runtime import HOSTNAME, Job

RESOLVER = Path("/etc/resolv.conf")
_FRESH = {"dev", "proc", "sys", "tmp", "home", "run", "job", "testbed"}
"""Every sandbox gets these top folders new, and not from the base system."""


class UnpackedLayers:
    """Each folder is named ARCHIVE_DIGEST.TREE_DIGEST, and is checked against the tree digest before its first use."""

    def __init__(self, layers: Layers, folder: Path, label: str) -> None:
        self.layers = layers
        self.folder = folder
        self.label = label
        self._lock = threading.RLock()
        self._checked: dict[str, Path] = {}

    def mounts(self, stack: Stack, job: Job, scratch: Path) -> dict[str, Path]:
        """Return the read-only mounts by target, lowest layer first."""
        mounts = _base_mounts(self.base(stack.base), _resolver_files(job, scratch))
        for layer in (layer for layer in stack.layers if not layer.writable):
            folder = self.unpacked(layer.digest)
            for root in layer.roots:
                mounts[root] = folder / root[1:]
                if not mounts[root].resolve().is_relative_to(folder.resolve()):
                    cause = f"The layer {layer.digest[:12]} leads out of its folder."
                    raise InfrastructureError(cause, "Do not use it.")
        return mounts

    def base(self, base: Base) -> Path:
        with self._lock:
            if self._intact(base.digest) is None:
                export_base(self.layers, self.label, base)
            return self.unpacked(base.digest, _write_hosts_file)

    def unpacked(self, name: str, finish: Callable[[Path], None] = lambda _: None) -> Path:
        with self._lock:
            self._checked[name] = self._intact(name) or self._unpack(name, finish)
            return self._checked[name]

    def _intact(self, name: str) -> Path | None:
        if name in self._checked and self._checked[name].exists():
            return self._checked[name]
        for folder in self.folder.glob(f"{self.layers.expected(name)}.*"):
            with suppress(OSError):
                if folder.suffix == f".{tree_sha256(folder)}":
                    self._checked[name] = folder
                    return folder
            # Another process may have it mounted, so it is only moved aside, for a later sweep.
            with suppress(FileNotFoundError):
                folder.rename(partial_in(self.folder))
        return None

    def _unpack(self, name: str, finish: Callable[[Path], None]) -> Path:
        archive = self.layers.existing(name)
        with scratch_in(self.folder) as partial:
            _extract(archive, partial)
            finish(partial)
            partial.chmod(0o755)
            target = self.folder / f"{self.layers.expected(name)}.{tree_sha256(partial)}"
            try:
                partial.rename(target)
            except OSError:
                if not target.exists():  # Else another process was quicker.
                    raise
        return target


def _extract(archive: Path, folder: Path) -> None:
    """Owners, set-user-id bits and devices are left out. tar itself refuses paths that lead outside."""
    options = ["--no-same-owner", "--no-same-permissions", "--anchored", "--exclude=dev/*", "--exclude=./dev/*"]
    done = subprocess.run(
        ["tar", "-x", *options, "-f", archive, "-C", folder], umask=0o022, capture_output=True, check=False
    )
    if done.returncode != 0:
        raise InfrastructureError(
            f"Cannot unpack {archive}: {done.stderr.decode(errors='replace')[-500:]}",
            "Check that the disk has room.",
        )


def _write_hosts_file(root: Path) -> None:
    """Write /etc/hosts, as Docker does for its containers."""
    etc = root / "etc"
    if etc.is_dir() and not etc.is_symlink():
        (etc / "hosts").unlink(missing_ok=True)
        (etc / "hosts").write_text(hosts_file({}))
        (etc / "hosts").chmod(0o644)


def hosts_file(hosts: Mapping[str, str]) -> str:
    pinned = "".join(f"{address} {name}\n" for name, address in hosts.items())
    return f"127.0.0.1 {HOSTNAME}\n::1 {HOSTNAME}\n{pinned}"


def _resolver_files(job: Job, folder: Path) -> dict[str, Path]:
    """Write the files of /etc that the job needs beyond the base's, and return them by target."""
    texts = {"hosts": hosts_file(job.hosts).encode()} if job.hosts else {}
    if job.network.mode == "open" and RESOLVER.is_file():
        texts["resolv.conf"] = RESOLVER.read_bytes()
    for name, text in texts.items():
        (folder / name).write_bytes(text)
        (folder / name).chmod(0o644)
    return {f"/etc/{name}": folder / name for name in texts}


def _base_mounts(root: Path, etc_files: Mapping[str, Path]) -> dict[str, Path]:
    """A read-only mount cannot take a new entry, so the folders that get one are mounted entry by entry."""
    extended = ("opt", "etc") if etc_files else ("opt",)
    entries = []
    for entry in sorted(root.iterdir()):
        if entry.name in extended and not entry.is_symlink():
            entries += sorted(entry.iterdir())
        elif entry.name not in _FRESH and not entry.name.startswith("."):
            entries.append(entry)
    return {**{f"/{entry.relative_to(root)}": entry for entry in entries}, **etc_files}
