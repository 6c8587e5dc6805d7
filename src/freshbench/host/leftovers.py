"""Temporary files. Each bears the name of its process, so that a later process can remove what a crash left."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_OWNER = re.compile(r"p(?P<machine>[0-9a-f]{8})-(?P<pid>\d+)-(?P<start>\d+)")


def owner() -> str:
    return f"p{_machine()}-{os.getpid()}-{_start(str(os.getpid()))}"


def is_abandoned(name: str) -> bool:
    """Of a process on another machine, or in another container, nothing is known."""
    found = _OWNER.search(name)
    return found is not None and found["machine"] == _machine() and _start(found["pid"]) != found["start"]


def partial_in(folder: Path) -> Path:
    return folder / f".{owner()}.{uuid.uuid4().hex[:16]}.partial"


@contextmanager
def replacing(path: Path, within: Path | None = None) -> Iterator[Path]:
    """What is written to the path that this yields becomes `path`, whole or not at all."""
    partial = partial_in(within or path.parent)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A temporary folder on the same file system, from which work can be renamed into place."""
    sweep(folder)
    path = partial_in(folder)
    path.mkdir(0o700, parents=True)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def sweep(folder: Path, depth: int = 1, *, foreign: bool = False) -> None:
    """Remove the partial files of dead processes. With `foreign`, also those of other machines and containers."""
    for level in range(depth):
        for path in folder.glob("*/" * level + ".p*.partial"):
            if is_abandoned(path.name) or (foreign and not path.name.startswith(f".p{_machine()}-")):
                with suppress(OSError):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


@cache
def _machine() -> str:
    processes = os.readlink("/proc/self/ns/pid") if os.path.exists("/proc/self/ns/pid") else uuid.uuid4().hex
    return hashlib.sha256(f"{os.uname().nodename} {processes} {os.getuid()}".encode()).hexdigest()[:8]


def _start(pid: str) -> str:
    """In ticks since the boot, which tells it from a later process with its number. 0 if it has ended."""
    try:
        fields = Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].decode().split()
    except (FileNotFoundError, ProcessLookupError):
        return "0"
    return "0" if fields[0] == "Z" else fields[19]
