"""Validates a candidate: finds its FAIL_TO_PASS and PASS_TO_PASS tests, or rejects it. Start reading here.

A diagnosis works out whether the fix repairs each failing test, breaks it, or has nothing to do with it. A runner that
can select tests gets extra runs of just the tests in question. A runner that cannot gets two extra runs of the whole
suite: one without the hidden tests, and one without any test files.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from freshbench.ecosystems.runners import Capability, EditedTests
from freshbench.ecosystems.variants import Reference
from freshbench.git.repository import Repository
from freshbench.grade.test_bed import TestBed, TestRun, grader_digest
from freshbench.model.change import Change
from freshbench.model.errors import Rejection, some
from freshbench.model.status import Reason
from freshbench.model.validation import RunState, TestPlan, Validation
from freshbench.validate.control_tests import with_control_tests
from freshbench.validate.flakiness import condition_dependent_tests
from freshbench.validate.runs import (
    MAX_LOGGED_TESTS,
    SEEDS,
    SUITE_HEADROOM,
    TEST_HEADROOM,
    OutcomeTable,
    ValidationRuns,
    log_of,
    only_files,
    survey_suite,
    whole_suite_plan,
    with_double_time,
)

VALIDATE_VERSION = 6
"""Raise it when the same runs could lead to another conclusion."""
HANG_SECONDS = 5
"""A test that had run for less than this when the survey stopped its file is not suspected of hanging."""
NOT_HIDDEN = "it is not in a test file, so a submission could edit it"


def validate(bed: TestBed, repo: Repository, change: Change) -> Validation:
    """Raises a Rejection for a change that is not a valid task."""
    runs = ValidationRuns(bed)
    reference = Reference(repo, change, bed.candidate)
    survey, plan, scope = survey_suite(runs, reference)
    diagnosis: PerTestDiagnosis | WholeSuiteDiagnosis
    if bed.can(Capability.SELECT_TESTS):
        diagnosis = PerTestDiagnosis(runs, plan, survey, bed.runner.edited_tests(reference))
    else:
        diagnosis = WholeSuiteDiagnosis(runs, plan, survey)

    # One run on each side is enough to reject most candidates.
    if not diagnosis.tabulate([diagnosis.first_base], [survey]).fixed:
        raise diagnosis.early_rejection()

    # Repeat both sides with each hash seed. The survey counts only if it ran what grading will run.
    with_fix = [survey] if plan.files is None and not plan.skip else []
    with_fix += [runs.run("reference", plan, seed) for seed in SEEDS[len(with_fix) :]]
    at_base = [diagnosis.first_base, *(runs.run("base", plan, seed) for seed in SEEDS[1:])]
    table = diagnosis.tabulate(at_base, with_fix)

    blameless = diagnosis.confirm(table, with_fix)
    fixed = [test for test in table.fixed if test not in blameless]
    kept = [*table.kept, *(test for test in table.fixed if test in blameless)]
    unstable = condition_dependent_tests(runs, plan, fixed, kept) if bed.can(Capability.VARY_CONDITIONS) else {}
    if unstable.keys() >= set(fixed):
        detail = f"These tests depend on the order of the tests, the time zone or the clock: {some(fixed)}."
        causes = "\n".join(f"{test}: {unstable[test]}" for test in fixed[:MAX_LOGGED_TESTS])
        raise Rejection(Reason.FLAKY, detail, causes)

    validation = Validation(
        fail_to_pass=sorted(set(fixed) - unstable.keys()),
        pass_to_pass=sorted(set(kept) - unstable.keys()),
        plan=plan,
        scope=scope,
        runs=runs.summaries,
        dropped={**table.dropped, **unstable, **dict.fromkeys(plan.skip, "it hangs or crashes with the reference")},
        not_fail_to_pass={test: cause for test, cause in blameless.items() if test not in unstable},
        own_failures=diagnosis.edited(table, table.failing),
        grader=grader_digest(),
        isolation=with_fix[0].isolation,
    )
    return with_control_tests(runs, validation, with_fix)


class PerTestDiagnosis:
    def __init__(self, runs: ValidationRuns, plan: TestPlan, survey: TestRun, edits: EditedTests) -> None:
        self._runs = runs
        self._plan = plan
        self._survey = survey
        self._edits = edits
        # With twice the time, a test that is merely slow at base passes once and is not taken for a hang.
        self.first_base = runs.run("base", with_double_time(plan))

    def tabulate(
        self, at_base: Sequence[TestRun], with_fix: Sequence[TestRun], files: Collection[str] | None = None
    ) -> OutcomeTable:
        if files is None and self._plan.files is not None:
            files = set(self._plan.files)
        table = OutcomeTable()
        for run in (*with_fix, *at_base):
            for test, result in run.results.items():
                if files is None or result.file in files:
                    table.file_of[test] = result.file
        test_files = set(filter(self._runs.bed.candidate.layout.is_test, set(table.file_of.values())))
        for test, file in table.file_of.items():
            before = [run.outcome(test, file) for run in at_base]
            after = [run.outcome(test, file) for run in with_fix]
            if set(before) == {"import_error"}:
                table.not_imported.add(test)
            group = table.group_for(before, after)
            if not table.is_required(group):
                table.drop(test, before, after)
            elif file not in test_files:
                table.dropped[test] = NOT_HIDDEN
                continue
            if group is not None:
                group.append(test)
        return table

    def edited(self, table: OutcomeTable, tests: Iterable[str]) -> list[str]:
        """Those of the tests that the change adds or edits."""
        return [test for test in tests if self._edits.is_edited(test, table.file_of[test])]

    def early_rejection(self) -> Rejection:
        """The first two runs show no fixed test. Repeating the touched files tells whether a test is flaky."""
        touched = set(self._plan.touched) & {*self._survey.collected, *self.first_base.collected}
        plan = only_files(self._plan, touched)
        seeds = SEEDS[1:] if touched else ()
        at_base = [self.first_base, *(self._runs.run("base", plan, seed) for seed in seeds)]
        with_fix = [self._survey, *(self._runs.run("reference", plan, seed) for seed in seeds)]
        return self._nothing_fixed(self.tabulate(at_base, with_fix, touched))

    def confirm(self, table: OutcomeTable, with_fix: Sequence[TestRun]) -> dict[str, str]:
        """Raises a Rejection unless the fix repairs a test and breaks none.

        Returns the blameless tests, each with the cause. They do not pass at base, but only because of the new tests.
        """
        edited = set(self.edited(table, table.broken))
        _require_nothing_broken([test for test in table.broken if test not in edited], with_fix[0])
        self._require_no_new_hang()
        blameless = self._blameless(table, self._passed_untouched(table))
        if blameless.keys() >= set(table.fixed):
            raise self._nothing_fixed(table, blameless)
        return blameless

    def _require_no_new_hang(self) -> None:
        """A file that the survey gave up on may be slow, or may hold a test that the reference makes hang."""
        suspects = {
            test: result
            for test, result in self._survey.cut_short.items()
            if result.seconds >= HANG_SECONDS and not self._edits.is_edited(test, result.file)
        }
        if suspects:
            plan = only_files(self._plan, (result.file for result in suspects.values()))
            before = self._runs.run("untouched", plan, isolated=suspects)
            passed = filter(before.passed, suspects)
            quick = [test for test in passed if TEST_HEADROOM * before.results[test].seconds < suspects[test].seconds]
            _require_nothing_broken(quick, self._survey)

    def _passed_untouched(self, table: OutcomeTable) -> list[str]:
        """The fixed tests that passed before the hidden tests were applied to the base.

        The same run shows whether the reference broke tests that have no result in the other runs at base.
        """
        survey = self._survey
        stuck = {test: survey.results[test].file for test in self._plan.skip if test in survey.results}
        masked = {test: table.file_of[test] for test in table.failing if test in table.not_imported}
        suspects = {test: file for test, file in (stuck | masked).items() if not self._edits.is_edited(test, file)}
        unimported = set(survey.collect_errors) - self._edits.changed_files
        former = {test: self._edits.before_change(test, table.file_of[test]) for test in table.fixed}
        files = {*suspects.values(), *unimported, *(file for _, file in former.values())}
        if not files:
            return []
        untouched = self._runs.run("untouched", only_files(self._plan, files).model_copy(update={"skip": ()}))
        passed = {test: result.file for test, result in untouched.results.items() if result.outcome == "passed"}
        _require_nothing_broken(
            [test for test, file in passed.items() if test in suspects or file in unimported], survey
        )
        return [test for test, (old_id, _) in former.items() if old_id in passed]

    def _blameless(self, table: OutcomeTable, passed_untouched: Sequence[str]) -> dict[str, str]:
        blameless = {}
        for test in passed_untouched:
            file = table.file_of[test]
            has_moved = self._edits.before_change(test, file)[1] != file
            if test in table.not_imported and (has_moved or not self._edits.is_edited(test, file)):
                blameless[test] = "at base, only an import of its file fails"
        ran = [test for test in passed_untouched if test not in table.not_imported]
        if ran and self._runs.bed.can(Capability.ISOLATE_TESTS):
            plan = only_files(self._plan, (table.file_of[test] for test in ran))
            alone = self._runs.run("isolated", plan, isolated=ran)
            blameless |= dict.fromkeys(filter(alone.passed, ran), "at base, it fails only after another test")
        return blameless

    def _nothing_fixed(self, table: OutcomeTable, blameless: Collection[str] = ()) -> Rejection:
        survey, base, touched = self._survey, self.first_base, self._plan.touched
        runner = self._runs.bed.runner
        failed_at_first = [test for test in table.flaky if test in survey.results and not base.passed(test)]
        flaky = self.edited(table, table.flaky) or failed_at_first
        if flaky:
            return _flaky(flaky, "\n".join(f"{test}: {table.dropped[test]}" for test in flaky[:MAX_LOGGED_TESTS]))
        broken = self.edited(table, table.broken)
        if broken:
            detail = f"The change's own tests pass before it and fail after it: {some(broken)}."
            return Rejection(Reason.BROKEN_REFERENCE, detail, log_of(broken, survey))
        uncollected = [name for name in survey.collect_errors if runner.file_of(name) in touched]
        failing = [*uncollected, *self.edited(table, table.failing)]
        if failing:
            detail = f"The change's own tests fail here even with the reference: {some(failing)}. {runner.recipe_hint}"
            return Rejection(Reason.ENVIRONMENT, detail, log_of(failing, survey))
        if blameless:
            detail = f"These tests fail at base only through an import or another test: {some(blameless)}."
            return Rejection(Reason.NO_FAIL_TO_PASS, detail, base.log)
        counts = Counter(result.outcome for result in base.results.values() if result.file in touched)
        seen = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()) or "no test is collected"
        detail = f"No test goes from failing to passing. At base, in the test files that the change touches: {seen}."
        if self._plan.files is not None:
            detail += " Some other files did not fit in limits.suite_seconds, and were not run."
        return Rejection(Reason.NO_FAIL_TO_PASS, detail, base.log)


class WholeSuiteDiagnosis:
    """It has the methods of `PerTestDiagnosis`, for a runner that cannot select tests."""

    def __init__(self, runs: ValidationRuns, plan: TestPlan, survey: TestRun) -> None:
        self._runs = runs
        self._plan = plan
        self._survey = survey
        self.first_base = runs.run("base", plan)
        self._untouched = self._run_patiently("untouched")
        self._inline = dict.fromkeys(self._inline_tests())

    def tabulate(self, at_base: Sequence[TestRun], with_fix: Sequence[TestRun]) -> OutcomeTable:
        table = OutcomeTable()
        gone = [
            test
            for test in self.first_base.results
            if all(run.passed(test) for run in at_base) and not any(test in run.results for run in with_fix)
        ]
        has_new_failure = False
        for test in sorted({*self._survey.results, *gone}):
            before = [_reported(run, test) for run in at_base]
            after = [_reported(run, test) for run in with_fix]
            group = table.group_for((self._inferred(test, outcome) for outcome in before), after)
            # An inline test may be in PASS_TO_PASS: a submission could edit it, but must not leave it failing.
            if test in self._inline and group is not table.kept:
                table.dropped[test] = NOT_HIDDEN
            elif not table.is_required(group):
                table.drop(test, before, after)
            if group is not None and not (group is table.fixed and test in self._inline):
                group.append(test)
            is_new = set(before) <= {"missing", "skipped"} and test not in self._untouched.results
            has_new_failure |= is_new and set(after) == {"failed"}
        if has_new_failure:
            table.broken += gone  # They belong to a part of the suite that no longer compiles or starts.
        return table

    def edited(self, table: OutcomeTable, tests: Iterable[str]) -> list[str]:
        return []

    def early_rejection(self) -> Rejection:
        base = self.first_base
        if base.timed_out:
            _require_nothing_broken(self.tabulate([base], [self._survey]).broken, self._survey)
        detail = "No test in the change's test files goes from failing to passing."
        inline = [test for test in self._inline if not base.passed(test)]
        if inline:
            detail += f" These tests lie among the source, where they cannot be hidden: {some(inline)}."
        failing = [test for test, result in self._survey.results.items() if result.outcome == "failed"]
        if failing:
            detail += f" These tests fail here even with the reference: {some(failing)}."
        return Rejection(Reason.NO_FAIL_TO_PASS, detail, log_of(failing, self._survey) if failing else base.log)

    def confirm(self, table: OutcomeTable, with_fix: Sequence[TestRun]) -> dict[str, str]:
        _require_nothing_broken(table.broken, self._survey)
        if not table.fixed:
            fixed_at_first = self.tabulate([self.first_base], [self._survey]).fixed
            raise _flaky(fixed_at_first, log_of(fixed_at_first, with_fix[-1]))
        unreported = (test for test in table.kept if test not in self.first_base.results)
        return dict.fromkeys(unreported, "at base, the hidden tests keep it from running")

    def _inferred(self, test: str, at_base: str) -> str:
        """Where the hidden tests do not compile at base, an old test keeps its result from the run without them.

        A missing test counts as failing only if it is known to be new or to have failed before.
        """
        if at_base in ("missing", "skipped") and self._untouched.passed(test):
            return "passed"
        return "failed" if at_base == "missing" and not self._untouched.timed_out else at_base

    def _run_patiently(self, state: RunState) -> TestRun:
        """Tries again with more time after a timeout, because a state that runs only once decides the test lists."""
        first = self._runs.run(state, self._plan)
        longer = whole_suite_plan(self._runs.bed, SUITE_HEADROOM * self._plan.test_seconds)
        if first.timed_out and longer.test_seconds > self._plan.test_seconds:
            return self._runs.run(state, longer)
        return first

    def _inline_tests(self) -> list[str]:
        """Many languages keep some tests among the source. Those tests still run when the test files are removed."""
        stripped = self._run_patiently("stripped")
        if stripped.timed_out:
            detail = "Without the test files the command does not end, so the tests among the source are unknown."
            raise Rejection(Reason.ENVIRONMENT, detail, stripped.log)
        ran = (test for test, result in stripped.results.items() if result.outcome != "skipped")
        inline = [test for test in ran if test in self._survey.results]
        if inline:
            return inline
        # If nothing runs without the test files, a new inline test has a name that only the fix adds.
        bed = self._runs.bed
        in_fix = _added_words(bed.candidate.fix_patch)
        in_tests = _added_words(bed.candidate.test_patch)
        for test in self._survey.results:
            name = set(re.findall(r"[^\W\d]\w*", bed.runner.name_of(test)))
            if test not in self._untouched.results and name <= in_fix and not name <= in_tests:
                inline.append(test)
        return inline


def _reported(run: TestRun, test: str) -> str:
    return run.results[test].outcome if test in run.results else "missing"


def _added_words(patch: str) -> set[str]:
    return set(re.findall(r"\w+", "\n".join(line for line in patch.split("\n") if line.startswith("+"))))


def _flaky(tests: Sequence[str], log: str) -> Rejection:
    return Rejection(Reason.FLAKY, f"These tests give different results from run to run: {some(tests)}.", log)


def _require_nothing_broken(tests: Sequence[str], with_fix: TestRun) -> None:
    if tests:
        detail = f"These existing tests pass before the change and fail after it: {some(tests)}."
        raise Rejection(Reason.BROKEN_REFERENCE, detail, log_of(tests, with_fix))
