"""Follows the imports of JavaScript and TypeScript files, from the entry points that a package publishes."""

import posixpath
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from freshbench.ecosystems.node.project import table
from freshbench.git.repository import Repository

CODE = r"\.(?:[cm]?[jt]s|[jt]sx)"
SOURCE_FOLDERS = ("src", "source", "lib")
_IMPORT = re.compile(r"""(?:\bfrom|\brequire\s*\(|\bimport\s*\(?)\s*["']([^"'\n]+)["']""")
_SUFFIXES = (".js", ".ts", ".mjs", ".cjs", ".mts", ".cts", ".jsx", ".tsx")


def imports_of(text: str) -> list[str]:
    return _IMPORT.findall(text)


def resolve(folder: str, name: str, files: Container[str]) -> str | None:
    """The file of code that a relative name stands for. TypeScript imports `a.ts` as `a.js`."""
    path = posixpath.normpath(posixpath.join(folder, name))
    stem = re.sub(f"{CODE}$", "", path)
    stems = (stem, posixpath.normpath(f"{path}/index"))
    choices = [*([path] if stem != path else []), *(each + suffix for each in stems for suffix in _SUFFIXES)]
    return next((choice for choice in choices if choice in files), None)


def entry_points(folder: str, manifest: Mapping[str, Any], files: Container[str]) -> Iterator[str]:
    """An entry point that has yet to be built stands for the source file of its name."""
    declared = [manifest.get("main", "index.js"), manifest.get("module"), manifest.get("exports"), manifest.get("bin")]
    for name in _strings_in(declared):
        inner = posixpath.normpath(name).split("/")[1:]
        sources = ("/".join([top, *inner[at:]]) for at in range(len(inner)) for top in SOURCE_FOLDERS)
        if found := next(filter(None, (resolve(folder, each, files) for each in (name, *sources))), None):
            yield found


def _strings_in(values: list[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        else:
            values.extend(value if isinstance(value, list) else table(value).values())


class ImportGraph:
    """It reads each version of a file once, however many commits have it."""

    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        self._imports: dict[str, list[str]] = {}

    def reachable(self, starts: Sequence[str], blobs: Mapping[str, str]) -> set[str]:
        """`blobs` has the id of each file that may be reached, by its path."""
        found: set[str] = set()
        new = set(starts)
        while new:
            found |= new
            if unread := {blobs[path] for path in new} - self._imports.keys():
                for oid, content in self._repo.blobs(unread):
                    names = imports_of((content or b"").decode(errors="replace"))
                    self._imports[oid] = [name for name in names if name.startswith(".")]
            named = ((posixpath.dirname(path), name) for path in new for name in self._imports[blobs[path]])
            new = {path for folder, name in named if (path := resolve(folder, name, blobs))} - found
        return found
