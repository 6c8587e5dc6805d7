"""Layers as folders of the host, for the runtime that has no image store."""

import shutil
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

from freshbench.model.errors import InfrastructureError
from freshbench.model.leftovers import partial_in
from freshbench.model.snapshot import Base
from freshbench.sandbox.layers import Layers
from freshbench.sandbox.names import hosts_file


class Roots:
    def __init__(self, layers: Layers, folder: Path, export: Callable[[Base], None]) -> None:
        self.layers, self.folder, self.export = layers, folder, export
        self._lock = threading.RLock()

    def base(self, base: Base) -> Path:
        with self._lock:
            if base.is_image and not self.layers.path(base.digest).exists():
                self.export(base)
            return self.unpacked(base.digest, _name_the_host)

    def unpacked(self, digest: str, finish: Callable[[Path], None] = lambda _: None) -> Path:
        target = self.folder / digest
        with self._lock:
            if not target.exists():
                self.folder.mkdir(parents=True, exist_ok=True)
                (partial := partial_in(self.folder)).mkdir(0o700)
                try:
                    _extract(self.layers.existing(digest), partial)
                    finish(partial)
                    partial.chmod(0o755)
                    partial.rename(target)
                except OSError:
                    if not target.exists():  # Else another process was quicker.
                        raise
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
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
