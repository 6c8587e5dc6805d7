"""Unpack layers into folders of the host, and list the mounts that form a local sandbox's file system."""

import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from freshbench.host.leftovers import partial_in, scratch_in
from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import Base
from freshbench.sandbox.layers import Layers, tree_sha256
from freshbench.sandbox.runtime import HOSTNAME, Job

RESOLVER = Path("/etc/resolv.conf")
_FRESH = {"dev", "proc", "sys", "tmp", "home", "run", "job", "testbed"}
"""Every sandbox gets these top folders new, and not from the base system."""


class UnpackedLayers:
    """Each folder is named ARCHIVE_DIGEST.TREE_DIGEST, and is checked against the tree digest before its first use."""

    def __init__(self, layers: Layers, folder: Path, export: Callable[[Base], None]) -> None:
        self.layers = layers
        self.folder = folder
        self.export = export
        self._lock = threading.RLock()
        self._checked: dict[str, Path] = {}

    def base(self, base: Base) -> Path:
        with self._lock:
            if self._intact(base.digest) is None:
                self.export(base)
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


def resolver_files(job: Job, folder: Path) -> dict[str, Path]:
    """Write the files of /etc that the job needs beyond the base's, and return them by name."""
    texts = {"hosts": hosts_file(job.hosts).encode()} if job.hosts else {}
    if job.network.mode == "open" and RESOLVER.is_file():
        texts["resolv.conf"] = RESOLVER.read_bytes()
    for name, text in texts.items():
        (folder / name).write_bytes(text)
        (folder / name).chmod(0o644)
    return {name: folder / name for name in texts}


def base_mounts(root: Path) -> list[tuple[Path, str]]:
    """Mount the base entry by entry, so that the sandbox can have folders that the base lacks."""
    entries = []
    for entry in sorted(root.iterdir()):
        if entry.name == "opt" and not entry.is_symlink():
            entries += sorted(entry.iterdir())
        elif entry.name not in _FRESH and not entry.name.startswith("."):
            entries.append(entry)
    return [(entry, f"/{entry.relative_to(root)}") for entry in entries]


def with_etc(mounts: Sequence[tuple[Path, str]], files: Mapping[str, Path]) -> list[tuple[Path, str]]:
    """Add files to /etc. A read-only folder cannot take a new file, so /etc is then mounted entry by entry."""
    if not files:
        return list(mounts)
    entries: dict[str, Path] = {}
    for source, target in mounts:
        if target == "/etc" and not source.is_symlink():
            entries.update((entry.name, entry) for entry in sorted(source.iterdir()))
    others = [mount for mount in mounts if mount[1] != "/etc"]
    # A layer's own files, such as /etc/passwd, are among the others and must come last.
    return [*((source, f"/etc/{name}") for name, source in {**entries, **files}.items()), *others]
