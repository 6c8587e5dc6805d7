"""Joins each repository's recipe with what the builds of its tasks added to it, for `freshbench recipe`."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from freshbench.model.config import Recipe, RecipeAddition, RepoConfig
from freshbench.model.errors import InputError, some
from freshbench.model.record import Value
from freshbench.model.status import Reason
from freshbench.model.task import SealedTask
from freshbench.pipeline.settings import is_named
from freshbench.store import Build, Workspace
from freshbench.store.config_file import with_paths
from freshbench.store.recipe_text import comment_lines, setting_lines


class UsedAddition(Value):
    reason: str
    recipe: Recipe
    tasks: int
    """How many tasks have it."""


class JoinedRecipe(Value):
    repo: str
    entry: RepoConfig
    """The repository's entry for freshbench.toml, with the joined recipe."""
    tasks: int
    additions: tuple[UsedAddition, ...]
    disagreements: tuple[str, ...]

    def as_toml(self) -> str:
        settings = self.entry.model_dump(exclude_defaults=True)
        recipe = settings.pop("recipe", {})
        lines = ["[[repos]]", *setting_lines(settings), "", "[repos.recipe]"]
        for addition in self.additions:
            keys = ", ".join(addition.recipe.model_dump(exclude_defaults=True))
            lines += comment_lines(f"{keys} ({addition.tasks} of {self.tasks} tasks): {addition.reason}")
        if not self.additions:
            lines += comment_lines("No task needed an addition." if self.tasks else "No task has been built yet.")
        for disagreement in self.disagreements:
            lines += comment_lines(disagreement)
        return "\n".join([*lines, *setting_lines(recipe)])

    def as_json(self) -> dict[str, object]:
        fields = self.model_dump(exclude={"entry"}, exclude_defaults=True)
        recipe = self.entry.recipe.model_dump(exclude_defaults=True)
        return {**fields, "source": self.entry.source, "recipe": recipe, "toml": self.as_toml()}


def joined_recipes(workspace: Workspace, names: Sequence[str]) -> list[JoinedRecipe]:
    """Of the named repositories, or of all. Paths inside the folder of freshbench.toml are given from there."""
    folder = workspace.settings().folder or Path.cwd()
    rows = workspace.rows()

    def relative(_key: str, path: str) -> str:
        return os.path.relpath(path, folder) if Path(path).is_relative_to(folder) else path

    recipes = []
    for build in _named(workspace.builds(), names):
        # What was added to an environment that then failed is not known to help.
        records = workspace.tasks_of(row for row in rows if row.repo == build.repo and row.reason != Reason.ENVIRONMENT)
        tasks = [task for task in records if isinstance(task, SealedTask)]
        recipes.append(_join(build.repo, with_paths(_entry(build), relative), tasks))
    return recipes


def _entry(build: Build) -> RepoConfig:
    return build.config or RepoConfig(source=build.origin or build.repo)


def _named(builds: Sequence[Build], names: Sequence[str]) -> list[Build]:
    if not builds:
        raise InputError("No repository has been built in this workspace.", "Run `freshbench build` first.")
    chosen: dict[str, Build] = {}
    for name in names:
        found = [build for build in builds if build.repo.lower() == name.lower() or is_named(_entry(build), name)]
        if not found:
            known = some((build.repo for build in builds), 10)
            raise InputError(f"No repository of this workspace is called {name!r}.", f"Choose from: {known}.")
        chosen |= {build.repo: build for build in found}
    return list(chosen.values() if names else builds)


def _join(repo: str, entry: RepoConfig, tasks: Sequence[SealedTask]) -> JoinedRecipe:
    additions: dict[str, RecipeAddition] = {}
    counts = Counter[str]()
    for task in sorted(tasks, key=lambda task: (task.change.landed_at, task.id), reverse=True):
        own = {found.model_dump_json(): found for found in task.snapshot.recipe_additions if not found.is_from_fix}
        additions |= own
        counts.update(own.keys())
    recipe = entry.recipe.with_additions(additions.values())
    by_task = [
        entry.recipe.with_additions(found for found in task.snapshot.recipe_additions if not found.is_from_fix)
        for task in tasks
    ]
    return JoinedRecipe(
        repo=repo,
        entry=entry.model_copy(update={"recipe": recipe}),
        tasks=len(tasks),
        additions=tuple(
            UsedAddition(reason=found.reason, recipe=found.recipe, tasks=counts[key])
            for key, found in additions.items()
        ),
        disagreements=tuple(_disagreements(by_task)),
    )


def _disagreements(recipes: Sequence[Recipe]) -> Iterator[str]:
    settings, packages = defaultdict[str, Counter[str]](Counter), defaultdict[str, Counter[str]](Counter)
    for recipe in recipes:
        variables = ((f"env.{name}", value) for name, value in recipe.env.items())
        for key, value in (*recipe, *variables):
            if isinstance(value, str):
                settings[key][value] += 1
        for name, wanted in _wanted_packages(recipe).items():
            packages[name][wanted] += 1
    for key, values in settings.items():
        if len(values) > 1:
            yield f"The tasks disagree on {key}, and the newest counts: {_counted(values)}."
    for name, values in packages.items():
        if len(values) > 1:
            yield f"The tasks disagree on the package {name}, and all are listed, so keep one: {_counted(values)}."


def _wanted_packages(recipe: Recipe) -> dict[str, str]:
    lines = defaultdict[str, list[str]](list)
    for line in sorted({*recipe.packages, *recipe.optional_packages}):
        lines[canonicalize_name(Requirement(line).name)].append(line)
    excluded: dict[str, str] = {canonicalize_name(name): "excluded" for name in recipe.exclude_packages}
    return {name: " and ".join(wanted) for name, wanted in lines.items()} | excluded


def _counted(values: Counter[str]) -> str:
    return ", ".join(f"{value!r} in {count}" for value, count in values.most_common())
