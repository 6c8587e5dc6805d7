"""Read the requirements and pinned versions that a repository declares, in the formats of all the common tools."""

import posixpath
import re
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from packaging.utils import canonicalize_name

from freshbench.ecosystems.base import is_utf8_path
from freshbench.ecosystems.python.failures import plugin_of
from freshbench.ecosystems.python.project import PythonProject, strings, table
from freshbench.model.config import Recipe

_REQUIREMENTS_FILE = re.compile(
    r"(?:[^/]+/)?[^/]*req(?:uirement)?s[^/]*\.(?:txt|in|pip)|(?:[^/]+/)?requirements[^/]*/[^/]+\.(?:txt|in)"
)
_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(\S+)")
_PATH = re.compile(r"(?:-e|--editable)?[ =]*(?:file:)?([\w.][\w./-]*)(\[[^\]]*\])?")
_POETRY_CONSTRAINT = re.compile(r"(\^|~=|~|===|==|!=|<=|>=|<|>|=)?\s*((\d+(?:\.\d+)*)[\w.*+!-]*)")
"""The groups are the operator, the version, and the version's leading numbers."""
SELF = "this-project"
"""Stands for the project in `.[extra]`."""


class RequirementList(NamedTuple):
    kind: Literal["runtime", "extra", "group", "file", "plugins"]
    """`plugins` is what pytest's settings use."""
    name: str
    source: str
    lines: list[str]

    def is_in(self, recipe: Recipe) -> bool:
        if self.kind == "file":
            return self.source in recipe.requirement_files
        names = {"extra": recipe.extras, "group": recipe.groups}.get(self.kind, ())
        return canonicalize_name(self.name) in map(canonicalize_name, names)


def requirement_lists(project: PythonProject, more_files: Collection[str] = ()) -> list[RequirementList]:
    """`more_files` are requirements files of any name, by their paths in the repository."""
    files = {found.source: found for found in _files(project)}
    for path in more_files:
        files.setdefault(path, RequirementList("file", path, path, read_requirements(project.top, path)))
    found = [*_pyproject(project), *_setuptools(project), *files.values(), _plugins(project)]
    return [declared for declared in found if declared.lines]


def _plugins(project: PythonProject) -> RequirementList:
    folders = (folder for folder in project.layout.test_dirs if project.top.owner(f"{folder}/") == project.folder)
    beside_tests = (table(project.top.ini(f"{folder}/pytest.ini"), "pytest") for folder in folders)
    settings = ChainMap(*beside_tests, project.pytest_settings)
    # pytest stops at an option that no plugin knows, and projects often install the plugins only in CI.
    options = re.findall(r"(?<!\S)--?([\w-]+)", " ".join(strings(settings.get("addopts"))))
    found = sorted(set(filter(None, map(plugin_of, [*settings, *options]))))
    required = " ".join(strings(settings.get("required_plugins"))).split()
    return RequirementList("plugins", "", "pytest's settings", [*found, *required])


def _pyproject(project: PythonProject) -> Iterator[RequirementList]:
    data = project.pyproject
    tool = table(data, "tool")
    yield RequirementList("runtime", "", "pyproject.toml", strings(table(data, "project").get("dependencies")))
    yield RequirementList("runtime", "", "pyproject.toml", poetry_requirements(table(tool, "poetry", "dependencies")))
    paths = (table(value).get("path") for value in table(tool, "poetry", "dependencies").values())
    local = [line for path in filter(None, paths) for line in _local_requirement(project, str(path), "")]
    yield RequirementList("runtime", "", "pyproject.toml", local)
    yield RequirementList("runtime", "", "Pipfile", poetry_requirements(table(project.toml("Pipfile"), "packages")))
    for name, lines in table(data, "project", "optional-dependencies").items():
        yield RequirementList("extra", name, f"extra {name}", strings(lines))
    groups = [
        *_dependency_groups(table(data, "dependency-groups")),
        ("dev", poetry_requirements(table(tool, "poetry", "dev-dependencies"))),
        ("dev", poetry_requirements(table(project.toml("Pipfile"), "dev-packages"))),
        ("dev", strings(table(tool, "uv").get("dev-dependencies"))),
        ("dev", strings(table(tool, "rye").get("dev-dependencies"))),
        *((name, strings(lines)) for name, lines in table(tool, "pdm", "dev-dependencies").items()),
        *(
            (name, poetry_requirements(table(group, "dependencies")))
            for name, group in table(tool, "poetry", "group").items()
        ),
    ]
    for name, lines in groups:
        yield RequirementList("group", name, f"group {name}", lines)


class _Include(NamedTuple):
    name: str


def _with_includes(name: str, items_of: Callable[[str], list[str | _Include]]) -> list[str]:
    """The lines of a list, with those of the lists that it includes. Each list is read once."""
    lines, seen = [], set[str]()
    pending: list[str | _Include] = [_Include(name)]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            lines.append(item)
        elif item.name not in seen:
            seen.add(item.name)
            pending += reversed(items_of(item.name))
    return lines


def _dependency_groups(groups: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    lists: dict[str, Any] = {
        canonicalize_name(name): items for name, items in groups.items() if isinstance(items, list)
    }

    def items_of(name: str) -> list[str | _Include]:
        return [
            item if isinstance(item, str) else _Include(str(table(item).get("include-group")))
            for item in lists.get(canonicalize_name(name), [])
        ]

    return ((name, _with_includes(name, items_of)) for name in groups)


def _setuptools(project: PythonProject) -> Iterator[RequirementList]:
    config = project.ini("setup.cfg")
    from_config = {**table(config, "options"), "extras_require": table(config, "options.extras_require")}
    for file, options in (("setup.cfg", from_config), ("setup.py", project.setup_arguments)):
        yield RequirementList("runtime", "", file, strings(options.get("install_requires")))
        yield RequirementList("group", "test", f"tests_require of {file}", strings(options.get("tests_require")))
        for name, lines in table(options, "extras_require").items():
            yield RequirementList("extra", str(name), f"extra {name}", strings(lines))


def _files(project: PythonProject) -> Iterator[RequirementList]:
    for path in project.files:
        # A .txt compiled from a .in pins for one interpreter. It serves as a lock file instead.
        compiled = path.endswith(".txt") and f"{path[:-4]}.in" in project.files
        folder = posixpath.dirname(path)
        in_place = not folder or "requirements" in folder or re.fullmatch(r"tests?|testing|\.?ci", folder)
        if _REQUIREMENTS_FILE.fullmatch(path) and in_place and not compiled and is_utf8_path(path):
            words = re.split(r"[^a-z0-9]+", posixpath.splitext(path)[0].lower())
            name = "-".join(word for word in words if word and word not in ("requirements", "reqs"))
            yield RequirementList("file", name, project.folder + path, read_requirements(project, path))


def read_requirements(project: PythonProject, path: str) -> list[str]:
    def items_of(file: str) -> list[str | _Include]:
        lines = re.sub(r"\\\r?\n", " ", project.text(file)).splitlines()
        return [item for line in lines for item in _parse_line(project, line, posixpath.dirname(file))]

    return _with_includes(path, items_of)


def _parse_line(project: PythonProject, line: str, folder: str) -> Sequence[str | _Include]:
    """Return the requirements of one line. Options are dropped, so that a repository cannot choose the index."""
    line = re.sub(r"(^|\s)#.*|\s--(hash|config-settings)\b.*", "", line).strip()
    include = _INCLUDE.fullmatch(line)
    if include:
        return [_Include(posixpath.normpath(posixpath.join(folder, include[1])))]
    local = _PATH.fullmatch(line)
    if local and (line[0] in "-." or "/" in line):
        return _local_requirement(project, local[1], local[2] or "", folder)
    return [line] if line and line[0] not in "-." else []


def _local_requirement(project: PythonProject, path: str, extras: str, folder: str = "") -> list[str]:
    """pip reads a path from the folder in which it runs. That may be the package's, the top or the file's own."""
    name_in = {place: name for name, place in project.top.folder_of_package.items()} | {project.folder: SELF}
    places = (
        posixpath.normpath(posixpath.join(start, path)) for start in (project.folder, "", project.folder + folder)
    )
    names = (name_in.get("" if place == "." else f"{place}/") for place in places)
    return [name + extras for name in names if name][:1]


def locked_versions(project: PythonProject) -> dict[str, list[str]]:
    """The versions that the repository's lock files hold, by package."""
    found: dict[str, list[str]] = {}
    for file in ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"):
        packages = project.toml(file).get("packages" if file == "pylock.toml" else "package")
        for package in map(table, packages if isinstance(packages, list) else []):
            source = table(package, "source")
            is_local = source.keys() & {"editable", "directory", "virtual", "path"} or source.get("type") == "directory"
            if "name" in package and "version" in package and not is_local:
                found.setdefault(str(package["name"]), []).append(str(package["version"]))
        if found:
            return found
    compiled = [path for path in project.files if path.endswith(".txt") and f"{path[:-4]}.in" in project.files]
    text = "\n".join(project.text(path) for path in compiled if _REQUIREMENTS_FILE.fullmatch(path))
    pairs = re.findall(r"^([\w.-]+)(?:\[.*?\])?==([\w.!+-]+)", text, re.MULTILINE)
    pairs += re.findall(r'"([\w.-]+)": \{[^{}]*?"version": "==([\w.!+-]+)"', project.text("Pipfile.lock"))
    for name, version in pairs:
        found.setdefault(name, []).append(version)
    return found


def poetry_specifier(constraint: str) -> str:
    """Convert a Poetry or Pipenv constraint to a PEP 440 specifier. Of alternatives (`||`), the last is taken."""
    parts = []
    for operator, version, release in _POETRY_CONSTRAINT.findall(constraint.split("|")[-1]):
        if operator in ("^", "~"):
            numbers = [int(number) for number in release.split(".")]
            first_nonzero = next((i for i, number in enumerate(numbers) if number), len(numbers) - 1)
            bumped = first_nonzero if operator == "^" else min(1, len(numbers) - 1)
            ceiling = ".".join(map(str, [*numbers[:bumped], numbers[bumped] + 1]))
            parts += [f">={version.removesuffix('.*')}", f"<{ceiling}"]
        else:
            parts.append(f"{'==' if operator in ('', '=') else operator}{version}")
    return ",".join(parts)


def poetry_requirements(dependencies: dict[str, Any]) -> list[str]:
    """Convert a table of Poetry or Pipenv dependencies to standard requirement lines."""
    lines = []
    for name, value in dependencies.items():
        for choice in value if isinstance(value, list) else [value]:
            details = choice if isinstance(choice, dict) else {"version": choice}
            if name.lower() == "python" or details.get("optional") or "path" in details:
                continue
            extras = f"[{','.join(strings(details['extras']))}]" if details.get("extras") else ""
            line = name + extras + poetry_specifier(str(details.get("version", "")))
            markers = [details.get("markers"), _python_marker(str(details.get("python", "")))]
            condition = " and ".join(f"({marker})" for marker in markers if marker)
            lines.append(f"{line}; {condition}" if condition else line)
    return lines


def _python_marker(constraint: str) -> str:
    alternatives = []
    for choice in constraint.split("||"):
        comparisons = []
        for operator, version, _ in _POETRY_CONSTRAINT.findall(poetry_specifier(choice)):
            variable = "python_full_version" if version.count(".") > 1 else "python_version"
            comparisons.append(f"{variable} {operator} '{version}'")
        alternatives.append(" and ".join(comparisons))
    return " or ".join(filter(None, alternatives))
