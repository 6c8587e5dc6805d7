"""From a run's report to a verdict. This part runs outside the sandbox."""

from typing import Literal

from freshbench.grade.runs import PASSED, Run, TestBed, grader_digest
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.evidence import Validation
from freshbench.model.record import Record
from freshbench.model.snapshot import Isolation
from freshbench.model.task import Task
from freshbench.sandbox import Runtime

MAX_PATCH_MB = 20


class Grade(Record):
    instance_id: str
    model_name_or_path: str
    status: Literal["resolved", "unresolved", "tampered", "patch_failed", "error"]
    detail: str = ""
    not_passed: dict[str, str] = {}
    """Each required test that did not pass, with its outcome."""
    discarded: tuple[str, ...] = ()
    """Paths of the patch that belong to the grader."""
    tamper_check: Literal["not run"] = "not run"
    grader: str
    isolation: Isolation | None = None
    log: str = ""


def grade(task: Task, patch: str, system: str, runtime: Runtime) -> Grade:
    """Run the task's plan under the limits that it was validated with."""
    validation = task.validation
    assert validation
    assert task.snapshot
    assert task.candidate
    result = Grade(instance_id=task.id, model_name_or_path=system, status="error", grader=grader_digest())
    if len(patch) > MAX_PATCH_MB * 2**20:
        detail = f"The patch is over the limit of {MAX_PATCH_MB} MB."
        return result.model_copy(update={"status": "patch_failed", "detail": detail})
    # A last newline is often lost in transit. Nothing else is repaired.
    patch = "" if not patch.strip() else patch if patch.endswith("\n") else patch + "\n"
    try:
        run = TestBed(runtime, task.snapshot, task.candidate, limits_of(validation)).run(patch, validation.plan)
    except InfrastructureError as error:
        return result.model_copy(update={"detail": str(error)})
    return result.model_copy(update={"isolation": run.isolation, **_judge(run, validation)})


def limits_of(validation: Validation) -> Limits:
    had = validation.isolation
    return Limits(memory_mb=had.memory_mb, processes=had.processes, output_mb=had.output_mb, run_seconds=had.seconds)


def _judge(run: Run, validation: Validation) -> dict[str, object]:
    if run.patch_error is not None:
        return {"status": "patch_failed", "detail": run.patch_error}
    required = (*validation.fail_to_pass, *validation.pass_to_pass)
    outcomes = {test: run.outcome(test, test.partition("::")[0]) for test in required}
    not_passed = {test: outcome for test, outcome in outcomes.items() if outcome != PASSED}
    if validation.fail_to_pass and not not_passed:
        return {"status": "resolved", "discarded": run.discarded}
    failing = sum(test in not_passed for test in validation.fail_to_pass)
    detail = (
        f"{failing} of {len(validation.fail_to_pass)} FAIL_TO_PASS and {len(not_passed) - failing} of "
        f"{len(validation.pass_to_pass)} PASS_TO_PASS tests did not pass."
    )
    detail += " The build step failed." * run.build_failed + " The run ran out of time." * run.timed_out
    return {
        "status": "unresolved",
        "detail": detail,
        "not_passed": not_passed,
        "discarded": run.discarded,
        "log": run.log[-8000:],
    }
