"""The runs that validate a task, and what is concluded from them."""

from collections import Counter
from collections.abc import Collection, Sequence

from freshbench.git import Repository
from freshbench.grade import Run, TestBed, grader_digest
from freshbench.model.change import Change
from freshbench.model.errors import Rejection
from freshbench.model.status import Reason
from freshbench.model.validation import TestPlan, Validation
from freshbench.model.words import some
from freshbench.validate.by_report import validate_by_report, with_controls
from freshbench.validate.edits import Edits
from freshbench.validate.logs import log_of
from freshbench.validate.plan import HEADROOM, final_plan, only_files, survey_plan, with_slack
from freshbench.validate.runner import SEEDS, Runner
from freshbench.validate.stability import unstable
from freshbench.validate.table import Table, tabulate
from freshbench.validate.tripwires import tripwires

VALIDATE_VERSION = 6
"""Raise it when the same runs could lead to another conclusion."""
HANG_SECONDS = 5
"""A test that had run for less when the survey moved on says nothing."""
_RECIPE = "A recipe in freshbench.toml can set the Python version, packages, tools, a build step and the command."


def validate(bed: TestBed, repo: Repository, change: Change) -> Validation:
    """Raises a Rejection for a change that is no valid task."""
    if bed.snapshot.tests.junit:
        return with_controls(bed, validate_by_report(bed))
    run, edited, layout = Runner(bed), Edits(repo, change, bed.candidate), bed.candidate.layout
    plan = survey_plan(repo, change, bed.candidate, bed.limits)
    survey = run("reference", plan, budget=bed.limits.suite_seconds)
    _require_a_working_suite(survey)
    plan, scope = final_plan(plan, survey, bed.limits)
    files = None if plan.files is None else set(plan.files)

    base = [run("base", with_slack(plan))]
    if not tabulate(base, [survey], layout, files).fixed:
        # It cannot be a task. Repeating just the touched files tells a flaky test from a useless one.
        touched = set(plan.touched) & {*survey.collected, *base[0].collected}
        again = SEEDS[1:] if touched else ()
        base += [run("base", only_files(plan, touched), seed) for seed in again]
        reference = [survey, *(run("reference", only_files(plan, touched), seed) for seed in again)]
        raise _nothing_fixed(tabulate(base, reference, layout, touched), plan, survey, base[0], edited)

    # The survey counts only if it ran what grading will run.
    reference = [survey] if plan.files is None and not plan.skip else []
    reference += [run("reference", plan, seed) for seed in SEEDS[len(reference) :]]
    base += [run("base", plan, seed) for seed in SEEDS[1:]]
    table = tabulate(base, reference, layout, files)
    _require_nothing_broken([t for t in table.broken if not edited(t, table.file_of[t])], reference[0])

    _require_no_new_hang(survey, plan, run, edited)
    innocent = _innocent(_passed_untouched(table, survey, plan, run, edited), table, plan, run, edited)
    table.fixed = [test for test in table.fixed if test not in innocent]
    if not table.fixed:
        raise _nothing_fixed(table, plan, survey, base[0], edited, innocent)
    varying = unstable(run, plan, table.fixed, [*table.kept, *innocent])
    fail_to_pass = tuple(sorted({*table.fixed} - varying.keys()))
    pass_to_pass = tuple(sorted({*table.kept, *innocent} - varying.keys()))
    if not fail_to_pass:
        detail = f"These depend on the order of the tests, the time zone or the clock: {some(table.fixed)}."
        raise Rejection(Reason.FLAKY, detail, "\n".join(f"{test}: {varying[test]}" for test in table.fixed[:20]))
    wires = tripwires(lambda tried: run("controls", plan, wires=tried), fail_to_pass, pass_to_pass, plan, reference)
    return Validation(
        fail_to_pass=fail_to_pass,
        pass_to_pass=pass_to_pass,
        tripwires=wires,
        plan=plan,
        scope=scope,
        runs=tuple(run.summaries),
        dropped={**table.dropped, **varying, **dict.fromkeys(plan.skip, "it hangs or crashes with the reference")},
        not_fail_to_pass={test: cause for test, cause in innocent.items() if test not in varying},
        own_failures=tuple(test for test in table.failing if edited(test, table.file_of[test])),
        grader=grader_digest(),
        isolation=reference[0].isolation,
    )


def _require_no_new_hang(survey: Run, plan: TestPlan, run: Runner, edited: Edits) -> None:
    """A file that the survey gave up on may be slow, or may hold a test that the reference makes hang."""
    long = {t: r for t, r in survey.cut_short.items() if r.seconds >= HANG_SECONDS and not edited(t, r.file)}
    if long:
        before = run("untouched", only_files(plan, {result.file for result in long.values()}), isolated=long).results
        quick = [t for t, r in before.items() if r.outcome == "passed" and HEADROOM * r.seconds < long[t].seconds]
        _require_nothing_broken(quick, survey)


def _passed_untouched(table: Table, survey: Run, plan: TestPlan, run: Runner, edited: Edits) -> list[str]:
    """Those of the fixed tests that passed before the hidden tests were laid over the base.

    The same run shows whether the reference broke tests that have no result in the base runs.
    """
    stuck = {test: survey.results[test].file for test in plan.skip if test in survey.results}
    hidden = {test: table.file_of[test] for test in table.failing if test in table.not_imported}
    doubted = {test: file for test, file in {**stuck, **hidden}.items() if not edited(test, file)}
    unimported = set(survey.collect_errors) - set(run.bed.candidate.test_files)
    former = {test: edited.former(test, table.file_of[test]) for test in table.fixed}
    wanted = {*doubted.values(), *unimported, *(file for _, file in former.values())}
    if not wanted:
        return []
    untouched = run("untouched", only_files(plan, wanted).model_copy(update={"skip": ()}))
    passed = {test: result.file for test, result in untouched.results.items() if result.outcome == "passed"}
    _require_nothing_broken([test for test, file in passed.items() if test in doubted or file in unimported], survey)
    return [test for test, (old_id, _) in former.items() if old_id in passed]


def _innocent(suspects: list[str], table: Table, plan: TestPlan, run: Runner, edited: Edits) -> dict[str, str]:
    """Of the tests that pass at the untouched base, those that fail beside the new tests for no fault of theirs."""
    innocent = {
        test: "at base, only an import of its file fails"
        for test in suspects
        if test in table.not_imported and not edited.in_body(test, table.file_of[test])
    }
    if ran := [test for test in suspects if test not in table.not_imported]:
        alone = run("isolated", only_files(plan, {table.file_of[test] for test in ran}), isolated=ran)
        for test in ran:
            if alone.outcome(test, table.file_of[test]) == "passed":
                innocent[test] = "at base, it fails only after another test"
    return innocent


def _require_a_working_suite(survey: Run) -> None:
    if survey.build_failed:
        cause = "The build step fails with the reference."
    elif not survey.results:
        cause = "The test command runs no test with the reference."
    else:
        return
    raise Rejection(Reason.ENVIRONMENT, f"{cause} {_RECIPE}", survey.log)


def _require_nothing_broken(tests: Sequence[str], reference: Run) -> None:
    if tests:
        raise Rejection(
            Reason.BROKEN_REFERENCE,
            f"These pass before the change and fail after it, though it does not edit them: {some(tests)}.",
            log_of(tests, reference),
        )


def _nothing_fixed(
    table: Table, plan: TestPlan, survey: Run, base: Run, edited: Edits, innocent: Collection[str] = ()
) -> Rejection:
    def own(tests: Sequence[str]) -> list[str]:
        return [test for test in tests if edited(test, table.file_of[test])]

    fixed_once = [test for test in table.unstable if base.outcome(test, table.file_of[test]) != "passed"]
    if flaky := own(table.unstable) or [test for test in fixed_once if test in survey.results]:
        outcomes = "\n".join(f"{test}: {table.dropped[test]}" for test in flaky[:20])
        return Rejection(Reason.FLAKY, f"These differ from run to run: {some(flaky)}.", outcomes)
    if broken := own(table.broken):
        detail = f"Its own tests pass before it and fail after it: {some(broken)}."
        return Rejection(Reason.BROKEN_REFERENCE, detail, log_of(broken, survey))
    uncollected = [name for name in survey.collect_errors if name.partition("::")[0] in plan.touched]
    if failing := [*uncollected, *own(table.failing)]:
        detail = f"Its own tests fail here even with the reference: {some(failing)}. {_RECIPE}"
        return Rejection(Reason.ENVIRONMENT, detail, log_of(failing, survey))
    if innocent:
        detail = f"These fail at base only through an import or another test: {some(innocent)}."
        return Rejection(Reason.NO_FAIL_TO_PASS, detail, base.log)
    counts = Counter(result.outcome for result in base.results.values() if result.file in plan.touched)
    seen = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()) or "none is collected"
    detail = f"No test goes from failing to passing. Of the tests in the files that it touches, at base: {seen}."
    if plan.files is not None:
        detail += " Some other files did not fit in limits.suite_seconds, and were not run."
    return Rejection(Reason.NO_FAIL_TO_PASS, detail, base.log)
