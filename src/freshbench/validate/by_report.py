"""Validating a task whose test command writes JUnit XML. The command can only be run whole."""

import re
from collections.abc import Collection, Sequence

from freshbench.grade import Run, TestBed, find_controls, grader_digest
from freshbench.model.change import Candidate
from freshbench.model.errors import Rejection
from freshbench.model.status import Reason
from freshbench.model.validation import Scope, TestPlan, Validation
from freshbench.model.words import some
from freshbench.validate.logs import log_of
from freshbench.validate.plan import stepped
from freshbench.validate.runner import SEEDS, Runner, State
from freshbench.validate.table import NOT_HIDDEN

HEADROOM = 5


def validate_by_report(bed: TestBed) -> Validation:
    """Raises a Rejection for a change that is no valid task."""
    run = Runner(bed)
    first = run("reference", TestPlan(test_seconds=bed.limits.run_seconds))
    if not first.results:
        cause = "The build step fails" if first.build_failed else f"No test is reported in {bed.snapshot.tests.junit}"
        raise Rejection(Reason.ENVIRONMENT, f"{cause} with the reference. Check the recipe.", first.log)
    plan = TestPlan(test_seconds=min(stepped(HEADROOM * first.seconds, 60), _longest(run)))
    reference, base, untouched = [first], [run("base", plan)], _patiently(run, "untouched", plan)
    dropped = _outside_test_files(run, plan, first, untouched)
    if _fixed(reference, base, untouched, dropped):
        reference += [run("reference", plan, seed) for seed in SEEDS[1:]]
        base += [run("base", plan, seed) for seed in SEEDS[1:]]
    elif not base[0].timed_out:
        raise _nothing_fixed(first, base[0], dropped)

    def before(test: str) -> set[str]:
        """Where the hidden tests do not compile, the old ones still have their old result."""
        runs = (untouched if _outcomes([one], test) <= {"missing", "skipped"} else one for one in base)
        return _outcomes(list(runs), test)

    passing = [test for test in first.results if _outcomes(reference, test) == {"passed"}]
    failing = [test for test in first.results if _outcomes(reference, test) == {"failed"}]
    gone = [t for t in base[0].results if _outcomes(base, t) == {"passed"} and _outcomes(reference, t) == {"missing"}]
    # Beside a failure that is new, tests that have gone are those of a part that no longer compiles or starts.
    is_worse = any(before(test) == {"missing"} for test in failing)
    if broken := [test for test in failing if before(test) == {"passed"}] + gone * is_worse:
        detail = f"These pass before the change and fail after it: {some(broken)}."
        raise Rejection(Reason.BROKEN_REFERENCE, detail, log_of(broken, first))
    if not (fixed := _fixed(reference, base, untouched, dropped)):
        unsure = _fixed([first], base[:1], untouched, dropped)
        if not unsure:
            raise _nothing_fixed(first, base[0], dropped)
        raise Rejection(Reason.FLAKY, f"These differ from run to run: {some(unsure)}.", log_of(unsure, reference[-1]))
    # Also those among the source. A submission could edit them, but must not leave them failing.
    kept = [test for test in passing if before(test) == {"passed"}]
    dropped = {test: cause for test, cause in dropped.items() if test not in kept}
    for test in {*first.results, *gone} - {*fixed, *kept, *dropped}:
        seen = (" or ".join(sorted(_outcomes(runs, test))) for runs in (base, reference))
        dropped[test] = "at base {}; with the reference {}".format(*seen)
    unreported = "at base, the hidden tests keep it from running"
    return Validation(
        fail_to_pass=tuple(fixed),
        pass_to_pass=tuple(sorted(kept)),
        plan=plan,
        scope=Scope(kind="whole_suite", budget_seconds=plan.test_seconds, files_run=len(first.collected)),
        runs=tuple(run.summaries),
        dropped=dict(sorted(dropped.items())),
        not_fail_to_pass={test: unreported for test in sorted(kept) if test not in base[0].results},
        grader=grader_digest(),
        isolation=first.isolation,
    )


def with_controls(bed: TestBed, validation: Validation) -> Validation:
    """Raises a Rejection for a task in which nothing would tell a forged pass from a real one."""
    run = Runner(bed)
    tripwires = find_controls(bed, validation, lambda edits: run("controls", validation.plan, edits=edits))
    if not tripwires.controls:
        detail = (
            f"No edit of the test files makes any of these fail with the reference: {some(validation.fail_to_pass)}. "
            "Without such a control test, a patch that exits early or forges the report would be resolved. "
            "Check that `test_paths` covers the files that hold their assertions or expected output."
        )
        raise Rejection(Reason.CHEATABLE, detail)
    return validation.model_copy(update={"tripwires": tripwires, "runs": (*validation.runs, *run.summaries)})


def _longest(run: Runner) -> float:
    """Short of the limit on the whole run, at which a task is rejected."""
    return 0.9 * run.bed.limits.run_seconds


def _patiently(run: Runner, state: State, plan: TestPlan) -> Run:
    """For a state that is run only once, where a slow spell of the machine would decide the lists."""
    first = run(state, plan)
    seconds = min(HEADROOM * plan.test_seconds, _longest(run))
    return run(state, TestPlan(test_seconds=seconds)) if first.timed_out and seconds > plan.test_seconds else first


def _outcomes(runs: Sequence[Run], test: str) -> set[str]:
    return {run.results[test].outcome if test in run.results else "missing" for run in runs}


def _fixed(reference: Sequence[Run], base: Sequence[Run], untouched: Run, dropped: Collection[str]) -> list[str]:
    """A test that is missing at base counts as failing only if it is new, or failed before."""

    def fails(test: str) -> bool:
        is_sound = _outcomes([untouched], test) == {"passed"} or untouched.timed_out
        return _outcomes(base, test) <= ({"failed"} if is_sound else {"failed", "missing"})

    tests = (test for test in reference[0].results if test not in dropped)
    return sorted(test for test in tests if _outcomes(reference, test) == {"passed"} and fails(test))


def _outside_test_files(run: Runner, plan: TestPlan, reference: Run, untouched: Run) -> dict[str, str]:
    """Many languages keep some tests among the source. Those still run when the test files are gone.

    Where nothing runs then, a new one is known by its name, which the fix has and the hidden tests do not.
    """
    candidate = run.bed.candidate
    if (stripped := _patiently(run, "stripped", plan)).timed_out:
        detail = "Without the test files the command does not end, so the tests among the source cannot be told."
        raise Rejection(Reason.ENVIRONMENT, detail, stripped.log)
    inline = [
        test for test, result in stripped.results.items() if result.outcome != "skipped" and test in reference.results
    ]
    new = (test for test in reference.results if test not in untouched.results)
    return dict.fromkeys(inline or (test for test in new if _is_named_by_the_fix(test, candidate)), NOT_HIDDEN)


def _is_named_by_the_fix(test: str, candidate: Candidate) -> bool:
    def added(patch: str) -> set[str]:
        return set(re.findall(r"\w+", "\n".join(line for line in patch.split("\n") if line.startswith("+"))))

    words = set(re.findall(r"[^\W\d]\w*", test.rpartition("::")[2]))
    return words <= added(candidate.fix_patch) and not words <= added(candidate.test_patch)


def _nothing_fixed(reference: Run, base: Run, dropped: Collection[str]) -> Rejection:
    detail = "No test of its test files goes from failing to passing."
    if inline := [test for test in dropped if test in reference.results and base.outcome(test, "") != "passed"]:
        detail += f" These lie among the source, where they cannot be hidden: {some(inline)}."
    failing = [test for test, result in reference.results.items() if result.outcome == "failed"]
    detail += f" These fail here even with the reference: {some(failing)}." * bool(failing)
    return Rejection(Reason.NO_FAIL_TO_PASS, detail, log_of(failing, reference) if failing else base.log)
