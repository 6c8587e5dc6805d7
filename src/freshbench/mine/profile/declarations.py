"""What a package's metadata says of its licence. Nothing is run."""

import ast
import configparser
import tomllib
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class Declared(NamedTuple):
    field: str = ""
    """An SPDX expression, a name, or the licence's whole text."""
    classifiers: tuple[str, ...] = ()
    """The last part of each that is about the licence."""


def declared_in(name: str, text: str) -> Declared:
    """`name` is one of `READERS`. A file that cannot be read declares nothing."""
    try:
        field, classifiers = READERS[name](text)
    except (ValueError, SyntaxError, RecursionError, MemoryError, configparser.Error):
        return Declared()
    listed = classifiers if isinstance(classifiers, list) else []
    paths = [[part.strip() for part in one.split("::")] for one in listed if isinstance(one, str)]
    names = (path[-1] for path in paths if path[0] == "License" and path[-1] not in ("License", "OSI Approved"))
    return Declared(field.strip() if isinstance(field, str) else "", tuple(names))


def _pyproject(text: str) -> tuple[object, object]:
    document = tomllib.loads(text)

    def first(*paths: str) -> object:
        return next(filter(None, (_at(document, path) for path in paths)), None)

    return (
        first("project.license.text", "project.license", "tool.poetry.license"),
        first("project.classifiers", "tool.poetry.classifiers"),
    )


def _at(table: Any, path: str) -> object:
    for key in path.split("."):
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _setup_cfg(text: str) -> tuple[object, object]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    keys = ("license_expression", "license", "classifiers")
    expression, name, classifiers = (parser.get("metadata", key, fallback="") for key in keys)
    return expression or name, classifiers.splitlines()


def _setup_py(text: str) -> tuple[object, object]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    given = {
        keyword.arg: _literal(keyword.value)
        for call in calls
        if getattr(call.func, "id", getattr(call.func, "attr", "")) == "setup"
        for keyword in call.keywords
    }
    return given.get("license_expression") or given.get("license"), given.get("classifiers")


def _literal(node: ast.expr) -> object:
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item) for item in node.elts]
    return node.value if isinstance(node, ast.Constant) else None


READERS: Mapping[str, Callable[[str], tuple[object, object]]] = {
    "pyproject.toml": _pyproject,
    "setup.cfg": _setup_cfg,
    "setup.py": _setup_py,
}
