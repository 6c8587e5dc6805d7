"""Makes the runs of a candidate's tests during validation, and narrows a plan to some of its tests."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from freshbench.grade.test_bed import TestBed, TestRun
from freshbench.grade.verdict import Verdict, judge
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.status import Reason
from freshbench.model.validation import RunState, RunSummary, TestPlan, Validation

SEEDS = (1, 2, 3)
"""The hash seeds of the repeated runs."""
MAX_LOGGED_TESTS = 20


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


def only_files(plan: TestPlan, files: Iterable[str]) -> TestPlan:
    return plan.model_copy(update={"files": tuple(sorted(set(files)))})


def only_fail_to_pass(bed: TestBed, validation: Validation) -> TestPlan:
    """The plan names the tests to skip, and not the tests to run, so that control tests still run."""
    files = bed.files_of(validation.fail_to_pass)
    others = [test for test in (*validation.pass_to_pass, *validation.dropped) if bed.runner.file_of(test) in files]
    return only_files(validation.plan, files).model_copy(update={"skip": (*validation.plan.skip, *others)})
