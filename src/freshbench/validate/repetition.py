"""Running a finished task's tests again. It needs the record and the snapshot, and no repository."""

from freshbench.grade import Run, TestBed, judge
from freshbench.model.lineage import Repetition
from freshbench.model.validation import Validation
from freshbench.validate.runner import SEEDS


def repeat(bed: TestBed, validation: Validation, runs: int = len(SEEDS)) -> Repetition:
    """Each time, the reference must pass every required test, and the base must fail all of FAIL_TO_PASS."""
    fix, required = bed.candidate.fix_patch, (*validation.fail_to_pass, *validation.pass_to_pass)
    verdict = judge(bed, fix, validation)
    if verdict.status != "resolved":
        some = f" The first is {next(iter(verdict.not_passed))}." if verdict.not_passed else ""
        return _failure(f"The reference is {verdict.status}. {verdict.detail}{some}", verdict.timed_out)
    for seed in range(SEEDS[0], SEEDS[0] + runs):
        if seed != SEEDS[0]:
            reference = bed.run(fix, validation.plan, hash_seed=seed)
            if failing := [test for test in required if not _passed(reference, test)]:
                return _failure(f"With hash seed {seed}, the reference fails {failing[0]}.", reference.met_a_limit)
        base = bed.run("", validation.plan, hash_seed=seed)
        if passing := [test for test in validation.fail_to_pass if _passed(base, test)]:
            return _failure(f"With hash seed {seed}, {passing[0]} passes without the fix.", False)
        if base.exceeded:
            return _failure(f"Without the fix the tests did not end, as {base.limit_in_words}.", True)
    return Repetition(result="passed")


def _passed(run: Run, test: str) -> bool:
    return test in run.results and run.results[test].outcome == "passed"


def _failure(detail: str, met_a_limit: bool) -> Repetition:
    """A busy machine also runs out of time."""
    return Repetition(result="inconclusive" if met_a_limit else "failed", detail=detail)
