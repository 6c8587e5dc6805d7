"""The audit of a workspace's own tasks, as a gate."""

from dataclasses import replace
from pathlib import Path

from freshbench.audit import AUDIT_VERSION, Answer, audit_stack
from freshbench.model.audit import Audit
from freshbench.model.kept_evidence import ChangeKey
from freshbench.model.task import Task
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
    """Search the snapshot now. A finding is kept against the task, whichever command asked."""
    assert task.snapshot
    folders = cache_folder() / "audit", workspace.indexes
    audit = audit_stack(task.id, task.snapshot.stack, Layers(workspace.layers), answer_of(task), *folders)
    workspace.evidence.keep_audit(ChangeKey.of(task), audit)
    return audit


def current_audit(workspace: Workspace, task: Task) -> Audit | None:
    """Its audit under today's rules. Without the snapshot no new one can be made, and the recorded one stands."""
    assert task.snapshot
    audit = task.audit
    is_current = audit and (audit.version, audit.digest) == (AUDIT_VERSION, task.snapshot.stack.digest)
    if (audit and audit.findings) or (is_current and audit and audit.verdict == "clean"):
        return audit
    if not has_snapshot(workspace, task):
        return audit

    def is_conclusive(stored: Audit) -> bool:
        return stored.verdict != "incomplete"

    audit = workspace.steps.once("audit", _inputs(task), Audit, lambda: audit_task(workspace, task), is_conclusive)
    workspace.evidence.keep_audit(ChangeKey.of(task), audit)
    return audit


def has_snapshot(workspace: Workspace, task: Task) -> bool:
    """Whether all of its layers are here and intact."""
    layers = Layers(workspace.layers)
    return bool(
        task.snapshot and layers.can_start(task.snapshot.stack.base) and layers.has(*task.snapshot.stack.layers)
    )


def keep_audit(workspace: Workspace, task: Task, audit: Audit) -> None:
    """One that a worker made of the same layers."""
    workspace.steps.put("audit", _inputs(task), audit)


def _inputs(task: Task) -> object:
    assert task.snapshot
    return AUDIT_VERSION, task.id, task.snapshot.stack.digest, replace(answer_of(task), statement="")
