"""Detect the pytest command that runs a repository's tests."""

import fnmatch
import shlex
from collections.abc import Sequence
from typing import Any

from freshbench.ecosystems.python.project import PythonProject, strings
from freshbench.model.change import Candidate

# The file names that pytest, unittest and Django look for by default.
_TEST_FILES = ("test*.py", "*_test.py", "*_tests.py")


def pytest_command(project: PythonProject, candidate: Candidate, test_paths: Sequence[str] = ()) -> str:
    settings = project.pytest_settings
    names = _words(settings.get("python_files")) or _TEST_FILES
    modules = [
        path
        for path in project.files
        if candidate.layout.is_test(path) and any(fnmatch.fnmatch(path.split("/")[-1], name) for name in names)
    ]
    roots = [path for path in test_paths if "*" not in path] or _roots(project, candidate, settings, modules)
    unusual = [path for path in modules if not fnmatch.fnmatch(path.split("/")[-1], "test_*.py")]
    widen = not settings and any(not path.endswith("_test.py") for path in unusual)
    options = ["-o", f"python_files={' '.join(_TEST_FILES)}"] if widen else []
    paths = [root if root[0].isalnum() else f"./{root}" for root in roots]
    return shlex.join(["pytest", *options, *paths])


def _roots(project: PythonProject, candidate: Candidate, settings: dict[str, Any], modules: Sequence[str]) -> list[str]:
    """Return the configured paths or else the top-level test folders, and the folder of every changed test."""

    def root_of(path: str) -> str:
        return next((folder for folder in candidate.layout.test_dirs if _under(path, folder)), path)

    folders = {"/".join(path.split("/")[:end]) for path in project.files for end in range(1, path.count("/") + 2)}
    configured = [word.removeprefix("./").rstrip("/") for word in _words(settings.get("testpaths"))]
    roots = [path for word in configured for path in sorted(fnmatch.filter(folders, word))]
    found = list(dict.fromkeys(map(root_of, modules)))
    touched = [root for root in found if any(_under(path, root) for path in candidate.test_files)]
    if not roots:
        tops = {root.split("/")[0] for root in touched}
        roots = [root for root in found if "/" not in root or root.split("/")[0] in tops] or found
    changed = set(modules).intersection(candidate.test_files)
    roots += [root_of(path) for path in sorted(changed) if not any(_under(path, root) for root in roots)]
    kept = [root for root in roots if not any(root != outer and _under(root, outer) for outer in roots)]
    return [root for root in dict.fromkeys(kept) if root.isprintable()]


def _under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def _words(value: Any) -> list[str]:
    return value.split() if isinstance(value, str) else strings(value)
