"""Reads and writes files safely: no reader sees half of a record, and no output overwrites an input or a release."""

import fcntl
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from freshbench.host.leftovers import replacing
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.record import FORMAT, Record

LEAST_FREE_BYTES = 8 << 20
R = TypeVar("R", bound=BaseModel)


def write_record(path: Path, record: Record) -> None:
    write_file(path, record.model_dump_json().encode())


def write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def require_room(folder: Path) -> None:
    """There, and where temporary files go. What was worked out beside a full disk is not to be trusted."""
    for place in (next(path for path in (folder, *folder.absolute().parents) if path.exists()), tempfile.gettempdir()):
        disk = os.statvfs(place)
        if disk.f_blocks and (disk.f_bfree if os.geteuid() == 0 else disk.f_bavail) * disk.f_frsize < LEAST_FREE_BYTES:
            raise InfrastructureError(f"The disk of {place} is full.", "Make room, and run the command again to go on.")


def read_record(path: Path, kind: type[R]) -> R:
    return read_json(path, kind.model_validate)


def read_json(path: Path, parse: Callable[[Any], R]) -> R:
    try:
        data = json.loads(path.read_bytes())
        check_format(data["format"], path)
        return parse(data)
    except (ValueError, KeyError, TypeError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else repr(error)
        raise InputError(
            f"{path} is damaged: {cause}", "Restore that file, or remove it and run `freshbench build` again."
        ) from None


def check_format(version: int, path: Path | str) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this freshbench reads formats up to {FORMAT}.",
            "Upgrade freshbench.",
        )


@contextmanager
def locked(path: Path, *, wait: bool = True, shared: bool = False) -> Iterator[None]:
    """Excludes other threads and processes. The kernel lets go of it if we are killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield


def require_outside_releases(path: Path) -> None:
    """A file that is added to a release damages it, and a folder beside one would be taken for another."""
    for folder in (path.resolve(), *path.resolve().parents):
        is_release = (folder / "manifest.json").is_file() and (folder / "evidence").is_dir()
        holds_releases = folder.name in ("releases", "holdouts") and (folder.parent / "workspace.json").is_file()
        if is_release or holds_releases:
            raise InputError(f"{path} would lie in {folder}, where nothing may be added.", "Name a place outside it.")


def require_free_page(path: Path) -> None:
    """Only a page is replaced, so that a slip cannot overwrite an input."""
    require_outside_releases(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder.", "Give --html a file, such as report.html.")
    if path.exists() and not (path.is_file() and path.suffix.lower() in (".html", ".htm")):
        raise InputError(f"{path} exists, and is not a page.", "Give --html a new file, such as report.html.")
