"""Finds the modules that are named like tests or runner settings but that the program imports, as jinja2/tests.py."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from freshbench.git.repository import Repository, TreeEntry
from freshbench.model.change import Layout

_IMPORT = re.compile(
    rb"^([ \t]*)(?:from[ \t]+([\w.]+)[ \t]+import[ \t]+(\([^)]*\)|.*)|import[ \t]+([\w.]+))", re.MULTILINE
)
_DEFINES_TESTS = re.compile(rb"^\s*(?:(?:async +)?def +test|class +\w*Test|import +(?:pytest|unittest))", re.MULTILINE)


class _Module(NamedTuple):
    imports: set[str]
    """The paths that its statements at the top level may import."""
    lazy_imports: set[str]
    """The same for indented statements. A function that runs the package's tests has those too."""
    defines_tests: bool


class ShippedModules:
    """The trees of one repository share most of their files, so each version of a module is read once."""

    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        self._modules: dict[tuple[str, TreeEntry], _Module] = {}

    def find(self, entries: Iterable[TreeEntry], layout: Layout) -> set[str]:
        """`entries` may hold two versions of a file. An import in either counts."""
        modules = [entry for entry in entries if entry.path.endswith(".py") and entry.path.isprintable()]
        paths = {entry.path for entry in modules}
        package_of = {path: top_package(path, paths) for path in paths}
        source = {
            path for path in paths if package_of[path] and not layout.is_test(path) and not layout.is_runner(path)
        }
        packages = {package_of[path] for path in source}
        doubtful = {path for path in paths - source if package_of[path] in packages}
        if not doubtful:
            return set()
        read = self._read(modules, package_of, {package_of[path] for path in doubtful})
        with_tests = {entry.path for entry, module in read.items() if module.defines_tests}
        in_test_folder = {path for path in doubtful if layout.is_test(f"{path.rpartition('/')[0]}/any")}
        doubtful -= {path for path in with_tests if path in in_test_folder or "/test_" in path}
        doubtful -= {path for path in doubtful if path.endswith("/conftest.py") and _is_above(path, paths - source)}
        shipped: set[str] = set()
        while source:
            found: set[str] = set()
            for entry, module in read.items():
                if entry.path in source:
                    # A benchmark or an example may borrow the tests' helpers, but the package itself must offer them.
                    is_public = entry.path.endswith("/__init__.py") or entry.path in shipped
                    found |= module.imports if is_public else module.imports - in_test_folder
                    found |= module.lazy_imports - with_tests - in_test_folder
            source = (found & doubtful) - shipped
            shipped |= source
        return shipped

    def _read(
        self, modules: list[TreeEntry], package_of: Mapping[str, str], packages: Collection[str]
    ) -> dict[TreeEntry, _Module]:
        keys = [(package_of[entry.path], entry) for entry in modules if package_of[entry.path] in packages]
        unread = [key for key in keys if key not in self._modules]
        blobs = self._repo.blobs(entry.oid for _, entry in unread) if unread else ()
        for (package, entry), (_, text) in zip(unread, blobs, strict=True):
            self._modules[package, entry] = _parse(text or b"", entry.path, package)
        return {entry: self._modules[package, entry] for package, entry in keys}


def _is_above(path: str, others: Collection[str]) -> bool:
    folder = path.rpartition("/")[0]
    return any(other.startswith(f"{folder}/") and other != path for other in others)


def top_package(path: str, paths: Collection[str]) -> str:
    """The folder of the outermost package that holds the file, or an empty string."""
    folder = ""
    for name in path.split("/")[:-1]:
        is_in_src = folder.rpartition("/")[2] == "src"
        folder = f"{folder}/{name}" if folder else name
        if is_in_src or (name != "src" and f"{folder}/__init__.py" in paths):
            return folder
    return ""


def _parse(source: bytes, path: str, package: str) -> _Module:
    module = _Module(set(), set(), _DEFINES_TESTS.search(source) is not None)
    for indent, origin, members, plain in _IMPORT.findall(source):
        name = (origin or plain).decode()
        level = len(name) - len(name.lstrip("."))
        above = path.split("/")[:-level] if level else package.split("/")[:-1]
        target = "/".join([*above, *filter(None, name.split("."))])
        if f"{target}/".startswith(f"{package}/"):
            targets = [target, *(f"{target}/{member.decode()}" for member in re.findall(rb"\w+", members))]
            (module.lazy_imports if indent else module.imports).update(f"{target}.py" for target in targets)
    return module
