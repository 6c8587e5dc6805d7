"""Chooses the tests that a repeated run may leave out, because other tasks have repeated them already."""

from collections.abc import Collection
from functools import cached_property

from freshbench.ecosystems.runners import Capability, EditedTests
from freshbench.ecosystems.variants import Reference
from freshbench.grade.test_bed import TestBed, TestRun
from freshbench.model.validation import TestPlan
from freshbench.validate.stability_pool import StabilityPool


class Selection:
    """Nothing is left out for the first task of a repository, whose runs fill the pool."""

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
        self._survey = survey
        self._pool = pool if bed.can(Capability.SELECT_TESTS) else None
        self._may_leave_out = may_leave_out

    def settled(self, base: TestRun, with_fix: TestRun) -> frozenset[str]:
        """The old tests that need no repeats: stable tests that pass in all first runs, and tests that pass in none."""
        stable = self._pool.stable(self._versions) if self._pool and self._may_leave_out else set()
        if not stable:
            return frozenset()
        runs = self._survey, with_fix, base
        passing = {test for test in stable if all(run.passed(test) for run in runs)}
        never = {test for test in self._survey.results if not any(run.passed(test) for run in runs)}
        return frozenset(test for test in passing | never if not self.is_own(test))

    def unaffected(self, settled: Collection[str]) -> frozenset[str]:
        """The settled tests that need not run in other conditions, because they cannot notice the change."""
        # A test may depend on the order of any other tests, so one such test makes all of them run.
        if not settled or (self._pool and self._pool.condition_dependent(self._versions)):
            return frozenset()
        if self._changes_more_than_functions():
            return frozenset()
        return self._outside(settled, {*(node for node, _ in self._survey.reaching), *self._plan.touched})

    def blind_to_edits(self, settled: Collection[str], files: Collection[str]) -> frozenset[str]:
        """The settled tests that cannot notice an edit of these test files, as a linter would."""
        return self._outside(settled, {*(node for node, how in self._survey.reaching if how == "opaque"), *files})

    def add_to_pool(
        self, stable: Collection[str], condition_dependent: Collection[str], flaky: Collection[str]
    ) -> None:
        if self._pool:
            self._pool.add(self.versions_of(stable), self.versions_of(condition_dependent))
            self._pool.add_flaky(self.versions_of(flaky))

    def versions_of(self, tests: Collection[str]) -> dict[str, str]:
        return {test: self._versions[test] for test in sorted(tests) if self._pool and test in self._versions}

    def is_own(self, test: str) -> bool:
        return test in self._driven_by_data or self.edits.is_edited(test, self._bed.runner.file_of(test))

    @cached_property
    def edits(self) -> EditedTests:
        return self._bed.runner.edited_tests(self._reference)

    @cached_property
    def _versions(self) -> dict[str, str]:
        return self._bed.runner.test_versions(self._reference, self._survey.results)

    @cached_property
    def _driven_by_data(self) -> set[str]:
        return {*self._survey.data_tests, *(read.user for read in self._survey.reads if read.role == "data")}

    def _changes_more_than_functions(self) -> bool:
        """Any test may notice a changed constant, data file of the program, build output, test helper or setting."""
        survey, candidate, runner = self._survey, self._bed.candidate, self._bed.runner
        used = {read.path for read in survey.reads}
        has_helper = any(runner.is_code(path) and path not in survey.collected for path in candidate.test_files)
        has_data = any(path in used and not runner.is_code(path) for path in candidate.fix_files)
        has_setting_or_build = bool(candidate.runner_patch or self._bed.snapshot.tests.build)
        return has_helper or has_data or has_setting_or_build or not runner.changes_only_functions(self._reference)

    def _outside(self, tests: Collection[str], nodes: Collection[str]) -> frozenset[str]:
        """Those of `tests` that are none of the nodes, and lie in none. A node is a test, class, file or folder."""
        if "" in nodes or "." in nodes:
            return frozenset()
        collectors = [node for node in nodes if node not in self._survey.results]
        starts = tuple(node + separator for node in collectors for separator in ("::", "/"))
        return frozenset(test for test in tests if test not in nodes and not test.startswith(starts))
