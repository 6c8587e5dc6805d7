"""Lock requirements as of a date, and relax them step by step when they cannot all be met."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from freshbench.ecosystems.python.chosen_requirements import ChosenRequirements, name_of
from freshbench.ecosystems.python.uv import Uv, UvRefusal
from freshbench.model.errors import Rejection
from freshbench.model.record import Value
from freshbench.model.status import Reason

HEAVY_MB = 100
"""An optional requirement is left out if it brings a larger wheel that nothing else needs."""
OPTIONAL_MB = 200
"""The same goes for the largest wheels, if those that nothing else needs have more in all."""
_PYTORCH = re.compile(r"^(torch(?:vision|audio)?)==([\d.]+)", re.MULTILINE)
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
    uv: Uv,
    wanted: ChosenRequirements,
    pins: Mapping[str, str],
    excluded: Collection[str],
    as_of: datetime,
    build_wheel: BuildWheel,
) -> PackageLock:
    """After each failure, drop the pins that uv names, or else build a missing wheel, or drop an optional package."""
    request = _Request(list(wanted.required), list(wanted.optional), dict(pins))

    def lock(versions: Mapping[str, str]) -> str:
        return uv.lock(request.lines, [name + bounds for name, bounds in versions.items()], excluded, as_of)

    while True:
        try:
            text = lock(request.pins)
            if request.drop_heavy(_heavy_lines(uv, text, request.required, request.optional, excluded)):
                continue
            cpu = {name: f"=={version}+cpu" for name, version in _PYTORCH.findall(text)}
            if cpu and re.search("(?m)^nvidia-", text):
                text = lock(request.pins | cpu)
            return PackageLock(text=text, notes=tuple(request.notes))
        except UvRefusal as refusal:
            if not request.relax(str(refusal), build_wheel):
                detail = f"The requirements cannot be met for Python {uv.python} as of {as_of:%Y-%m-%d}."
                advice = "A recipe can set `python` and `packages`."
                raise Rejection(Reason.ENVIRONMENT, f"{detail} {advice}", str(refusal)) from None


@dataclass
class _Request:
    """What is still asked of uv. Each method that changes it returns whether it did."""

    required: list[str]
    optional: list[str]
    pins: dict[str, str]
    notes: list[str] = field(default_factory=list)
    sdists_tried: set[str] = field(default_factory=set)

    @property
    def lines(self) -> list[str]:
        return [*self.required, *self.optional]

    def drop_heavy(self, heavy: Sequence[str]) -> bool:
        self.optional = [line for line in self.optional if line not in heavy]
        self.notes += [f"Left out {line}: it brings too large a download." for line in heavy]
        return bool(heavy)

    def relax(self, message: str, build_wheel: BuildWheel) -> bool:
        named = {canonicalize_name(word.strip(".-")) for word in re.findall(r"[\w.-]+", message)}
        wheelless = re.findall(r"Wheels are required for `([\w.-]+)`", message)
        return (
            self._loosen(wheelless)
            or self._loosen(named)
            or self._build_wheels(wheelless, message, build_wheel)
            or self._take_releases(named)
            or self._drop_optional(named, wheelless)
        )

    def _loosen(self, names: Collection[str]) -> bool:
        loosened = sorted(name for name in self.pins if name in names)
        if loosened:
            self.pins = {name: versions for name, versions in self.pins.items() if name not in names}
            self.notes.append(f"The lock file's version of {', '.join(loosened)} could not be used.")
        return bool(loosened)

    def _build_wheels(self, names: Sequence[str], message: str, build_wheel: BuildWheel) -> bool:
        untried = [name for name in names if name not in self.sdists_tried]
        self.sdists_tried.update(untried)
        built = [build_wheel(name, _required_versions(name, self.lines, message)) for name in untried]
        self.notes += filter(None, built)
        return any(built)

    def _take_releases(self, names: Collection[str]) -> bool:
        unreleased = sorted({line for line in self.lines if name_of(line) in names and _is_development_version(line)})
        for lines in (self.required, self.optional):
            lines[:] = [re.sub(r"[<>=!~].*", "", line) if line in unreleased else line for line in lines]
        self.notes += [f"The index does not have {line}, so its latest release is used." for line in unreleased]
        return bool(unreleased)

    def _drop_optional(self, names: Collection[str], wheelless: Collection[str]) -> bool:
        """Packages with no wheel are dropped first, and the project's choice of a pytest version last."""
        blamed = [line for line in self.optional if name_of(line) in names]
        if blamed:
            dropped = min(blamed, key=lambda line: (name_of(line) not in wheelless, name_of(line) == "pytest"))
            self.optional.remove(dropped)
            self.notes.append(f"Left out {dropped}: it cannot be installed with the rest.")
        return bool(blamed)


def _is_development_version(line: str) -> bool:
    """Projects that are developed together often require each other's main branch in this way."""
    return any(
        ".dev" in bound.version and bound.operator in ("==", ">=", "~=") for bound in Requirement(line).specifier
    )


def _heavy_lines(
    uv: Uv, lock: str, required: Sequence[str], optional: Sequence[str], excluded: Collection[str]
) -> list[str]:
    sizes = uv.download_sizes(lock) if optional else {}
    if sum(sizes.values()) <= HEAVY_MB * 2**20:
        return []
    needed = uv.dependents(required, lock, excluded)
    smallest_first = sorted(sizes.keys() - needed.keys(), key=lambda name: (sizes[name], name))
    totals = accumulate(sizes[name] for name in smallest_first)
    pending = [
        name
        for name, total in zip(smallest_first, totals, strict=True)
        if sizes[name] > HEAVY_MB * 2**20 or total > OPTIONAL_MB * 2**20
    ]
    dependents = uv.dependents([*required, *optional], lock, excluded)
    blamed: set[str] = set()
    while pending:
        name = pending.pop()
        blamed.add(name)
        pending += [other for other in dependents.get(name, ()) if other not in blamed and other not in needed]
        # A package that is needed anyway brings the heavy one only through an extra that an optional line names.
        blamed.update(name_of(line) for line in optional if "[" in line and name_of(line) in dependents.get(name, ()))
    return [line for line in optional if name_of(line) in blamed]


def _required_versions(name: str, lines: Sequence[str], message: str) -> SpecifierSet:
    """Combine our bounds on a package with the bounds of the dependency that uv's message names."""
    indirect = re.findall(rf"depends? on ({re.escape(name)}[<>=!~][\w.*,<>=!~]*[\d*])", message)[:1]
    versions = SpecifierSet()
    for line in (*lines, *indirect):
        if name_of(line) == name:
            versions &= Requirement(line).specifier
    return versions
