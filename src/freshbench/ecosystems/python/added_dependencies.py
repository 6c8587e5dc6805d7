"""Find what a change adds to the dependencies of its project or of its build, or tightens there."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from freshbench.ecosystems.crates import CrateSet
from freshbench.ecosystems.python.chosen_requirements import applicable, marker_values, name_of
from freshbench.ecosystems.python.compilers import crates_of, direct_crates, own_crates
from freshbench.ecosystems.python.declared_requirements import SELF, locked_versions, requirement_lists
from freshbench.ecosystems.python.project import PythonProject, strings, table
from freshbench.model.config import Recipe, RecipeAddition


def added_dependencies(
    base: PythonProject, fixed: PythonProject, changed_files: Sequence[str], python: str, recipe: Recipe
) -> list[RecipeAddition]:
    """What only the tests or an extra need is left to the repairs, which install it if a test misses it."""
    markers = marker_values(python)
    decided = {SELF, *fixed.local_names, *map(name_of, (*recipe.packages, *recipe.exclude_packages))}

    def runtime(project: PythonProject) -> list[Requirement]:
        lists = [group for folder in fixed.owners(changed_files) for group in requirement_lists(project.within(folder))]
        main = [group for group in lists if group.kind == "runtime"]
        main = main or [group for group in lists if group.kind == "file" and not group.name]
        found = applicable((line for group in main for line in group.lines), markers)
        return [requirement for requirement in found if canonicalize_name(requirement.name) not in decided]

    pins = {name_of(name): versions for name, versions in locked_versions(base).items()}
    lines = _unmet(runtime(fixed), runtime(base), pins)
    reason = "the fix changes the project's dependencies"
    return [RecipeAddition(reason=reason, recipe=Recipe(packages=lines), is_from_fix=True)] if lines else []


class BuildAdditions(NamedTuple):
    """What the build of a package needs after the fix and not before. It holds only names and versions."""

    requirements: tuple[str, ...] = ()
    crates: tuple[CrateSet, ...] = ()
    """All crates of the fixed package, if the base lacks any."""
    named: tuple[str, ...] = ()
    """What a solver is told."""


def added_to_build(base: PythonProject, fixed: PythonProject, python: str, *, has_rust: bool) -> BuildAdditions:
    def required(project: PythonProject) -> list[Requirement]:
        return applicable(strings(table(project.pyproject, "build-system").get("requires")), marker_values(python))

    lines = _unmet(required(fixed), required(base), {})
    if not has_rust:
        return BuildAdditions(lines, (), lines)
    wanted, direct = crates_of(fixed, fixed.date), direct_crates(fixed)
    new = wanted.crates - crates_of(base, base.date).crates
    if own_crates(fixed).intersection(crate.name for crate in new):
        return BuildAdditions(lines, (), lines)  # Another release of the project's own crate may hold the fix.
    direct = frozenset(crate for crate in direct if any(crate.name == other.name for other in wanted.crates))
    # A fix may also take another version in the lock file alone.
    updated = {crate for crate in new if any(crate.name == other.name for other in direct)}
    told = direct - direct_crates(base) or updated or new
    names = sorted({f"{crate.name}@{crate.versions.removeprefix('=')}" for crate in told})
    return BuildAdditions(lines, (wanted,) if new else (), (*lines, *names))


def _unmet(
    after: Sequence[Requirement], before: Sequence[Requirement], pins: Mapping[str, Collection[str]]
) -> tuple[str, ...]:
    def is_met(requirement: Requirement) -> bool:
        """Whether the version that the base gets is known to do."""
        name = canonicalize_name(requirement.name)
        same = [old for old in before if name_of(old.name) == name and old.extras >= requirement.extras]
        is_pinned_inside = name in pins and all(requirement.specifier.contains(pin) for pin in pins[name])
        return any(is_pinned_inside or set(old.specifier) >= set(requirement.specifier) for old in same)

    return tuple(sorted({str(requirement) for requirement in after if not is_met(requirement)}))
