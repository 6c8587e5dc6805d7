"""Plans and makes the runs of a candidate's tests.

A survey, which is a first run with the reference, decides which tests a task runs and how long each may take.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from freshbench.ecosystems.runners import Capability
from freshbench.ecosystems.variants import Reference
from freshbench.grade import Verdict, judge
from freshbench.grade.test_bed import TestBed, TestRun
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.status import Reason
from freshbench.model.validation import RunState, RunSummary, SuiteScope, TestPlan, Validation

SEEDS = (1, 2, 3)
"""The hash seeds of the repeated runs."""
MAX_LOGGED_TESTS = 20
MAX_CHANGED_DATA = 200
# A test may take at least ten times as long as it did with the reference, and never less than ten seconds. That
# leaves room for a slow machine or an honest but slower fix, and a hang still costs little.
TEST_HEADROOM = 10
MIN_TEST_SECONDS = 10.0
# The same, for a runner that can only limit the time of the whole suite.
SUITE_HEADROOM = 5
MIN_SUITE_SECONDS = 60.0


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


class SuiteSurvey(NamedTuple):
    run: TestRun
    plan: TestPlan
    scope: SuiteScope


def survey_suite(runs: ValidationRuns, reference: Reference) -> SuiteSurvey:
    """Runs the whole suite with the reference. Raises a Rejection if no test runs."""
    bed = runs.bed
    if bed.can(Capability.SELECT_TESTS):
        touched, related = bed.runner.nearest_files(reference)
        plan = TestPlan(touched=touched, related=related, test_seconds=bed.limits.test_seconds)
        changed = [path for path in bed.candidate.test_files if path in reference.fix_entries][:MAX_CHANGED_DATA]
        lines = {path: reference.changed_lines(path) for path in changed} if bed.can(Capability.RECORD_READS) else None
        options = {"budget_seconds": bed.limits.suite_seconds, "changed_data": lines}
        survey = runs.run("reference", plan, SEEDS[0], **options)
        own_failures = (result.file in touched and result.outcome == "failed" for result in survey.results.values())
        if survey.collect_errors or not survey.results or any(own_failures):
            files = [*survey.collected, *map(bed.runner.file_of, survey.collect_errors)]
            apart = plan.model_copy(update={"process_of": bed.runner.separate_processes(reference, files)})
            second = runs.run("reference", apart, SEEDS[0], **options) if apart.process_of else survey
            if any(second.passed(test) and not survey.passed(test) for test in second.results):
                plan, survey = apart, second
        _require_results(bed, survey)
        return _within_budget(bed, plan, survey)
    survey = runs.run("reference", TestPlan(test_seconds=bed.limits.run_seconds))
    _require_results(bed, survey)
    plan = whole_suite_plan(bed, _round_up(SUITE_HEADROOM * survey.seconds, MIN_SUITE_SECONDS))
    scope = SuiteScope(kind="whole_suite", budget_seconds=plan.test_seconds, files_run=len(survey.collected))
    return SuiteSurvey(survey, plan, scope)


def whole_suite_plan(bed: TestBed, seconds: float) -> TestPlan:
    """Its time limit stays under the sandbox's own limit, at which a task is rejected."""
    return TestPlan(test_seconds=min(seconds, 0.9 * bed.limits.run_seconds))


def with_double_time(plan: TestPlan) -> TestPlan:
    slow = {test: 2 * seconds for test, seconds in plan.slow_tests.items()}
    return plan.model_copy(update={"test_seconds": 2 * plan.test_seconds, "slow_tests": slow})


def only_files(plan: TestPlan, files: Iterable[str]) -> TestPlan:
    return plan.model_copy(update={"files": tuple(sorted(set(files)))})


def only_fail_to_pass(bed: TestBed, validation: Validation) -> TestPlan:
    """The plan names the tests to skip, and not the tests to run, so that control tests still run."""
    files = bed.files_of(validation.fail_to_pass)
    others = [test for test in (*validation.pass_to_pass, *validation.dropped) if bed.runner.file_of(test) in files]
    return only_files(validation.plan, files).model_copy(update={"skip": (*validation.plan.skip, *others)})


def _require_results(bed: TestBed, survey: TestRun) -> None:
    if not survey.results:
        cause = "The build step fails" if survey.build_failed else "The test command reports no test"
        raise Rejection(Reason.ENVIRONMENT, f"{cause} with the reference. {bed.runner.recipe_hint}", survey.log)


def _within_budget(bed: TestBed, plan: TestPlan, survey: TestRun) -> SuiteSurvey:
    """Keeps the whole suite if it fits the time budget. Otherwise keeps the related files, and then the quickest."""
    limits = bed.limits
    readers = (read.user for read in survey.reads if read.role == "data" and read.path not in survey.collected)
    data_tests = sorted(test for test in {*survey.data_tests, *readers} if test in survey.results)
    drivers = sorted(bed.files_of(data_tests) - set(plan.touched))
    with_results = {result.file for result in survey.results.values()}
    others = [file for file in survey.collected if file not in plan.touched]
    finished = [file for file in others if file in with_results and file not in survey.abandoned]
    room = limits.suite_seconds
    kept = []
    for file in sorted(
        finished, key=lambda file: (file not in drivers, file not in plan.related, survey.file_seconds[file])
    ):
        if survey.file_seconds[file] <= room:
            room -= survey.file_seconds[file]
            kept.append(file)
    in_part = set(drivers) - set(kept)
    left_out = sorted({*others, *survey.abandoned} - {*kept, *drivers})
    # Files that the reference cannot import stay in: if they work at base, the reference has broken them.
    broken = [bed.runner.file_of(name) for name in survey.collect_errors]
    files = [*plan.touched, *drivers, *kept, *(file for file in broken if file not in left_out)]

    stuck = [test for test, result in survey.results.items() if result.outcome in ("timeout", "crashed")]
    stuck += survey.stuck_files
    # After a restart, or when a file is missing, any test may have to set up a shared fixture.
    floor = min(MIN_TEST_SECONDS, limits.test_seconds)
    usual = _round_up(floor + 3 * math.floor(survey.longest_setup), floor)
    slow = {
        test: _round_up(TEST_HEADROOM * result.seconds, floor)
        for test, result in survey.results.items()
        if TEST_HEADROOM * result.seconds > usual and test not in stuck and result.file not in left_out
    }
    chosen = plan.model_copy(
        update={
            "touched": (*plan.touched, *drivers),
            "files": tuple(dict.fromkeys(files)) if left_out or in_part else None,
            "tests": tuple(test for test in data_tests if bed.runner.file_of(test) in in_part),
            "skip": tuple(stuck),
            "test_seconds": usual,
            "slow_tests": slow,
        }
    )
    scope = SuiteScope(
        kind="within_budget" if left_out or in_part else "whole_suite",
        budget_seconds=limits.suite_seconds,
        files_run=len(set(survey.collected) - {*left_out, *in_part}),
        files_left_out=tuple(sorted({*left_out, *in_part})),
    )
    return SuiteSurvey(survey, chosen, scope)


def _round_up(seconds: float, floor: float) -> float:
    """Rounds up to `floor` times a power of three. Time limits enter a task's digest, so they must seldom vary."""
    while floor < seconds:
        floor *= 3
    return float(floor)
