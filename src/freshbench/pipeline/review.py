"""Records a maintainer's decision."""

from typing import Literal

from freshbench.git import Repository
from freshbench.model import decide as outcome
from freshbench.model.decide import open_flags, review_flags
from freshbench.model.decision import Decision
from freshbench.model.errors import InfrastructureError, InputError, Rejection
from freshbench.model.status import VALID, Reason
from freshbench.model.task import Task
from freshbench.pipeline.build import statement_command as writer
from freshbench.pipeline.build.grader_checks import Prover
from freshbench.pipeline.build.statement import decided
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.store import Decisions, Workspace

Verdict = Literal["approve", "reject"]
STATEMENT_GATES = (Reason.STATEMENT_LEAK, Reason.THIN_STATEMENT, Reason.NARROW_TESTS)


def can_be_reviewed(task: Task) -> bool:
    return task.status in VALID or task.reason in (Reason.MAINTAINER, writer.FAILED)


def require_reviewable(task: Task) -> None:
    if not can_be_reviewed(task):
        raise InputError(
            f"{task.id} is not a valid task ({task.reason}), and no decision can make it one.",
            f"`freshbench show {task.id}` says why. If the evidence against it is wrong, remove that with --clear.",
        )


def decide(
    workspace: Workspace,
    seen: Task,
    *,
    verdict: Verdict | None = None,
    statement: str | None = None,
    note: str | None = None,
) -> Task:
    """An approval covers the doubts that the maintainer has `seen`, and never those about a text given with it."""
    with workspace.writing():
        task, repo, decisions = _open(workspace, seen)
        if (earlier := decisions.about(task.change.fix_commit)) != seen.decision:
            raise InputError(
                f"{decisions.path} has changed on {task.id} since it was shown.", "Run `freshbench review` again."
            )
        decision = Decision(
            commit=task.change.fix_commit,
            repo=task.repo,
            statement=statement or (earlier and earlier.statement) or None,
            note=note if note is not None else earlier.note if earlier else "",
        )
        reasons = {doubt.reason for doubt in review_flags(seen)} if verdict == "approve" else set()
        if statement and earlier and verdict is None:
            lifted = {doubt.reason for doubt in review_flags(seen) if doubt not in open_flags(seen)}
            reasons = lifted if earlier.verdict == "approve" else set()
        reasons -= set(STATEMENT_GATES) if statement else set()
        stated = decided(workspace.steps, repo, task, decision) if statement else seen
        if (verdict or (earlier and earlier.verdict)) == "reject":
            decision = decision.model_copy(update={"verdict": "reject"})
        elif reasons:
            approval = {"reasons": tuple(sorted(reasons)), "seen": stated.under_review}
            decision = decision.model_copy(update={"verdict": "approve", **approval})
        return _record(workspace, repo, decisions, task, decision if decision.verdict or decision.statement else None)


def forget(workspace: Workspace, seen: Task) -> Task:
    with workspace.writing():
        task, repo, decisions = _open(workspace, seen)
        return _record(workspace, repo, decisions, task, None)


def _open(workspace: Workspace, seen: Task) -> tuple[Task, Repository, Decisions]:
    task = workspace.task(seen.id)
    require_reviewable(task)
    build = next(build for build in workspace.builds() if build.repo == task.repo)
    return task, Repository(workspace.mirror(build)), workspace.decisions(build)


def _record(
    workspace: Workspace, repo: Repository, decisions: Decisions, task: Task, decision: Decision | None
) -> Task:
    task = decided(workspace.steps, repo, task, decision)
    decisions.put(task.change.fix_commit, decision)
    workspace.save(task)
    if task.has_unchecked_statement and task.status in VALID:
        task = _proven_again(workspace, repo, task)
        workspace.save(task)
    return task


def _proven_again(workspace: Workspace, repo: Repository, task: Task) -> Task:
    assert task.validation
    assert task.sensitivity
    try:
        runtime = runtime_of(workspace, task.validation.isolation.runtime)
        return outcome.decide(Prover(workspace.steps, runtime, repo, task)(task.sensitivity.most))
    except InfrastructureError as error:
        return task.updated(detail=f"{task.detail} Its tests could not be run now: {error.cause}".strip())
    except Rejection as rejection:
        return task.updated(validation=None, image=None).rejected(rejection)
