"""Splits a change again when its tests show that a file has another role, and screens the fix that results."""

from functools import partial

from freshbench.mine.category_and_size import size_of
from freshbench.mine.split import split_again
from freshbench.model.change import Layout
from freshbench.model.decide_status import decide
from freshbench.model.task import SealedTask
from freshbench.pipeline.build import worker_steps
from freshbench.pipeline.build.build_run import BuildRun
from freshbench.pipeline.executors.base import Worker
from freshbench.pipeline.kept_evidence import add_screening


def with_layout(build: BuildRun, worker: Worker, task: SealedTask, layout: Layout) -> SealedTask:
    """Raises a Rejection if the change is no candidate under this layout."""
    repo = build.repo_of(task)
    screened = task.candidate.source_files
    candidate, files = split_again(repo.git, task.change, layout, build.config.sizes_for(task.kind))
    size = size_of([file for file in files if file.edits_any(candidate.source_files)])
    task = task.updated(candidate=candidate, profile=task.profile and task.profile.model_copy(update={"size": size}))
    if task.candidate.source_files == screened:
        return task
    before = repo.record.window.start + task.gate.margin
    step = partial(worker_steps.screen_history, [task], repo.source.tip, before, repo.refs, repo.excluded_refs)
    screenings = worker.run(step)
    return decide(add_screening(build.workspace, task, screenings.by_task[task.id]))
