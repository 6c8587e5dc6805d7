"""Runs a candidate's tests with and without its fix, and sorts the tests by their outcomes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from freshbench.grade import TestBed, TestRun, Verdict, judge
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.status import Reason
from freshbench.model.validation import RunState, RunSummary, TestPlan, Validation

SEEDS = (1, 2, 3)
"""The hash seeds of the repeated runs."""
MAX_LOGGED_TESTS = 20
_PASSING = {"passed"}
_FAILING = {"failed", "timeout", "crashed", "import_error"}


class ValidationRuns:
    """Runs the tests of one candidate, and keeps a summary of each run for the task's record."""

    def __init__(self, bed: TestBed, earlier: Iterable[RunSummary] = ()) -> None:
        self.bed = bed
        self.summaries = list(earlier)

    def run(self, state: RunState, plan: TestPlan, seed: int = SEEDS[0], **options: Any) -> TestRun:
        """`options` are those of `TestBed.run`. Raises a Rejection if the run meets a limit of the sandbox."""
        patch = self.bed.candidate.fix_patch if state in ("reference", "stripped", "controls") else ""
        hidden_tests = state not in ("untouched", "stripped")
        run = self.bed.run(
            patch, plan, hash_seed=seed, hidden_tests=hidden_tests, stripped=state == "stripped", **options
        )
        if run.patch_error is not None:
            raise InfrastructureError(f"The reference does not apply in its own snapshot: {run.patch_error}")
        # Otherwise the tests that did not run would be dropped, and no submission would have to pass them.
        if run.exceeded and state != "controls":
            cause = f"The tests ({state}) did not finish, because {self.bed.describe_limit(run.exceeded)}."
            raise Rejection(Reason.ENVIRONMENT, f"{cause} Raise that limit in freshbench.toml.", run.log, at_limit=True)
        outcomes = Counter(result.outcome for result in run.results.values())
        recorded = "varied" if options.get("conditions") else state
        self.summaries.append(RunSummary(state=recorded, hash_seed=seed, seconds=run.seconds, outcomes=outcomes))
        return run


@dataclass
class OutcomeTable:
    """Tests, grouped by their outcomes over repeated runs at base and with the reference."""

    fixed: list[str] = field(default_factory=list)
    """These always fail at base, and always pass with the reference."""
    kept: list[str] = field(default_factory=list)
    """These always pass."""
    broken: list[str] = field(default_factory=list)
    """These always pass at base, and always fail with the reference."""
    failing: list[str] = field(default_factory=list)
    """These always fail."""
    flaky: list[str] = field(default_factory=list)
    not_imported: set[str] = field(default_factory=set)
    """These never ran at base, because their file could not be collected."""
    dropped: dict[str, str] = field(default_factory=dict)
    """Each test that is neither fixed nor kept, with the cause."""
    file_of: dict[str, str] = field(default_factory=dict)

    def group_for(self, at_base: Iterable[str], with_fix: Iterable[str]) -> list[str] | None:
        """The list in which a test with these outcomes belongs. None for a test that was skipped, for example."""
        before, after = set(at_base), set(with_fix)
        if any("passed" in outcomes and outcomes & _FAILING for outcomes in (before, after)):
            return self.flaky
        if before == _PASSING and after == _PASSING:
            return self.kept
        if before <= _FAILING and after == _PASSING:
            return self.fixed
        if before == _PASSING and after <= _FAILING:
            return self.broken
        if before <= _FAILING and after <= _FAILING:
            return self.failing
        return None

    def is_required(self, group: list[str] | None) -> bool:
        return group is self.fixed or group is self.kept

    def drop(self, test: str, at_base: Sequence[str], with_fix: Sequence[str]) -> None:
        before, after = (seen[0] if len(set(seen)) == 1 else ", ".join(seen) for seen in (at_base, with_fix))
        self.dropped[test] = f"at base {before}; with the reference {after}"


def log_of(tests: Sequence[str], run: TestRun) -> str:
    """The log for a rejection: the runner's output, and then the error of each test, because people read the end."""
    causes = {**run.collect_errors, **{test: result.message for test, result in run.results.items()}}
    return "\n".join([run.log, *(f"{test}: {causes[test]}" for test in tests[:MAX_LOGGED_TESTS] if test in causes)])


def judge_own_patch(bed: TestBed, patch: str, validation: Validation, what: str) -> Verdict:
    """Grades a cheat, mutant or rewrite. We made the patch, so a failure to apply it is our own fault."""
    verdict = judge(bed, patch, validation)
    if verdict.status == "patch_failed":
        raise InfrastructureError(f"{what} does not apply, so it proves nothing: {verdict.detail}")
    return verdict
