"""The one migration: from a workspace of version 0.1.0, whose task records were the only copy of their evidence.

A reader migrates each record in memory. The first command that changes the workspace then stores the result.
"""

from collections.abc import Collection, Sequence
from typing import Any

from freshbench.model.kept_evidence import ChangeKey
from freshbench.model.task import CandidateTask, SealedTask, Task
from freshbench.store.evidence import KeptEvidence


def migrated(task: Task, partly_read: Collection[str]) -> Task:
    """`partly_read` names the repositories whose latest build read only a part of their issues."""
    task = task.bounded_by_issue_numbers()
    if isinstance(task, CandidateTask) and task.repo in partly_read:
        return task.updated(tracking=task.tracking.model_copy(update={"cut_short": True}))
    return task


def with_solution_date(record: dict[str, Any]) -> dict[str, Any]:
    """The earliest releases have records that were dated by their commits alone."""
    change = record["change"]
    solution_date = change.get("solution_public_at") or change["first_public_at"]
    return record | {"change": change | {"solution_public_at": solution_date}}


def move_evidence(tasks: Sequence[Task], evidence: KeptEvidence) -> None:
    for task in tasks:
        if isinstance(task, CandidateTask) and task.corpus_screening:
            evidence.keep_scan(ChangeKey.of(task), task.corpus_screening)
        if isinstance(task, SealedTask) and task.audit:
            evidence.keep_audit(ChangeKey.of(task), task.audit)
    for repo in {task.repo for task in tasks}:
        evidence.keep_dates(repo, [(ChangeKey.of(task), task.change.dates) for task in tasks if task.repo == repo])
