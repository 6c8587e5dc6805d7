"""The workload of a speed-up task, and what it measured."""

from typing import NamedTuple

from freshbench.model.record import Value


class EntryPoint(NamedTuple):
    """A public function, method or class of the project."""

    name: str
    """Such as `parse`, `Version.__lt__` or `Version`."""
    path: str
    """The file that defines it at base. Empty if Python generates it."""


class RecordedCall(Value):
    """A call that a test or a benchmark made, as an expression of literals and public names."""

    text: str
    name: str
    path: str
    reach: int
    """2 if it ran a changed function, 1 if it ran other code of a changed file, and otherwise 0."""
    imports: tuple[str, ...]

    @property
    def entry_point(self) -> EntryPoint:
        return EntryPoint(self.name, self.path)


class Workload(Value):
    """Calls that are evaluated once each, in order, in one process."""

    imports: tuple[str, ...]
    calls: tuple[str, ...]


class Timing(Value):
    """The CPU time of the base divided by that of the reference, over pairs of runs."""

    pairs: int
    median: float
    low: float
    high: float
    """With `low`, an interval that holds the true median with a probability of at least 95%."""


class Speedup(Value):
    entry_points: tuple[EntryPoint, ...]
    modules: dict[str, str]
    """The file of each module of the project that the calls name, and of each top-level one."""
    public: Workload
    """The calls that the problem statement shows."""
    counted: Workload
    """The held-out calls whose instructions are counted."""
    checks: Workload
    """Further held-out calls, of which only the results count."""
    base_instructions: int
    reference_instructions: int
    """Both are from the build. Each grading counts them again."""
    noise: float
    """How much the reference's gain moved under another hash seed, as a share of that gain."""
    timing: Timing
    share: float
    """The share of the reference's gain that a submission must reach."""

    @property
    def saved(self) -> float:
        """The share of the base's instructions that the reference saves."""
        return 1 - self.reference_instructions / self.base_instructions
