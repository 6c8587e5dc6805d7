"""Lists the sets of features with which a change's code and tests would be compiled, best first."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from freshbench.ecosystems.crates import texts
from freshbench.ecosystems.layouts import ancestors
from freshbench.ecosystems.rust.workspace import Package, Workspace, table, tables

_FEATURE = re.compile(r'(not\s*\(\s*)?\bfeature\s*=\s*"([^"\n]+)"')
_GATED_MODULE = re.compile(r"((?:#\[[^\]]*\]\s*)+)(?:pub(?:\([^)]*\))?\s+)?mod\s+(\w+)\s*;")


def feature_options(base: Workspace, fixed: Workspace, changed_files: Sequence[str]) -> list[tuple[str, ...]]:
    """Options of `cargo test`. With all features, most tests run and tasks share most of their compiled dependencies.

    The last is the project's default.
    """
    without: list[str] = []
    documented: list[str] = []
    needed: list[str] = []
    needs_less = False
    for package in fixed.changed:
        files = [path for path in changed_files if path.endswith(".rs") and fixed.owner(path) == package]
        gates = _FEATURE.findall("\n".join(text for path in files for text in _gates(base, fixed, package, path)))
        unwanted = {name for negated, name in gates if negated} - {name for negated, name in gates if not negated}
        allowed = [name for name in package.features if unwanted.isdisjoint(_enabled_by(package, name))]
        needs_less |= len(allowed) < len(package.features)
        named = {name for path in files for negated, name in _FEATURE.findall(fixed.tree.text(path)) if not negated}
        named |= {name for _, name in gates} | set(_required(package, files))
        for_docs = texts(table(package.manifest, "package", "metadata", "docs", "rs").get("features"))
        without += (f"{package.name}/{name}" for name in allowed)
        documented += (f"{package.name}/{name}" for name in allowed if name in named or name in for_docs)
        needed += (
            f"{package.name}/{name}"
            for name in allowed
            if name in {name for _, name in gates} | set(_required(package, files))
        )
    first = ("--no-default-features", *_option(without)) if needs_less else ("--all-features",)
    if not any(package.features for package in (*fixed.changed, *fixed.dependants)):
        return [()]
    return list(dict.fromkeys([first, _option(documented), _option(needed), ()]))


def _option(features: Iterable[str]) -> tuple[str, ...]:
    return (f"--features={listed}",) if (listed := ",".join(sorted(features))) else ()


def _gates(base: Workspace, fixed: Workspace, package: Package, path: str) -> Iterator[str]:
    """The lines that the change adds, and the attributes of the file and of the modules above it."""
    before = set(base.tree.text(path).splitlines())
    yield from (line for line in fixed.tree.text(path).splitlines() if line not in before or line.startswith("#![cfg("))
    modules = set(path.removeprefix(package.folder).removesuffix(".rs").split("/"))
    for folder in (folder for folder in ancestors(path) if f"{folder}/".startswith(package.folder)):
        for parent in (f"{folder}.rs", f"{folder}/mod.rs", f"{folder}/lib.rs", f"{folder}/main.rs"):
            yield from (gate for gate, name in _GATED_MODULE.findall(fixed.tree.text(parent)) if name in modules)


def _required(package: Package, files: Sequence[str]) -> Iterator[str]:
    names = {part.removesuffix(".rs") for path in files for part in path.split("/")[-2:]}
    for target in (*tables(package.manifest, "test"), *tables(package.manifest, "bin")):
        if str(target.get("name")) in names or posixpath.normpath(f"{package.folder}{target.get('path')}") in files:
            yield from texts(target.get("required-features"))


def _enabled_by(package: Package, feature: str) -> list[str]:
    found, features = [feature], package.features
    for name in found:
        found += set(features.get(name, ())).difference(found)
    return found
