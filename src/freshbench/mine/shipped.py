"""Finds modules that are named like tests but that their own package imports, such as `jinja2/tests.py`."""

import re
from collections.abc import Iterable

from freshbench.git import Entry, Repository
from freshbench.mine.layout import TEST_FILE
from freshbench.model.change import Layout

_IMPORT = re.compile(rb"^(?:from[ \t]+([\w.]+)[ \t]+import[ \t]+(\([^)]*\)|.*)|import[ \t]+([\w.]+))", re.MULTILINE)


class ShippedModules:
    """Remembers each blob's imports, since the trees of one history share most of their files."""

    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        self._imports: dict[str, set[str]] = {}

    def among(self, entries: Iterable[Entry], layout: Layout) -> set[str]:
        folders = tuple(f"{folder}/" for folder in layout.test_dirs)
        modules = {e for e in entries if e.path.endswith(".py") and not e.path.startswith(folders)}
        packages = {_folder(e.path) for e in modules if e.path.endswith("/__init__.py")}
        doubtful = {
            e.path
            for e in modules
            if TEST_FILE.fullmatch(e.path) and _folder(e.path) in packages and _stem(e.path) != "conftest"
        }
        homes = set(map(_folder, doubtful))
        siblings = [e for e in modules if _folder(e.path) in homes and not TEST_FILE.fullmatch(e.path)]
        if unread := {e.oid for e in siblings} - self._imports.keys():
            self._imports.update((oid, imported(text or b"")) for oid, text in self._repo.blobs(unread))
        used = {(_folder(e.path), name) for e in siblings for name in self._imports[e.oid]}
        return {
            path
            for path in doubtful
            for package in ("", _stem(_folder(path)))
            if (_folder(path), f"{package}.{_stem(path)}") in used
        }


def imported(source: bytes) -> set[str]:
    """The last two parts of each name that is imported at the top level: `pkg.name`, or `.name`."""
    names = set()
    for origin, members, plain in _IMPORT.findall(source):
        module = (origin or plain).decode()
        names.add(module)
        names.update(f"{module.rstrip('.')}.{member.decode()}" for member in re.findall(rb"\w+", members))
    return {".".join(name.split(".")[-2:]) for name in names}


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _stem(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(".py")
