"""Choose the addition to a recipe that mends a failure.

A package is installed only if the project's own files or our trusted tables name it.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from freshbench.ecosystems.base import Symptom
from freshbench.ecosystems.python.chosen_requirements import applicable, is_imported, marker_values, name_of
from freshbench.ecosystems.python.ci.variables import is_safe
from freshbench.ecosystems.python.declared_requirements import SELF, RequirementList, locked_versions, requirement_lists
from freshbench.ecosystems.python.failures import Failure, read_failures
from freshbench.ecosystems.python.known_names import TRUSTED_PACKAGES
from freshbench.ecosystems.python.project import PythonProject
from freshbench.model.config import Recipe, RecipeAddition
from freshbench.model.snapshot import TESTBED, Environment

PLACEHOLDER = "test"
"""The value of a variable that the tests want and that no file of the project gives."""
_SETTINGS = re.compile(r"(?:.*/)?(?:\w*settings\w*|settings/(?:test\w*|__init__))\.py")


@dataclass(frozen=True)
class Repairer:
    base: PythonProject
    fixed: PythonProject
    changed_files: Sequence[str]
    recipe: Recipe
    """With all additions so far."""
    python: str
    installed: Environment | None
    """None if no snapshot could be made."""

    def repairs(self, symptoms: Sequence[Symptom]) -> Iterator[RecipeAddition]:
        for symptom in symptoms:
            for failure in read_failures(symptom.text):
                remedy = self._remedy(failure, symptom.is_blocking)
                is_from_fix = bool(remedy and remedy.optional_packages) and self._is_new_in_source(failure)
                if remedy and is_from_fix:
                    remedy = Recipe(packages=remedy.optional_packages)
                if remedy and self.recipe.plus(remedy) != self.recipe:
                    yield RecipeAddition(reason=failure.cause, recipe=remedy, is_from_fix=is_from_fix)

    def _is_new_in_source(self, failure: Failure) -> bool:
        """Whether the fix imports a missing module that the project did not use before."""
        module = failure.name.partition(".")[0].lower()
        return failure.kind == "module" and module in self._fix_imports and module not in self._base_imports

    @cached_property
    def _fix_imports(self) -> set[str]:
        return self.fixed.imports(path for path in self.changed_files if not self.fixed.is_test(path))

    @cached_property
    def _base_imports(self) -> set[str]:
        return self.base.imports(path for path in self.base.files if not self.base.is_test(path))

    def _remedy(self, failure: Failure, is_blocking: bool) -> Recipe | None:
        if failure.kind == "settings" or failure.name == "DJANGO_SETTINGS_MODULE":
            return self._django_settings()
        if failure.kind == "variable":
            return self._variable(failure.name) if is_blocking else None
        if failure.kind == "dependency":
            return self._newer_version(failure.name) if is_blocking else None
        trusted = failure.trusted_remedy
        line = trusted.packages[0] if trusted and trusted.packages else None
        if failure.kind == "module":
            return self._in_repository(failure.name) or self._package(
                self._for_module(failure.name) or line, is_blocking
            )
        if failure.kind == "package":
            return self._named_package(Requirement(failure.name), is_blocking)
        return self._package(self._own_words.get(name_of(line)) or line, is_blocking) if line else trusted

    def _package(self, line: str | None, is_blocking: bool) -> Recipe | None:
        """A package that is left out as optional, because it is heavy or conflicts, is insisted on only if need be."""
        if line is None or name_of(line) in map(name_of, (*self.recipe.packages, *self.recipe.exclude_packages)):
            return None
        if line not in self.recipe.optional_packages:
            return Recipe(optional_packages=(line,))
        is_locked = self.installed and re.search(rf"(?m)^{re.escape(name_of(line))}==", self.installed.lock)
        return Recipe(packages=(line,)) if is_blocking and not is_locked else None

    def _newer_version(self, module: str) -> Recipe | None:
        """uv takes an old release if the newer have no wheel. Asking for a newer has it built from its sdist."""
        locked = re.findall(r"(?m)^([\w.-]+)==([\w.!]+)", self.installed.lock if self.installed else "")
        lines = [f"{name}>{version}" for name, version in locked if is_imported(name, {module.lower()})]
        return Recipe(optional_packages=tuple(lines[:1]))

    def _named_package(self, wanted: Requirement, is_blocking: bool) -> Recipe | None:
        name = canonicalize_name(wanted.name)
        folder = self.base.folder_of_package.get(name)
        if folder is not None:
            return Recipe(extras=tuple(wanted.extras)) if wanted.extras else self._subproject(folder)
        line = self._own_words.get(name) or (name if name in TRUSTED_PACKAGES else None)
        return self._package(line and (str(wanted) if wanted.extras else line), is_blocking)

    def _subproject(self, folder: str) -> Recipe | None:
        name = self.base.within(folder).place
        is_installed = self.installed is None or name in (self.installed.subprojects or ["."])
        return None if is_installed or not name.isprintable() else Recipe(subprojects=(name,))

    def _in_repository(self, module: str) -> Recipe | None:
        """A module of another of the repository's packages, or a helper of the tests that must be on the path."""
        ending = re.compile(rf"(.*/)?{re.escape(module.replace('.', '/'))}(?:\.pyi?|\.pyx|/__init__\.pyi?)")
        roots = sorted({match[1] or "" for match in map(ending.fullmatch, self.fixed.files) if match})
        for folder in self.base.folder_of_package.values():
            if any(folder + source in roots for source in ("", "src/", "lib/", "python/")):
                return self._subproject(folder)
        helpers = [root for root in roots if self.fixed.is_test(f"{root}any") and root.isprintable()]
        if len(helpers) == 1 and not self._for_module(module):
            return Recipe(env={"PYTHONPATH": f"{TESTBED}/{helpers[0]}".rstrip("/")})
        return None

    def _for_module(self, module: str) -> str | None:
        """The declared or locked package whose name fits the longest start of a module's dotted name."""
        parts = module.lower().split(".")
        if parts[0] in map(str.lower, self.fixed.modules) and len(self.fixed.folder_of_package) < 2:
            return None
        for end in range(len(parts), 0, -1):
            names = {"_".join(parts[:end]), ".".join(parts[:end])}
            for name, line in self._own_words.items():
                if is_imported(name, names) or name.removeprefix("django-").replace("-", "_") in names:
                    return line
        # In a namespace, the package of a.test may be called a-test-utils.
        longer = (line for name, line in self._own_words.items() if name.startswith("-".join([*parts[:2], ""])))
        return next(longer, None) if len(parts) > 1 else None

    @cached_property
    def _own_words(self) -> dict[str, str]:
        """A requirement for each package that the project's files name, before or after the change."""
        markers = marker_values(self.python)
        folders = dict.fromkeys([*self.fixed.owners(self.changed_files), "", *self.fixed.folder_of_package.values()])
        lists: list[RequirementList] = []
        for project in (self.fixed, self.base):
            for package in map(project.within, folders):
                lists += requirement_lists(package, self.recipe.requirement_files)
        lines = [line for group in lists for line in group.lines]
        lines += [name for folder in list(folders)[:2] for name in locked_versions(self.base.within(folder))]
        found: dict[str, str] = {}
        for requirement in applicable(lines, markers):
            found.setdefault(canonicalize_name(requirement.name), str(requirement))
        return {name: line for name, line in found.items() if name not in (SELF, *self.fixed.local_names)}

    def _django_settings(self) -> Recipe | None:
        """pytest-django needs the module's name. The settings nearest to the tests are the likeliest."""
        plugin = Recipe(optional_packages=("pytest-django",))
        if self.recipe.test_runner:
            return None
        if "DJANGO_SETTINGS_MODULE" in self.recipe.env:
            return plugin
        project = self.fixed.within(self.fixed.owners(self.changed_files)[0])
        paths = [path for path in project.files if _SETTINGS.fullmatch(path) and path.isprintable()]
        paths = [path for path in paths if re.search("INSTALLED_APPS|DATABASES|SECRET_KEY", project.text(path))]
        if not paths:
            return plugin
        path = min(paths, key=lambda path: ("test" not in path, path.count("/"), len(path)))
        module = path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        return plugin.plus(Recipe(env={"DJANGO_SETTINGS_MODULE": module}))

    def _variable(self, name: str) -> Recipe | None:
        """Any dictionary can lack a key, so the project's code must read this one from the environment."""
        files = (path for path in self.base.files if re.search(r"(^|\.)env(\.|$)", posixpath.basename(path)))
        assignment = re.compile(rf"(?m)^(?:export +)?{name}=['\"]?([^'\"\r\n]+)")
        values = [match[1] for path in files if (match := assignment.search(self.base.text(path)))]
        safe = [value for value in (*values, PLACEHOLDER) if is_safe(name, value, self.recipe.services)]
        use = re.compile(rf"env[\w.]*[\[(]\s*['\"]{name}['\"]".encode())
        modules = self.fixed.contents([path for path in self.fixed.files if path.endswith(".py")]) if safe else []
        return Recipe(env={name: safe[0]}) if any(map(use.search, modules)) else None
