"""Finds the files outside the tests that only test code names or imports, for runners that record no reads.

Any doubt leaves a file with the program: a test must give its path, while the source need only give its name.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from freshbench.ecosystems.inline_tests import syntax
from freshbench.ecosystems.layouts import ancestors
from freshbench.ecosystems.variants import Reference
from freshbench.git.repository import TreeEntry
from freshbench.model.change import Layout

_MODULE = re.compile(r"(?:\.d)?\.(?:[cm]?[jt]s|[jt]sx)$")
"""Code that is imported by its path. For other code, the layout already knows what only tests import."""
_COMPILED = re.compile(r"\.(?:go|rs|[ch](?:pp|c)?)$")
_CODE = re.compile(rf"{_MODULE.pattern}|{_COMPILED.pattern}|\.(?:vue|svelte|astro|py|rb|sh|bash)$")
_UNRELATED = re.compile(r"(?:^|/)(?:vendor/|node_modules/|\.(?:git|yarn|pnp)|\.?(?:eslint|prettier)[^/]*$)")
_DOCUMENT = re.compile(r"(?i)(?:^|/)(?:(?:readme|licen[cs]e|changelog)[^/]*$|docs?/)|^[^/]*\.md$")
"""Tests use such names as sample input far more often than they read the files."""
_FOR_TESTS = re.compile(
    r"(?i)(?:^|[/_.-])(?:(?:test-?)?(?:fixtures?|mocks?)|tests?(?:utils?|helpers?|data|cases|lib)?|testing"
    r"|goldens?|expected|snapshots?|vitest|jest|mocha)(?:$|[/_.-])|(?:^|/)__\w*(?:helper|util|stub)s?__/"
)
_TEST_LIBRARY = re.compile(r"(?:node:)?(?:assert|test)\b|(?:vitest|chai|sinon|tape|supertest)$|@(?:jest|testing-l)")
_COMMENT_LINE = re.compile(r"(?m)^[ \t]*(?://(?!go:)|/?\*[* ]).*")
_GO_IMPORTS = re.compile(r"(?m)^import\s*(?:\([^)]*\)|.*)")
_DIRECTIVE = re.compile(r"(?m)^\s*//go:(?:embed|generate) (.*)")
_IMPORT = re.compile(r"""\b(?:from|import|require)\s*\(?\s*["'`]([^\s"'`*]*[^\s"'`*/])["'`](?!\s*\+)""")
_LITERAL = re.compile(r"""["'`]([\w.@*/~+-]{1,200})(?=["'`])""")
_PLACEHOLDER = re.compile(r"\$\{[^{}\n]*\}|\{\w*\}|%\w")
_HANDLES_PATHS = re.compile(r"(?i)join|path|dir|folder|file|read|open|glob|walk|load|url|resolve|golden|fixture")
_SHIPPED = re.compile(
    r'"(?:main|module|browser|types|bin|files|exports|imports|build[^"]*)"\s*:\s*("[^"]*"|\[[^]]*]|\{(?s:.*?)\}\s*,?\s*$)',
    re.MULTILINE,
)


def is_named_for_tests(path: str) -> bool:
    return _FOR_TESTS.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "-", path)) is not None


def named_only_by_tests(reference: Reference) -> dict[str, set[str]]:
    """For each such file, the tests or runner settings that lead to it, directly or through other such files."""
    layout = reference.candidate.layout
    files = {path: entry for path, entry in reference.fix_entries.items() if _is_own(entry)}
    by_tests, by_source = _mentions(reference, files)
    free = {path for path in files.keys() - layout.moved if not (layout.hides_tests_of(path) or layout.is_runner(path))}
    free = {path for path in free if _may_serve_tests(path, by_source.get(path)) and not layout.is_built(path)}
    while True:
        program = [mentions for path, mentions in by_source.items() if path not in free]
        with_code = {folder for each in program for folder in ancestors(each.file)}
        readers = _reached(free, by_tests, by_source, with_code, layout)
        used = set(filter(_Program(program, with_code).uses, readers))
        # A module that proves to be the program's may in turn name other files.
        more_program = (used | (free - readers.keys())).intersection(by_source)
        if not more_program:
            return {path: users for path, users in readers.items() if path not in used}
        free -= more_program


@dataclass
class _Mentions:
    """What the string literals, imports and directives of one file say."""

    file: str
    imports: set[str] = field(default_factory=set)
    literals: set[str] = field(default_factory=set)
    """Those without spaces. `*` stands for each part that is computed."""
    paths: set[str] = field(default_factory=set)
    """The literals that look like a path, or are used like one."""

    def add(self, text: str) -> "_Mentions":
        text = _PLACEHOLDER.sub("*", _COMMENT_LINE.sub("", text))
        if self.file.endswith(".go"):
            text = _GO_IMPORTS.sub("", text)
            self.paths.update(re.findall(r"[\w.*/-]+", " ".join(_DIRECTIVE.findall(text))))
        elif not _COMPILED.search(self.file):
            self.imports.update(_IMPORT.findall(text))
            text = _IMPORT.sub("", text)
        for line in text.split("\n"):
            if found := _LITERAL.findall(line):
                self.literals.update(found)
                self.paths.update(found if _HANDLES_PATHS.search(line) else filter(re.compile("[./]").search, found))
        self.literals |= self.paths
        return self

    def modules(self) -> Iterator[str]:
        """Each as a `_module_id`. An import through an alias, such as `@/lib/x`, gives only the end of one."""
        for name in self.imports | set(filter(_MODULE.search, self.paths)):
            if name.startswith("."):
                yield _module_id(posixpath.normpath(posixpath.join(posixpath.dirname(self.file), name)))
            elif "/" in name or name not in self.imports or not _TEST_LIBRARY.match(name):
                yield "*/" + _module_id(re.sub(r"^(?:[@~#$][^/]*)?/", "", name))


def _module_id(path: str) -> str:
    return _MODULE.sub("", path).removesuffix(".json").removesuffix("/index")


def _ids(path: str) -> set[str]:
    parts = _module_id(path).split("/")
    return {"/".join(parts), *("/".join(["*", *parts[start:]]) for start in range(len(parts)))}


def _is_own(entry: TreeEntry) -> bool:
    return entry.mode.startswith("100") and entry.path.isprintable() and not _UNRELATED.search(entry.path)


def _mentions(reference: Reference, files: Mapping[str, TreeEntry]) -> tuple[list[_Mentions], dict[str, _Mentions]]:
    """Those of the tests and those of the source. The source of the base counts too, since a fix may keep it."""
    layout = reference.candidate.layout
    old = [reference.base_entries[path] for path in reference.candidate.fix_files if path in reference.base_entries]
    entries = [*files.values(), *filter(_is_own, old)]
    entries = [entry for entry in entries if _CODE.search(entry.path) or entry.path.endswith("package.json")]
    by_tests: list[_Mentions] = []
    by_source: dict[str, _Mentions] = {}
    for entry, (_, content) in zip(entries, reference.repo.blobs([entry.oid for entry in entries]), strict=True):
        path, whole = entry.path, content or b""
        if path.endswith("package.json"):
            if not layout.is_test(path):
                shipped = " ".join(_SHIPPED.findall(whole.decode(errors="replace")))
                names = re.findall(r"[\w.-]+", re.sub(r'"![^"]*"', "", shipped))
                by_source.setdefault(path, _Mentions(path)).literals.update(names, map(_module_id, names))
            continue
        if layout.is_test(path) or layout.is_runner(path):
            code, tests = b"", whole
        else:
            code, tests = _code_and_tests(whole) if layout.has_inline_tests(path) else (whole, b"")
            by_source.setdefault(path, _Mentions(path)).add(code.decode(errors="replace"))
        if tests and files.get(path) == entry:
            by_tests.append(_Mentions(path).add(tests.decode(errors="replace")))
    return by_tests, by_source


def _code_and_tests(text: bytes) -> tuple[bytes, bytes]:
    if b"test" in text:
        with suppress(syntax.Malformed):
            return syntax.code_of(text), b"\n".join(item[-1] for item in syntax.tests_of(text))
    return text, b""


def _may_serve_tests(path: str, mentions: _Mentions | None) -> bool:
    """Only tests import a library's entry points, too. So code needs a sign that it is about tests."""
    if mentions is None:
        return is_named_for_tests(path) or not _DOCUMENT.search(path)
    if _COMPILED.search(path):
        return False
    return is_named_for_tests(path) or ("index." not in path and any(map(_TEST_LIBRARY.match, mentions.imports)))


def _parts(literals: set[str]) -> set[str]:
    return {part for literal in literals for part in literal.split("/")}


def _globs(names: set[str]) -> Iterator[str]:
    """A literal such as ".txt" is the end of a computed name."""
    for name in names:
        if re.fullmatch(r"[\w.-]*\*[\w.*-]*\.\w+|\.\w+", name):
            yield f"*{name}" if name.startswith(".") else name


def _reached(
    free: set[str], by_tests: list[_Mentions], by_source: Mapping[str, _Mentions], with_code: set[str], layout: Layout
) -> dict[str, set[str]]:
    modules, inside = defaultdict(set), defaultdict(set)
    for path in free:
        for name in _ids(path) if path in by_source else ():
            modules[name].add(path)
        if path.endswith(".json"):  # Not through an alias, or the package `@scope/app` would name `app.json`.
            modules[_module_id(path)].add(path)
        for folder in (path, *ancestors(path)):
            inside[folder].add(path)

    def below(folder: str, names: set[str]) -> Iterator[str]:
        """A folder of source is only passed through, but any other is named with all that it holds."""
        for path in inside.keys() & {posixpath.join(folder, name) for name in names}:
            is_source = path in with_code and not is_named_for_tests(posixpath.basename(path))
            yield from below(path, names) if is_source else inside[path]

    def named_by(mentions: _Mentions) -> set[str]:
        names, home = _parts(mentions.paths), posixpath.dirname(mentions.file)
        found = {path for name in mentions.modules() for path in modules.get(name, ())}
        in_longer_paths = _parts({path for path in mentions.paths if "/" in path})
        for folder in (*ancestors(mentions.file), ""):
            # The bare name of a file further up, such as "Makefile", is as likely to be sample input.
            bare = {name for name in names - in_longer_paths if folder != home and posixpath.join(folder, name) in free}
            found.update(below(folder, names - bare))
        if globs := list(_globs({path for path in mentions.paths if "/" not in path})):
            beside = (path for path in free if posixpath.dirname(path) == home)
            found.update(path for path in beside if any(fnmatchcase(path, glob) for glob in globs))
        if layout.is_runner(mentions.file):  # Settings also name what to build and what to cover.
            return {path for path in found if path in by_source or is_named_for_tests(path)}
        return found

    by_helper = {path: named_by(by_source[path]) for path in free.intersection(by_source)}
    readers = defaultdict(set)
    for mentions in by_tests:
        found = list(named_by(mentions))
        for path in found:
            readers[path].add(mentions.file)
            if path in by_helper:
                found += by_helper[path].difference(found)
    return readers


class _Program:
    def __init__(self, source: list[_Mentions], with_code: set[str]) -> None:
        self._with_code = with_code
        self._modules = {name for mentions in source for name in mentions.modules()}
        self._names = _parts({literal for mentions in source for literal in mentions.literals})
        self._exported = {name for each in source if each.file.endswith(".json") for name in each.literals}
        paths = {(posixpath.dirname(mentions.file), path) for mentions in source for path in mentions.paths}
        self._opened = {posixpath.basename(path.partition("/*")[0].rstrip("/")) for _, path in paths}
        self._globs = {
            (home, glob) for home, path in paths for glob in (["*"] if path == "*" else _globs({path.lstrip("/")}))
        }

    def uses(self, path: str) -> bool:
        home, name = posixpath.split(path)
        if name in self._names or not self._modules.isdisjoint(_ids(path)):
            return True
        if _MODULE.search(path) and posixpath.basename(_module_id(path)) in self._exported:
            return True
        # Many literals equal the name of a folder of source, such as "src", and few of them mean it.
        folders = {folder: self._opened if folder in self._with_code else self._names for folder in ancestors(path)}
        if any(posixpath.basename(folder) in names for folder, names in folders.items()):
            return True
        return any(folder == home and fnmatchcase(name, glob) for folder, glob in self._globs)
