"""Puts a shared sandbox back as it was before a run, or finds that it cannot."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import stat
import subprocess
import time
from collections.abc import Iterator

from resource_limits import WRITABLE

KERNEL_TABLES = ("net/tcp", "net/tcp6", "sysvipc/shm", "sysvipc/sem", "sysvipc/msg")
"""Their rows outlive a process. A closed connection, for example, keeps its port for a minute."""
DOCUMENTS = (".md", ".rst")


class SandboxState:
    """Bytecode stays from run to run, because compiling the tests can take longer than running them."""

    def __init__(self, ignored: list[str]) -> None:
        self.ignored = {*ignored, os.path.abspath(".git/objects")}
        self.files = dict(self._listing())
        self.kernel_tables = _kernel_tables()
        self.originals: dict[str, bytes | None] = {}
        """The files that the grader writes for this run. None stands for a new file."""
        self.first_date = int(time.time())
        self.dates: dict[bytes, int] = {}
        self.last_seen: dict[str, tuple[bytes | None, int]] = {}
        self.is_built = False
        self.changed_by_build: set[str] = set()

    def keep_build(self, changed_tests: set[str]) -> None:
        """From now on, the files that the build has written are part of the state to which the sandbox returns."""
        laid_out = set(map(os.path.abspath, self.originals))
        built = {path: found for path, found in self._listing() if path not in laid_out}
        self.files = dict(
            sorted({**built, **{path: self.files[path] for path in laid_out & self.files.keys()}}.items())
        )
        self.is_built = True
        self.changed_by_build = changed_tests

    def remember(self, path: str) -> None:
        """Called before the grader changes a file."""
        if path not in self.originals:
            self.originals[path] = _content(path)

    def date_by_content(self) -> None:
        """Python knows a source by its size and its time in whole seconds, so each text gets a time of its own."""
        for path in self.originals:
            content = _content(path)
            if content is not None:
                date = self.dates.setdefault(hashlib.sha256(content).digest(), self.first_date - len(self.dates))
                os.utime(path, (date, date))

    def date_by_last_change(self) -> None:
        """A build tool compiles what is newer than its output. So a file gets a new date just when it changes."""
        for path in {*self.originals, *self.last_seen}:
            self.remember(path)
            content = _content(path)
            if path not in self.last_seen or self.last_seen[path][0] != content:
                self.last_seen[path] = content, time.time_ns()
            if content is not None:
                os.utime(path, ns=(self.last_seen[path][1],) * 2)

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
        """Removes new files, and undoes changes to the commit's files. False if anything else has changed."""
        try:
            now = dict(self._listing())
            for path in sorted(now.keys() - self.files.keys(), reverse=True):
                if os.path.isdir(path) and not os.path.islink(path):
                    shutil.rmtree(path)
                else:
                    os.unlink(path)
            for path, before in self.files.items():
                if now.get(path) != before and not self._put_back(os.path.relpath(path), before):
                    return False
            self.originals.clear()
            return _kernel_tables() == self.kernel_tables
        except OSError:
            return False

    def _put_back(self, path: str, before: tuple[int, ...]) -> bool:
        """Folders come before their files in the listing."""
        if stat.S_ISDIR(before[0]) and not os.path.lexists(path):
            os.mkdir(path)
            os.chmod(path, stat.S_IMODE(before[0]))
            return True
        if not stat.S_ISREG(before[0]):
            return False
        mode, size, modified = before
        content = self.originals.get(path)
        if content is None:
            content = subprocess.run(["git", "cat-file", "blob", f"HEAD:{path}"], capture_output=True).stdout
        if len(content) != size:
            return False  # It is not tracked, or the snapshot's own build has changed it.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        with open(path, "wb") as file:
            file.write(content)
        os.chmod(path, stat.S_IMODE(mode))
        os.utime(path, ns=(modified, modified))
        return True

    def _listing(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        folders = [folder for folder in WRITABLE if os.path.isdir(folder)]
        while folders:
            folder = folders.pop()
            for entry in list(os.scandir(folder)) if os.access(folder, os.R_OK | os.X_OK) else ():
                if entry.name == "__pycache__" and entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif (
                    not (folder.endswith("/__pycache__") and entry.name.endswith(".pyc"))
                    and entry.path not in self.ignored
                ):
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


def _kernel_tables() -> list[bytes | None]:
    return [_content(f"/proc/{name}") for name in KERNEL_TABLES]
