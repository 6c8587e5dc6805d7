"""Layers as folders of the host, for the runtime that has no image store."""

import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from freshbench.host.leftovers import partial_in, scratch_in
from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import Base
from freshbench.sandbox.hashing import tree_sha256
from freshbench.sandbox.layers import Layers
from freshbench.sandbox.names import hosts_file


class Roots:
    """A folder is named by its archive's digest and its own. It is checked against the second before its first use."""

    def __init__(self, layers: Layers, folder: Path, export: Callable[[Base], None]) -> None:
        self.layers, self.folder, self.export = layers, folder, export
        self._lock = threading.RLock()
        self._checked: dict[str, Path] = {}

    def base(self, base: Base) -> Path:
        with self._lock:
            if self._intact(base.digest) is None:
                self.export(base)
            return self.unpacked(base.digest, _name_the_host)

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
    """Without owners, set-user-id bits or devices. tar itself refuses paths that lead outside."""
    options = [
        "--no-same-owner",
        "--no-same-permissions",
        "--anchored",
        "--exclude=dev/*",
        "--exclude=./dev/*",
    ]
    done = subprocess.run(
        ["tar", "-x", *options, "-f", archive, "-C", folder], umask=0o022, capture_output=True, check=False
    )
    if done.returncode != 0:
        raise InfrastructureError(
            f"Cannot unpack {archive}: {done.stderr.decode(errors='replace')[-500:]}",
            "Check that the disk has room.",
        )


def _name_the_host(root: Path) -> None:
    """Docker writes this file for its containers."""
    etc = root / "etc"
    if etc.is_dir() and not etc.is_symlink():
        (etc / "hosts").unlink(missing_ok=True)
        (etc / "hosts").write_text(hosts_file({}))
        (etc / "hosts").chmod(0o644)
