"""Bounded access to a repository's untrusted files. One that is broken or too large counts as empty."""

import posixpath
from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import yaml

from freshbench.ecosystems.python.declared_requirements import read_requirements, requirement_lists
from freshbench.ecosystems.python.project import UNREADABLE, PythonProject, parse_ini, table
from freshbench.model.snapshot import TESTBED

UNKNOWN = "\ufffd"
"""Stands for a value that only running the file would give."""
MAX_FILE = 2_000_000
"""Characters, also once YAML aliases are expanded."""
MAX_TEXT = 100_000
"""Characters of one script or value, once variables are expanded."""
MAX_DEPTH = 30
MAX_WORK = 100_000_000
"""Characters handled for all the workflows, or for one usual command. Each step counts as at least 100."""
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class TooLarge(ValueError):
    """The files expand beyond a limit."""


def joined(parts: Iterable[str], separator: str = "") -> str:
    """Join, but stop as soon as the text passes the limit."""
    kept, size = [], 0
    for part in parts:
        kept.append(part)
        size += len(part) + 1
        if size > MAX_TEXT:
            raise TooLarge
    return separator.join(kept)


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else ""


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def scalars(value: Any) -> dict[str, str]:
    return {name: str(item) for name, item in table(value).items() if isinstance(item, str | int)}


class Files:
    def __init__(self, project: PythonProject, folder: str, python: str) -> None:
        self.project = project
        self.folder = folder.strip("/") or "."
        self.python = ".".join(python.split(".")[:2])
        self.folders = {"."} | {path[:i] for path in project.files for i, char in enumerate(path) if char == "/"}
        self.text, self.toml, self.ini = cache(self._text), cache(self._toml), cache(self._ini)
        self.yaml, self.name_of = cache(self._yaml), cache(self._name_of)
        self.requirements = cache(partial(read_requirements, project))
        self.declared = cache(partial(requirement_lists, project.within(folder)))
        self.work = 0

    def spend(self, text: str = "") -> None:
        self.work += max(len(text), 100)
        if self.work > MAX_WORK:
            raise TooLarge

    def find(self, cwd: str, *names: str) -> str:
        """The first of these files or folders that exists, from the repository's top, which is ".". Else ""."""
        for name in filter(None, names):
            path = posixpath.normpath(posixpath.join(TESTBED, cwd, name)) + "/"
            inside = path.removeprefix(f"{TESTBED}/").rstrip("/") or "."
            if path.startswith(f"{TESTBED}/") and (inside in self.project.files or inside in self.folders):
                return inside
        return ""

    def package_of(self, path: str) -> str:
        """The nearest folder at or above this path that holds a package, or else the top."""
        while path not in ("", ".", "/") and not self.find(path, "pyproject.toml", "setup.py"):
            path = posixpath.dirname(path)
        return path or "."

    def pyproject(self, cwd: str, *keys: str) -> dict[str, Any]:
        return table(self.toml(self.find(cwd, "pyproject.toml")), *keys)

    def _name_of(self, folder: str) -> str:
        """The name of the package in this folder."""
        return self.project.within("" if folder == "." else f"{folder}/").name or ""

    def _text(self, path: str) -> str:
        text = self.project.text(path)
        return text.replace("\r\n", "\n") if len(text) <= MAX_FILE else ""

    def _toml(self, path: str) -> Any:
        return self.project.toml(path) if self.text(path) else {}

    def _ini(self, path: str) -> Any:
        return parse_ini(self.text(path))

    def _yaml(self, path: str) -> Any:
        """Every scalar stays text, so that 3.10 is not 3.1."""
        try:
            return table(yaml.load(self.text(path), _LOADER)) if _is_small(self.text(path)) else {}
        except (yaml.YAMLError, *UNREADABLE):
            return {}


def _is_small(text: str) -> bool:
    """Measure a YAML document from its events, because loading a deep one overflows the C stack."""
    size = 0
    anchors: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchors[anchor] = size - start
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = len(event.value) + 1
            size += anchors[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            size += anchors.get(event.anchor, MAX_FILE)
        if size > MAX_FILE or len(opened) > MAX_DEPTH:
            return False
    return True
