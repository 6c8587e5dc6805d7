"""Find the requirements that a change adds to its project or tightens."""

from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from freshbench.ecosystems.python.chosen_requirements import applicable, marker_values, name_of
from freshbench.ecosystems.python.declared_requirements import SELF, locked_versions, requirement_lists
from freshbench.ecosystems.python.project import PythonProject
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

    before = runtime(base)
    pins = {canonicalize_name(name): versions for name, versions in locked_versions(base).items()}

    def is_met(requirement: Requirement) -> bool:
        """Whether the version that the base gets is known to do."""
        name = canonicalize_name(requirement.name)
        same = [old for old in before if name_of(old.name) == name and old.extras >= requirement.extras]
        is_pinned_inside = name in pins and all(requirement.specifier.contains(pin) for pin in pins[name])
        return any(is_pinned_inside or set(old.specifier) >= set(requirement.specifier) for old in same)

    lines = tuple(sorted({str(requirement) for requirement in runtime(fixed) if not is_met(requirement)}))
    reason = "the fix changes the project's dependencies"
    return [RecipeAddition(reason=reason, recipe=Recipe(packages=lines), is_from_fix=True)] if lines else []
