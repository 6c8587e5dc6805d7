"""Repeating the validation and the audit of published tasks."""

from collections.abc import Callable, Sequence

from freshbench.grade import bed_of
from freshbench.model.lineage import Recheck
from freshbench.model.task import Task
from freshbench.pipeline.audit import audit_task
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.sandboxes import in_sandboxes
from freshbench.sandbox import Runtime
from freshbench.store import Workspace
from freshbench.validate import repeat


def recheck_all(
    workspace: Workspace,
    tasks: Sequence[Task],
    runtime: Runtime,
    *,
    runs: int,
    jobs: int,
    progress: Progress,
    keep: Callable[[Task, Recheck], None] = lambda *_: None,
) -> list[Recheck]:
    """`keep` gets each result as it comes."""
    # Before the tests, which an audit's work would slow down.
    progress.doing("Auditing again", len(tasks))
    audits = {}
    for task in tasks:
        audits[task.id] = audit_task(workspace, task)
        progress.advance()

    def one(task: Task) -> Recheck:
        assert task.validation
        result = Recheck(
            id=task.id, validation=repeat(bed_of(task, runtime), task.validation, runs), audit=audits[task.id]
        )
        keep(task, result)
        progress.advance()
        return result

    progress.doing("Validating again", len(tasks))
    return in_sandboxes(one, tasks, runtime, jobs)
