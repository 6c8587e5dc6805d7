"""Write reproducible tar archives, whose bytes depend only on their content."""

import io
import os
import stat
import tarfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO, Self

from freshbench.model.snapshot import HOME, PROJECT, TESTBED, UID

# Any real time would date the task. Zip files, which some tests write, cannot hold a time before 1980.
MTIME = 946_684_800
WRITABLE = (TESTBED, PROJECT, HOME, "/job")
"""The folders that belong to the sandbox's user."""


class Archive:
    """A tar writer that takes absolute paths and adds their parent folders itself."""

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
        if any(PurePosixPath(path).is_relative_to(folder) for folder in WRITABLE):
            member.uid = member.gid = UID
        self._tar.addfile(member, content)


class UnsafePath(ValueError):
    """A path that would land outside its folder."""
