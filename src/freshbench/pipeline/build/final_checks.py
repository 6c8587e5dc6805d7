"""The last checks of a build: the audit of each snapshot, and the comparison of the tasks with each other."""

from collections.abc import Sequence

from freshbench.model.decide import decide
from freshbench.model.status import Reason
from freshbench.model.task import Task
from freshbench.pipeline.audit import current_audit
from freshbench.pipeline.progress import Progress
from freshbench.screen import near_duplicates
from freshbench.store import Workspace


def run_final_checks(workspace: Workspace, progress: Progress) -> list[Task]:
    """Returns every record. None is saved until both checks have run, so an interruption accepts no task."""
    stored = workspace.tasks()
    progress.doing("Auditing the snapshots")
    audited = [_audited(workspace, task, progress) if task.validation else task for task in stored]
    progress.doing("Comparing the tasks with each other")
    tasks = without_near_duplicates(audited)
    for task, before in zip(tasks, stored, strict=True):
        if task != before:
            workspace.save(task)
    return tasks


def without_near_duplicates(tasks: Sequence[Task]) -> list[Task]:
    """A change that proved invalid displaces no other. One that is in a corpus does, as its copy is no less known."""
    rivals = [task for task in tasks if (task.validation and task.reason != Reason.LEAK) or task.is_in_a_corpus]
    originals = near_duplicates(rivals)
    return [decide(task.updated(near_duplicate=originals.get(task.id))) if task.validation else task for task in tasks]


def _audited(workspace: Workspace, task: Task, progress: Progress) -> Task:
    audit = current_audit(workspace, task)
    if audit and audit.findings and audit != task.audit:
        progress.say(f"{task.change.fix_commit[:10]} rejected (leak): {audit.findings[0].location}")
    return decide(task.updated(audit=audit))
