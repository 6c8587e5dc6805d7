"""Chooses the tests that a run may leave out, because the fix cannot affect them or other tasks have repeated them."""

from collections.abc import Collection, Iterable
from functools import cached_property

from freshbench.ecosystems.runners import Capability, EditedTests
from freshbench.ecosystems.variants import Reference
from freshbench.grade.test_bed import TestBed, TestRun
from freshbench.model.validation import TestPlan
from freshbench.validate.runs import function_of
from freshbench.validate.stability_pool import StabilityPool


class Selection:
    """Each set of tests is empty without a pool, and for the first task of a repository."""

    def __init__(
        self,
        bed: TestBed,
        reference: Reference,
        plan: TestPlan,
        survey: TestRun,
        pool: StabilityPool | None,
        may_leave_out: bool,
    ) -> None:
        self._bed = bed
        self._reference = reference
        self._plan = plan
        self._may_leave_out = may_leave_out
        self._survey = survey
        self._pool = pool if bed.can(Capability.SELECT_TESTS) else None

    @cached_property
    def versions(self) -> dict[str, str]:
        return self._bed.runner.test_versions(self._reference, self._survey.results)

    @cached_property
    def pooled(self) -> frozenset[str]:
        """Other tasks have shown these to be stable, and they pass here. The change's own tests are never pooled."""
        stable = self._pool.stable(self.versions) if self._pool and self._may_leave_out else set()
        return frozenset(test for test in stable if self._survey.passed(test) and not self._is_own(test))

    @cached_property
    def unaffected(self) -> frozenset[str]:
        """The pooled tests that can notice neither the fix nor the hidden tests."""
        if not self.pooled or self._changes_more_than_functions():
            return frozenset()
        return self._outside(self.pooled - self._reaching, self._plan.touched)

    def reaching_functions(self) -> tuple[str, ...] | None:
        """For `Validation.reaching`. A long list would save little time, and make the record large."""
        tests = self._survey.results
        if not self._bed.can(Capability.RECORD_READS) or 2 * len(self._reaching) > len(tests):
            return None
        return tuple(sorted(set(map(function_of, self._reaching))))

    @cached_property
    def _reaching(self) -> frozenset[str]:
        tests = self._survey.results
        return frozenset(tests) - self._outside(tests, {node for node, _ in self._survey.reaching})

    def blind_to_edits(self, files: Collection[str]) -> frozenset[str]:
        """The pooled tests that cannot notice an edit of these test files, as a linter would."""
        opaque = {node for node, how in self._survey.reaching if how == "opaque"}
        return self._outside(self.pooled, {*opaque, *files})

    def settled(self, base: TestRun, with_fix: TestRun) -> frozenset[str]:
        """The tests that need no repeats: pooled tests that pass at base too, and old tests that never pass."""
        if not self.pooled:
            return frozenset()
        passing = {test for test in filter(with_fix.passed, self.pooled) if test in base.left_out or base.passed(test)}
        runs = self._survey, with_fix, base
        never = {test for test in self._survey.results if not any(run.passed(test) for run in runs)}
        return frozenset(passing | {test for test in never if not self._is_own(test)})

    def in_other_conditions(self) -> frozenset[str]:
        """A test may depend on the order of any other tests, so one such test makes all of them run."""
        has_dependent_test = self._pool and self._pool.condition_dependent(self.versions)
        return frozenset() if has_dependent_test else self.unaffected

    def add_to_pool(
        self, stable: Collection[str], condition_dependent: Collection[str], flaky: Collection[str]
    ) -> None:
        if self._pool:
            self._pool.add(self.versions_of(stable), self.versions_of(condition_dependent))
            self._pool.add_flaky(self.versions_of(flaky))

    def versions_of(self, tests: Collection[str]) -> dict[str, str]:
        return {test: self.versions[test] for test in sorted(tests) if self._pool and test in self.versions}

    def _is_own(self, test: str) -> bool:
        return test in self._driven_by_data or self.edits.is_edited(test, self._survey.results[test].file)

    @cached_property
    def edits(self) -> EditedTests:
        return self._bed.runner.edited_tests(self._reference)

    @cached_property
    def _driven_by_data(self) -> set[str]:
        return {*self._survey.data_tests, *(read.user for read in self._survey.reads if read.role == "data")}

    def _changes_more_than_functions(self) -> bool:
        """Any test may notice a changed constant, data file of the program, build output, test helper or setting."""
        survey, candidate = self._survey, self._bed.candidate
        runner = self._bed.runner
        if (
            candidate.runner_patch
            or self._bed.snapshot.tests.build
            or not runner.changes_only_functions(self._reference)
        ):
            return True
        used = {read.path for read in survey.reads}
        helpers = {path for path in candidate.test_files if runner.is_code(path)} - set(survey.collected)
        return bool(helpers) or any(path in used and not runner.is_code(path) for path in candidate.fix_files)

    def _outside(self, tests: Iterable[str], nodes: Collection[str]) -> frozenset[str]:
        """Those of `tests` that are none of these tests, and lie in none of these classes, files and folders."""
        if "" in nodes or "." in nodes:
            return frozenset()
        above = tuple(
            node + separator for node in nodes if node not in self._survey.results for separator in ("::", "/")
        )
        return frozenset(test for test in tests if test not in nodes and not test.startswith(above))
