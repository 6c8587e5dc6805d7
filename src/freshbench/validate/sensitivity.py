"""How many wrong versions of its reference a task's tests reject."""

import time
from collections.abc import Iterator, Sequence
from functools import cached_property

from freshbench.grade import TestBed, Trial, judge
from freshbench.model.errors import InfrastructureError, storable
from freshbench.model.grader_checks import MutationScore, Survivor
from freshbench.model.validation import ControlTests, TestPlan, Validation
from freshbench.validate.plan import files_of, only_fail_to_pass, only_files
from freshbench.validate.reach import Reach
from freshbench.validate.varying import Probes, Reference, Variant, variants
from freshbench.validate.varying.variants import SEED

SENSITIVITY_VERSION = 1
"""Raise it when the same reference could get other variants, or a variant another verdict."""
MOST_DIFF_CHARACTERS = 20_000


def sensitivity(bed: TestBed, reference: Reference, validation: Validation, most: int) -> MutationScore:
    started = time.monotonic()
    chosen, possible = variants(reference.files, most)
    tester = (_Grading if bed.snapshot.tests.junit else _Tester)(bed, reference, validation)
    survivors = [
        Survivor(
            path=variant.file.path,
            line=variant.line,
            what=variant.what,
            reached=tester.may_reach(variant),
            diff=storable(variant.file.diff(variant.text))[:MOST_DIFF_CHARACTERS],
        )
        for variant in tester.survivors(chosen)
    ]
    return MutationScore(
        version=SENSITIVITY_VERSION,
        seed=SEED,
        most=most,
        possible=possible,
        tried=len(chosen),
        score=(len(chosen) - len(survivors)) / len(chosen) if chosen else None,
        survivors=survivors,
        unreached=tester.unreached(),
        seconds=round(time.monotonic() - started, 2),
    )


class _Grading:
    """Where the tests can only be run whole, each variant is graded as a submission is."""

    def __init__(self, bed: TestBed, reference: Reference, validation: Validation) -> None:
        self._bed, self._reference = bed, reference
        # Variants do not cheat, so they are spared the control runs.
        self._validation = validation.model_copy(update={"tripwires": ControlTests()})

    def survivors(self, chosen: Sequence[Variant]) -> Iterator[Variant]:
        for variant in chosen:
            verdict = judge(self._bed, self._reference.patch({variant.file.path: variant.text}), self._validation)
            if verdict.status == "patch_failed":
                raise InfrastructureError(f"A variant of the reference does not apply: {verdict.detail}")
            yield from [variant] * (verdict.status == "resolved")

    def may_reach(self, variant: Variant) -> bool:
        return True

    def unreached(self) -> None:
        return None


class _Tester:
    """FAIL_TO_PASS is quick and rejects most variants. The other tests are traced and run only for what it leaves."""

    def __init__(self, bed: TestBed, reference: Reference, validation: Validation) -> None:
        self._bed, self._reference, self._validation = bed, reference, validation
        self._is_fair: dict[tuple[str, ...], bool] = {}
        self.probes = Probes(reference.files)
        self._probed = reference.patch(self.probes.texts)
        self._near = Reach.of(bed, self._probed, self.probes, only_fail_to_pass(validation), validation.fail_to_pass)

    @cached_property
    def _far(self) -> Reach:
        """With FAIL_TO_PASS again, and last, which shows what is cached. It may also be unable to run alone."""
        validation = self._validation
        tests = (*validation.fail_to_pass, *validation.pass_to_pass)
        found = Reach.of(self._bed, self._probed, self.probes, validation.plan, tests, last=validation.fail_to_pass)
        return found.beside(self._near)

    def may_reach(self, variant: Variant) -> bool:
        return not self.is_unreached(self.probes.of(variant))

    def is_unreached(self, probe: int | None) -> bool:
        if probe is None or self._near.met.get(probe):
            return False
        return not self._far.met.get(probe) and self._far.unknown.isdisjoint(self._validation.fail_to_pass)

    def unreached(self) -> dict[str, tuple[int, ...]] | None:
        if self._near.unknown and self._far.unknown & {*self._validation.fail_to_pass}:
            return None
        lines = sorted(place for place, probe in self.probes.of_line.items() if self.is_unreached(probe))
        return {path: tuple(line for other, line in lines if other == path) for path, _ in lines}

    def survivors(self, chosen: Sequence[Variant]) -> list[Variant]:
        fixed, plan = self._validation.fail_to_pass, self._validation.plan
        # All of it, since one of its tests may use what another has left in a cache.
        left = self._left(chosen, [[fixed] * bool(self._near.tests(self.probes.of(one))) for one in chosen])
        if not left:
            return []
        rounds = []
        for variant in left:
            probe = self.probes.of(variant)
            tried = set(fixed) if self._near.tests(probe) else set()
            tests = [test for test in self._far.tests(probe) if test not in tried]
            close = [test for test in tests if files_of([test]) <= {*plan.touched, *plan.related}]
            rounds.append([part for part in (close, sorted({*tests} - {*close})) if part])
        return self._left(left, rounds)

    def _left(self, chosen: Sequence[Variant], rounds: Sequence[Sequence[Sequence[str]]]) -> list[Variant]:
        bed, plan = self._bed, self._validation.plan
        trials = [Trial(one.file.path, one.text, tests) for one, tests in zip(chosen, rounds, strict=True)]
        # A build step must run again for each variant, and what it makes cannot be undone.
        together = any(rounds) and not bed.snapshot.tests.build
        failed = bed.run(bed.candidate.fix_patch, plan, trials=trials).trials if together else {}
        rejected = (failed[n] if n in failed else self._rejects(trial, plan) for n, trial in enumerate(trials))
        return [variant for variant, is_rejected in zip(chosen, rejected, strict=True) if not is_rejected]

    def _rejects(self, trial: Trial, plan: TestPlan) -> bool:
        """In sandboxes of its own. A failure among a few tests counts only if the reference passes the same few."""
        for tests in map(tuple, trial.rounds):
            patch = self._reference.patch({trial.path: trial.text})
            if not self._passes(patch, tests, plan):
                if tests not in self._is_fair:
                    self._is_fair[tests] = self._passes(self._bed.candidate.fix_patch, tests, plan)
                return self._is_fair[tests] or judge(self._bed, patch, self._validation).status != "resolved"
        return False

    def _passes(self, patch: str, tests: Sequence[str], plan: TestPlan) -> bool:
        run = self._bed.run(patch, only_files(plan, files_of(tests)), until_failure=tests)
        if run.patch_error is not None:
            raise InfrastructureError(f"A variant of the reference does not apply: {run.patch_error}")
        return all(run.outcome(test, "") == "passed" for test in tests)
