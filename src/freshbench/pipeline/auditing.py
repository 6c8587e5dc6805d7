"""The audit of a workspace's own tasks, as a gate."""

from dataclasses import replace
from pathlib import Path

from freshbench.audit import AUDIT_VERSION, Answer, audit_stack
from freshbench.model.audit import Audit, NotChecked
from freshbench.model.status import Status
from freshbench.model.task import Task
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.settling import settled
from freshbench.sandbox import Layers
from freshbench.store import Workspace, cache_folder


def answer_of(task: Task) -> Answer:
    assert task.candidate
    return Answer(
        task.candidate.fix_patch,
        task.candidate.test_patch,
        project=task.repo,
        base_commit=task.change.base_commit,
        fix_commits=task.change.commits,
        pull_number=task.change.pull_number or "",
        statement=task.candidate.statement,
    )


def answers_in(folder: Path) -> dict[str, Answer]:
    """By task id. Empty where there is no workspace."""
    tasks = Workspace.open(folder).tasks("accepted", "held") if folder.exists() else []
    return {task.id: answer_of(task) for task in tasks}


def audit_task(workspace: Workspace, task: Task) -> Audit:
    assert task.snapshot
    folders = cache_folder() / "audit", workspace.indexes
    return audit_stack(task.id, task.snapshot.stack, Layers(workspace.layers), answer_of(task), *folders)


def audit_valid_tasks(workspace: Workspace, progress: Progress) -> None:
    """Give each a report on its snapshot as it is now. One with a finding is rejected."""
    tasks = [task for task in workspace.tasks() if task.validation and task.snapshot and task.status != Status.ERROR]
    progress.doing("Auditing the snapshots")
    for task in tasks:
        if (audit := _report(workspace, task)) != task.audit:
            had_findings = bool(task.audit and task.audit.findings)
            audited = task.updated(audit=audit)
            workspace.save(settled(audited) if audit.findings or had_findings else audited)
            if audit.findings:
                progress.say(f"{task.change.fix_commit[:10]} rejected (leak): {audit.findings[0].location}")


def _report(workspace: Workspace, task: Task) -> Audit:
    assert task.snapshot
    stack, layers = task.snapshot.stack, Layers(workspace.layers)
    if not (layers.can_start(stack.base) and layers.has(*stack.layers)):
        absent = NotChecked(location="the snapshot", reason="its layers are not in the workspace")
        return task.audit or Audit(subject=task.id, version=AUDIT_VERSION, digest=stack.digest, not_checked=(absent,))
    return workspace.steps.once("audit", _inputs(workspace, task), Audit, lambda: audit_task(workspace, task))


def keep_audit(workspace: Workspace, task: Task, audit: Audit) -> None:
    """One that a worker made of the same layers."""
    workspace.steps.put("audit", _inputs(workspace, task), audit)


def _inputs(workspace: Workspace, task: Task) -> object:
    """A layer that was written to since is read again."""
    assert task.snapshot
    stack, layers = task.snapshot.stack, Layers(workspace.layers)
    paths = [layers.path(digest) for digest in (stack.base.digest, *(layer.digest for layer in stack.layers))]
    states = [(found.st_size, found.st_mtime_ns) for found in (path.stat() for path in paths if path.exists())]
    return AUDIT_VERSION, task.id, stack.digest, states, replace(answer_of(task), statement="")
