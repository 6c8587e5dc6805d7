"""The records that say how tasks stay in a series of releases, and why they leave it."""

from typing import Literal

from freshbench.model.audit import Audit
from freshbench.model.record import Instant, Record, Value, omitted_if_empty
from freshbench.model.task import T

SetName = Literal["anchor", "frontier"]
SETS: tuple[SetName, ...] = ("anchor", "frontier")
RetirementReason = Literal["aged_out", "saturated", "broken", "leaked"]


class ReleasePolicy(Value):
    """How the sets of a release are chosen."""

    anchor_size: int = 100
    frontier_months: int = 12
    frontier_cap: int = 100
    holdout_share: float = 0


class PendingRetirement(Record):
    """The reason to leave a published task out of the next release."""

    id: str
    reason: RetirementReason
    detail: str
    is_open: bool = False
    """Whether a maintainer's decision can bring the task back."""


class Retirement(Value):
    """A manifest's entry for a task that has left one or both sets."""

    id: str
    repo: str
    fix_commit: str
    """For a series, its range: BASE..FIX."""
    combines: tuple[str, ...] = omitted_if_empty(())
    """For a series, the fix commits of its changes."""
    sets: tuple[SetName, ...]
    """The sets that the task left. A task that ages out of the frontier may stay in the anchor."""
    reason: RetirementReason
    detail: str
    release: str
    """The first release in which those sets lack the task."""
    is_open: bool = omitted_if_empty(False)
    """Whether the task may join the frontier again once it is accepted."""


class DateCorrection(Value):
    """Earlier dates for a published task, which were found after its record was frozen."""

    first_public_at: Instant
    solution_public_at: Instant
    detail: str

    def apply(self, task: T) -> T:
        dates = {
            "first_public_at": min(self.first_public_at, task.change.first_public_at),
            "solution_public_at": min(self.solution_public_at, task.change.solution_public_at),
        }
        return task.updated(change=task.change.model_copy(update=dates))


class Revalidation(Value):
    """The outcome of running a finished task's tests again."""

    result: Literal["passed", "failed", "inconclusive"]
    detail: str = ""


class Recheck(Value):
    """The result of repeating a published task's validation and audit."""

    id: str
    validation: Revalidation
    audit: Audit
    content: str = ""
    """The content digest of the task that was checked."""

    @property
    def retirement(self) -> PendingRetirement | None:
        if self.audit.findings:
            leak = self.audit.findings[0]
            detail = f"The audit finds {leak.kind}: {leak.location}."
            return PendingRetirement(id=self.id, reason="leaked", detail=detail)
        if self.validation.result == "failed":
            return PendingRetirement(id=self.id, reason="broken", detail=self.validation.detail)
        return None
