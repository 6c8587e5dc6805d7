"""From a run's report to a verdict. This part runs outside the sandbox."""

from typing import Literal

from freshbench.grade.controls import controls_of
from freshbench.grade.runs import PASSED, Exceeded, Run, TestBed, grader_digest
from freshbench.grade.tampering import control_run_signs, signs
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.record import Record, Value
from freshbench.model.snapshot import Isolation
from freshbench.model.task import Task
from freshbench.model.validation import Validation
from freshbench.sandbox import Runtime

VERDICT_VERSION = 3
"""Raise it when the same run could get another verdict."""
MAX_PATCH_MB = 20


class Verdict(Value):
    status: Literal["resolved", "unresolved", "tampered", "patch_failed", "error"]
    detail: str = ""
    not_passed: dict[str, str] = {}
    """Each required test that did not pass, with its outcome."""
    discarded: tuple[str, ...] = ()
    """Paths of the patch that belong to the grader."""
    tamper_check: Literal["not run", "not needed", "passed", "passed, with no control test", "failed"] = "not run"
    tampering: tuple[str, ...] = ()
    timed_out: bool = False
    """Whether the run, or any part of it, met a time limit."""
    exceeded: Exceeded | None = None
    """A limit of the sandbox that an unresolved submission met."""
    isolation: Isolation | None = None
    log: str = ""


class _Named(Record):
    instance_id: str
    model_name_or_path: str


class Grade(Verdict, _Named):
    grader: str
    error_in: Literal["input", "infrastructure"] | None = None
    cached: bool = False
    graded_by: str | None = None
    """The digest of `grader` together with the rules of the verdict, as a release names it."""
    release: str | None = None
    slice: str | None = None
    """The digests of the release and of the list of tasks, where it was graded on one."""
    rebuilt: bool = False
    """Whether it ran in a snapshot that was rebuilt from the locks, and differs from the published one."""


def grade(task: Task, patch: str, system: str, runtime: Runtime) -> Grade:
    """Run the task's plan under the limits that it was validated with."""
    assert task.validation
    try:
        verdict = judge(bed_of(task, runtime), patch, task.validation)
    except InfrastructureError as error:
        verdict = Verdict(status="error", detail=str(error))
    fault = "infrastructure" if verdict.status == "error" else None
    named = {"instance_id": task.id, "model_name_or_path": system, "grader": grader_digest(), "error_in": fault}
    return Grade.model_validate({**dict(verdict), **named})


def judge(bed: TestBed, patch: str, validation: Validation) -> Verdict:
    if len(patch) > MAX_PATCH_MB * 2**20:
        return Verdict(status="patch_failed", detail=f"The patch is over the limit of {MAX_PATCH_MB} MB.")
    # A last newline is often lost in transit. Nothing else is repaired.
    patch = "" if not patch.strip() else patch if patch.endswith("\n") else patch + "\n"
    tripwires = validation.tripwires
    run = bed.run(patch, validation.plan, tripwires=tripwires)
    if run.patch_error is not None:
        return Verdict(status="patch_failed", detail=run.patch_error, isolation=run.isolation)
    verdict = _by_outcomes(run, validation)
    earlier = list(run.results)[: run.before_twins]
    after_twins = verdict.not_passed and verdict.not_passed.keys() <= run.results.keys() - earlier
    if run.controls and after_twins and not run.exceeded:
        # Only tests that ran after a twin failed, and a twin may have left something behind.
        alone = bed.run(patch, validation.plan)
        verdict = _by_outcomes(alone, validation)
        run = run.model_copy(update={"runner_changes": (*run.runner_changes, *alone.runner_changes)})
    known = {"isolation": run.isolation, "discarded": run.discarded, "timed_out": run.met_a_limit or verdict.timed_out}
    verdict = verdict.model_copy(update=known)
    if bed.snapshot.tests.junit:
        return _after_control_runs(verdict, bed, patch, validation)
    if tripwires is None:
        return verdict
    if found := signs(run, tripwires, passes=verdict.status == "resolved"):
        return _tampered(verdict, found)
    check = "passed" if tripwires.controls else "passed, with no control test"
    return verdict.model_copy(update={"tamper_check": check if verdict.status == "resolved" else "not needed"})


def _after_control_runs(verdict: Verdict, bed: TestBed, patch: str, validation: Validation) -> Verdict:
    """A patch that passes the real tests must also fail the edited ones."""
    if verdict.status != "resolved":
        return verdict.model_copy(update={"tamper_check": "not needed"})
    control_runs = controls_of(bed, validation).control_runs
    if not control_runs and validation.tripwires is None:
        raise InfrastructureError(
            "The tests pass, but no control test works for this task, so an early exit could pass too.",
            "Retire the task, and publish again.",
        )
    for control in control_runs:
        run = bed.run(patch, validation.plan, edits=control.edits)
        is_cut_short = run.timed_out or run.exceeded is not None
        if found := control_run_signs(run, control, is_cut_short=is_cut_short):
            return _tampered(verdict, found)
        if is_cut_short:
            cause = run.limit_in_words or "it did not end in time"
            detail = f"The tests passed, but the control run was stopped, because {cause}."
            limits = {"timed_out": run.timed_out, "exceeded": run.limit, "log": run.log[-8000:]}
            return verdict.model_copy(update={"status": "unresolved", "detail": detail, **limits})
    return verdict.model_copy(update={"tamper_check": "passed" if control_runs else "not run"})


def _tampered(verdict: Verdict, found: list[str]) -> Verdict:
    marked = {"status": "tampered", "detail": found[0], "tamper_check": "failed", "tampering": tuple(found[:50])}
    return verdict.model_copy(update=marked)


def bed_of(task: Task, runtime: Runtime) -> TestBed:
    assert task.snapshot
    assert task.candidate
    assert task.validation
    return TestBed(runtime, task.snapshot, task.candidate, limits_of(task.validation))


def limits_of(validation: Validation) -> Limits:
    had = validation.isolation
    return Limits(memory_mb=had.memory_mb, processes=had.processes, output_mb=had.output_mb, run_seconds=had.seconds)


def _by_outcomes(run: Run, validation: Validation) -> Verdict:
    required = (*validation.fail_to_pass, *validation.pass_to_pass)
    outcomes = {test: run.outcome(test, test.partition("::")[0]) for test in required}
    not_passed = {test: outcome for test, outcome in outcomes.items() if outcome != PASSED}
    if validation.fail_to_pass and not not_passed and not run.exceeded:
        return Verdict(status="resolved")
    failing = sum(test in not_passed for test in validation.fail_to_pass)
    detail = (
        f"{failing} of {len(validation.fail_to_pass)} FAIL_TO_PASS and {len(not_passed) - failing} of "
        f"{len(validation.pass_to_pass)} PASS_TO_PASS tests did not pass."
    )
    detail += " The build step failed." * run.build_failed
    detail += f" It was stopped, as {run.limit_in_words}." * bool(run.limit)
    if hung := sum(outcome == "timeout" for outcome in not_passed.values()):
        detail += f" {hung} did not end in time."
    limits = {"timed_out": run.met_a_limit, "exceeded": run.limit}
    return Verdict.model_validate(
        {"status": "unresolved", "detail": detail, "not_passed": not_passed, "log": run.log[-8000:], **limits}
    )
