"""Chooses the version of Node.js from a project's settings and the date of its base commit."""

import re
from datetime import datetime

from freshbench.ecosystems.base import ChangeSetup
from freshbench.ecosystems.node.project import NodeProject, table

OLDEST = 20
"""The first version whose test runner takes a reporter and is stable."""
_LAST_WITH_ODD_GAP = 26
"""Up to this one, only even versions get long-term support, each in October. Later there is one version a year."""
_CODE_NAMES = {"lts/iron": "20", "lts/jod": "22", "lts/krypton": "24"}
_VERSION = re.compile(r"v?(\d{1,3}(?:\.\d{1,3}){0,2})(?:\.[x*])*", re.ASCII)
_COMPARATOR = re.compile(r"([<>]=?)?[\s=^~v]*(\d{1,3})((?:\.[\dx*]+)*)\S*", re.ASCII)


def node_versions(setup: ChangeSetup) -> list[str]:
    """A pinned version, then those with long-term support that the project allows, from the base's date backwards."""
    if setup.recipe.toolchain:
        return [setup.recipe.toolchain]
    project = NodeProject(setup.fixed, setup.changed_files)
    pins, ranges = [], []
    for folder in dict.fromkeys([*project.changed, project.root, ""]):
        manifest = project.manifest(folder)
        pins += [_first_word(setup.fixed.text(folder + name)) for name in (".nvmrc", ".node-version")]
        pins.append(str(table(manifest, "volta").get("node")))
        runtimes = table(manifest, "devEngines").get("runtime")
        for runtime in map(table, runtimes if isinstance(runtimes, list) else [runtimes]):
            if runtime.get("name") == "node":
                pins.append(str(runtime.get("version")))
                ranges.append(pins[-1])
        ranges.append(str(table(manifest, "engines").get("node")))
    exact = [match[1] for pin in pins if (match := _VERSION.fullmatch(_CODE_NAMES.get(pin, pin)))]
    pinned = [version if _major(version) >= OLDEST else str(OLDEST) for version in exact[:1]]
    current = max(OLDEST, _long_term_version(setup.base.date))
    supported = [major for major in range(OLDEST, current + 5) if major % 2 == 0 or major > _LAST_WITH_ODD_GAP]
    supported.sort(key=lambda major: (major > current, abs(major - current)))
    allowed = [major for major in supported if all(allows(wanted, major) for wanted in ranges)]
    others = dict.fromkeys([*(allowed or [OLDEST]), *supported])
    return [*pinned, *(str(major) for major in others if major not in map(_major, pinned))][:2]


def allows(wanted: str, major: int) -> bool:
    """Whether a range of npm's holds a late release of this major version. Text with no number allows all."""
    choices = (re.sub(r"^\s*(\S+) - ", r">=\1 <=", choice) for choice in wanted[:200].split("||"))
    return any(all(_holds(major, *found) for found in _COMPARATOR.findall(choice)) for choice in choices)


def is_older(version: object, other: object) -> bool:
    """False if either is no version, or if they are equal: a package.json may name the next release."""
    first, second = (re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", str(each)) for each in (version, other))
    return bool(first and second and [*map(int, first.groups())] < [*map(int, second.groups())])


def _holds(major: int, operator: str, number: str, rest: str) -> bool:
    bound = int(number)
    above = major >= bound if rest else major > bound
    return {"": major == bound, ">=": major >= bound, ">": above, "<=": major <= bound, "<": major < bound}[operator]


def _long_term_version(date: datetime) -> int:
    year = date.year - (date.month < 11)
    return min(2 * (year - 2013), max(_LAST_WITH_ODD_GAP, year - 2000))


def _first_word(text: str) -> str:
    return next(iter(re.sub("#.*", "", text).lower().split()), "")


def _major(version: str) -> int:
    return int(version.partition(".")[0])
