"""Choose, from all the requirements that a project declares, those that its tests need."""

import re
from collections.abc import Collection, Iterable, Sequence
from email.parser import HeaderParser
from typing import Self

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from freshbench.ecosystems.python.declared_requirements import SELF, RequirementList
from freshbench.ecosystems.python.known_names import PACKAGE_OF_MODULE
from freshbench.model.config import Recipe
from freshbench.model.record import Value

_TESTS = re.compile(r"(unit-?|py)?test(s|ing)?(-(base|core|common|deps))?")
_GENERAL = re.compile(r"(dev(el(op(ment)?)?)?|ci|base|common|local)?")
_NOT_FOR_TESTS = re.compile(r".*(doc|lint|typ(e|ing)|mypy|style|format|release|bench|example).*")
# Tools that people keep beside their test dependencies. They are left out unless the tests import them.
_TOOLS = re.compile(
    r"(sphinx|mkdocs|flake8|types|tox|hatch|poetry|jupyter|myst|pre-commit|bump)(-.*|contrib.*|2?version|lab)?"
    r"|ruff|black|isort|pylint|mypy|(based)?pyright|ty|pyrefly|prek|furo|nox|uv|pdm|flit|twine|build|wheel"
    r"|pip-tools|ipython|ipdb|ipykernel|notebook|codecov|coveralls|towncrier|asv|codespell|bandit|pydocstyle"
    r"|autopep8|yapf|pyupgrade|check-manifest|pytest-(sugar|watch(er)?|clarity|github-actions-.*)|.*-stubs"
)
_ARCHIVE = re.compile(r".*\.(whl|zip|t[bglx]z|tar(\.\w+)?)", re.IGNORECASE)
"""uv takes such a name for a file of the host."""


class ChosenRequirements(Value):
    """Requirements by name and version alone, with markers already applied."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    """These are left out, with a note, if they cannot be installed."""
    sources: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        fields = {name: [line for part in parts for line in getattr(part, name)] for name in cls.model_fields}
        return cls(**{name: tuple(dict.fromkeys(lines)) for name, lines in fields.items()})

    def without(self, names: Collection[str]) -> Self:
        lists = {"required": self.required, "optional": self.optional}
        kept = {
            key: tuple(sorted(line for line in lines if name_of(line) not in names)) for key, lines in lists.items()
        }
        return self.model_copy(update=kept)


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def marker_values(python: str, platform: str = "linux/amd64") -> dict[str, str]:
    return {
        "python_version": ".".join(python.split(".")[:2]),
        "python_full_version": python,
        "implementation_version": python,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_release": "5.0",
        "platform_version": "",
        "platform_machine": "aarch64" if platform.endswith("arm64") else "x86_64",
        "extra": "",
    }


def applicable(lines: Iterable[str], markers: dict[str, str], notes: list[str] | None = None) -> list[Requirement]:
    """Parse the lines that apply to this interpreter, and remove their markers and URLs."""
    found = []
    for line in lines:
        try:
            requirement = Requirement(re.sub(r"\s#.*", "", line))
            if _ARCHIVE.fullmatch(requirement.name):
                raise InvalidRequirement
            applies = requirement.marker is None or requirement.marker.evaluate(markers)
        except (InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName):
            if notes is not None:
                notes.append(f"Left out {line!r}: it does not name a package of an index.")
            continue
        if applies:
            if requirement.url and notes is not None:
                notes.append(f"{requirement.name} is taken from the index, not from the address given for it.")
            requirement.marker = requirement.url = None
            found.append(requirement)
    return found


def from_metadata(metadata: str, markers: dict[str, str]) -> list[RequirementList]:
    """Read the requirements of a built wheel, which include those that setup.py computes."""
    headers = HeaderParser().parsestr(metadata)
    lines = headers.get_all("Requires-Dist") or []
    always = [str(requirement) for requirement in applicable(lines, markers)]
    found = [RequirementList("runtime", "", "the project's metadata", always)]
    for extra in headers.get_all("Provides-Extra") or []:
        more = [str(r) for r in applicable(lines, {**markers, "extra": extra}) if str(r) not in always]
        found.append(RequirementList("extra", extra, f"extra {extra}", more))
    return found


def runtime_requirements(
    declared: Sequence[RequirementList],
    project_name: str,
    markers: dict[str, str],
    extras: Iterable[str],
    recipe: Recipe,
) -> ChosenRequirements:
    """What a package needs as a dependency of another package of its repository."""
    wanted = RequirementList("runtime", "", "", [f"{SELF}[{extra}]" for extra in extras])
    groups = [wanted, *(group for group in declared if group.kind == "runtime")]
    required = ChosenRequirements(required=tuple(map(str, _expand(groups, declared, project_name, markers, []))))
    return required.without(set(map(name_of, recipe.packages)))


def _expand(
    groups: Iterable[RequirementList],
    declared: Sequence[RequirementList],
    project_name: str,
    markers: dict[str, str],
    notes: list[str],
) -> list[Requirement]:
    """Replace each reference to an extra of the project itself by the requirements of that extra."""
    found, pending, seen = [], list(groups), set[str]()
    while pending:
        for requirement in applicable(pending.pop(0).lines, markers, notes):
            if canonicalize_name(requirement.name) not in (SELF, canonicalize_name(project_name)):
                found.append(requirement)
                continue
            extras = set(map(canonicalize_name, requirement.extras)) - seen
            pending += [
                group for group in declared if group.kind == "extra" and canonicalize_name(group.name) in extras
            ]
            seen |= extras
    return found


def choose_requirements(
    declared: Sequence[RequirementList],
    project_name: str,
    imports: set[str],
    markers: dict[str, str],
    recipe: Recipe,
) -> ChosenRequirements:
    """Take the lists meant for tests, or else the general lists, and any other declared package that the tests import.

    The lists that the recipe names are taken too. Its `packages` replace declared packages of the same name.
    """
    notes: list[str] = []
    own_names = {SELF, canonicalize_name(project_name)}

    def expand(groups: Iterable[RequirementList]) -> list[Requirement]:
        return _expand(groups, declared, project_name, markers, notes)

    def is_useful(requirement: Requirement) -> bool:
        return is_imported(requirement.name, imports) or not _TOOLS.fullmatch(canonicalize_name(requirement.name))

    runtime = [group for group in declared if group.kind == "runtime"]
    required = expand(runtime)
    chosen = [group for group in declared if group.is_in(recipe) or _is_named(group, _TESTS)]
    if not any(map(is_useful, expand(chosen))) and "pytest" not in map(name_of, recipe.optional_packages):
        chosen = [group for group in declared if _is_named(group, _GENERAL)]
    elif not required:
        chosen += [group for group in declared if group.kind == "file" and not group.name]
    optional = applicable(recipe.optional_packages, markers)
    for group in chosen:
        requirements = expand([group])
        optional += requirements if _is_named(group, _TESTS) else filter(is_useful, requirements)
    plugins = [group for group in declared if group.kind == "plugins"]
    optional += expand(plugins)
    used = [*runtime, *chosen, *plugins]

    for group in declared:
        if group in used or _is_named(group, _NOT_FOR_TESTS):
            continue
        present = own_names | {canonicalize_name(requirement.name) for requirement in (*required, *optional)}
        more = [r for r in applicable(group.lines, markers) if canonicalize_name(r.name) not in present]
        if not (group.kind == "extra" and is_imported(group.name, imports)):
            more = [requirement for requirement in more if is_imported(requirement.name, imports)]
        if more:
            optional += more
            used.append(group)

    added = recipe.packages
    replaced = {name_of(line) for line in added}

    def lines(requirements: Iterable[Requirement]) -> set[str]:
        return {str(r) for r in requirements if canonicalize_name(r.name) not in replaced}

    runner = [] if "pytest" in own_names else ["pytest"]
    sources = [group.source for group in used if group.lines]
    if added:
        sources.append("recipe")
    return ChosenRequirements(
        required=tuple(sorted({*lines(required), *map(str, applicable(added, markers)), *runner})),
        optional=tuple(sorted(lines(optional))),
        sources=tuple(dict.fromkeys(sources)),
        notes=tuple(dict.fromkeys(notes)),
    )


def _is_named(group: RequirementList, pattern: re.Pattern[str]) -> bool:
    return group.kind not in ("runtime", "plugins") and bool(pattern.fullmatch(canonicalize_name(group.name)))


def is_imported(package: str, imports: set[str]) -> bool:
    package = canonicalize_name(package)
    known = (module.lower() for module, line in PACKAGE_OF_MODULE.items() if canonicalize_name(line) == package)
    spellings = {package, *known, re.sub(r"^py(thon)?-?|-py(thon)?$", "", package)}
    return any(spelling.replace("-", "_") in imports for spelling in spellings)
