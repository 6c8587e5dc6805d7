"""Write reproducible tar archives, store them by digest as the layers of snapshots, and detect damaged ones."""

import hashlib
import io
import os
import shutil
import stat
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Self

from freshbench.host.leftovers import partial_in, replacing
from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import HOME, PROJECT, TESTBED, UID, Base, Layer

CHUNK_BYTES = 2**20
# A second write within one tick of the file system's clock would leave the file's times as they are.
_TICK_NS = 50_000_000
# Any real time would date the task. Zip files, which some tests write, cannot hold a time before 1980.
MTIME = 946_684_800
WRITABLE = (TESTBED, PROJECT, HOME, "/job")
"""The folders that belong to the sandbox's user."""


class Archive:
    """A tar writer that takes absolute paths and adds their parent folders. Its bytes depend only on the content."""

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
        """The first entry for a path wins. No path may lead out of its folder, by `..` or through a link."""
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
        member.type = kind
        member.mode = mode
        member.size = size
        member.linkname = target
        member.mtime = MTIME
        if any(f"{path}/".startswith(f"{folder}/") for folder in WRITABLE):
            member.uid = member.gid = UID
        self._tar.addfile(member, content)


class UnsafePath(ValueError):
    """A path that would land outside its folder."""


class Layers:
    """A folder of archives. Each is checked against its SHA-256 before it is used.

    An archive is named by its SHA-256, except that the files of a base image are named by the image's id.
    Their SHA-256 is recorded beside them.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        return self.folder / f"{digest}.tar"

    def expected(self, name: str) -> str:
        """The SHA-256 that the archive must have."""
        record = self._record(name)
        return record.read_bytes().hex() if record.exists() else name

    def expect(self, name: str, sha256: str) -> None:
        """Record the SHA-256 of an archive that has another name, unless one is recorded already."""
        if self.path(name).exists() and not self._record(name).exists():
            self._write_record(name, sha256)

    def matches(self, name: str, sha256: str) -> bool:
        try:
            return file_sha256(self.path(name)) == sha256
        except OSError:
            return False

    def is_intact(self, name: str) -> bool:
        return self.matches(name, self.expected(name))

    def has(self, *layers: Layer) -> bool:
        """Whether all are present and intact."""
        return all(self.matches(layer.digest, layer.digest) for layer in layers)

    def can_start(self, base: Base) -> bool:
        """Whether the archive of the base system is present and intact."""
        return self.is_intact(base.digest)

    def existing(self, name: str) -> Path:
        """The path of an intact archive."""
        path = self.path(name)
        if not self.is_intact(name):
            state = "damaged: it does not match its digest" if path.exists() else "missing"
            raise InfrastructureError(
                f"The layer {path} is {state}.",
                "Run `freshbench build` again to remake it. For a release, give --bundle, --registry or --repo.",
            )
        return path

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary path on the same file system, so that it can be renamed into place."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path = partial_in(self.folder)
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def keep(self, path: Path, name: str | None = None) -> str:
        """Move a finished archive into the folder, and return its SHA-256."""
        sha256 = file_sha256(path)
        self._place(path, name or sha256, sha256)
        return sha256

    def remove(self, name: str) -> None:
        self.path(name).unlink(missing_ok=True)
        self._record(name).unlink(missing_ok=True)

    def paths_in(self, layer: Layer) -> list[str]:
        """The absolute paths of its files, links and folders."""
        with tarfile.open(self.existing(layer.digest)) as tar:
            return [f"/{name}" for name in tar.getnames()]

    def chunks(self, digest: str) -> Iterator[bytes]:
        with self.existing(digest).open("rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")

    def receive(self, name: str, sha256: str, size: int, chunks: Iterable[bytes]) -> bool:
        """Store a downloaded archive if it has the expected digest, and return whether it does."""
        digest = hashlib.sha256()
        with self.scratch() as path:
            with path.open("wb") as file:
                for chunk in chunks:
                    if file.tell() + len(chunk) > size:
                        return False
                    digest.update(chunk)
                    file.write(chunk)
            if digest.hexdigest() != sha256:
                return False
            self._place(path, name, sha256)
        return True

    def write(
        self, name: str, roots: Sequence[str], fill: Callable[[Archive], None], *, writable: bool = False
    ) -> Layer:
        with self.scratch() as path:
            with Archive(path) as archive:
                fill(archive)
            size = path.stat().st_size
            return Layer(name=name, digest=self.keep(path), size=size, roots=tuple(roots), writable=writable)

    def borrow(self, cache: "Layers", digest: str) -> None:
        """Link or copy an archive from another folder, unless it is here and intact."""
        if not self.is_intact(digest):
            source = cache.existing(digest)
            with self.scratch() as path:
                try:
                    os.link(source, path)
                except OSError:
                    shutil.copy(source, path)
                path.replace(self.path(digest))

    def _place(self, path: Path, name: str, sha256: str) -> None:
        with path.open("rb") as file:
            os.fsync(file.fileno())
        path.chmod(0o644)
        self._write_record(name, sha256)
        path.replace(self.path(name))

    def _record(self, name: str) -> Path:
        return self.folder / f"{name}.sha256"

    def _write_record(self, name: str, sha256: str) -> None:
        if name != sha256:
            with replacing(self._record(name)) as partial:
                partial.write_bytes(bytes.fromhex(sha256))


def file_sha256(path: Path | str) -> str:
    """The result is cached until the file changes, but only in this process: a failing disk changes no timestamps."""
    found = os.stat(path)
    if time.time_ns() - found.st_ctime_ns < _TICK_NS:
        return _hash_file(path)
    return _cached_hash(str(path), found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def tree_sha256(folder: Path) -> str:
    """The digest of the names, modes, contents and link targets of everything below the folder."""
    digest = hashlib.sha256()
    for entry in _entries(str(folder), ""):
        digest.update(os.fsencode(entry))
    return digest.hexdigest()


def _entries(folder: str, prefix: str) -> Iterator[str]:
    for name in sorted(os.listdir(folder)):
        path = f"{folder}/{name}"
        mode = os.lstat(path).st_mode
        yield f"{prefix}{name}\0{mode}\0"
        if stat.S_ISLNK(mode):
            yield f"{os.readlink(path)}\0"
        # Some systems have files that not even their owner may read. A sandbox cannot read those either.
        elif stat.S_ISREG(mode) and mode & stat.S_IRUSR:
            yield file_sha256(path)
        elif stat.S_ISDIR(mode) and mode & stat.S_IRUSR and mode & stat.S_IXUSR:
            yield from _entries(path, f"{prefix}{name}/")


@lru_cache(maxsize=100_000)
def _cached_hash(path: str, *_state: int) -> str:
    return _hash_file(path)


def _hash_file(path: Path | str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(2**16):
            digest.update(chunk)
    return digest.hexdigest()
