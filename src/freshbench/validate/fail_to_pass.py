"""Validates a candidate: finds its FAIL_TO_PASS and PASS_TO_PASS tests, or rejects it. Start reading here."""

from freshbench.ecosystems.runners import Capability
from freshbench.ecosystems.variants import Reference
from freshbench.git.repository import Repository
from freshbench.grade.test_bed import TestBed, grader_digest
from freshbench.model.change import Change, Layout
from freshbench.model.errors import Rejection, some
from freshbench.model.status import Reason
from freshbench.model.validation import Validation
from freshbench.validate.control_tests import with_control_tests
from freshbench.validate.diagnosis_per_test import PerTestDiagnosis
from freshbench.validate.diagnosis_whole_suite import WholeSuiteDiagnosis
from freshbench.validate.file_roles import corrected_layout, read_by_tests
from freshbench.validate.flakiness import condition_dependent_tests
from freshbench.validate.runs import MAX_LOGGED_TESTS, SEEDS, ValidationRuns
from freshbench.validate.time_budget import survey_suite

VALIDATE_VERSION = 7
"""Raise it when the same runs could lead to another conclusion."""


def validate(bed: TestBed, repo: Repository, change: Change) -> Validation | Layout:
    """Raises a Rejection for a change that is not a valid task.

    If the first run shows that some files have the wrong role, returns the layout with which to split the change again.
    """
    runs = ValidationRuns(bed)
    reference = Reference(repo, change, bed.candidate)
    survey, plan, scope = survey_suite(runs, reference)
    if bed.can(Capability.RECORD_READS):
        layout = corrected_layout(runs, reference, survey, plan)
        if layout != bed.candidate.layout:
            return layout
        expected = sorted(read_by_tests(reference, survey).keys() - bed.candidate.fix_files)
        plan = plan.model_copy(update={"expected_files": tuple(expected)})
    diagnosis: PerTestDiagnosis | WholeSuiteDiagnosis
    if bed.can(Capability.SELECT_TESTS):
        diagnosis = PerTestDiagnosis(runs, plan, survey, bed.runner.edited_tests(reference))
    else:
        diagnosis = WholeSuiteDiagnosis(runs, plan, survey)

    # One run on each side is enough to reject most candidates.
    if not diagnosis.tabulate([diagnosis.first_base], [survey]).fixed:
        raise diagnosis.early_rejection()

    # Repeat both sides with each hash seed. The survey counts only if it ran what grading will run.
    with_fix = [survey] if plan.files is None and not plan.skip and not survey.data_tests else []
    with_fix += [runs.run("reference", plan, seed) for seed in SEEDS[len(with_fix) :]]
    at_base = [diagnosis.first_base, *(runs.run("base", plan, seed) for seed in SEEDS[1:])]
    table = diagnosis.tabulate(at_base, with_fix)

    blameless = diagnosis.confirm(table, with_fix)
    fixed = [test for test in table.fixed if test not in blameless]
    kept = [*table.kept, *(test for test in table.fixed if test in blameless)]
    unstable = condition_dependent_tests(runs, plan, fixed, kept) if bed.can(Capability.VARY_CONDITIONS) else {}
    if unstable.keys() >= set(fixed):
        detail = f"These tests depend on the order of the tests, the time zone, the clock or the cores: {some(fixed)}."
        causes = "\n".join(f"{test}: {unstable[test]}" for test in fixed[:MAX_LOGGED_TESTS])
        raise Rejection(Reason.FLAKY, detail, causes)

    dropped = {**table.dropped, **unstable, **dict.fromkeys(plan.skip, "it hangs or crashes with the reference")}
    lost = diagnosis.lost_tests(table, dropped)
    validation = Validation(
        fail_to_pass=sorted(set(fixed) - unstable.keys()),
        pass_to_pass=sorted(set(kept) - unstable.keys()),
        plan=plan,
        scope=scope,
        runs=runs.summaries,
        dropped=dropped | lost,
        lost_tests=sorted(lost),
        source_cases=table.source_cases,
        not_fail_to_pass={test: cause for test, cause in blameless.items() if test not in unstable},
        own_failures=diagnosis.edited(table, table.failing),
        grader=grader_digest(),
        isolation=with_fix[0].isolation,
    )
    return with_control_tests(runs, validation, with_fix)
