"""Every list of requirements that a repository declares, wherever it keeps them."""

import ast
import posixpath
import re
from collections import ChainMap
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from freshbench.seal import poetry
from freshbench.seal.project import Project, strings, table

_REQUIREMENTS_FILE = re.compile(
    r"(?:[^/]+/)?[^/]*req(?:uirement)?s[^/]*\.(?:txt|in|pip)|(?:[^/]+/)?requirements[^/]*/[^/]+\.(?:txt|in)"
)
_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(\S+)")
_LOCAL = re.compile(r"(?:-e|--editable)?[ =]*\./?\[([^\]]*)\]")
# pytest stops at an option that no plugin knows, and projects often install these only in CI.
_PLUGINS = {
    "cov": r"--(no-)?cov\b",
    "xdist": r"-n(\s|\d|auto)|--numprocesses|--dist\b",
    "asyncio": r"(--)?asyncio[_-]",
    "timeout": r"(--)?timeout\b",
    "benchmark": r"--benchmark-",
    "django": r"django_settings_module|--ds\b|--reuse-db",
    "randomly": r"--randomly-",
    "rerunfailures": r"--reruns\b",
    "socket": r"--disable-socket|--allow-hosts",
    "env": r"env(\s|$)",
}
SELF = "this-project"
"""Stands for the project in `.[extra]`."""


class Listing(NamedTuple):
    kind: Literal["runtime", "extra", "group", "file", "runner", "plugins"]
    """`runner` is what tox or hatch installs to run the tests; `plugins` is what pytest's settings use."""
    name: str
    source: str
    lines: list[str]


def listings(project: Project) -> list[Listing]:
    found = [*_pyproject(project), *_setuptools(project), *_tox(project), *_files(project), _plugins(project)]
    return [listing for listing in found if listing.lines]


def _plugins(project: Project) -> Listing:
    beside_tests = (table(project.ini(f"{folder}/pytest.ini"), "pytest") for folder in project.layout.test_dirs)
    settings = ChainMap(*beside_tests, project.pytest_settings)
    used = " ".join([*settings, *strings(settings.get("addopts"))])
    found = [f"pytest-{name}" for name, sign in _PLUGINS.items() if re.search(rf"(?<!\S)(?:{sign})", used, re.I)]
    return Listing(
        "plugins", "", "pytest's settings", [*found, *" ".join(strings(settings.get("required_plugins"))).split()]
    )


def _pyproject(project: Project) -> Iterator[Listing]:
    data = project.pyproject
    tool = table(data, "tool")
    yield Listing("runtime", "", "pyproject.toml", strings(table(data, "project").get("dependencies")))
    yield Listing("runtime", "", "pyproject.toml", poetry.requirements(table(tool, "poetry", "dependencies")))
    yield Listing("runtime", "", "Pipfile", poetry.requirements(table(project.toml("Pipfile"), "packages")))
    for name, lines in table(data, "project", "optional-dependencies").items():
        yield Listing("extra", name, f"extra {name}", strings(lines))
    groups = {name: _group(project, name) for name in table(data, "dependency-groups")}
    others = [
        ("dev", poetry.requirements(table(tool, "poetry", "dev-dependencies"))),
        ("dev", poetry.requirements(table(project.toml("Pipfile"), "dev-packages"))),
        ("dev", strings(table(tool, "uv").get("dev-dependencies"))),
        ("dev", strings(table(tool, "rye").get("dev-dependencies"))),
        *((name, strings(lines)) for name, lines in table(tool, "pdm", "dev-dependencies").items()),
        *(
            (name, poetry.requirements(table(group, "dependencies")))
            for name, group in table(tool, "poetry", "group").items()
        ),
    ]
    for name, lines in (*groups.items(), *others):
        yield Listing("group", name, f"group {name}", lines)
    for name, env in table(tool, "hatch", "envs").items():
        lines = [*strings(table(env).get("dependencies")), *strings(table(env).get("extra-dependencies"))]
        lines += [f"{SELF}[{extra}]" for extra in strings(table(env).get("features"))]
        yield Listing("group", {"default": "dev", "hatch-test": "test"}.get(name, name), f"hatch {name}", lines)


def _group(project: Project, name: str, seen: frozenset[str] = frozenset()) -> list[str]:
    items = table(project.pyproject, "dependency-groups").get(name)
    if name in seen or not isinstance(items, list):
        return []
    included = (str(table(item).get("include-group")) for item in items)
    return [*strings(items), *(line for other in included for line in _group(project, other, seen | {name}))]


def setup_arguments(project: Project) -> dict[str, Any]:
    """The arguments of setup() that are literals, or names of literals. The file is never run."""
    try:
        tree = ast.parse(project.text("setup.py"))
    except (SyntaxError, ValueError, RecursionError):
        return {}
    names = {
        target.id: node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    arguments = {}
    for keyword in (k for call in calls if ast.unparse(call.func).endswith("setup") for k in call.keywords):
        value = names.get(keyword.value.id, keyword.value) if isinstance(keyword.value, ast.Name) else keyword.value
        try:
            arguments[str(keyword.arg)] = ast.literal_eval(value)
        except (ValueError, TypeError):
            continue
    return arguments


def _setuptools(project: Project) -> Iterator[Listing]:
    config = project.ini("setup.cfg")
    from_config = {**table(config, "options"), "extras_require": table(config, "options.extras_require")}
    for file, options in (("setup.cfg", from_config), ("setup.py", setup_arguments(project))):
        yield Listing("runtime", "", file, strings(options.get("install_requires")))
        yield Listing("group", "test", f"tests_require of {file}", strings(options.get("tests_require")))
        for name, lines in table(options, "extras_require").items():
            yield Listing("extra", str(name), f"extra {name}", strings(lines))


def _tox(project: Project) -> Iterator[Listing]:
    ini = project.ini("tox.ini") or project.ini("setup.cfg")
    bases = [
        table(ini, "testenv"),
        table(project.toml("tox.toml"), "env_run_base"),
        table(project.pyproject, "tool", "tox", "env_run_base"),
    ]
    for base in bases:
        lines = [line for dep in _for_tests(base.get("deps"), ini) for line in _line(project, dep, "")]
        for key in ("extras", "dependency_groups"):
            names = [name.strip() for line in _for_tests(base.get(key), ini) for name in line.split(",")]
            for name in filter(None, names):
                lines += [f"{SELF}[{name}]"] if key == "extras" else _group(project, name)
        yield Listing("runner", "tox", "tox", lines)


def _for_tests(value: Any, ini: dict[str, dict[str, str]]) -> Iterator[str]:
    """Of tox's conditional lines, those meant for a plain test run."""
    for line in strings(value):
        if reference := re.fullmatch(r"\{\[([^\]]+)\](\w+)\}", line):
            yield from _for_tests(ini.get(reference[1], {}).get(reference[2]), {})
            continue
        condition = re.match(r"([\w!,.{}-]+):\s+(.*)", line)
        if condition is None:
            yield line
        elif any(re.fullmatch(r"tests?|py|latest|![\w.]+", factor) for factor in condition[1].split(",")):
            yield condition[2]


def _files(project: Project) -> Iterator[Listing]:
    for path in project.files:
        # A .txt compiled from a .in pins for one interpreter. It serves as a lock file instead.
        compiled = path.endswith(".txt") and f"{path[:-4]}.in" in project.files
        folder = posixpath.dirname(path)
        in_place = not folder or "requirements" in folder or re.fullmatch(r"tests?|testing|\.?ci", folder)
        if _REQUIREMENTS_FILE.fullmatch(path) and in_place and not compiled:
            words = re.split(r"[^a-z0-9]+", posixpath.splitext(path)[0].lower())
            name = "-".join(word for word in words if word and word not in ("requirements", "reqs"))
            yield Listing("file", name, path, read_requirements(project, path))


def read_requirements(project: Project, path: str, seen: frozenset[str] = frozenset()) -> list[str]:
    if path in seen:
        return []
    lines = re.sub(r"\\\r?\n", " ", project.text(path)).splitlines()
    return [found for line in lines for found in _line(project, line, posixpath.dirname(path), seen | {path})]


def _line(project: Project, line: str, folder: str, seen: frozenset[str] = frozenset()) -> list[str]:
    """Options are dropped: a repository does not get to say where packages come from."""
    line = re.sub(r"(^|\s)#.*|\s--(hash|config-settings)\b.*", "", line).strip()
    line = re.sub(r"\{tox_?(inidir|root)\}(/|\{/\})?", "", line)
    if include := _INCLUDE.fullmatch(line):
        return read_requirements(project, posixpath.normpath(posixpath.join(folder, include[1])), seen)
    if local := _LOCAL.fullmatch(line):
        return [f"{SELF}[{local[1]}]"]
    return [line] if line and line[0] not in "-." else []


def pins(project: Project) -> dict[str, list[str]]:
    """The versions that the repository's lock files hold, by package."""
    found: dict[str, list[str]] = {}
    for file, key in (
        ("uv.lock", "package"),
        ("poetry.lock", "package"),
        ("pdm.lock", "package"),
        ("pylock.toml", "packages"),
    ):
        packages = project.toml(file).get(key)
        for package in map(table, packages if isinstance(packages, list) else []):
            if "name" in package and "version" in package:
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
