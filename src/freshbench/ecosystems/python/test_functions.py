"""Reads the test functions of Python files, to tell which tests a change edits and which version of a test ran."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache

from freshbench.ecosystems.python.project import parse_python
from freshbench.ecosystems.runners import EditedTests
from freshbench.ecosystems.variants import Reference
from freshbench.model.record import digest_of


def versions_of_tests(reference: Reference, tests: Iterable[str]) -> dict[str, str]:
    """The digest of each test's function, or of its whole file if the file defines no such function."""
    by_file = defaultdict(list)
    for test in tests:
        by_file[test.partition("::")[0]].append(test)
    entries = {file: reference.fix_entries[file] for file in by_file if file in reference.fix_entries}
    blobs = reference.repo.blobs(entry.oid for entry in entries.values())
    versions = {test: reference.change.fix_commit for file in by_file.keys() - entries for test in by_file[file]}
    for (file, entry), (_, source) in zip(entries.items(), blobs, strict=True):
        bodies = (_bodies(source or b"") if file.endswith(".py") else None) or {}
        versions |= {test: bodies.get(_name(test, file), entry.oid) for test in by_file[file]}
    return versions


class EditedPythonTests(EditedTests):
    def __init__(self, reference: Reference) -> None:
        super().__init__(reference)
        self._base = reference.change.base_commit
        self._fix = reference.change.fix_commit
        self._modules = sorted(path for path in self.changed_files if path.endswith(".py"))
        self._read = cache(reference.repo.read)
        self._bodies = cache(lambda commit, file: _bodies(self._read(commit, file) or b""))

    def is_edited(self, test: str, file: str) -> bool:
        """New parameters for an unchanged function are not an edit."""
        if file not in self.changed_files:
            return False
        if not file.endswith(".py") or self._read(self._base, file) is None:
            return True
        name = _name(test, file)
        function = name.split("::")[-1]
        before = self._bodies(self._base, file)
        after = self._bodies(self._fix, file)
        if before is None or after is None:
            # The file's syntax is newer than our own interpreter's, so its text is compared.
            old, new = (_blocks(self._read(commit, file) or b"", function) for commit in (self._base, self._fix))
            return old != new
        if name in before or name in after:
            return before.get(name) != after.get(name)
        # The test is inherited, so it is defined in some other class.
        return self._methods_named(self._base, function) != self._methods_named(self._fix, function)

    def before_change(self, test: str, file: str) -> tuple[str, str]:
        if not self.is_edited(test, file):
            return test, file
        name = _name(test, file)
        body = (self._bodies(self._fix, file) or {}).get(name)
        for module in self._modules:
            if body and (self._bodies(self._base, module) or {}).get(name) == body:
                return module + test.removeprefix(file), module
        return test, file

    def _methods_named(self, commit: str, method: str) -> set[str]:
        """The bodies of all methods of that name in the changed test modules."""
        modules = (self._bodies(commit, path) or {} for path in self._modules)
        return {body for bodies in modules for name, body in bodies.items() if name.endswith(f"::{method}")}


def _name(test: str, file: str) -> str:
    return test.removeprefix(f"{file}::").partition("[")[0]


@lru_cache(maxsize=1000)
def _bodies(source: bytes) -> dict[str, str] | None:
    """A digest of the syntax tree of each function, by its name in a test id. Most files recur in the next task."""

    def walk(node: ast.AST, prefix: str) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
                found[prefix + child.name] = digest_of(*map(ast.dump, [child.args, *child.body]))[:16]
            elif isinstance(child, ast.ClassDef):
                walk(child, f"{prefix}{child.name}::")
            elif isinstance(child, ast.stmt):
                walk(child, prefix)

    found: dict[str, str] = {}
    module = parse_python(source)
    if module is None:
        return None
    try:
        walk(module, "")
    except (RecursionError, ValueError):  # A very long expression or number cannot be dumped.
        return None
    return found


def _blocks(source: bytes, name: str) -> list[list[bytes]]:
    """The words of each function of that name, up to the next definition that is no deeper."""
    start = rb"^([ \t]*)(?:async )?def " + re.escape(name.encode()) + rb"\b"
    end = rb"(?=^\1?(?:@|def |async def |class )|\Z)"
    return [match[0].split() for match in re.finditer(start + rb".*?" + end, source, re.MULTILINE | re.DOTALL)]
