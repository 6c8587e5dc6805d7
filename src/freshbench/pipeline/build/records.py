"""Saves the records of a build's changes, before and after the slow part."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from freshbench.model.errors import storable
from freshbench.model.status import Status
from freshbench.model.task import CandidateTask, Task, ValidTask
from freshbench.pipeline.build.build_run import BuildRun
from freshbench.pipeline.build.repositories import OpenRepo, gate_of
from freshbench.pipeline.build.worker_steps import inputs_digest
from freshbench.pipeline.kept_evidence import recall_hits
from freshbench.store.config_file import anchored

CachedResult = Callable[[CandidateTask], CandidateTask | None]


def open_candidates(changes: Sequence[Task]) -> list[CandidateTask]:
    """The candidates that no stage has rejected yet."""
    return [task for task in changes if isinstance(task, CandidateTask) and task.unfinished]


def replaced(changes: Sequence[Task], newer: Sequence[Task]) -> list[Task]:
    by_id = {task.id: task for task in newer}
    return [by_id.get(task.id, task) for task in changes]


def save_changes(build: BuildRun, changes: Sequence[Task], cached_result: CachedResult) -> list[CandidateTask]:
    """Save every change, and return the candidates that still need work.

    A task that an earlier build finished with the same inputs keeps its status throughout.
    """
    workspace = build.workspace
    workspace.save_settings(anchored(build.config, Path.cwd()))
    stored = {task.id: task for task in workspace.tasks()}
    for repo in build.repos:
        _forget_outdated(build, repo, stored)
        workspace.save_build(repo.record)

    finished, pending = find_finished(build, changes, stored, cached_result)
    for task in replaced(changes, finished):
        if task != stored.get(task.id):
            workspace.save(task)
    return pending


def find_finished(
    build: BuildRun, changes: Sequence[Task], stored: Mapping[str, Task], cached_result: CachedResult
) -> tuple[list[CandidateTask], list[CandidateTask]]:
    """The results of earlier builds that still hold, and the candidates that have none."""
    build.progress.doing("Looking for finished work")
    pending, finished = [], []
    for candidate in open_candidates(changes):
        repo = build.repo_of(candidate)
        inputs = inputs_digest(
            candidate, build.systems[repo.name], repo.recipe, build.config, build.local_worker(candidate)
        )
        result = _finished(build, candidate.updated(inputs=inputs), stored.get(candidate.id), cached_result)
        if result:
            finished.append(result)
        else:
            pending.append(candidate.updated(inputs=inputs))
    return recall_hits(build.workspace, finished), pending


def _forget_outdated(build: BuildRun, repo: OpenRepo, stored: Mapping[str, Task]) -> None:
    """A record outside today's window must not be published under today's cutoff."""
    current = {task.id for task in repo.changes}
    landed = {(task.kind, commit) for task in repo.changes for commit in task.change.commits}
    for task in stored.values():
        if task.repo == repo.record.repo and task.id not in current:
            is_fresh = task.updated(gate=gate_of(build.config)).is_fresh(repo.record.window.start)
            if not build.commits or not is_fresh or (task.kind, task.change.fix_commit) in landed:
                build.workspace.forget(task.id)


def _finished(
    build: BuildRun, task: CandidateTask, earlier: Task | None, cached_result: CachedResult
) -> CandidateTask | None:
    """The result of an earlier build with the same inputs, under today's decisions and thresholds."""
    if not isinstance(earlier, CandidateTask) or earlier.inputs != task.inputs:
        return None
    if not isinstance(earlier, ValidTask):
        result = cached_result(task)
        return None if isinstance(result, ValidTask) else result
    # A valid task keeps its snapshot, even if an environment that failed then would work now.
    if not build.context.layers.has(*earlier.snapshot.stack.layers):
        return None
    result = cached_result(task.with_snapshot(earlier.snapshot))
    if isinstance(result, ValidTask):
        return result.updated(image=earlier.image, audit=earlier.audit, near_duplicate=earlier.near_duplicate)
    return result


def save_outcome(build: BuildRun, candidate: CandidateTask, outcome: CandidateTask | Exception) -> None:
    task = with_error(candidate, outcome) if isinstance(outcome, Exception) else outcome
    build.workspace.save(task)
    build.progress.advance(task)


def with_error(candidate: CandidateTask, error: Exception) -> CandidateTask:
    """An error is not held against the change, and the next build tries it again."""
    text = storable(str(error)).strip() or type(error).__name__
    log = storable("".join(traceback.format_exception(error)))
    reason = text.splitlines()[0][:200]
    return candidate.updated(status=Status.ERROR, reason=reason, detail=text, log=log, inputs=None)
