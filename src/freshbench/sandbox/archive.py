"""Tar archives whose bytes depend on nothing but their content, and the folder that keeps them."""

import hashlib
import io
import os
import shutil
import stat
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Self

from freshbench.model.errors import InfrastructureError
from freshbench.model.leftovers import partial_in
from freshbench.model.snapshot import HOME, PROJECT, TESTBED, UID, Layer

# Any real time would date the task. Zip files, which some tests write, cannot hold a time before 1980.
MTIME = 946_684_800
CHUNK_BYTES = 2**20
WRITABLE = (TESTBED, PROJECT, HOME, "/job")
"""The folders that belong to the sandbox's user."""


class Archive:
    """Takes absolute paths, and adds their parent folders itself."""

    def __init__(self, path: Path) -> None:
        self._tar = tarfile.open(path, "w", format=tarfile.GNU_FORMAT)  # noqa: SIM115
        self._kinds: dict[str, bytes] = {}
        path.chmod(0o644)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._tar.close()

    def add(self, path: str, content: bytes, *, executable: bool = False) -> None:
        self._put(path, tarfile.REGTYPE, 0o755 if executable else 0o644, io.BytesIO(content), len(content))

    def add_link(self, path: str, target: str) -> None:
        self._put(path, tarfile.SYMTYPE, 0o777, target=target)

    def add_folder(self, path: str, mode: int = 0o755) -> None:
        self._put(path, tarfile.DIRTYPE, mode)

    def add_tree(self, source: Path, path: str, keep: Callable[[str], bool] = lambda _: True) -> None:
        """Add a file, link or whole folder of the host. `keep` is asked about each path in the archive."""
        if not keep(path):
            return
        found = source.lstat()
        if stat.S_ISLNK(found.st_mode):
            self.add_link(path, os.readlink(source))
        elif stat.S_ISDIR(found.st_mode):
            self.add_folder(path)
            for child in sorted(source.iterdir()):
                self.add_tree(child, f"{path}/{child.name}", keep)
        else:
            with source.open("rb") as file:
                self._put(path, tarfile.REGTYPE, 0o755 if found.st_mode & 0o100 else 0o644, file, found.st_size)

    def add_member(self, path: str, member: tarfile.TarInfo, source: tarfile.TarFile) -> None:
        """Copy from another archive. Devices, pipes and hard links are left out."""
        if member.issym():
            self.add_link(path, member.linkname)
        elif member.isdir():
            self.add_folder(path)
        elif member.isreg():
            mode = 0o755 if member.mode & 0o100 else 0o644
            self._put(path, tarfile.REGTYPE, mode, source.extractfile(member), member.size)

    def _put(
        self,
        path: str,
        kind: bytes,
        mode: int,
        content: IO[bytes] | None = None,
        size: int = 0,
        target: str = "",
    ) -> None:
        """The first entry for a path stands. None may lead out of its folder, by `..` or through a link."""
        if path in self._kinds:
            return
        parent, _, name = path.rpartition("/")
        if not path.startswith("/") or name in ("", ".", ".."):
            raise UnsafePath(path)
        # The parents of the user's folders are read-only where the user unpacks an archive.
        if parent and path not in WRITABLE:
            self.add_folder(parent)
            if self._kinds[parent] != tarfile.DIRTYPE:
                raise UnsafePath(path)
        self._kinds[path] = kind
        member = tarfile.TarInfo(path[1:])
        member.type, member.mode, member.size, member.linkname, member.mtime = kind, mode, size, target, MTIME
        if any(PurePosixPath(path).is_relative_to(folder) for folder in WRITABLE):
            member.uid = member.gid = UID
        self._tar.addfile(member, content)


class UnsafePath(ValueError):
    """A path that would land outside its folder."""


class Layers:
    """A folder of archives, each named by its SHA-256."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        return self.folder / f"{digest}.tar"

    def has(self, *layers: Layer) -> bool:
        return all(self.path(layer.digest).exists() for layer in layers)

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
