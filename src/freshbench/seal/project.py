"""The files of one commit, read as data. A file that cannot be parsed counts as empty."""

import configparser
import re
import tomllib
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from freshbench.formats.text import decode
from freshbench.git import Repository
from freshbench.model.change import Layout

SHORTEST_LINE = 25
"""Shorter lines say little about whose code it is."""
_MODULE = re.compile(r"((?:src|lib|python)/)?([A-Za-z_]\w*)(?:/.+)?\.pyi?")
_NOT_MODULES = {"setup", "conftest", "noxfile", "docs", "doc", "examples", "scripts", "benchmarks", "bench"}
_NOT_OURS = re.compile(r"_?(docs?|examples?|samples?|bench.*|templates?|vendor.*|extern.*|third.?party|\..*)")
_IMPORT = re.compile(rb"^\s*(?:from|import)\s+(\w+)|importorskip\(\s*['\"](\w+)", re.MULTILINE)


def table(data: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def strings(value: Any) -> list[str]:
    """A list of strings, or one string's lines."""
    if isinstance(value, str):
        return [line.strip() for line in value.splitlines() if line.strip()]
    return [item for item in value if isinstance(item, str)] if isinstance(value, list | tuple) else []


class Project:
    def __init__(self, repo: Repository, commit: str, layout: Layout) -> None:
        self.repo, self.commit, self.layout = repo, commit, layout
        self.entries = repo.entries(commit)
        self.files = {entry.path: entry.oid for entry in self.entries if entry.mode.startswith("100")}

    @cached_property
    def date(self) -> datetime:
        return datetime.fromtimestamp(int(self.repo.text("log", "-1", "--format=%ct", self.commit)), UTC)

    def text(self, path: str) -> str:
        content = next(self.contents([path]), b"") if path in self.files else b""
        return decode(content, errors="replace")

    def contents(self, paths: list[str]) -> Iterator[bytes]:
        return iter([content or b"" for _, content in self.repo.blobs(self.files[path] for path in paths)])

    def toml(self, path: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text(path))
        except tomllib.TOMLDecodeError:
            return {}

    def ini(self, path: str) -> dict[str, dict[str, str]]:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read_string(self.text(path))
        except configparser.Error:
            return {}
        return {section: dict(parser[section]) for section in parser.sections()}

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        return self.toml("pyproject.toml")

    @cached_property
    def pytest_settings(self) -> dict[str, Any]:
        native = table(self.pyproject, "tool", "pytest")
        for settings in (
            *(table(self.toml(name), "pytest") for name in ("pytest.toml", ".pytest.toml")),
            *(table(self.ini(name), "pytest") for name in ("pytest.ini", ".pytest.ini")),
            table(native, "ini_options") or native,
            table(self.ini("tox.ini"), "pytest"),
            table(self.ini("setup.cfg"), "tool:pytest"),
        ):
            if settings:
                return settings
        return {}

    def test_imports(self) -> set[str]:
        tests = [path for path in self.files if path.endswith(".py") and self.layout.is_test(path)]
        found = (match for content in self.contents(tests) for match in _IMPORT.findall(content))
        return {(plain or optional).decode().lower() for plain, optional in found}

    @cached_property
    def nested(self) -> list[str]:
        """The folders of the repository's other packages, deepest first, each with a final slash."""
        files = (path for path in self.files if path.endswith(("/pyproject.toml", "/setup.py")))
        folders = {path.rpartition("/")[0] + "/" for path in files if not self.layout.is_test(path)}
        ours = (f for f in folders if not any(map(_NOT_OURS.fullmatch, f.split("/"))))
        return sorted((folder for folder in ours if f"{folder}__init__.py" not in self.files), reverse=True)

    def place(self, path: str) -> tuple[str, str] | None:
        """The folder from which a Python file is imported, and its top-level name."""
        root = next((folder for folder in self.nested if path.startswith(folder)), "")
        match = _MODULE.fullmatch(path.removeprefix(root))
        return (root + (match[1] or ""), match[2]) if match and match[2] not in _NOT_MODULES else None

    @cached_property
    def import_roots(self) -> list[str]:
        places = (self.place(path) for paths in self.modules.values() for path in paths)
        return sorted({place[0] for place in places if place})

    @cached_property
    def modules(self) -> dict[str, list[str]]:
        """The files of each top-level package or module."""
        modules: dict[str, list[str]] = {}
        for path in self.files:
            if (place := self.place(path)) and not self.layout.is_test(path):
                modules.setdefault(place[1], []).append(path)
        return modules

    def fingerprint(self, name: str) -> dict[str, object]:
        """What graders/sealing/copies.py knows the project by."""

        def hashes(paths: list[str]) -> list[int]:
            lines = {line.strip() for content in self.contents(paths) for line in content.splitlines()}
            return sorted(zlib.crc32(line) for line in lines if len(line) >= SHORTEST_LINE)

        modules = {module: hashes(paths) for module, paths in self.modules.items()}
        return {"name": name, "modules": modules, "shortest_line": SHORTEST_LINE}
