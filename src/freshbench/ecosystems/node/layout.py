"""Finds the files of a JavaScript or TypeScript repository that belong to its tests, or that steer them."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from freshbench.ecosystems.base import is_utf8_path
from freshbench.ecosystems.layouts import ancestors, layout_of, paths_pattern
from freshbench.ecosystems.node.project import MANIFEST, json_table, table
from freshbench.git.repository import Repository, TreeEntry
from freshbench.model.change import Layout

CODE = r"\.(?:[cm]?[jt]s|[jt]sx)"
TEST_FILE = rf"(?:.*/)?(?:[^/]*(?:\.(?:test|spec|test-d|spec-d|tst|e2e-spec)|_test)|tests?){CODE}"
_TESTS = rf"{TEST_FILE}|.*\.(?:snap|snapshot)|(?:.*/)?__(?:tests?|mocks|snapshots|(?:test)?fixtures)__(?:/.*)?"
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
_OUT_DIR = re.compile(r'"outDir"\s*:\s*"([^"]+)"')
_TYPESCRIPT = re.compile(r"(?<!\.d)\.[cm]?tsx?$")
_SOURCE_FOLDERS = ("src", "source", "lib")


class NodeLayoutFinder:
    def __init__(self, repo: Repository, test_paths: Sequence[str], runner_files: Sequence[str]) -> None:
        self._repo = repo
        self._recipe = {"test_paths": test_paths, "runner_files": runner_files}
        self._texts: dict[str, str] = {}

    def __call__(self, entries: Sequence[TreeEntry]) -> Layout:
        own = [entry for entry in entries if is_utf8_path(entry.path) and "node_modules" not in entry.path.split("/")]
        files = {entry.path for entry in own}
        wanted = re.compile(rf"(?:.*/)?(?:{_RUNNER_SETTINGS}|package\.json|tsconfig[\w.-]*\.json)")
        settings = [entry for entry in own if wanted.fullmatch(entry.path) and entry.mode.startswith("100")]
        for oid, content in self._repo.blobs({entry.oid for entry in settings} - self._texts.keys()):
            self._texts[oid] = (content or b"").decode(errors="replace")
        texts = {entry.path: self._texts[entry.oid] for entry in settings}
        named = sorted(set(_setup_files(texts, files)))
        pattern = f"{_SETTINGS}|{paths_pattern(named, wildcards=False)}" if named else _SETTINGS
        layout = layout_of(test_files=_TESTS, folders=_test_folders(files), settings=pattern, **self._recipe)
        return layout.model_copy(update={"built": tuple(sorted(set(_committed_output(texts, files))))})


def _committed_output(settings: Mapping[str, str], files: Collection[str]) -> Iterator[str]:
    """The folders that a package's build script writes and that git tracks. `settings` holds texts by path."""
    folders = {folder for path in files if re.search(r"\.[cm]?js$", path) for folder in ancestors(path)}
    for path, text in settings.items():
        package, name = posixpath.split(path)
        manifest = json_table(settings.get(posixpath.join(package, MANIFEST), ""))
        if "build" not in table(manifest, "scripts"):
            continue
        outputs = ["dist"] if name == MANIFEST else _OUT_DIR.findall(text) if name.startswith("tsconfig") else []
        outputs = [] if re.search(r'"(?:noEmit|emitDeclarationOnly)"\s*:\s*true', text) else outputs
        for output in (posixpath.normpath(posixpath.join(package, each)) for each in outputs):
            inside = (file for file in files if file.startswith(f"{output}/"))
            if output in folders and output != package and not any(map(_TYPESCRIPT.search, inside)):
                yield output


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
            is_source = name.removeprefix("./").split("/")[0] in _SOURCE_FOLDERS or "index" in posixpath.basename(name)
            if not is_source or re.search(r"(?i)test|setup|jest|mocha", name):
                yield from filter(files.__contains__, (stem + end for end in ("", ".js", ".cjs", ".mjs", ".ts")))
