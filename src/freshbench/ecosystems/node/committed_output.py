"""Finds what a package's build scripts write and git tracks."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping

from freshbench.ecosystems.layouts import ancestors
from freshbench.ecosystems.node.project import MANIFEST, json_table, table

BUILD_SETTINGS = r"package\.json|tsconfig[\w.-]*\.json|rollup\.config\.\w+"
BUILD_SCRIPT = re.compile(r"(?:build|compile|bundle|transpile)\b.*")
_RELEASE_SCRIPT = re.compile(r"(?:dist|minify|prepare|prepack|prepublish(?:Only)?)\b.*")
_NOT_THE_PRODUCT = re.compile(r"test|doc|example|site|demo|bench|watch")
_BUNDLER = re.compile(
    r"\b(?:babel|swc|buble|sucrase|rollup|esbuild|browserify|terser|uglifyjs|tsup|tsc)(?= |$)([^;&]*)"
)
_DESTINATION = re.compile(
    r"(?<!\S)(?:(?:-[do]|--(?:out-?(?:dir|file)|outDir|outFile|output|dir|file))[ =]|>) *[\"']?([\w.][^\s\"']*)"
)
_SETTING = re.compile(r"""\b(?:outDir|outFile|file|dir)"?\s*:\s*["']([^"']+)["']""")
_EMITS_NO_CODE = re.compile(r'"(?:noEmit|emitDeclarationOnly)"\s*:\s*true|--(?:noEmit|emitDeclarationOnly)\b')
_TYPESCRIPT = re.compile(r"(?<!\.d)\.[cm]?tsx?$")


def committed_output(settings: Mapping[str, str], files: Collection[str]) -> Iterator[str]:
    """Folders and files. `settings` holds the text of each file that `BUILD_SETTINGS` matches, by its path."""
    scripts = [path for path in files if re.search(r"\.[cm]?js$", path)]
    tracked = {*scripts, *(folder for path in scripts for folder in ancestors(path))}
    with_typescript = {folder for path in filter(_TYPESCRIPT.search, files) for folder in ancestors(path)}
    for package in (path.removesuffix(MANIFEST) for path in settings if posixpath.basename(path) == MANIFEST):
        for output in writers(package, settings):
            if output in tracked and output not in with_typescript and output.startswith(package):
                yield output


def writers(package: str, settings: Mapping[str, str]) -> dict[str, str]:
    """The name of the script that writes each path. `package` ends in a slash, unless it is the top."""
    declared = table(json_table(settings.get(package + MANIFEST, "")), "scripts")
    scripts = {
        name: str(line)
        for name, line in declared.items()
        if BUILD_SCRIPT.fullmatch(name) or (_RELEASE_SCRIPT.fullmatch(name) and _BUNDLER.search(str(line)))
        if not _NOT_THE_PRODUCT.search(name)
    }
    main = min(scripts, key=lambda name: (name != "build", not BUILD_SCRIPT.fullmatch(name), len(name)), default=None)
    if main is None:
        return {}
    found = {"dist": main}
    for path, text in settings.items():
        folder, name = posixpath.split(path)
        if folder == package[:-1] and name != MANIFEST and not _EMITS_NO_CODE.search(text):
            program = "tsc" if name.startswith("tsconfig") else "rollup"
            callers = (script for script in (main, *scripts) if program in scripts[script].split())
            found |= dict.fromkeys(_SETTING.findall(text), next(callers, main))
    for name, line in scripts.items():
        for arguments in _BUNDLER.findall(line):
            read = set(map(posixpath.normpath, _DESTINATION.sub("", arguments).split()))
            written = [] if _EMITS_NO_CODE.search(arguments) else _DESTINATION.findall(arguments)
            found |= {path: name for path in written if posixpath.normpath(path) not in read}
    paths = {posixpath.normpath(package + path): name for path, name in found.items()}
    # To tsc, `-d src` means that src gets declarations.
    return {path: name for path, name in paths.items() if path != f"{package}src"}
