"""Finds where a repository keeps its tests, from whole path components."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache

from freshbench.model.change import Layout

_TEST_MODULE = r"(?:test_[^/]*|[^/]*_tests?|tests)\.py"
# Inside a package, test.py is usually a client or helper that ships with it.
TEST_FILE = re.compile(rf"(?:.*/)?(?:{_TEST_MODULE}|conftest\.py)|test\.py", re.DOTALL)
_ANY_TESTS_FOLDER = r"(?:.*/)?[Tt]ests/.*"
_HOLDS_TESTS = re.compile(_TEST_MODULE, re.DOTALL)

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CERTAIN = re.compile(r"(?:.* )?(?:(?:unit|doc)?tests|test ?(?:cases|suites?|data|files))")
_LIKELY = re.compile(r"(?:.* )?(?:test|tests|testing|unittest)(?: .*)?")
_POSSIBLE = frozenset(["t", "spec", "specs", "e2e", "qa", "unit", "integration", "functional", "regression"])
_PROJECT_FILES = ("pyproject.toml", "setup.py")


def detect_layout(paths: Iterable[str], test_paths: Sequence[str] = (), shipped: Collection[str] = ()) -> Layout:
    """`paths` are the files of the base and fix trees; `shipped` are source files with test-like names."""
    files = set(paths)
    if test_paths:
        named = sorted(set(test_paths))
        folders = _outermost(path for path in named if path not in files and "*" not in path)
        rules = [TEST_FILE.pattern]
    else:
        named = folders = _outermost(filter(is_utf8, _test_folders(files)))
        rules = [TEST_FILE.pattern, _ANY_TESTS_FOLDER]
    pattern = "|".join(rules)
    if exempt := sorted(filter(is_utf8, shipped)):
        pattern = rf"(?!(?:{_either(exempt)})\Z)(?:{pattern})"
    if named:
        pattern = f"{matching(named, are_patterns=bool(test_paths))}|{pattern}"
    return Layout(test_dirs=tuple(folders), pattern=pattern)


def matching(paths: Sequence[str], *, are_patterns: bool = True) -> str:
    """These and all below them. `*` stays within a name and `**` does not; a pattern with no slash holds anywhere."""

    def one(path: str) -> str:
        if not (are_patterns and "*" in path):
            return re.escape(path)
        wild = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
        parts = re.split(r"(\*\*/?|\*)", path if "/" in path else f"**/{path}")
        return "".join(wild.get(part) or re.escape(part) for part in parts)

    return f"(?:{'|'.join(map(one, paths))})(?:/.*)?"


def is_utf8(path: str) -> bool:
    return not re.search("[\ud800-\udfff]", path)


def _either(paths: Iterable[str]) -> str:
    return "|".join(map(re.escape, paths))


def _ancestors(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _outermost(folders: Iterable[str]) -> list[str]:
    found = set(folders)
    return sorted(folder for folder in found if found.isdisjoint(_ancestors(folder)))


@lru_cache(maxsize=8192)
def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def _test_folders(files: set[str]) -> Iterator[str]:
    modules: dict[str, list[str]] = defaultdict(list)
    for path in files:
        for folder in _ancestors(path):
            below = modules[folder]
            if path.endswith(".py"):
                below.append(path[len(folder) + 1 :])
    return (folder for folder, below in modules.items() if _is_test_folder(folder, below, files))


def _is_test_folder(folder: str, modules: list[str], files: set[str]) -> bool:
    *outer, name = folder.split("/")
    words = _words(name)
    if words == "tests":
        return True
    if not (_CERTAIN.fullmatch(words) or _LIKELY.fullmatch(words) or name in _POSSIBLE):
        return False
    in_package = "src" in outer or any(f"{above}/__init__.py" in files for above in _ancestors(folder))
    if words in ("test", "testing") and not outer:
        return True
    if any(f"{folder}/{project}" in files for project in _PROJECT_FILES) and words != "test":
        return False  # a project of a monorepo, named after what it is for
    if _CERTAIN.fullmatch(words):
        return True
    if name in _POSSIBLE:
        return not in_package and _holds_tests(modules)
    if not modules:
        return not folder.startswith((".", "doc/", "docs/"))
    return _holds_tests(modules) or (words == "test" and not in_package)


def _holds_tests(modules: list[str]) -> bool:
    """A shipped package of helpers keeps its own tests in a folder of their own, if it has any."""
    return any(
        _HOLDS_TESTS.fullmatch(name) and "tests" not in map(_words, folders)
        for *folders, name in (module.split("/") for module in modules)
    )
