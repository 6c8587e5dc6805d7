"""The files from which a package manager installs: the base commit's, reduced to what decides the dependencies.

No source is among them, so the result can be shared by the tasks of several commits.
"""

import json
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

from freshbench.ecosystems.base import is_utf8_path
from freshbench.ecosystems.node.download import Requirement
from freshbench.ecosystems.node.lock_files import with_registry
from freshbench.ecosystems.node.managers import REGISTRY
from freshbench.ecosystems.node.project import (
    MANIFEST,
    PACKAGE_NAME,
    PNPM_WORKSPACE,
    SECTIONS,
    Dependency,
    NodeProject,
    table,
)

_FIELDS = (
    *("name", "version", "private", "bin", "workspaces", "overrides", "resolutions", "pnpm", "installConfig"),
    *("peerDependenciesMeta", "dependenciesMeta"),
)
_SETTING = re.compile(
    r"legacypeerdeps|installstrategy|installlinks|(?:public|shamefully)?hoist(?:pattern)?|nodelinker|dedupe\w+"
    r"|autoinstallpeers|(?:link|prefer)workspacepackages|resolvepeersfromworkspaceroot|excludelinksfromlockfile"
    r"|packages|catalogs?|overrides|packageextensions|patcheddependencies|ignoredoptionaldependencies"
    r"|peerssuffixmaxlength|injectworkspacepackages|compressionlevel|nmhoistinglimits|enabletransparentworkspaces"
)
_PATCHES_AND_HOOKS = re.compile(r"(?:\.yarn/)?patches/.*|\.pnpmfile\.cjs")
_IN_REPOSITORY = re.compile(r"(?:workspace|file|link|portal):|\.\.?(?:/|$)")
_PATCHED = re.compile(r"patch:.+?@(?:npm(?:%3A|:))?([^#]*)#.*")
_LAST_NAME = re.compile(rf"(?:.*?[/>])??({PACKAGE_NAME.pattern})(?:@[^/]*)?")


class Manifests:
    def __init__(self, base: NodeProject, fixed: NodeProject) -> None:
        self._base = base
        self._fixed = fixed
        self.folder_of = fixed.folder_of | base.folder_of

    @cached_property
    def added(self) -> list[Dependency]:
        """What the fix adds or asks another version of. The root gets what a new member needs."""
        known = set(self._base.dependencies)
        new = (d for d in self._fixed.dependencies if d not in known and not self._is_own(d))
        return [d if d.folder in self._base.members else d._replace(folder=self._base.root) for d in new]

    @cached_property
    def dependencies(self) -> list[Dependency]:
        """Those that come from outside the repository."""
        by_place = {d[:3]: d for d in (*self._base.dependencies, *self.added) if not self._is_own(d)}
        return list(by_place.values())

    @cached_property
    def newly_available(self) -> list[Dependency]:
        known = {(d.name, d.spec) for d in self._base.dependencies}
        return [d for d in self.added if (d.name, d.spec) not in known and d.section != "peerDependencies"]

    @cached_property
    def overrides(self) -> list[Requirement]:
        root = self._base.manifest(self._base.root)
        tables = [table(root, "overrides"), table(root, "resolutions"), table(root, "pnpm", "overrides")]
        tables.append(table(self._base.settings(PNPM_WORKSPACE), "overrides"))
        return [requirement for overrides in tables for requirement in _overrides(overrides)]

    def requirement(self, dependency: Dependency) -> Requirement:
        is_peer = dependency.section == "peerDependencies"
        is_optional = is_peer or dependency.section == "optionalDependencies"
        spec = _PATCHED.sub(r"\1", dependency.spec)
        return Requirement(name=dependency.name, spec=spec, optional=is_optional, peer=is_peer)

    @property
    def links(self) -> dict[str, str]:
        """The members that a manifest asks the registry for, by the path at which they must be found."""
        named = (d for d in (*self._base.dependencies, *self._fixed.dependencies) if d.name in self.folder_of)
        return {
            f"{d.folder}node_modules/{d.name}": self.folder_of[d.name] for d in named if d.folder in self._base.members
        }

    @property
    def uses_patch_package(self) -> bool:
        scripts = table(self._base.manifest(self._base.root), "scripts")
        return any("patch-package" in str(scripts.get(event)) for event in ("postinstall", "prepare"))

    def files(self, left_out: Collection[Dependency]) -> dict[str, bytes]:
        base, root = self._base, self._base.root
        texts = {f"{folder}{MANIFEST}": json.dumps(self._manifest(folder, left_out)) for folder in base.members}
        # A manager links a member's program only if the file exists.
        texts = dict.fromkeys(self._programs(), "") | texts
        lines = base.tree.text(f"{root}.npmrc").splitlines()
        texts[f"{root}.npmrc"] = "".join(f"{line}\n" for line in lines if _is_setting(line.partition("=")[0]))
        for name in (PNPM_WORKSPACE, ".yarnrc.yml"):
            if root + name in base.tree.files:
                settings = {key: value for key, value in base.settings(name).items() if _is_setting(str(key))}
                texts[root + name] = json.dumps(settings, default=str)
        if base.lock_file:
            texts[base.lock_file] = with_registry(base.tree.text(base.lock_file), REGISTRY)
        archives = {base.local_path(dependency) for dependency in base.dependencies}
        copied = [p for p in base.tree.files if p in archives or _PATCHES_AND_HOOKS.fullmatch(p.removeprefix(root))]
        copied = list(filter(is_utf8_path, copied))
        contents = dict(zip(copied, base.tree.contents(copied), strict=True))
        return contents | {path: text.encode() for path, text in texts.items()}

    def _is_own(self, dependency: Dependency) -> bool:
        return dependency.name in self.folder_of or bool(_IN_REPOSITORY.match(dependency.spec))

    def _manifest(self, folder: str, left_out: Collection[Dependency]) -> dict[str, Any]:
        original = self._base.manifest(folder)
        manifest = {field: original[field] for field in _FIELDS if field in original}
        for section in SECTIONS:
            specs = {
                name: spec
                for name, spec in table(original, section).items()
                if name not in self.folder_of or _IN_REPOSITORY.match(str(spec))
            }
            specs |= {d.name: d.spec for d in self.added if d[:2] == (folder, section)}
            dropped = {d.name for d in left_out if d.folder == folder}
            manifest[section] = {name: spec for name, spec in specs.items() if name not in dropped}
        return manifest

    def _programs(self) -> Iterator[str]:
        for folder in self._base.members:
            declared = self._base.manifest(folder).get("bin")
            for program in [declared] if isinstance(declared, str) else table(declared).values():
                path = posixpath.normpath(f"{folder}{program}")
                if path.isprintable() and not path.startswith(("/", ".")):
                    yield path


def _is_setting(key: str) -> bool:
    """Whether it shapes node_modules. All else is left out, such as registries, tokens, plugins and programs."""
    return bool(_SETTING.fullmatch(re.sub("[^a-z]", "", key.lower())))


def _overrides(overrides: Mapping[str, Any], parent: str = "") -> Iterator[Requirement]:
    """A key is a name, or a path to one such as `a/b`, `a>b` or `**/b@1`. npm nests them, and `.` is the parent."""
    for key, value in overrides.items():
        match = _LAST_NAME.fullmatch(parent if key == "." else str(key))
        if isinstance(value, dict):
            yield from _overrides(value, key)
        elif match and isinstance(value, str) and value.isprintable():
            yield Requirement(name=match[1], spec=_PATCHED.sub(r"\1", value), optional=True)
