"""Choose among equally plain test runs. New tests often skip without the newest release of a dependency."""

import math
import re
from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from freshbench.ecosystems.python.chosen_requirements import applicable, marker_values
from freshbench.ecosystems.python.ci.files import Files
from freshbench.ecosystems.python.ci.trace import Need, Trace

_Ceiling = tuple[float, ...]


def best_of(files: Files, ranked: Sequence[tuple[tuple[int, ...], Trace]]) -> int:
    """The index of the first trace that ranks lowest, unless an equal one allows newer versions of its packages."""
    lowest = min(rank for rank, _ in ranked)
    best, *others = (index for index, (rank, _) in enumerate(ranked) if rank == lowest)
    for index in others:
        if ranked[index][1].runs and _is_newer(files, ranked[index][1], ranked[best][1]):
            best = index
    return best


def _is_newer(files: Files, trace: Trace, other: Trace) -> bool:
    """Only runs whose names differ in nothing but numbers are compared. Others differ in more than versions."""
    if re.sub(r"[\d.]", "", str(trace.names)) != re.sub(r"[\d.]", "", str(other.names)):
        return False
    ours, theirs = _ceilings(files, trace), _ceilings(files, other)
    return sum((ours[name] > theirs[name]) - (ours[name] < theirs[name]) for name in ours.keys() & theirs.keys()) > 0


def _ceilings(files: Files, trace: Trace) -> dict[str, _Ceiling]:
    found: dict[str, _Ceiling] = {}
    for requirement in applicable(_lines(files, trace), marker_values(f"{files.python}.0")):
        name, ceiling = canonicalize_name(requirement.name), _ceiling(requirement)
        found[name] = min(ceiling, found.get(name, ceiling))
    return found


def _lines(files: Files, trace: Trace) -> Iterator[str]:
    for _, key, value in (event for event in trace.events if isinstance(event, Need)):
        if key == "optional_packages":
            yield value
        elif key == "requirement_files":
            yield from files.requirements(value)
        elif key in ("groups", "extras"):
            lists = (group for group in files.declared() if (f"{group.kind}s", group.name) == (key, value))
            yield from (line for group in lists for line in group.lines)


def _ceiling(requirement: Requirement) -> _Ceiling:
    """It sorts as the newest version that is allowed. A request for a pre-release sorts below all others."""
    if any(bound.prereleases and bound.operator != "<" for bound in requirement.specifier):
        return ()
    ceilings: list[_Ceiling] = [(math.inf,)]
    for bound in requirement.specifier:
        if bound.operator in ("<", "<=", "==", "~="):
            ceilings.append((*map(float, re.findall(r"\d+", bound.version)), bound.operator != "<"))
    return min(ceilings)
