"""The part of an ecosystem that speed-up tasks need: other inputs for a recorded call, and the known shortcuts."""

from collections.abc import Hashable, Iterator
from random import Random
from typing import TYPE_CHECKING, NamedTuple, Protocol

from freshbench.ecosystems.variants import Reference
from freshbench.model.speedup import Speedup

if TYPE_CHECKING:
    from freshbench.ecosystems.runners import Cheat

AT_IMPORT = "work at import time"
"""The cheat that fills a cache with the public calls."""
STUBS = "stubs"
"""The cheat that does no work."""


class CallVariant(NamedTuple):
    text: str
    main_input: Hashable


class Shortening(NamedTuple):
    """It keeps both ends of a text, because a hard input often opens many times and then closes as often."""

    length: int
    filler: Hashable = None
    """Another input, which goes between the two if it has their type."""


class CallTemplate(Protocol):
    @property
    def main_input(self) -> Hashable:
        """Its longest literal. A variant always changes that, so no table of known inputs covers the variant."""

    def variant(self, random: Random, shortening: Shortening | None = None) -> CallVariant | None:
        """None if this draw leaves the main input as it is."""


class WorkloadSupport(Protocol):
    def template(self, call: str) -> CallTemplate: ...

    def cheats(self, reference: Reference, speedup: Speedup) -> Iterator["Cheat"]: ...
