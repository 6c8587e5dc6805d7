"""The folder that keeps the archives of snapshots."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from freshbench.model.errors import InfrastructureError
from freshbench.model.leftovers import partial_in
from freshbench.model.snapshot import Base, Layer
from freshbench.sandbox.archive import Archive

CHUNK_BYTES = 2**20


class Layers:
    """A folder of archives, each named by its SHA-256."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        return self.folder / f"{digest}.tar"

    def has(self, *layers: Layer) -> bool:
        return all(self.path(layer.digest).exists() for layer in layers)

    def can_start(self, base: Base) -> bool:
        """A runtime gets an image for itself."""
        return base.is_image or self.path(base.digest).exists()

    def existing(self, digest: str) -> Path:
        if not self.path(digest).exists():
            raise InfrastructureError(
                f"The layer {self.path(digest)} is missing.", "Run `freshbench build` again to make it anew."
            )
        return self.path(digest)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary path on the same file system, so that it can be renamed into place."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path = partial_in(self.folder)
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def keep(self, path: Path) -> str:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            os.fsync(file.fileno())
        path.chmod(0o644)
        path.replace(self.path(digest))
        return digest

    def chunks(self, digest: str) -> Iterator[bytes]:
        with self.existing(digest).open("rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")

    def receive(self, name: str, sha256: str, size: int, chunks: Iterable[bytes]) -> bool:
        """Keep an archive from elsewhere if it is the one that was promised, and return whether it is."""
        digest = hashlib.sha256()
        with self.scratch() as path:
            with path.open("wb") as file:
                for chunk in chunks:
                    if file.tell() + len(chunk) > size:
                        return False
                    digest.update(chunk)
                    file.write(chunk)
                file.flush()
                os.fsync(file.fileno())
            if digest.hexdigest() != sha256:
                return False
            path.chmod(0o644)
            path.replace(self.path(name))
        return True

    def write(
        self, name: str, roots: Sequence[str], fill: Callable[[Archive], None], *, writable: bool = False
    ) -> Layer:
        with self.scratch() as path:
            with Archive(path) as archive:
                fill(archive)
            size = path.stat().st_size
            return Layer(name=name, digest=self.keep(path), size=size, roots=tuple(roots), writable=writable)

    def borrow(self, other: "Layers", digest: str) -> None:
        if not self.path(digest).exists():
            with self.scratch() as path:
                try:
                    os.link(other.path(digest), path)
                except OSError:
                    shutil.copy(other.path(digest), path)
                path.replace(self.path(digest))
