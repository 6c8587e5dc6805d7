"""How tasks stay in a series of releases, and how they leave it."""

from typing import Literal

from pydantic import Field

from freshbench.model.audit import Audit
from freshbench.model.record import Instant, Record, Value
from freshbench.model.task import T

SetName = Literal["anchor", "frontier"]
SETS: tuple[SetName, ...] = ("anchor", "frontier")
Cause = Literal["aged_out", "saturated", "broken", "leaked"]


class Policy(Value):
    """How the sets of a release are chosen."""

    anchor_size: int = 100
    frontier_months: int = 12
    frontier_cap: int = 100
    holdout_share: float = 0


class Notice(Record):
    """A cause for a task to leave with the next release."""

    id: str
    reason: Cause
    detail: str
    is_open: bool = False
    """Whether a maintainer's decision can bring it back."""


class Retirement(Value):
    id: str
    repo: str
    fix_commit: str
    sets: tuple[SetName, ...]
    """Those that it left. One that ages out of the frontier may stay in the anchor."""
    reason: Cause
    detail: str
    release: str
    """The first that lacks it there."""
    is_open: bool = Field(default=False, exclude_if=lambda value: not value)
    """Whether it may join the frontier again once it is accepted."""


class Correction(Value):
    """A published task is known to be older than its record says."""

    first_public_at: Instant
    solution_public_at: Instant
    detail: str

    def of(self, task: T) -> T:
        own = task.change
        dates = {
            "first_public_at": min(self.first_public_at, own.first_public_at),
            "solution_public_at": min(self.solution_public_at, own.solution_public_at or own.first_public_at),
        }
        return task.updated(change=task.change.model_copy(update=dates))


class Repetition(Value):
    """The outcome of running a finished task's tests again."""

    result: Literal["passed", "failed", "inconclusive"]
    detail: str = ""


class Recheck(Value):
    """Validation and audit, repeated."""

    id: str
    validation: Repetition
    audit: Audit
    content: str = ""
    """The digest of the task that it holds for."""

    @property
    def notice(self) -> Notice | None:
        if leaks := self.audit.findings:
            return Notice(id=self.id, reason="leaked", detail=f"The audit finds {leaks[0].kind}: {leaks[0].location}.")
        if self.validation.result == "failed":
            return Notice(id=self.id, reason="broken", detail=self.validation.detail)
        return None
