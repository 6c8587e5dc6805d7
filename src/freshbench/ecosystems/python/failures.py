"""Read from the output of a failed build or test run what the environment lacks."""

import re
from typing import Literal, NamedTuple

from freshbench.ecosystems.python.known_names import (
    PLUGIN_OF_FIXTURE,
    PLUGIN_OF_SETTING,
    package_of_module,
)
from freshbench.ecosystems.python.system_packages import PORTS, has_headers, of_library, providing
from freshbench.model.config import PACKAGE_NAME, Recipe

Kind = Literal[
    "module",
    "plugin",
    "fixture",
    "program",
    "library",
    "header",
    "variable",
    "settings",
    "service",
    "role",
    "database",
    "package",
    "dependency",
]
MAX_LINE_CHARACTERS = 500
_SERVICE_OF_PORT = {port: service for service, port in PORTS.items()}
# The groups of a pattern, joined by dots, are the name of what is missing.
_PATTERNS: tuple[tuple[Kind, str], ...] = (
    ("module", r"(?:No module named|could not import) '([A-Za-z_][\w.]*)'"),
    ("module", r"cannot import name '(\w+)' from '([\w.]+)' \(unknown location\)"),
    ("package", rf"(?:No package metadata was found for|PackageNotFoundError:(?! No package)) '?({PACKAGE_NAME})"),
    ("package", rf"pip install (?:-U |--upgrade )?[\\'\"`]*({PACKAGE_NAME}(?:\[{PACKAGE_NAME}\])?)"),
    ("package", rf"Missing (?:required plugins:|optional dependency) ['`]?({PACKAGE_NAME})"),
    ("package", rf"Wheels are required for `({PACKAGE_NAME})"),
    ("package", rf"Because ({PACKAGE_NAME}) was not found in the package registry"),
    ("plugin", r"unrecognized arguments: --?([\w-]+)"),
    ("plugin", r"Unknown config option: (\w+)"),
    ("plugin", r"'(\w+)' not found in `markers` configuration"),
    ("plugin", r"Unknown pytest\.mark\.(\w+)"),
    ("plugin", r"(async) def functions? (?:are not natively supported|and no async plugin)"),
    ("fixture", r"fixture '(\w+)' not found"),
    ("library", r"\b(lib\w+)[\w.+-]*\.so[\d.]*: cannot open shared object file"),
    ("library", r"(?:failed to find|Could not find|could not load) (lib\w+)"),
    # CMake, Meson, pkg-config and the linker, in that order.
    ("library", r"Could NOT find (\w+)"),
    ("library", r'ERROR: Dependency "(\w[\w-]*)" not found'),
    ("library", r"(?:No package|Package) '(\w[\w-]*)'.* (?:not )?found"),
    ("library", r"cannot find -l(\w+)"),
    ("header", r"fatal error: ([\w./+-]+\.h(?:pp)?): No such file"),
    ("program", r"No such file or directory: '([A-Za-z][\w+-]*)'"),
    ("program", r"(?:^|: )([A-Za-z][\w+-]*): (?:command )?not found"),
    ("program", r"\b([A-Za-z][\w+-]*) executable not found"),
    ("settings", r"(settings) are not configured"),
    ("variable", r"KeyError: '([A-Z][A-Z0-9]*_[A-Z0-9_]+)'"),
    ("variable", r"\b([A-Z][A-Z0-9]*_[A-Z0-9_]+)['\"`]? env(?:ironment)? var"),
    ("role", r'FATAL: +role "(\w+)" does not exist'),
    ("database", r'FATAL: +database "(\w+)" does not exist'),
    ("service", r"(?i)(?=.*(?:refused|call failed|No such file|Cannot assign)).*\b(5432|6379)\b"),
)
_FRAME = re.compile(r"""(?:File ")?\S*?(?:/site-packages/(\w+)\S*)?\.py(?:", line |:)\d+""")
_COMPILED = [(kind, re.compile(pattern, re.ASCII)) for kind, pattern in _PATTERNS]


class Failure(NamedTuple):
    kind: Kind
    name: str
    line: str
    """The line of output that tells of it."""

    @property
    def cause(self) -> str:
        if self.kind == "settings":
            return "Django's settings are not configured"
        if self.kind == "service":
            return f"no {self.name} server is running"
        if self.kind == "dependency":
            return f"the dependency {self.name} fails to import"
        if self.kind == "plugin":
            return f"the pytest plugin for {self.name} is missing"
        return f"the {self.kind} {self.name} is missing"

    @property
    def trusted_remedy(self) -> Recipe | None:
        """What mends it according to our own tables."""
        if self.kind == "service":
            return Recipe.model_validate({"services": self.name})
        if self.kind in ("role", "database"):
            return Recipe(env={"POSTGRES_USER" if self.kind == "role" else "POSTGRES_DB": self.name})
        if self.kind in ("program", "library", "header"):
            tool = of_library(self.name) if self.kind == "library" else providing(self.name)
            return Recipe(tools=(tool,)) if tool else None
        line = {
            "module": package_of_module(self.name),
            "fixture": PLUGIN_OF_FIXTURE.get(self.name),
            "plugin": plugin_of(self.name),
        }.get(self.kind)
        return Recipe(packages=(line,)) if line else None

    @property
    def remedy(self) -> Recipe | None:
        """A suggestion for a person, who must check a name that is only guessed."""
        guess = self.name.partition(".")[0].strip("_")
        if self.trusted_remedy or not re.fullmatch(PACKAGE_NAME, guess):
            return self.trusted_remedy
        if self.kind in ("module", "package"):
            return Recipe(packages=(guess if self.kind == "module" else self.name,))
        if self.kind in ("program", "library"):
            return Recipe(tools=(guess,))
        if self.kind in ("variable", "settings"):
            return Recipe(env={self.name if self.kind == "variable" else "DJANGO_SETTINGS_MODULE": "..."})
        return None


def plugin_of(setting: str) -> str | None:
    return next((plugin for names, plugin in PLUGIN_OF_SETTING.items() if re.fullmatch(names, setting, re.I)), None)


def read_failures(text: str) -> list[Failure]:
    """Each missing thing once, in the order of the text."""
    found: dict[tuple[Kind, str], Failure] = {}
    for line in dict.fromkeys(line.strip()[:MAX_LINE_CHARACTERS] for line in text.splitlines()):
        for kind, pattern in _COMPILED:
            match = pattern.match(line) if kind == "service" else pattern.search(line)
            if match:
                name = ".".join(reversed(match.groups()))
                name = {**_SERVICE_OF_PORT, "async": "asyncio"}.get(name, name)
                found.setdefault((kind, name), Failure(kind, name, line))
        for name in _libraries_in_prose(line):
            found.setdefault(("library", name), Failure("library", name, line))
    return [*found.values(), *_broken_dependencies(text)]


def _libraries_in_prose(line: str) -> list[str]:
    """Each setup.py has its own words for a missing library, so only the libraries of our table count."""
    tells_of_files = re.search(r"(?i)\b(dev(el(opment)?)?|headers?|librar(y|ies))\b", line)
    tells_of_a_lack = re.search(r"(?i)\b(install(ed)?|missing|required|needed|(not|unable to) (be )?f(ou|i)nd)\b", line)
    words = re.findall(r"(?<![\w/.-])\w+(?![\w/])", line, re.ASCII) if tells_of_files and tells_of_a_lack else []
    return [word for word in words if has_headers(word)]


def _broken_dependencies(text: str) -> list[Failure]:
    """The installed packages whose own code asks for a name that another package no longer has."""
    found, package = {}, None
    for line in (line.strip()[:MAX_LINE_CHARACTERS] for line in text.splitlines()):
        frame = _FRAME.match(line)
        if frame:
            package = frame[1]
        elif package and re.match(r"(E +)?(ImportError: cannot import name|AttributeError: module )", line):
            found[package] = Failure("dependency", package, line)
    return list(found.values())
