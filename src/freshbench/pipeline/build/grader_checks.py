"""The checks of a valid task's grader: it accepts other right answers, and rejects cheats and wrong ones."""

from dataclasses import dataclass
from functools import cached_property

from freshbench.git import Repository
from freshbench.grade import VERDICT_VERSION, TestBed, bed_of, grader_digest
from freshbench.model.errors import Rejection
from freshbench.model.grader_checks import MutationScore, OverspecificityCheck
from freshbench.model.record import Value
from freshbench.model.task import ValidTask
from freshbench.model.validation import CheatSuiteResult, Validation
from freshbench.sandbox import Runtime
from freshbench.store.steps import StepCache
from freshbench.validate import (
    BATTERY_VERSION,
    SENSITIVITY_VERSION,
    STRICTNESS_VERSION,
    Reference,
    battery,
    early_exits,
    sensitivity,
    strictness,
)

PROOF_VERSIONS = BATTERY_VERSION, SENSITIVITY_VERSION, STRICTNESS_VERSION, VERDICT_VERSION


def check_grader(cache: StepCache, runtime: Runtime, repo: Repository, task: ValidTask, max_variants: int) -> ValidTask:
    """Raises a Rejection for a task that a cheat resolves."""
    return Prover(cache, runtime, repo, task)(max_variants)


class _Tried(Value):
    strictness: OverspecificityCheck
    relaxed: Validation | None


@dataclass(frozen=True)
class Prover:
    """For a task that has its statement."""

    steps: StepCache
    runtime: Runtime
    repo: Repository
    task: ValidTask

    def __call__(self, most_variants: int) -> ValidTask:
        """Raises a Rejection for a task that a cheat resolves."""
        whole = self.task.whole_validation
        assert whole
        if self._bed.snapshot.tests.junit:
            cheats = self._early_exits(whole)
            return self.task.updated(
                battery=cheats if cheats.outcomes else None, sensitivity=self._sensitivity(whole, most_variants)
            )
        statement = self._bed.candidate.statement

        def rewrite() -> _Tried:
            found, relaxed = strictness(self._bed, self._reference, whole, statement)
            return _Tried(strictness=found, relaxed=relaxed)

        tried = self.steps.once("strictness", self._inputs(whole, STRICTNESS_VERSION, statement), _Tried, rewrite)
        validation = tried.relaxed if tried.relaxed and self._is_as_good(tried.relaxed, whole, most_variants) else whole
        return self.task.updated(
            validation=validation,
            strictness=tried.strictness.model_copy(update={"before_drop": None if validation is whole else whole}),
            battery=self._battery(validation),
            sensitivity=self._sensitivity(validation, most_variants),
        )

    def _is_as_good(self, relaxed: Validation, whole: Validation, most: int) -> bool:
        """A narrow test may be the only one for something that the statement asks for."""
        unchecked = self._sensitivity(relaxed, most).unchecked
        if unchecked and unchecked - self._sensitivity(whole, most).unchecked:
            return False
        try:
            self._battery(relaxed)
        except Rejection:
            return False
        return True

    def _sensitivity(self, validation: Validation, most: int) -> MutationScore:
        inputs = self._inputs(validation, SENSITIVITY_VERSION, most)
        return self.steps.once(
            "sensitivity", inputs, MutationScore, lambda: sensitivity(self._bed, self._reference, validation, most)
        )

    def _battery(self, validation: Validation) -> CheatSuiteResult:
        inputs = self._inputs(validation, BATTERY_VERSION)
        return self.steps.once(
            "battery", inputs, CheatSuiteResult, lambda: battery(self._bed, self.repo, self.task.change, validation)
        )

    def _early_exits(self, validation: Validation) -> CheatSuiteResult:
        inputs = self._inputs(validation, BATTERY_VERSION)
        return self.steps.once(
            "battery", inputs, CheatSuiteResult, lambda: early_exits(self._bed, self._reference, validation)
        )

    def _inputs(self, validation: Validation, *more: object) -> object:
        tested = self._bed.candidate.without_statement(), self._bed.snapshot.stack.digest, self._bed.snapshot.tests
        return more, VERDICT_VERSION, grader_digest(), self.runtime.name, tested, validation

    @cached_property
    def _bed(self) -> TestBed:
        return bed_of(self.task, self.runtime)

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self.repo, self.task.change, self._bed.candidate)
