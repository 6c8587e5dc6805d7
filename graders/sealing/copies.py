"""Find other copies of the project: installed, vendored, or inside a wheel or zip."""

from __future__ import annotations

import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

# An unrelated package of the same name shares a few imports with ours. A release years apart shares most
# of its lines.
SHARED_LINES = 0.25
VENDOR_FOLDER = re.compile(r"_*(vendor(ed)?|extern(al)?|third_?party|bundled)", re.IGNORECASE)
METADATA = re.compile(r"(.+?)(-\d.*)?\.(dist-info|egg-info|egg|whl|tar\.gz)")
SEPARATORS = re.compile(r"[-_.]+")
ARCHIVES = (".whl", ".zip", ".egg", ".pyz")
SOURCES = (".py", ".pyi")


def find_copies(root: str, project: dict[str, Any], skip: Iterable[str] = ()) -> list[str]:
    """`project` holds the distribution's `name`, and for each of its `modules` the CRC-32 of its lines."""
    modules = {_plain(name): set(lines) for name, lines in project["modules"].items()}
    found, left_out, folders = [], set(skip), [root]
    while folders:
        for entry in _entries(folders.pop()):
            if entry.path in left_out:
                continue
            if _is_copy(entry.path, entry.name, project, modules):
                found.append(entry.path)
            elif entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
    return sorted(found)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """What we may not read, a solver may not either."""
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _plain(name: str) -> str:
    return SEPARATORS.sub("_", name.rpartition(".")[0] if name.endswith(SOURCES) else name).strip("_").lower()


def _is_copy(path: str, name: str, project: dict[str, Any], modules: dict[str, set[int]]) -> bool:
    metadata = METADATA.fullmatch(name)
    if metadata and _plain(metadata.group(1)) == _plain(project["name"]):
        return True
    if name.endswith(ARCHIVES) and os.path.isfile(path):
        return any(_resembles(_zipped(path, module), lines, project) for module, lines in modules.items())
    lines = modules.get(_plain(name))
    if lines is None or os.path.islink(path):
        return False
    vendored = VENDOR_FOLDER.fullmatch(os.path.basename(os.path.dirname(path)))
    if vendored and _plain(name) == _plain(project["name"]):
        return True
    return _resembles(_sources(path), lines, project)


def _resembles(texts: Iterable[bytes], ours: set[int], project: dict[str, Any]) -> bool:
    lines = {line.strip() for text in texts for line in text.splitlines()}
    theirs = {zlib.crc32(line) for line in lines if len(line) >= project["shortest_line"]}
    shared = len(theirs & ours)
    return shared >= min(5, len(ours)) > 0 and shared >= SHARED_LINES * min(len(theirs), len(ours))


def _sources(path: str) -> Iterator[bytes]:
    inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    for file in [path, *inside]:
        if file.endswith(SOURCES) and os.path.isfile(file) and os.access(file, os.R_OK):
            with open(file, "rb") as source:
                yield source.read()


def _zipped(path: str, module: str) -> Iterator[bytes]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if name.endswith(SOURCES) and module in map(_plain, name.split("/")):
                    yield archive.read(name)
