"""Find a repository's tests: which folders and files hold them (its layout), and the pytest command that runs them."""

import fnmatch
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from freshbench.ecosystems.base import is_utf8_path
from freshbench.ecosystems.layouts import ancestors, outermost, paths_pattern, runner_files_pattern
from freshbench.ecosystems.python.project import PythonProject, strings
from freshbench.ecosystems.python.shipped_modules import ShippedModules
from freshbench.git.repository import Repository, TreeEntry
from freshbench.model.change import Candidate, Layout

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
# The file names that pytest, unittest and Django look for by default.
_TEST_FILES = ("test*.py", "*_test.py", "*_tests.py")


class LayoutDetector:
    """Detects the layout of many trees of one repository. They share most of their files, so results are cached."""

    def __init__(self, repo: Repository, test_paths: Sequence[str] = (), runner_files: Sequence[str] = ()) -> None:
        self._test_paths = tuple(test_paths)
        self._runner_files = runner_files
        self._detect = lru_cache(maxsize=4)(detect_layout)
        self._shipped = ShippedModules(repo)

    def detect(self, entries: Sequence[TreeEntry]) -> Layout:
        paths = frozenset(entry.path for entry in entries)
        layout = self._detect(paths, self._test_paths)
        if self._runner_files:
            layout = layout.model_copy(update={"runner": runner_files_pattern(self._runner_files)})
        return layout.with_roles(source=self._shipped.find(entries, layout))


def detect_layout(paths: Iterable[str], test_paths: Sequence[str] = ()) -> Layout:
    """`paths` are the files of the base and fix trees."""
    files = set(paths)
    if test_paths:
        named = sorted(set(test_paths))
        folders = outermost(path for path in named if path not in files and "*" not in path)
        rules = [TEST_FILE.pattern]
    else:
        named = folders = outermost(filter(is_utf8_path, _test_folders(files)))
        rules = [TEST_FILE.pattern, _ANY_TESTS_FOLDER]
    pattern = "|".join(rules)
    if named:
        pattern = f"{paths_pattern(named, wildcards=bool(test_paths))}|{pattern}"
    return Layout(test_dirs=tuple(folders), pattern=pattern)


@lru_cache(maxsize=8192)
def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def _test_folders(files: set[str]) -> Iterator[str]:
    modules: dict[str, list[str]] = defaultdict(list)
    for path in files:
        for folder in ancestors(path):
            below = modules[folder]
            if path.endswith(".py"):
                below.append(path[len(folder) + 1 :])
    return (folder for folder, below in modules.items() if _is_test_folder(folder, below, files))


def _is_test_folder(folder: str, modules: list[str], files: set[str]) -> bool:
    *outer, name = folder.split("/")
    words = _words(name)
    if words == "tests" or name == "__snapshots__":
        return True
    if not (_CERTAIN.fullmatch(words) or _LIKELY.fullmatch(words) or name in _POSSIBLE):
        return False
    in_package = "src" in outer or any(f"{above}/__init__.py" in files for above in ancestors(folder))
    if words in ("test", "testing") and not outer:
        return True
    if any(f"{folder}/{project}" in files for project in _PROJECT_FILES) and words != "test":
        return False  # It is a project of a monorepo that is named after its purpose.
    if _CERTAIN.fullmatch(words):
        return True
    if name in _POSSIBLE:
        return not in_package and _holds_tests(modules)
    if not modules:
        return not folder.startswith((".", "doc/", "docs/"))
    return _holds_tests(modules) or (words == "test" and not in_package)


def _holds_tests(modules: list[str]) -> bool:
    """Tests in a `tests` subfolder do not count: a shipped package of test helpers keeps its own tests there."""
    return any(
        _HOLDS_TESTS.fullmatch(name) and "tests" not in map(_words, folders)
        for *folders, name in (module.split("/") for module in modules)
    )


def pytest_commands(
    project: PythonProject,
    candidate: Candidate,
    test_paths: Sequence[str] = (),
    paths_in_ci: Callable[[str], Sequence[str]] = lambda _: (),
) -> dict[str, str]:
    """The commands that run the tests of the changed packages, by the folder in which each starts.

    A package with changed tests runs from its own folder, unless it shares the settings at the top of the repository.
    """
    owners = project.owners(candidate.changed_code)

    def place_of(owner: str) -> str:
        shares_settings = project.pytest_settings and not project.within(owner).pytest_settings
        return "" if test_paths or shares_settings or not owner.isprintable() else owner

    # Without a test module, pytest would search the whole folder. The changed file is then data of another package.
    with_changed_tests = dict.fromkeys(map(project.owner, candidate.test_files))
    tested = [owner for owner in with_changed_tests if _modules(project.within(place_of(owner)), [owner])]
    places = dict.fromkeys(map(place_of, tested or owners[:1]))
    by_place = defaultdict[str, list[str]](list)
    for owner in owners:
        around = max((place for place in places if owner.startswith(place)), key=len, default="")
        by_place[place_of(owner) if owner in tested else around].append(owner)
    return {
        place: _command(project.within(place), by_place[place], candidate, test_paths, paths_in_ci(by_place[place][0]))
        for place in places
    }


def _modules(place: PythonProject, owners: Collection[str]) -> list[str]:
    """The test modules of these packages, by the settings of `place`."""
    project = place.top
    names = _setting_words(place.pytest_settings.get("python_files")) or _TEST_FILES
    return [
        path
        for path in project.files
        if project.is_test(path) and any(fnmatch.fnmatch(path.split("/")[-1], name) for name in names)
        if project.owner(path) in owners
    ]


def _command(
    place: PythonProject, owners: Sequence[str], candidate: Candidate, test_paths: Sequence[str], from_ci: Sequence[str]
) -> str:
    modules = _modules(place, owners)
    roots = [path for path in test_paths if "*" not in path] or _roots(place, owners, candidate, modules, from_ci)
    unusual = [path for path in modules if not fnmatch.fnmatch(path.split("/")[-1], "test_*.py")]
    widen = not place.pytest_settings and any(not path.endswith("_test.py") for path in unusual)
    options = ["-o", f"python_files={' '.join(_TEST_FILES)}"] if widen else []
    command = shlex.join(["pytest", *options, *(_argument(root.removeprefix(place.folder)) for root in roots)])
    return f"cd {shlex.quote(_argument(place.folder[:-1]))} && {command}" if place.folder else command


def _argument(path: str) -> str:
    return path if path[0].isalnum() else f"./{path}"


def _roots(
    place: PythonProject, owners: Sequence[str], candidate: Candidate, modules: Sequence[str], from_ci: Sequence[str]
) -> list[str]:
    """Return the paths of the settings, of CI or else the top-level test folders, and that of every changed test."""

    def root_of(path: str) -> str:
        return next((folder for folder in candidate.layout.test_dirs if _under(path, folder)), path)

    def top_of(path: str) -> str:
        return path.removeprefix(place.folder).split("/")[0]

    folders = {"/".join(path.split("/")[:end]) for path in place.files for end in range(1, path.count("/") + 2)}
    configured = [
        word.removeprefix("./").rstrip("/") for word in _setting_words(place.pytest_settings.get("testpaths"))
    ]
    roots = [place.folder + path for word in configured for path in sorted(fnmatch.filter(folders, word))]
    roots = roots or [path for path in from_ci if path.startswith(place.folder) and candidate.layout.is_test(path)]
    # A folder that holds other packages would bring in tests for which nothing is installed, or that run apart.
    others = {folder for folder in place.top.subprojects if folder.startswith(place.folder)}.difference(owners)
    roots = [root for root in roots if not any(_under(root, other[:-1]) or _under(other, root) for other in others)]
    found = list(dict.fromkeys(map(root_of, modules)))
    touched = [root for root in found if any(_under(path, root) for path in candidate.test_files)]
    if not roots:
        tops = set(map(top_of, touched))
        roots = [root for root in found if place.folder + top_of(root) == root or top_of(root) in tops] or found
    changed = set(modules).intersection(candidate.test_files)
    roots += [root_of(path) for path in sorted(changed) if not any(_under(path, root) for root in roots)]
    kept = [root for root in roots if not any(root != outer and _under(root, outer) for outer in roots)]
    return [root for root in dict.fromkeys(kept) if root.isprintable()]


def _under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def _setting_words(value: Any) -> list[str]:
    return value.split() if isinstance(value, str) else strings(value)
