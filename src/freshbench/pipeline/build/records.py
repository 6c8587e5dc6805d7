"""Saves the records of a build's changes, before and after the slow part."""

import traceback
from collections.abc import Callable, Mapping, Sequence

from freshbench.model.errors import storable
from freshbench.model.status import Status
from freshbench.model.task import CandidateTask, Task, ValidTask
from freshbench.pipeline.build.repositories import MinedRepo, gate_of
from freshbench.pipeline.build.state import BuildRun
from freshbench.pipeline.kept_evidence import recall_hits


def open_candidates(changes: Sequence[Task]) -> list[CandidateTask]:
    """The candidates that no stage has rejected yet."""
    return [task for task in changes if isinstance(task, CandidateTask) and task.unfinished]


def replaced(changes: Sequence[Task], newer: Sequence[Task]) -> list[Task]:
    by_id = {task.id: task for task in newer}
    return [by_id.get(task.id, task) for task in changes]


def save_changes(
    build: BuildRun,
    repos: Sequence[MinedRepo],
    changes: Sequence[Task],
    cached_result: Callable[[CandidateTask], CandidateTask | None],
) -> list[CandidateTask]:
    """Save every change, and return the candidates that still need work.

    A task that an earlier build finished with the same inputs keeps its status throughout.
    """
    workspace = build.workspace
    build.save_settings()
    stored = {task.id: task for task in workspace.tasks()}
    for repo in repos:
        _forget_outdated(build, repo, stored)
        workspace.save_build(repo.record)

    build.progress.doing("Looking for finished work")
    pending, finished = [], []
    for candidate in open_candidates(changes):
        earlier = stored.get(candidate.id)
        has_result = isinstance(earlier, CandidateTask) and earlier.inputs is not None
        result = _restored(cached_result(candidate), earlier) if has_result else None
        if result:
            finished.append(result)
        else:
            pending.append(candidate)
    for task in replaced(changes, recall_hits(workspace, finished)):
        if task != stored.get(task.id):
            workspace.save(task)
    return pending


def _forget_outdated(build: BuildRun, repo: MinedRepo, stored: Mapping[str, Task]) -> None:
    """A record outside today's window must not be published under today's cutoff."""
    current = {task.id for task in repo.tasks}
    landed = {commit for task in repo.tasks for commit in task.change.commits}
    for task in stored.values():
        if task.repo == repo.record.repo and task.id not in current:
            is_fresh = task.updated(gate=gate_of(build.config)).is_fresh(repo.record.window.start)
            if not build.commits or not is_fresh or task.change.fix_commit in landed:
                build.workspace.forget(task.id)


def _restored(cached: CandidateTask | None, earlier: Task | None) -> CandidateTask | None:
    """A valid task keeps its image and its final checks until this build repeats them, if nothing has changed."""
    if not isinstance(cached, ValidTask):
        return cached
    if isinstance(earlier, ValidTask) and (cached.inputs, cached.snapshot) == (earlier.inputs, earlier.snapshot):
        return cached.updated(image=earlier.image, audit=earlier.audit, near_duplicate=earlier.near_duplicate)
    return None


def save_result(build: BuildRun, task: Task) -> None:
    build.workspace.save(task)
    build.progress.advance(task)


def save_error(build: BuildRun, task: CandidateTask, error: Exception) -> None:
    """An error is not held against the change, and the next build tries it again."""
    text = storable(str(error)).strip() or type(error).__name__
    log = storable("".join(traceback.format_exception(error)))
    save_result(build, task.updated(status=Status.ERROR, reason=text.splitlines()[0][:200], detail=text, log=log))
