"""Reads Cargo.toml files, to find the workspace and the packages that a change concerns. Folders end in a slash."""

import posixpath
import re
import tomllib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple

from freshbench.ecosystems.base import CommitTree
from freshbench.ecosystems.crates import Crate, declared_crates, dependencies, texts
from freshbench.ecosystems.layouts import ancestors, project_folder

MANIFEST = "Cargo.toml"
MAX_DEPENDANTS = 3
"""Each is compiled for every task, whether or not its tests then fit the time budget."""
_NAME = re.compile(r"\w[\w-]*")
_NOT_A_DEPENDANT = re.compile(r"(?:.*[/_-])?(?:fuzz\w*|bench\w*|examples?|xtask)/.*")


def parsed_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}


def table(data: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        data = found if isinstance(found := data.get(key), dict) else {}
    return data


def tables(data: dict[str, Any], key: str) -> list[dict[str, Any]]:
    found = data.get(key)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def folder_at(start: str, relative: object) -> str:
    return f"{posixpath.normpath(f'{start}{relative}')}/".removeprefix("./")


class Package(NamedTuple):
    folder: str
    manifest: dict[str, Any]

    @property
    def name(self) -> str:
        return str(table(self.manifest, "package").get("name", ""))

    @property
    def library(self) -> str:
        return str(table(self.manifest, "lib").get("name", self.name.replace("-", "_")))

    @property
    def features(self) -> dict[str, list[str]]:
        """What each feature enables. An optional dependency is a feature too, unless a feature names it with `dep:`."""
        stated = {name: texts(enabled) for name, enabled in table(self.manifest, "features").items()}
        hidden = {item for enabled in stated.values() for item in enabled}
        optional = (name for _, name, details in dependencies(self.manifest) if details.get("optional"))
        return {**{name: [] for name in optional if f"dep:{name}" not in hidden}, **stated}

    def path_dependencies(self, workspace: "Package") -> Iterator[tuple[str, str]]:
        """The table that names each, and its folder."""
        shared = {name: details for _, name, details in dependencies(table(workspace.manifest, "workspace"))}
        for kind, name, own in dependencies({**self.manifest, "workspace": None}):
            start, details = (workspace.folder, shared.get(name, {})) if own.get("workspace") else (self.folder, own)
            if "path" in details:
                yield kind, folder_at(start, details["path"])


def workspace_of(package: Package, manifests: dict[str, Package]) -> Package:
    """The nearest manifest above it that has a workspace which does not exclude it, or else its own."""
    named = table(package.manifest, "package").get("workspace")
    above = [folder_at(package.folder, named)] if named else [*(f"{up}/" for up in ancestors(package.folder)), ""]
    for root in (manifests[folder] for folder in above if folder in manifests):
        excluded = (folder_at(root.folder, path) for path in texts(table(root.manifest, "workspace").get("exclude")))
        if "workspace" in root.manifest and (_lists(root, package) or not package.folder.startswith(tuple(excluded))):
            return root
    return package


def _lists(root: Package, package: Package) -> bool:
    patterns = (folder_at(root.folder, path) for path in texts(table(root.manifest, "workspace").get("members")))
    return root.folder == package.folder or any(
        fnmatchcase(package.folder, pattern) and ("**" in pattern or pattern.count("/") == package.folder.count("/"))
        for pattern in patterns
    )


class Workspace:
    """Of a repository's workspaces, the one that holds most of the changed files."""

    def __init__(self, tree: CommitTree, changed_files: Sequence[str], root: str | None = None) -> None:
        self.tree = tree
        paths = [path for path in tree.files if posixpath.basename(path) == MANIFEST and path.isprintable()]
        found = zip(paths, tree.contents(paths), strict=True)
        self._manifests = {
            path.removesuffix(MANIFEST): Package(
                path.removesuffix(MANIFEST), parsed_toml(text.decode(errors="replace"))
            )
            for path, text in found
        }
        self.packages = {folder: each for folder, each in self._manifests.items() if _NAME.fullmatch(each.name)}
        self._changed_files = changed_files
        owners = filter(None, map(self._nearest, changed_files))
        roots = [workspace_of(owner, self._manifests).folder for owner in owners] or list(self._manifests) or [""]
        root = (
            max(sorted(set(roots), key=lambda folder: (len(folder), folder)), key=roots.count) if root is None else root
        )
        self.root = self._manifests.get(root, Package(root, {}))

    @cached_property
    def members(self) -> list[Package]:
        listed = self._reached([package for package in self.packages.values() if _lists(self.root, package)])
        return [each for each in listed if workspace_of(each, self._manifests).folder == self.root.folder]

    @cached_property
    def patches(self) -> list[Package]:
        """The packages that `[patch]` and `[replace]` put in the place of published ones."""
        sources = (*table(self.root.manifest, "patch").values(), table(self.root.manifest, "replace"))
        rows = (details for source in sources for _, _, details in dependencies({"dependencies": source}))
        folders = dict.fromkeys(folder_at(self.root.folder, details["path"]) for details in rows if "path" in details)
        return [self.packages[folder] for folder in folders if folder in self.packages]

    @cached_property
    def built(self) -> list[Package]:
        """The packages that the workspace lists or patches in, and all that they reach by path."""
        listed = [package for package in self.packages.values() if _lists(self.root, package)]
        return self._reached([*listed, *(each for each in self.patches if each not in listed)])

    @cached_property
    def published(self) -> dict[str, Package]:
        """By name, the repository's packages that a registry may have, in whichever workspace they are.

        An unpublished helper, an example or test data may share its name with a stranger's crate.
        """
        others = (each for each in self.packages.values() if not self.tree.layout.is_test(each.folder + MANIFEST))
        return {
            each.name: each for each in (*others, *self.built) if self.setting(each, "publish") not in ("False", "[]")
        }

    @cached_property
    def changed(self) -> list[Package]:
        """A change to none of the members, such as to data at the top, may concern any."""
        owners = list(map(self.owner, self._changed_files))
        return [member for member in self.members if member in owners] or self.members[: 1 + MAX_DEPENDANTS]

    @cached_property
    def dependants(self) -> list[Package]:
        """The members with integration tests that use a changed one directly."""
        others = (each for each in self.members if each not in self.changed)
        users = (each for each in others if any(used in self.changed for used in self._used_by(each)))
        return [
            package
            for package in users
            if not _NOT_A_DEPENDANT.fullmatch(package.folder)
            and any(path.startswith(f"{package.folder}tests/") and path.endswith(".rs") for path in self.tree.files)
        ][:MAX_DEPENDANTS]

    @cached_property
    def declared(self) -> frozenset[Crate]:
        """Cargo ignores the dev-dependencies of a package that is no member."""
        return frozenset(crate for each in self.built for crate in self.crates_of(each, for_tests=each in self.members))

    def crates_of(self, package: Package, *, for_tests: bool) -> Iterator[Crate]:
        def used(part: dict[str, Any]) -> dict[str, Any]:
            return {key: part[key] for key in part if key != "workspace" and (for_tests or not key.startswith("dev"))}

        platforms = {name: used(table(package.manifest, "target", name)) for name in table(package.manifest, "target")}
        manifest = {**used(package.manifest), "target": platforms}
        return declared_crates(manifest, workspace_of(package, self._manifests).manifest)

    @property
    def lock_file(self) -> str | None:
        path = f"{self.root.folder}Cargo.lock"
        return path if path in self.tree.files else None

    def owner(self, path: str) -> Package | None:
        """The member that holds a file. A package among its test data does not count."""
        holders = (member for member in self.members if path.startswith(member.folder))
        return max(holders, key=lambda member: len(member.folder), default=None)

    def setting(self, package: Package, key: str) -> str:
        """A value of the `package` table, which may be inherited."""
        value = table(package.manifest, "package").get(key, "")
        if isinstance(value, dict):
            value = table(workspace_of(package, self._manifests).manifest, "workspace", "package").get(key, "")
        return str(value)

    def _nearest(self, path: str) -> Package | None:
        """Packages among the tests count only if they are members of a workspace above them."""
        folder = project_folder(path, MANIFEST, {folder + MANIFEST for folder in self.packages})
        if folder is None:
            return None
        package = self.packages[folder]
        root = workspace_of(package, self._manifests)
        is_data = folder and self.tree.layout.is_test(folder[:-1]) and (root is package or not _lists(root, package))
        return self._nearest(folder[:-1]) if is_data else package

    def _reached(self, found: list[Package]) -> list[Package]:
        for package in found:
            found += [each for each in self._used_by(package) if each not in found]
        return found

    def _used_by(self, package: Package) -> list[Package]:
        paths = package.path_dependencies(workspace_of(package, self._manifests))
        return [
            self.packages[folder] for folder in dict.fromkeys(folder for _, folder in paths) if folder in self.packages
        ]
