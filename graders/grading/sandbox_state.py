"""Puts a shared sandbox back as it was before a run, or finds that it cannot."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterator

from resource_limits import WRITABLE

KERNEL_TABLES = ("net/tcp", "net/tcp6", "sysvipc/shm", "sysvipc/sem", "sysvipc/msg")
"""Their rows outlive a process. A closed connection, for example, keeps its port for a minute."""
DOCUMENTS = (".md", ".rst")


class SandboxState:
    """Bytecode stays from run to run, because compiling the tests can take longer than running them."""

    def __init__(self, ignored: str) -> None:
        self.ignored = {ignored, os.path.abspath(".git/objects")}
        self.files = dict(self._listing())
        self.kernel_tables = _kernel_tables()
        self.originals: dict[str, tuple[bytes, os.stat_result] | None] = {}
        """The files that the grader writes for this run. None stands for a new file."""
        self.first_date = int(time.time())
        self.dates: dict[bytes, int] = {}

    def remember(self, path: str) -> None:
        """Called before the grader changes a file."""
        if path not in self.originals:
            content = _content(path)
            self.originals[path] = None if content is None else (content, os.lstat(path))

    def date_by_content(self) -> None:
        """Python knows a source by its size and its time in whole seconds, so each text gets a time of its own."""
        for path in self.originals:
            content = _content(path)
            if content is not None:
                date = self.dates.setdefault(hashlib.sha256(content).digest(), self.first_date - len(self.dates))
                os.utime(path, (date, date))

    def seen_at_start_up(self) -> dict[str, object]:
        """The grader's changes that pytest might notice before it imports the project."""
        seen: dict[str, object] = {}
        for path, original in self.originals.items():
            content = _content(path)
            if path.endswith(".py"):
                if original is None or content is None:
                    seen[path] = content is None
            elif not path.endswith(DOCUMENTS):
                seen[path] = content
        return seen

    def restore(self) -> bool:
        """Undoes the grader's changes and removes new files. False if the tests have changed anything else."""
        try:
            for path in sorted(dict(self._listing()).keys() - self.files.keys(), reverse=True):
                if os.path.isdir(path) and not os.path.islink(path):
                    shutil.rmtree(path)
                else:
                    os.unlink(path)
            for path, original in self.originals.items():
                if original is not None:
                    _write(path, *original)
            self.originals.clear()
            return dict(self._listing()) == self.files and _kernel_tables() == self.kernel_tables
        except OSError:
            return False

    def _listing(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        folders = [folder for folder in WRITABLE if os.path.isdir(folder)]
        while folders:
            folder = folders.pop()
            for entry in list(os.scandir(folder)) if os.access(folder, os.R_OK | os.X_OK) else ():
                if entry.name != "__pycache__" and entry.path not in self.ignored:
                    found = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(found.st_mode):
                        folders.append(entry.path)
                        yield entry.path, (found.st_mode,)
                    else:
                        yield entry.path, (found.st_mode, found.st_size, found.st_mtime_ns)


def _content(path: str) -> bytes | None:
    if os.path.islink(path) or not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return file.read()


def _write(path: str, content: bytes, like: os.stat_result) -> None:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    with open(path, "wb") as file:
        file.write(content)
    os.chmod(path, stat.S_IMODE(like.st_mode))
    os.utime(path, ns=(like.st_atime_ns, like.st_mtime_ns))


def _kernel_tables() -> list[bytes | None]:
    return [_content(f"/proc/{name}") for name in KERNEL_TABLES]
