"""Repeating the validation and the audit of published tasks."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from freshbench.grade import TestBed, limits_of
from freshbench.model.lineage import Recheck
from freshbench.model.task import Task
from freshbench.pipeline.auditing import audit_task
from freshbench.pipeline.progress import Progress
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
        assert task.snapshot
        assert task.candidate
        assert task.validation
        bed = TestBed(runtime, task.snapshot, task.candidate, limits_of(task.validation))
        result = Recheck(id=task.id, validation=repeat(bed, task.validation, runs), audit=audits[task.id])
        keep(task, result)
        progress.advance()
        return result

    progress.doing("Validating again", len(tasks))
    with ThreadPoolExecutor(jobs) as pool:
        try:
            return list(pool.map(one, tasks))
        except BaseException:
            runtime.stop()
            raise
