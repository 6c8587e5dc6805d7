"""Finds the files of a Rust repository that belong to its tests."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from freshbench.ecosystems.inline_tests import syntax
from freshbench.ecosystems.layouts import ancestors, layout_of, paths_pattern
from freshbench.ecosystems.rust.workspace import MANIFEST, Package, parsed_toml, table, tables, workspace_of
from freshbench.git.repository import Repository, TreeEntry
from freshbench.model.change import Layout

_TESTS = r".*\.(?:snap|proptest-regressions)|(?:.*/)?proptest-regressions(?:/.*)?"
_SETTINGS = (
    r"(?:.*/)?(?:Cargo\.(?:toml|lock)|\.cargo(?:/.*)?|rust-toolchain(?:\.toml)?|\.config/(?:nextest|insta)\.\w+"
    # These can make a snapshot test accept any output.
    r"|\.?insta\.ya?ml|\.env)"
)
# Cargo refuses a manifest that names a missing example, and the grader applies the fix's manifest.
_BESIDE_A_MANIFEST = ("tests", "benches", "examples")
_DATA = re.compile(r"(?i)tests?|(?:test[-_]?)?fixtures?|snapshots|test[-_]?(?:cases|files|data|suites?|resources)")
_DECLARES_MODULE = re.compile(rb"\bmod\s+(?:r#)?\w+\s*;")


class RustLayoutFinder:
    def __init__(self, repo: Repository, test_paths: Sequence[str], runner_files: Sequence[str]) -> None:
        self._repo = repo
        self._recipe = {"test_paths": test_paths, "runner_files": runner_files}
        self._manifests: dict[str, bytes] = {}
        self._modules: dict[str, list[syntax.TestModule]] = {}
        """Both by object id."""

    def __call__(self, entries: Sequence[TreeEntry]) -> Layout:
        files = [entry for entry in entries if entry.mode.startswith("100") and entry.path.isprintable()]
        manifests = [entry for entry in files if posixpath.basename(entry.path) == MANIFEST]
        code = [entry for entry in files if entry.path.endswith(".rs")]
        self._manifests.update(self._unread(manifests, set(self._manifests)))
        for oid, text in self._unread(code, set(self._modules)):
            self._modules[oid] = syntax.test_modules(text) if b"test" in text and _DECLARES_MODULE.search(text) else []
        packages = [
            Package(entry.path.removesuffix(MANIFEST), parsed_toml(self._manifests[entry.oid].decode(errors="replace")))
            for entry in manifests
        ]
        folders = {folder for entry in entries for folder in ancestors(entry.path)}
        with_code = {folder for entry in code for folder in ancestors(entry.path)}
        tests = {package.folder + name for package in packages for name in _BESIDE_A_MANIFEST}
        tests |= {folder for folder in folders - with_code if _DATA.fullmatch(posixpath.basename(folder))}
        named = {path for entry in code for module in self._modules[entry.oid] for path in _paths(entry.path, module)}
        for package in packages:
            paths = (target["path"] for target in tables(package.manifest, "test") if "path" in target)
            named |= {posixpath.normpath(f"{package.folder}{path}") for path in paths}
        tests |= {*named, *_test_support(packages)}
        test_files = sorted(named.intersection(entry.path for entry in code))
        pattern = f"{_TESTS}|{paths_pattern(test_files, wildcards=False)}" if test_files else _TESTS
        layout = layout_of(test_files=pattern, folders=tests & folders, settings=_SETTINGS, **self._recipe)
        return layout.model_copy(update={"inline": r".*\.rs"})

    def _unread(self, entries: Sequence[TreeEntry], known: set[str]) -> list[tuple[str, bytes]]:
        return [(oid, text or b"") for oid, text in self._repo.blobs({entry.oid for entry in entries} - known)]


def _paths(declarer: str, module: syntax.TestModule) -> list[str]:
    """The file and the folder that a module may have."""
    folder, name = posixpath.split(declarer)
    is_beside = name in ("lib.rs", "main.rs", "mod.rs") or (module.path and not module.parents)
    start = posixpath.join(folder if is_beside else declarer.removesuffix(".rs"), *module.parents)
    path = posixpath.normpath(posixpath.join(start, module.path or f"{module.name}.rs"))
    return [path, path.removesuffix("/mod.rs").removesuffix(".rs")]


def _test_support(packages: Sequence[Package]) -> Iterator[str]:
    """The folders of the unpublished packages that others use only as dev-dependencies."""
    by_folder = {package.folder: package for package in packages}
    uses = [
        (kind, folder)
        for package in packages
        for kind, folder in package.path_dependencies(workspace_of(package, by_folder))
        if folder != package.folder
    ]
    for folder in {folder for _, folder in uses} - {folder for kind, folder in uses if not kind.startswith("dev")}:
        if folder and folder in by_folder and table(by_folder[folder].manifest, "package").get("publish") is False:
            yield folder[:-1]
