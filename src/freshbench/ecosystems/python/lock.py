"""Lock requirements as of a date, and relax them step by step when they cannot all be met."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from freshbench.ecosystems.python.chosen_requirements import ChosenRequirements, name_of
from freshbench.ecosystems.python.uv import Uv, UvRefusal
from freshbench.model.errors import Rejection
from freshbench.model.record import Value
from freshbench.model.status import Reason

BuildWheel = Callable[[str, SpecifierSet], str | None]
"""Builds a package from its sdist and returns a note, or returns None if it cannot."""


class PackageLock(Value):
    text: str
    notes: tuple[str, ...] = ()


def constraints_of(pins: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """A lock file for several interpreters can hold several versions of a package. Allow the range they span."""
    found: dict[str, str] = {}
    for name, texts in pins.items():
        try:
            versions = sorted(Version(Version(text).public) for text in texts)
            found[canonicalize_name(name, validate=True)] = f">={versions[0]},<={versions[-1]}"
        except (InvalidVersion, InvalidName):
            continue
    return found


def resolve_lock(
    uv: Uv, wanted: ChosenRequirements, pins: Mapping[str, str], project: str, as_of: datetime, build_wheel: BuildWheel
) -> PackageLock:
    """After each failure, drop the pins that uv names, or else build a missing wheel, or drop an optional package."""
    pinned = dict(pins)
    optional = list(wanted.optional)
    tried: set[str] = set()
    notes: list[str] = []
    while True:
        lines = [*wanted.required, *optional]
        try:
            text = uv.lock(lines, [name + versions for name, versions in pinned.items()], project, as_of)
            return PackageLock(text=text, notes=tuple(notes))
        except UvRefusal as refusal:
            message = str(refusal)
        named = {canonicalize_name(word.strip(".-")) for word in re.findall(r"[\w.-]+", message)}
        wheelless = re.findall(r"Wheels are required for `([\w.-]+)`", message)
        loosened = sorted(pinned.keys() & set(wheelless) or pinned.keys() & named)
        if loosened:
            pinned = {name: versions for name, versions in pinned.items() if name not in loosened}
            notes.append(f"The lock file's version of {', '.join(loosened)} could not be used.")
            continue
        untried = [name for name in wheelless if name not in tried]
        tried.update(untried)
        built = [build_wheel(name, _required_versions(name, lines, message)) for name in untried]
        if any(built):
            notes += filter(None, built)
            continue
        blamed = [line for line in optional if name_of(line) in named]
        if not blamed:
            detail = f"The requirements cannot be met for Python {uv.python} as of {as_of:%Y-%m-%d}."
            raise Rejection(Reason.ENVIRONMENT, f"{detail} A recipe can set `python` and `packages`.", message)
        # Packages with no wheel are dropped first, and the project's choice of a pytest version last.
        dropped = min(blamed, key=lambda line: (name_of(line) not in wheelless, name_of(line) == "pytest"))
        optional.remove(dropped)
        notes.append(f"Left out {dropped}: it cannot be installed with the rest.")


def _required_versions(name: str, lines: Sequence[str], message: str) -> SpecifierSet:
    """Combine our bounds on a package with the bounds of the dependency that uv's message names."""
    indirect = re.findall(rf"depends? on ({re.escape(name)}[<>=!~][\w.*,<>=!~]*[\d*])", message)[:1]
    versions = SpecifierSet()
    for line in (*lines, *indirect):
        if name_of(line) == name:
            versions &= Requirement(line).specifier
    return versions
