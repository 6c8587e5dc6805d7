"""Finds the files of a JavaScript or TypeScript repository that belong to its tests, or that steer them."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from freshbench.ecosystems.base import is_utf8_path
from freshbench.ecosystems.layouts import ancestors, layout_of, paths_pattern, runner_files_pattern
from freshbench.ecosystems.node.committed_output import BUILD_SETTINGS, committed_output
from freshbench.ecosystems.node.imports import CODE, SOURCE_FOLDERS, ImportGraph, entry_points
from freshbench.ecosystems.node.project import MANIFEST, json_table, table
from freshbench.git.repository import Repository, TreeEntry
from freshbench.model.change import Layout

TEST_FILE = rf"(?:.*/)?(?:[^/]*(?:\.(?:test|spec|test-d|spec-d|tst|e2e-spec)|_test)|tests?){CODE}"
_TESTS = rf"{TEST_FILE}|.*\.(?:snap|snapshot)|(?:.*/)?__(?:tests?|mocks|snapshots|(?:test)?fixtures)__(?:/.*)?"
_SURELY_A_TEST = rf".*\.(?:test|spec){CODE}"
_MAY_BE_TEST_FOLDER = re.compile(
    r"specs?|e2e|fixtures?|cypress|tap-snapshots|tests?[-_]?(?:d|data|utils|helpers|cases)"
)
_RUNNER_SETTINGS = r"(?:jest|vitest|vite)(?:[.-][\w-]+)*\.(?:config|workspace|projects)(?:\.[\w-]+)+|\.mocharc[\w.-]*"
_SETTINGS = (
    rf"(?:.*/)?(?:{_RUNNER_SETTINGS}|package(?:-lock)?\.json|npm-shrinkwrap\.json|yarn\.lock|pnpm-[\w-]+\.yaml"
    r"|\.npmrc|\.yarnrc(?:\.yml)?|\.pnp\.\w+|\.babelrc[\w.]*|babel\.config\.\w+|\.swcrc|[tj]sconfig[\w.-]*\.json"
    rf"|\.borp\.ya?ml|node\.config\.json|(?:(?:jest|vitest|mocha)[.-]setup|setup-?[tT]ests){CODE}|node_modules(?:/.*)?)"
)
_SETUP_KEY = re.compile(
    r"""\b(?:setupFiles\w*|global(?:Setup|Teardown)|testEnvironment|snapshot(?:Serializers|Resolver)|resolver|preset"""
    r"""|runner|require|file)["']?\s*:\s*(\[[^\]]*\]|(?:\s*- .*)+|.*)"""
    r"|(?<!\S)(?:-[rc]|--(?:require|import|loader|file|config|setupFiles\w*))[ =](\S+)"
)


class NodeLayoutFinder:
    def __init__(self, repo: Repository, test_paths: Sequence[str], runner_files: Sequence[str]) -> None:
        self._repo = repo
        self._recipe = {"test_paths": test_paths, "runner_files": runner_files}
        self._texts: dict[str, str] = {}
        self._graph = ImportGraph(repo)

    def __call__(self, entries: Sequence[TreeEntry]) -> Layout:
        own = [entry for entry in entries if is_utf8_path(entry.path) and "node_modules" not in entry.path.split("/")]
        files = {entry.path for entry in own}
        wanted = re.compile(rf"(?:.*/)?(?:{_RUNNER_SETTINGS}|{BUILD_SETTINGS})")
        settings = [entry for entry in own if wanted.fullmatch(entry.path) and entry.mode.startswith("100")]
        for oid, content in self._repo.blobs({entry.oid for entry in settings} - self._texts.keys()):
            self._texts[oid] = (content or b"").decode(errors="replace")
        texts = {entry.path: self._texts[entry.oid] for entry in settings}
        named = sorted(set(_setup_files(texts, files)))
        pattern = f"{_SETTINGS}|{paths_pattern(named, wildcards=False)}" if named else _SETTINGS
        layout = layout_of(test_files=_TESTS, folders=_test_folders(files), settings=pattern, **self._recipe)
        if published := self._published(layout, own, texts, named):
            layout = layout.with_roles(source=published)
        return layout.model_copy(update={"built": tuple(sorted(set(committed_output(texts, files))))})

    def _published(
        self, layout: Layout, entries: Sequence[TreeEntry], texts: Mapping[str, str], set_up: Collection[str]
    ) -> list[str]:
        """The files that look like tests or their set-up, but that a package loads, such as tape's `lib/test.js`."""
        # What the recipe names keeps its role.
        fixed = [_SETTINGS, _SURELY_A_TEST, *map(runner_files_pattern, filter(None, self._recipe.values()))]
        is_fixed = re.compile("|".join(fixed), re.DOTALL).fullmatch
        blobs = {
            entry.path: entry.oid for entry in entries if entry.mode.startswith("100") and not is_fixed(entry.path)
        }
        manifests = [path for path in texts if posixpath.basename(path) == MANIFEST and not layout.is_test(path)]
        found = (entry_points(posixpath.dirname(path), json_table(texts[path]), blobs) for path in manifests)
        reached = self._graph.reachable([path for paths in found for path in paths], blobs)
        return [path for path in reached if layout.is_test(path) or path in set_up]


def _test_folders(files: Collection[str]) -> Iterator[str]:
    """A name such as `spec` or `fixtures` may also be that of source, so it counts only at the top of a package."""
    folders = {folder for path in files for folder in ancestors(path)}
    for folder in folders:
        parent, name = posixpath.split(folder)
        is_package = posixpath.basename(parent) == "packages" and f"{folder}/src" in folders
        is_at_top = posixpath.join(parent, MANIFEST) in files
        if (name in ("test", "tests") and not is_package) or (is_at_top and _MAY_BE_TEST_FOLDER.fullmatch(name)):
            yield folder


def _setup_files(settings: Mapping[str, str], files: Collection[str]) -> Iterator[str]:
    """The files that the runner's settings load. One among the source stays source, unless its name says otherwise."""
    for path, text in settings.items():
        if posixpath.basename(path) == MANIFEST:
            manifest = json_table(text)
            scripts = (str(line) for name, line in table(manifest, "scripts").items() if "test" in name)
            text = "\n".join([repr(manifest.get("jest")), repr(manifest.get("mocha")), *scripts])
        values = " ".join(keyed or passed for keyed, passed in _SETUP_KEY.findall(text)).replace("<rootDir>/", "")
        for name in re.findall(r"[\w@./-]+", values):
            stem = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            is_source = name.removeprefix("./").split("/")[0] in SOURCE_FOLDERS or "index" in posixpath.basename(name)
            if not is_source or re.search(r"(?i)test|setup|jest|mocha", name):
                yield from filter(files.__contains__, (stem + end for end in ("", ".js", ".cjs", ".mjs", ".ts")))
