"""Looks up the global names of a test in its module, and in the helper modules that a solver may not have."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from freshbench.ecosystems.python.examples.names import (
    Import,
    assignment,
    bound_names,
    changed,
    rewritten,
    substituted,
)
from freshbench.ecosystems.python.examples.pytest_features import without_pytest_mock
from freshbench.ecosystems.python.interface_syntax import Function
from freshbench.ecosystems.python.project import parse_python
from freshbench.ecosystems.variants import MAX_FILE_BYTES, Reference


class TestModule(NamedTuple):
    """A module in which the names of its helper modules read as its own."""

    tree: ast.Module
    definitions: dict[str, list[ast.stmt]]
    """The statements that bind each name. Imports of all names are under `*`."""
    helpers: list[str]


class TestModules:
    __test__ = False

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self.module = cache(self._read)

    def with_helpers(self, path: str) -> list[str]:
        paths = [path]
        for known in paths:
            paths += [helper for helper in self.module(known).helpers if helper not in paths]
        return paths

    def function_at(self, path: str, line: int) -> Function | None:
        functions = (node for node in ast.walk(self.module(path).tree) if isinstance(node, Function))
        return next((node for node in functions if line in (n.lineno for n in (node, *node.decorator_list))), None)

    def _read(self, path: str) -> TestModule:
        source = self._reference.read_fix(path)
        tree = (parse_python(source) if len(source) <= MAX_FILE_BYTES else None) or ast.Module([], [])
        helpers: list[str] = []
        module_aliases: set[str] = set()
        renamed: dict[str, ast.AST] = {}

        def without_helpers(node: ast.AST) -> ast.AST | None:
            if not isinstance(node, Import):
                return None
            origin = self._absolute(node, path) if isinstance(node, ast.ImportFrom) else ""
            kept = []
            for alias in node.names:
                name = alias.asname or alias.name
                if helper := self._helper(f"{origin}.{alias.name}".lstrip("."), path):
                    module_aliases.add(name)
                elif origin and (helper := self._helper(origin, path)):
                    renamed[name] = ast.Name(alias.name)
                else:
                    kept.append(alias)
                helpers.extend(filter(None, [helper]))
            return changed(node, names=kept, module=origin, level=0) if kept else ast.Pass()

        def unqualified(node: ast.AST) -> ast.AST | None:
            is_qualified = isinstance(node, ast.Attribute) and ast.unparse(node.value) in module_aliases
            return ast.Name(node.attr, node.ctx) if isinstance(node, ast.Attribute) and is_qualified else None

        tree = rewritten(tree, lambda node: without_helpers(node) or without_pytest_mock(node))
        if module_aliases:
            tree = rewritten(tree, unqualified)
        if any(name != ast.unparse(original) for name, original in renamed.items()):
            tree = substituted(tree, renamed)
        definitions = defaultdict(list)
        for statement in _one_import_each(tree.body):
            for name in bound_names(statement):
                definitions[name].append(statement)
        if path in self._reference.base_entries:
            definitions["__file__"] = [assignment("__file__", ast.Constant(f"/testbed/{path}"))]
        return TestModule(tree, dict(definitions), helpers)

    def _absolute(self, node: ast.ImportFrom, path: str) -> str:
        folders = PurePosixPath(path).parents
        if not node.level or node.level > len(folders):
            return node.module or ""
        package = []
        for folder in folders[node.level - 1 :]:
            if f"{folder}/__init__.py" not in self._reference.fix_entries:
                break
            package.append(folder.name)
        return ".".join(filter(None, [*reversed(package), node.module]))

    def _helper(self, module: str, importer: str) -> str | None:
        """The file of a module, if that is among the tests."""
        stems = [str(folder / module.replace(".", "/")) for folder in PurePosixPath(importer).parents]
        paths = (path for stem in stems for path in (f"{stem}.py", f"{stem}/__init__.py") if path != importer)
        path = next(filter(self._reference.fix_entries.__contains__, paths), None)
        return path if path and self._reference.candidate.layout.is_test(path) else None


def _one_import_each(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in statements:
        if isinstance(statement, Import):
            yield from (changed(statement, names=[alias]) for alias in statement.names)
        else:
            yield statement
