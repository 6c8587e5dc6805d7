"""Records a maintainer's decisions about tasks, and applies the file of decisions to the workspace."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal, TypeGuard

from freshbench.git.repository import Repository
from freshbench.model.change import SPEEDUP_KEY
from freshbench.model.decide_status import decide, open_flags, review_flags
from freshbench.model.difficulty import UNSOLVED_FLAG
from freshbench.model.errors import InfrastructureError, InputError, Rejection
from freshbench.model.review_decision import Decision
from freshbench.model.status import VALID, WRITER_FAILURES, Reason, Status
from freshbench.model.task import SealedTask, Task, ValidTask
from freshbench.pipeline.build.statement import with_decision
from freshbench.pipeline.find_task import NotMined, find
from freshbench.pipeline.kept_evidence import clear_evidence
from freshbench.store import Decisions, Workspace

ReviewVerdict = Literal["approve", "reject"]
STATEMENT_REASONS = (Reason.STATEMENT_LEAK, Reason.THIN_STATEMENT, Reason.NARROW_TESTS)
"""The review flags that a new statement can raise or remove."""


def can_be_reviewed(task: Task) -> TypeGuard[ValidTask]:
    is_open_to_review = task.status in VALID or task.reason in (Reason.MAINTAINER, *WRITER_FAILURES)
    return isinstance(task, ValidTask) and is_open_to_review


def require_reviewable(task: Task) -> ValidTask:
    if can_be_reviewed(task):
        return task
    raise InputError(
        f"{task.id} is not a valid task ({task.reason}), and no decision can make it one.",
        f"`freshbench show {task.id}` says why. If the evidence against it is wrong, remove that with --clear.",
    )


def tasks_to_review(workspace: Workspace, names: Sequence[str], flagged: Collection[str]) -> list[ValidTask]:
    """The named tasks, or else every task that is held or `flagged` as unsolved."""
    if names:
        return list(map(require_reviewable, _named(workspace, names)))
    rows = [row for row in workspace.rows() if row.status == Status.HELD or row.id in flagged]
    return list(map(require_reviewable, workspace.tasks_of(rows)))


def clear_evidence_against(workspace: Workspace, names: Sequence[str]) -> list[Task]:
    return [clear_evidence(workspace, task.id) for task in _named(workspace, names)]


def _named(workspace: Workspace, names: Sequence[str]) -> list[Task]:
    tasks = {}
    for name in names:
        found = find(workspace, name)
        if isinstance(found, NotMined):
            raise InputError(f"{name} was not mined. {found.detail}", "`freshbench list` shows the tasks.")
        tasks[found.id] = found
    return list(tasks.values())


def record_decision(
    workspace: Workspace,
    seen: ValidTask,
    *,
    verdict: ReviewVerdict | None = None,
    statement: str | None = None,
    note: str | None = None,
    is_unsolved: bool = False,
) -> SealedTask:
    """An approval covers the flags that the maintainer has `seen`, and never those of a statement given with it."""
    with workspace.writing():
        task, repo, decisions = _open(workspace, seen)
        earlier = decisions.about(task.change.key)
        if earlier != seen.decision:
            raise InputError(
                f"{decisions.path} has changed on {task.id} since it was shown.", "Run `freshbench review` again."
            )
        earlier = earlier or Decision(commit=task.change.key)
        decision = Decision(
            commit=task.change.key,
            repo=task.repo,
            statement=statement or earlier.statement or None,
            note=earlier.note if note is None else note,
        )
        reasons = _approved_reasons(seen, verdict, earlier, has_new_statement=bool(statement))
        if verdict == "approve" and not statement and (is_unsolved or seen.is_lifted(UNSOLVED_FLAG)):
            reasons.add(Reason.UNSOLVED)
        if (verdict or earlier.verdict) == "reject":
            decision = decision.model_copy(update={"verdict": "reject"})
        elif reasons:
            approved = with_decision(workspace.steps, repo, task, decision) if statement else seen
            approval = {"verdict": "approve", "reasons": tuple(sorted(reasons)), "seen": approved.under_review}
            decision = decision.model_copy(update=approval)
        return _save(workspace, repo, decisions, task, decision if decision.verdict or decision.statement else None)


def _approved_reasons(
    seen: ValidTask, verdict: ReviewVerdict | None, earlier: Decision, *, has_new_statement: bool
) -> set[Reason]:
    if verdict == "approve":
        reasons = {flag.reason for flag in review_flags(seen)}
    elif verdict is None and has_new_statement and earlier.verdict == "approve":
        reasons = {flag.reason for flag in review_flags(seen) if flag not in open_flags(seen)}
    else:
        return set()
    return reasons - set(STATEMENT_REASONS) if has_new_statement else reasons


def reset_decision(workspace: Workspace, seen: ValidTask) -> SealedTask:
    with workspace.writing():
        task, repo, decisions = _open(workspace, seen)
        return _save(workspace, repo, decisions, task, None)


def _open(workspace: Workspace, seen: Task) -> tuple[ValidTask, Repository, Decisions]:
    task = require_reviewable(workspace.task(seen.id))
    build = next(build for build in workspace.builds() if build.repo == task.repo)
    decisions = workspace.decisions(build)
    if rejection := decisions.rejection_among(task.change.combines):
        raise InputError(
            f"{task.id} holds the change {rejection.commit}, which is rejected.", "Reset that decision first."
        )
    return task, Repository(workspace.mirror(build)), decisions


def _save(
    workspace: Workspace, repo: Repository, decisions: Decisions, task: ValidTask, decision: Decision | None
) -> SealedTask:
    task = with_decision(workspace.steps, repo, task, decision)
    decisions.put(task.change.key, decision)
    workspace.save(task)
    if any(row.kind != "change" and task.change.fix_commit in row.commits for row in workspace.rows()):
        apply_decisions(workspace)
    if task.sensitivity and task.has_unchecked_statement and task.status in VALID:
        checked = _check_grader_again(workspace, repo, task, task.sensitivity.most)
        workspace.save(checked)
        return checked
    return task


def _check_grader_again(workspace: Workspace, repo: Repository, task: ValidTask, max_variants: int) -> SealedTask:
    # These bring in Docker and libcst, which most commands that read decisions do not need.
    from freshbench.pipeline.build.grader_checks import check_grader
    from freshbench.pipeline.sandboxes import runtime_of

    try:
        runtime = runtime_of(workspace, task.validation.isolation.runtime)
        return decide(check_grader(workspace.steps, runtime, repo, task, max_variants))
    except InfrastructureError as error:
        return task.updated(detail=f"{task.detail} Its tests could not be run now: {error.cause}".strip())
    except Rejection as rejection:
        return task.without_validation().rejected(rejection)


def apply_decisions(workspace: Workspace) -> None:
    """The file may have been edited or pulled since the build. The caller holds the workspace's lock."""
    for repo, task, decision in list(_outdated(workspace)):
        workspace.save(with_decision(workspace.steps, repo, task, decision))


def apply_new_decisions(workspace: Workspace) -> None:
    """Like `apply_decisions`, but it takes the lock itself, and only if there is something to do."""
    if any(_outdated(workspace)):
        with workspace.writing():
            apply_decisions(workspace)


def _outdated(workspace: Workspace) -> Iterator[tuple[Repository, ValidTask, Decision | None]]:
    places = {build.repo: (workspace.mirror(build), workspace.decisions(build)) for build in workspace.builds()}
    for task in workspace.tasks():
        if task.repo not in places or not can_be_reviewed(task):
            continue
        mirror, decisions = places[task.repo]
        decision = decisions.governing(task.change)
        if decision == task.decision:
            continue
        if not decisions.path.exists():
            raise InputError(
                f"The decisions that were applied to these tasks are gone: there is no {decisions.path}.",
                "Put the file back, or run `freshbench build` to go on without it.",
            )
        yield Repository(mirror), task, decision


def require_known_rejections(workspace: Workspace) -> None:
    """A rejection with a typing mistake in its hash would let the task be published."""
    builds = workspace.builds()
    names = {"", *(build.repo for build in builds)}
    mirrors = [Repository(workspace.mirror(build)) for build in builds]
    for decisions in {file.path: file for file in map(workspace.decisions, builds)}.values():
        rejections = [entry for entry in decisions if entry.verdict == "reject" and entry.repo in names]
        tasks = workspace.tasks() if rejections else []
        for rejection in rejections:
            _require_known(f"{decisions.path} rejects {rejection.commit}", rejection, tasks, mirrors)


def _require_known(entry: str, rejection: Decision, tasks: Sequence[Task], mirrors: Sequence[Repository]) -> None:
    if any(rejection.is_about(task.change.key) for task in tasks):
        return
    for task in tasks:
        if task.kind == "change" and any(map(rejection.is_about, task.change.commits)):
            remedy = f"Give its fix commit, {task.change.fix_commit}."
            raise InputError(f"{entry}, which is only a part of {task.id}.", remedy)
    if not any(all(map(mirror.commit, rejection.commit.removeprefix(SPEEDUP_KEY).split(".."))) for mirror in mirrors):
        remedy = "Correct the hash, remove the entry, or give its `repo`."
        raise InputError(f"{entry}, and no repository here has that commit.", remedy)
