"""A task's difficulty, and its estimate from the size of the fix.

Difficulty and ability are log odds on one scale. The reference system has the ability 0, so it solves a task of
difficulty 0 half of the time.
"""

import math
from collections.abc import Collection
from statistics import fmean
from typing import Literal, Self

from freshbench.model.record import Value
from freshbench.model.statement import ReviewFlag
from freshbench.model.status import Reason
from freshbench.model.task import CandidateTask, Task

Band = Literal["easy", "medium", "hard"]
BANDS: tuple[Band, ...] = ("easy", "medium", "hard")
EASY_FROM = 0.7
HARD_BELOW = 0.5
"""The bands divide the reference system's chance to solve a task."""
REFERENCE_SYSTEM = "a system that solves 77% of SWE-bench Verified"
UNSOLVED_FLAG = ReviewFlag(
    reason=Reason.UNSOLVED,
    detail="It may be unfair and not hard: check that its statement gives all that its tests need.",
)

# Fitted by benchmarks/difficulty.py, on the results that Ge, Kryvosheieva, Fried, Girit and Hariharan collected for
# "Agent psychometrics" (arXiv 2604.00594).
_INTERCEPT = -5.416
_SLOPE = 1.565
SIZE_ERROR = 2.98
"""The root mean square error on repositories that were left out of the fit."""


class Difficulty(Value):
    band: Band
    value: float
    error: float
    """The standard error of `value`."""
    solve_rate: float
    """The chance that the reference system solves the task."""
    systems: int = 0
    """The number of systems whose results count. With none, the estimate is from the size of the fix alone."""
    solved_by: int = 0
    separates_top: bool | None = None
    """None unless two of the best systems have tried the task."""
    unsolved: bool = False
    """Several systems have tried the task, and none solves it."""
    needs_review: bool = False
    """It is unsolved, and no maintainer has approved it as fair."""

    @classmethod
    def of(cls, value: float, error: float) -> Self:
        rate = round(solve_rate(value, error), 3)
        band: Band = "easy" if rate >= EASY_FROM else "hard" if rate < HARD_BELOW else "medium"
        return cls(band=band, value=rounded(value), error=rounded(error), solve_rate=rate)


class DifficultyEstimates(Value):
    """What the results of systems say about some tasks."""

    tasks: dict[str, Difficulty] = {}
    """Only the tasks that have results."""
    best_ability: float | None = None
    """The ability of the best system. It has no name here, because a release must not disclose private systems."""

    def of(self, task: Task) -> Difficulty | None:
        """None for a change that is no candidate."""
        if task.id in self.tasks:
            return self.tasks[task.id]
        lines = added_lines(task)
        return None if lines is None else Difficulty.of(difficulty_from_size(lines), SIZE_ERROR)

    def band_of(self, task: Task) -> Band | None:
        difficulty = self.of(task)
        return difficulty.band if difficulty else None

    @property
    def awaiting_review(self) -> set[str]:
        return {task_id for task_id, difficulty in self.tasks.items() if difficulty.needs_review}

    def only(self, ids: Collection[str]) -> "DifficultyEstimates":
        tasks = {task_id: difficulty for task_id, difficulty in self.tasks.items() if task_id in ids}
        return DifficultyEstimates(tasks=tasks, best_ability=self.best_ability if tasks else None)

    def approving(self, ids: Collection[str]) -> "DifficultyEstimates":
        approved = {
            task_id: self.tasks[task_id].model_copy(update={"needs_review": False})
            for task_id in self.awaiting_review.intersection(ids)
        }
        return DifficultyEstimates(tasks=self.tasks | approved, best_ability=self.best_ability)

    def plus(self, published: "DifficultyEstimates") -> "DifficultyEstimates":
        """For each task, the estimate that rests on more systems. Combining the two could count a run twice."""
        kept = published.only(
            {
                task_id
                for task_id, earlier in published.tasks.items()
                if task_id not in self.tasks or earlier.systems > self.tasks[task_id].systems
            }
        )
        abilities = [ability for ability in (self.best_ability, kept.best_ability) if ability is not None]
        approved = {task_id for task_id, earlier in published.tasks.items() if earlier.unsolved}
        merged = DifficultyEstimates(tasks=self.tasks | kept.tasks, best_ability=max(abilities, default=None))
        return merged.approving(approved - published.awaiting_review)


NO_RESULTS = DifficultyEstimates()


def added_lines(task: Task) -> int | None:
    return task.profile.size.added if isinstance(task, CandidateTask) and task.profile else None


def difficulty_from_size(lines: int) -> float:
    """`lines` are the added source lines. Removed lines, files and hunks add nothing on other repositories."""
    return _INTERCEPT + _SLOPE * math.log1p(lines)


def solve_rate(value: float, error: float, ability: float = 0) -> float:
    """The chance to solve a task, averaged over the error of its difficulty with the probit approximation."""
    log_odds = (ability - value) / math.hypot(1, error * math.sqrt(math.pi / 8))
    return (1 + math.tanh(log_odds / 2)) / 2


def expected_score(difficulties: Collection[Difficulty], ability: float = 0) -> float:
    return fmean(solve_rate(difficulty.value, difficulty.error, ability) for difficulty in difficulties)


def rounded(log_odds: float) -> float:
    """A release's digest covers these figures, and must not depend on a machine's last digits."""
    return round(log_odds, 2) + 0.0  # The sum turns -0.0 into 0.0, which JSON spells differently.
