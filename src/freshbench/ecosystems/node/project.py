"""Reads package.json and the workspace settings, to find the packages of a repository that a change needs."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal, NamedTuple

import yaml

from freshbench.ecosystems.base import CommitTree
from freshbench.ecosystems.layouts import ancestors
from freshbench.model.errors import storable

MANIFEST = "package.json"
PNPM_WORKSPACE = "pnpm-workspace.yaml"
SECTIONS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
PACKAGE_NAME = re.compile(r"(?:@\w[\w.~-]*/)?\w[\w.~-]*", re.ASCII)
Manager = Literal["npm", "pnpm", "yarn"]
_LOCK_FILES: dict[str, Manager] = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "npm-shrinkwrap.json": "npm",
    "package-lock.json": "npm",
}
_LOCAL = re.compile(r"(?:file:|link:|portal:|(?=\.\.?(?:/|$)))(.+)")


class Dependency(NamedTuple):
    folder: str
    section: str
    name: str
    spec: str


def table(value: object, *keys: str) -> dict[str, Any]:
    """The mapping under these keys, or an empty one if the document has something else there."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def json_table(text: str | bytes) -> dict[str, Any]:
    try:
        return table(json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text))
    except (ValueError, RecursionError):
        return {}


def yaml_table(text: str) -> dict[str, Any]:
    try:
        return table(yaml.safe_load(text))
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}


class NodeProject:
    """The packages that hold a change's files, and their workspace. A folder ends in a slash, unless it is the top."""

    def __init__(self, tree: CommitTree, changed_files: Sequence[str]) -> None:
        self.tree = tree
        self._changed_files = changed_files
        self._manifests: dict[str, dict[str, Any]] = {}
        paths = (path for path in tree.files if posixpath.basename(path) == MANIFEST and path.isprintable())
        folders = (path.removesuffix(MANIFEST) for path in paths if "node_modules" not in path.split("/"))
        self._folders = sorted(folders, key=lambda folder: (folder.count("/"), folder))

    def manifest(self, folder: str) -> dict[str, Any]:
        """The folder's package.json. It is empty if the file is missing or malformed."""
        if folder not in self._manifests:
            self._manifests[folder] = json_table(self.tree.text(folder + MANIFEST))
        return self._manifests[folder]

    @cached_property
    def root(self) -> str:
        """Where the package manager is called: the top of the workspace, or else the changed package."""
        found = (self._package_above(path) for path in self._changed_files)
        packages = sorted((folder for folder in found if folder is not None), key=self._folders.index)
        package = next(iter(packages or self._folders), "")
        return next((top for top in _folders_above(package[:-1]) if package in self._workspace_of(top)), package)

    @cached_property
    def members(self) -> list[str]:
        """The root, the members of its workspace, and the folders that they name as dependencies."""
        found = list(dict.fromkeys([self.root, *self._workspace_of(self.root)]))
        for folder in found:
            paths = (self.local_path(dependency) for dependency in self._dependencies_of(folder))
            named = {"" if path == "." else f"{path}/" for path in paths if path}
            found += sorted(named.intersection(self._folders).difference(found))
        return found

    @cached_property
    def changed(self) -> list[str]:
        """The members that hold the changed files. There is at least one."""
        owners = (next((f for f in _folders_above(path) if f in self.members), None) for path in self._changed_files)
        return sorted({folder for folder in owners if folder is not None}) or [self.root]

    @cached_property
    def folder_of(self) -> dict[str, str]:
        """By the name of each package that may have been published. A private one may have a stranger's name."""
        others = [f for f in reversed(self._folders) if not self.tree.layout.is_test(f + MANIFEST)]
        outside, inside = ([f for f in each if not self.manifest(f).get("private")] for each in (others, self.members))
        names = ((self.manifest(folder).get("name"), folder) for folder in (*outside, *self.changed, *inside))
        return {name: folder for name, folder in names if isinstance(name, str) and PACKAGE_NAME.fullmatch(name)}

    @cached_property
    def dependencies(self) -> list[Dependency]:
        """Those of all members. A reference to a catalog is replaced by the catalog's range."""
        return [dependency for folder in self.members for dependency in self._dependencies_of(folder)]

    @cached_property
    def declared_manager(self) -> tuple[Manager, int] | None:
        """The name and major version in `packageManager`."""
        match = re.match(r"(\w+)@(\d{1,3})", str(self.manifest(self.root).get("packageManager")))
        return next(((name, int(match[2])) for name in _LOCK_FILES.values() if match and name == match[1]), None)

    @cached_property
    def manager(self) -> Manager:
        if self.declared_manager:
            return self.declared_manager[0]
        signs: dict[str, Manager] = {**_LOCK_FILES, PNPM_WORKSPACE: "pnpm"}
        return next((manager for name, manager in signs.items() if self.root + name in self.tree.files), "npm")

    @cached_property
    def lock_file(self) -> str | None:
        paths = (self.root + name for name, manager in _LOCK_FILES.items() if manager == self.manager)
        return next((path for path in paths if path in self.tree.files), None)

    def settings(self, name: str) -> dict[str, Any]:
        """A YAML file in the root."""
        return yaml_table(self.tree.text(self.root + name))

    def local_path(self, dependency: Dependency) -> str | None:
        """The path in the repository that a dependency such as `file:../a` names."""
        match = _LOCAL.fullmatch(dependency.spec)
        return posixpath.normpath(dependency.folder + match[1]) if match else None

    def _dependencies_of(self, folder: str) -> Iterator[Dependency]:
        for section in SECTIONS:
            for name, spec in table(self.manifest(folder), section).items():
                if isinstance(spec, str) and PACKAGE_NAME.fullmatch(name):
                    yield Dependency(folder, section, name, storable(self._from_catalog(name, spec)))

    def _from_catalog(self, name: str, spec: str) -> str:
        if not spec.startswith("catalog:"):
            return spec
        catalog = spec.removeprefix("catalog:") or "default"
        default = table(self._catalogs, "catalog") if catalog == "default" else {}
        return str((table(self._catalogs, "catalogs", catalog) or default).get(name, spec))

    @cached_property
    def _catalogs(self) -> dict[str, Any]:
        return self.settings(PNPM_WORKSPACE) or self.settings(".yarnrc.yml")

    def _package_above(self, path: str) -> str | None:
        """A package.json that only sets `type`, or that is a test's fixture, makes no package."""
        folders = [folder for folder in _folders_above(path) if folder in self._folders]
        outside_tests = (folder for folder in folders if not self.tree.layout.is_test(folder + MANIFEST))
        packages = (f for f in outside_tests if not self.manifest(f).keys().isdisjoint(("scripts", *SECTIONS)))
        return next(packages, folders[-1] if folders else None)

    def _workspace_of(self, top: str) -> list[str]:
        declared = self.manifest(top).get("workspaces")
        patterns = strings(yaml_table(self.tree.text(top + PNPM_WORKSPACE)).get("packages"))
        patterns = patterns or strings(declared) or strings(table(declared).get("packages"))

        def is_member(folder: str) -> bool:
            parts = folder.removeprefix(top).split("/")[:-1]
            matching = [p for p in patterns if _matches(posixpath.normpath(p.removeprefix("!")).split("/"), parts)]
            return bool(matching) and not any(pattern.startswith("!") for pattern in matching)

        return [folder for folder in self._folders if folder.startswith(top) and is_member(folder)]


def _folders_above(path: str) -> list[str]:
    return [*(f"{folder}/" for folder in ancestors(path)), ""]


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether a glob with `*`, `**` and `{a,b}` matches a path. Both are split at slashes."""
    reached = {0}
    for glob in pattern:
        if glob == "**":
            reached = set(range(min(reached, default=len(parts) + 1), len(parts) + 1))
            continue
        braces = re.fullmatch(r"([^{]*)\{([^}]*)\}(.*)", glob)
        globs = [braces[1] + choice + braces[3] for choice in braces[2].split(",")] if braces else [glob]
        reached = {at + 1 for at in reached if at < len(parts) and any(fnmatchcase(parts[at], g) for g in globs)}
    return len(parts) in reached
