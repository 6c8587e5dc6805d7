"""Build the packages of a repository that a change needs, each as an editable install. None comes from an index."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from email.parser import HeaderParser
from itertools import chain
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from freshbench.ecosystems.python.chosen_requirements import (
    ChosenRequirements,
    choose_requirements,
    from_metadata,
    marker_values,
    name_of,
    runtime_requirements,
)
from freshbench.ecosystems.python.declared_requirements import RequirementList, requirement_lists
from freshbench.ecosystems.python.failures import read_failures
from freshbench.ecosystems.python.project import PythonProject, table
from freshbench.ecosystems.python.wheels import BuiltWheel, WheelBuilder
from freshbench.model.config import PACKAGE_NAME, Recipe
from freshbench.model.errors import Rejection
from freshbench.model.snapshot import VENV

MAX_PACKAGES = 40
"""Any further packages of the repository are only put on the path."""


@dataclass
class LocalPackage:
    project: PythonProject
    name: str
    declared: list[RequirementList]
    wheel: BuiltWheel | None = None
    """None if the package is only put on the path."""
    note: str | None = None
    is_tested: bool = False
    extras: set[str] = field(default_factory=set)
    """Those that other packages of the repository ask for."""


class LocalPackages:
    def __init__(self, builder: WheelBuilder, top: PythonProject, checkout: Sequence[Path], scratch: Path) -> None:
        self._builder = builder
        self._top = top
        self._checkout = checkout
        self._scratch = scratch
        self._markers = marker_values(builder.uv.python, builder.uv.platform)
        self.site = scratch / "project"
        """The files that make the packages' imports lead to the work tree."""
        self.site.mkdir()
        self.by_folder: dict[str, LocalPackage] = {}

    @property
    def names(self) -> set[str]:
        """Those of all the repository's packages, whether they are installed or not."""
        return {*self._top.local_names, *(canonicalize_name(package.name) for package in self.by_folder.values())}

    def add(self, folder: str) -> LocalPackage:
        if folder not in self.by_folder:
            self.by_folder[folder] = self._build(self._top.within(folder))
        return self.by_folder[folder]

    def requirements(self, recipe: Recipe) -> ChosenRequirements:
        """What the packages need from an index. The repository's own packages that they need are added on the way."""
        while True:
            state = {folder: set(package.extras) for folder, package in self.by_folder.items()}
            wanted = ChosenRequirements.joined([self._of(package, recipe) for package in self.by_folder.values()])
            for requirement in map(Requirement, chain(wanted.required, wanted.optional)):
                folder = self._top.folder_of_package.get(canonicalize_name(requirement.name))
                if folder is not None and (folder in self.by_folder or len(self.by_folder) < MAX_PACKAGES):
                    self.add(folder).extras.update(requirement.extras)
            if state == {folder: package.extras for folder, package in self.by_folder.items()}:
                return wanted.without(self.names | set(map(name_of, recipe.exclude_packages)))

    def _of(self, package: LocalPackage, recipe: Recipe) -> ChosenRequirements:
        needed = runtime_requirements(package.declared, package.name, self._markers, package.extras, recipe)
        if not package.is_tested:
            return needed
        named = requirement_lists(package.project, recipe.requirement_files)
        declared = [
            *package.declared,
            *(group for group in named if group.kind == "file" and group not in package.declared),
        ]
        if package.project.folder:
            # A workspace often keeps the requirements of all tests at its top.
            shared = [group for group in requirement_lists(self._top) if group.kind in ("group", "file", "plugins")]
            is_own = any(group.kind not in ("runtime", "extra", "plugins") for group in declared)
            declared += [group for group in shared if group.kind == "plugins" or not is_own or group.is_in(recipe)]
        for_tests = choose_requirements(declared, package.name, package.project.test_imports(), self._markers, recipe)
        return ChosenRequirements.joined([for_tests, needed])

    def _build(self, project: PythonProject) -> LocalPackage:
        declared = requirement_lists(project)
        where = f"The package in {project.folder}" if project.folder else "The project"
        is_packaged = {"build-system", "project"} & set(project.pyproject) or "setup.py" in project.files
        if not is_packaged or table(project.pyproject, "tool", "uv").get("package") is False:
            note = f"{project.folder or 'The repository'} is not a package, so it is only put on the path."
            return LocalPackage(project, _guessed_name(project), declared, note=note)
        try:
            wheel = self._builder.build(project, self._checkout)
            (self._scratch / wheel.name).write_bytes(wheel.content)
            before = set(self.site.glob("*.dist-info"))
            self._builder.uv.install_wheel(self._scratch / wheel.name, self.site, f"{VENV}/bin/python")
        except Rejection as failure:
            lines = [found.line for found in read_failures(failure.log)][:3] or failure.log.strip().splitlines()[-1:]
            note = f"{where} is only put on the path, as it could not be installed. {failure.detail}"
            note = "\n".join([note, *(line[:300] for line in lines)])
            return LocalPackage(project, _guessed_name(project), declared, note=note)
        installed = min(set(self.site.glob("*.dist-info")) - before or before)
        metadata = (installed / "METADATA").read_text(encoding="utf-8", errors="replace")
        outside_metadata = [group for group in declared if group.kind not in ("runtime", "extra")]
        declared = [*from_metadata(metadata, self._markers), *outside_metadata]
        return LocalPackage(project, HeaderParser().parsestr(metadata)["Name"], declared, wheel)


def _guessed_name(project: PythonProject) -> str:
    largest = max(project.modules, key=lambda module: len(project.modules[module]), default=None)
    valid = (name for name in (project.name, largest) if name and re.fullmatch(PACKAGE_NAME, name))
    return next(valid, "unnamed-project")
