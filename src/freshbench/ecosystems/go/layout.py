"""Finds the files of a Go repository that belong to its tests."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from freshbench.ecosystems.go.modules import directives
from freshbench.ecosystems.layouts import ancestors, layout_of
from freshbench.git.repository import Repository, TreeEntry
from freshbench.model.change import Layout

TEST_FILE = r".*_test\.go"
_TESTS = rf"{TEST_FILE}|(?:.*/)?(?:testdata|__snapshots__|\.snapshots)(?:/.*)?|.*\.golden"
_SETTINGS = r"(?:.*/)?(?:go\.(?:mod|sum|work|work\.sum)|vendor(?:/.*)?)"
_NAMED_FOR_TESTS = re.compile(r"(?i)_?(?:tests?|e2e|(?:test[-_]?)?fixtures?|test[-_]?(?:cases|files|data|suites?))")
_MAY_SUPPORT_TESTS = re.compile(r"(?:.*/)?(?:internal/.*|test\w*(?:/.*)?)")
_IMPORTS = re.compile(rb"(?m)^import\s*(\([^)]*\)|.*)")


class GoLayoutFinder:
    """A package that only tests import, such as a copy of an assertion library, belongs to the tests too."""

    def __init__(self, repo: Repository, test_paths: Sequence[str], runner_files: Sequence[str]) -> None:
        self._repo = repo
        self._recipe = {"test_paths": test_paths, "runner_files": runner_files}
        self._named: dict[str, frozenset[str]] = {}
        """By object id: the packages that a Go file imports, or the module that a go.mod declares."""

    def __call__(self, entries: Sequence[TreeEntry]) -> Layout:
        own = [entry for entry in entries if not {"vendor", "testdata"}.intersection(entry.path.split("/"))]
        code = [entry for entry in own if entry.path.endswith(".go")]
        with_code = {posixpath.dirname(entry.path) for entry in code if not entry.path.endswith("_test.go")}
        source = with_code - self._test_support(own)
        above_source = source | {folder for package in source for folder in ancestors(package)}
        folders = {folder for entry in own for folder in ancestors(entry.path)} - above_source
        named = (folder for folder in folders if _NAMED_FOR_TESTS.fullmatch(posixpath.basename(folder)))
        tests = [*named, *(folders & with_code)]
        return layout_of(test_files=_TESTS, folders=tests, settings=_SETTINGS, **self._recipe)

    def _test_support(self, entries: Sequence[TreeEntry]) -> set[str]:
        """The packages that no user can or would import, that tests of other packages import, and no source does."""
        files = [entry for entry in entries if entry.path.endswith((".go", "go.mod")) and entry.mode.startswith("100")]
        self._read(files)
        modules = {
            module: posixpath.dirname(entry.path)
            for entry in files
            if entry.path.endswith("go.mod")
            for module in self._named[entry.oid]
        }
        by_source: dict[str, set[str]] = defaultdict(set)
        by_tests: dict[str, set[str]] = defaultdict(set)
        for entry in files:
            (by_tests if entry.path.endswith("_test.go") else by_source)[posixpath.dirname(entry.path)].update(
                self._named[entry.oid] if entry.path.endswith(".go") else ()
            )

        def reached_from(imported: set[str]) -> set[str]:
            found = list(dict.fromkeys(_folders(imported, modules)))
            for folder in found:
                found += set(_folders(by_source.get(folder, set()), modules)).difference(found)
            return set(found)

        hidden = set(filter(_MAY_SUPPORT_TESTS.fullmatch, by_source))
        for_others = {
            path for user, paths in by_tests.items() for path in paths if user not in _folders({path}, modules)
        }
        helpers = hidden & reached_from(for_others)
        return helpers - reached_from({path for folder in by_source.keys() - hidden for path in by_source[folder]})

    def _read(self, files: Sequence[TreeEntry]) -> None:
        unread = {entry.oid: entry.path for entry in files if entry.oid not in self._named}
        for oid, content in self._repo.blobs(unread):
            if unread[oid].endswith(".go"):
                paths = re.findall(rb'"([^"\n]+)"', b"".join(_IMPORTS.findall(content or b"")))
                self._named[oid] = frozenset(path.decode(errors="replace") for path in paths)
            else:
                declared = directives((content or b"").decode(errors="replace"), "module")
                self._named[oid] = frozenset(words[0] for words in declared)


def _folders(imported: set[str], modules: dict[str, str]) -> Iterator[str]:
    """The folders of those packages that lie in the repository."""
    for path in imported:
        module = next((start for start in (path, *ancestors(path)) if start in modules), None)
        if module is not None:
            yield (modules[module] + path.removeprefix(module)).strip("/")
