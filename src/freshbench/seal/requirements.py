"""Deciding which of a repository's requirements its tests need."""

import re
from collections.abc import Iterable, Sequence
from email.parser import HeaderParser

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from freshbench.model.record import Value
from freshbench.seal.declared import SELF, Listing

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
_IMPORTED_AS = {"pillow": "pil", "beautifulsoup4": "bs4", "attrs": "attr", "scikit-learn": "sklearn"}


class Wanted(Value):
    """Requirements by name and version alone, with markers already applied."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    """Given up, with a note, if they cannot be had."""
    sources: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def marker_values(python: str, platform: str) -> dict[str, str]:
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
    """The lines that hold for this interpreter, without their markers."""
    found = []
    for line in lines:
        try:
            requirement = Requirement(re.sub(r"\s#.*", "", line))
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


def from_metadata(metadata: str, markers: dict[str, str]) -> list[Listing]:
    """A built wheel knows its requirements even where they are computed."""
    headers = HeaderParser().parsestr(metadata)
    lines = headers.get_all("Requires-Dist") or []
    always = [str(requirement) for requirement in applicable(lines, markers)]
    found = [Listing("runtime", "", "the project's metadata", always)]
    for extra in headers.get_all("Provides-Extra") or []:
        more = [str(r) for r in applicable(lines, {**markers, "extra": extra}) if str(r) not in always]
        found.append(Listing("extra", extra, f"extra {extra}", more))
    return found


def choose(
    listings: Sequence[Listing], name: str, imports: set[str], markers: dict[str, str], added: Sequence[str]
) -> Wanted:
    """Lists meant for tests if there are any, else general ones; and whatever else the tests import."""
    notes: list[str] = []
    own = {SELF, canonicalize_name(name)}

    def named(pattern: re.Pattern[str], listing: Listing) -> bool:
        return listing.kind not in ("runtime", "plugins") and bool(pattern.fullmatch(canonicalize_name(listing.name)))

    def expand(lines: Iterable[str], seen: frozenset[str] = frozenset()) -> list[Requirement]:
        found = []
        for requirement in applicable(lines, markers, notes):
            if canonicalize_name(requirement.name) not in own:
                found.append(requirement)
                continue
            for extra in sorted(set(map(canonicalize_name, requirement.extras)) - seen):
                for listing in listings:
                    if listing.kind == "extra" and canonicalize_name(listing.name) == extra:
                        found += expand(listing.lines, seen | {extra})
        return found

    def imported(package: str) -> bool:
        package = canonicalize_name(package)
        spellings = {
            package,
            _IMPORTED_AS.get(package, package),
            re.sub(r"^py(thon-)?|-py(thon)?$", "", package),
        }
        return any(spelling.replace("-", "_") in imports for spelling in spellings)

    def useful(requirement: Requirement) -> bool:
        return imported(requirement.name) or not _TOOLS.fullmatch(canonicalize_name(requirement.name))

    runtime = [listing for listing in listings if listing.kind == "runtime"]
    required = expand(line for listing in runtime for line in listing.lines)
    chosen = [listing for listing in listings if listing.kind == "runner" or named(_TESTS, listing)]
    if not any(useful(requirement) for listing in chosen for requirement in expand(listing.lines)):
        chosen = [listing for listing in listings if named(_GENERAL, listing)]
    elif not required:
        chosen += [listing for listing in listings if listing.kind == "file" and not listing.name]
    optional = [r for listing in chosen for r in expand(listing.lines) if useful(r) or named(_TESTS, listing)]
    plugins = [listing for listing in listings if listing.kind == "plugins"]
    optional += expand(line for listing in plugins for line in listing.lines)
    used = [*runtime, *chosen, *plugins]

    for listing in listings:
        if listing in used or named(_NOT_FOR_TESTS, listing):
            continue
        have = {canonicalize_name(requirement.name) for requirement in (*required, *optional)}
        more = [r for r in applicable(listing.lines, markers) if canonicalize_name(r.name) not in have | own]
        whole = listing.kind == "extra" and imported(listing.name)
        if more := [requirement for requirement in more if whole or imported(requirement.name)]:
            optional += more
            used.append(listing)

    replaced = {name_of(line) for line in added}

    def lines(requirements: Iterable[Requirement]) -> set[str]:
        return {str(r) for r in requirements if canonicalize_name(r.name) not in replaced}

    runner = [] if "pytest" in own else ["pytest"]
    return Wanted(
        required=tuple(sorted({*lines(required), *map(str, applicable(added, markers)), *runner})),
        optional=tuple(sorted(lines(optional))),
        sources=tuple(
            dict.fromkeys([*(listing.source for listing in used if listing.lines), *["recipe"] * bool(added)])
        ),
        notes=tuple(dict.fromkeys(notes)),
    )
