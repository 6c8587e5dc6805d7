"""From repositories to finished tasks."""

import os
import traceback
from collections.abc import Sequence
from pathlib import Path

from freshbench.git.source import locate
from freshbench.model.config import Config, Recipe
from freshbench.model.errors import InputError, storable
from freshbench.model.funnel import Funnel
from freshbench.model.status import Reason, Status
from freshbench.model.task import Task
from freshbench.pipeline.build.candidate import Maker, Tester
from freshbench.pipeline.build.earlier_releases import gate_on_releases
from freshbench.pipeline.build.final_checks import run_final_checks
from freshbench.pipeline.build.mining import gate_of
from freshbench.pipeline.build.repositories import Mined, survey, window_of
from freshbench.pipeline.build.statement import Stater
from freshbench.pipeline.executors.prefect_server import prefect_api
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.sandboxes import context_of, default_jobs, runtime_of
from freshbench.pipeline.screen import gate_on_corpora, open_corpora
from freshbench.sandbox import Runtime
from freshbench.sandbox.registry import repository_name
from freshbench.seal import Context, System, built_system, system_stack
from freshbench.store import Workspace
from freshbench.store.config_file import anchored
from freshbench.store.steps import StepCache

Pending = dict[str, tuple[Maker, Task]]
_SEEN_ONCE_IS_ENOUGH = (Reason.FLAKY, Reason.CHEATABLE, Reason.LEAK)
"""A second try that does not show these faults is no proof that they are gone."""


def build(
    config: Config,
    workspace: str | os.PathLike[str] = ".freshbench",
    *,
    commits: Sequence[str] = (),
    jobs: int | None = None,
    progress: Progress | None = None,
    retry: bool = False,
) -> Funnel:
    """Mine, screen, seal and validate. Running it again resumes; `commits` narrows it to their changes.

    `retry` tries stored rejections again: for the named `commits` all of them, and otherwise those that a second try
    can refute.
    """
    progress = progress or Progress()
    store = open_for_building(config, Path(workspace))
    if retry:
        store.steps = StepCache(store.steps.folder, [r for r in Reason if commits or r not in _SEEN_ONCE_IS_ENOUGH])
    with store.writing():
        found = look(store, config, commits, jobs, progress)
        return finish(store, config, found, jobs, progress, whole=not commits)[0]


def open_for_building(config: Config, root: Path) -> Workspace:
    """Wrong settings are refused before a workspace is made."""
    if not config.repos:
        raise InputError(
            "No repository is given.",
            "Name one, as in `freshbench build pallets/click`, or run `freshbench init`.",
        )
    window_of(config)
    for repo in config.repos:
        locate(repo.source)
    if config.via and not config.scheduler:
        raise InputError("`via` is how layers reach workers, and there are none.", "Give --scheduler too.")
    if config.scheduler:
        from freshbench.pipeline.executors.dask.connection import connected

        if config.via:
            repository_name(config.via)
        with connected(config.scheduler):
            pass
    return Workspace.create(root)


def look(
    store: Workspace,
    config: Config,
    commits: Sequence[str],
    jobs: int | None,
    progress: Progress,
) -> list[Mined]:
    """Mine and screen. No task's record is written yet."""
    corpora = open_corpora(store, config.corpora)
    found = survey(store, config, window_of(config), commits, progress)
    found = gate_on_corpora(store, found, corpora, config.corpus_columns, jobs, progress, config.scheduler)
    return gate_on_releases(store, found, jobs, progress)


def finish(
    store: Workspace, config: Config, found: Sequence[Mined], jobs: int | None, progress: Progress, *, whole: bool
) -> tuple[Funnel, int]:
    """Seal and validate. Returns the funnel of `found`, and how many candidates needed work."""
    runtime = runtime_of(store, config.runtime)
    progress.say(f"Runtime: {runtime.name}")
    store.save_settings(anchored(config, Path.cwd()))
    if pending := _record(store, config, found, runtime, progress, whole=whole):
        _make_all(store, config, pending, runtime, jobs or default_jobs(), progress)
    ours = {task.id for mined in found for task in mined.tasks}
    tasks = [task for task in run_final_checks(store, progress) if task.id in ours]
    return Funnel.of((task.status, task.reason) for task in tasks).counting_old_issues(tasks), len(pending)


def _record(
    store: Workspace,
    config: Config,
    found: Sequence[Mined],
    runtime: Runtime,
    progress: Progress,
    *,
    whole: bool,
) -> Pending:
    """Save what is known now, and return the candidates that still need work."""
    context = context_of(store, runtime, config.limits)
    progress.doing("Preparing the base system")
    systems = {
        mined.build.repo: _system(store, context, mined.config.recipe, config, progress)
        for mined in found
        if any(task.unfinished for task in mined.tasks)
    }
    stored = {task.id: task for task in store.tasks()}
    pending: Pending = {}
    for mined in found:
        current = {task.id for task in mined.tasks}
        landed = {commit for task in mined.tasks for commit in task.change.commits}
        for old in (task for task in stored.values() if task.repo == mined.build.repo and task.id not in current):
            # A record outside today's window must not be published under today's cutoff.
            fresh = old.updated(gate=gate_of(config)).is_fresh(mined.build.window.start)
            stale = not fresh or old.change.fix_commit in landed
            if whole or stale:
                store.forget(old.id)
        store.save_build(mined.build)
        stater = Stater(store.steps, config, store.decisions(mined.build))
        progress.doing(f"Checking the finished tasks of {mined.build.repo}")
        for task in mined.tasks:
            if task.unfinished:
                maker = Maker(
                    Tester(context, systems[task.repo], config, mined.source.repo, mined.config.recipe), stater
                )
                if reused := maker.reuse(task, stored.get(task.id)):
                    task = reused
                else:
                    pending[task.id] = maker, task
            if task != stored.get(task.id):
                store.save(task)
    return pending


def _system(store: Workspace, context: Context, recipe: Recipe, config: Config, progress: Progress) -> System:
    if recipe.dockerfile:
        return built_system(context, Path(recipe.dockerfile), store.label, progress.say)
    return system_stack(context, recipe.image or config.base_image, progress.say)


def _make_all(
    store: Workspace, config: Config, pending: Pending, runtime: Runtime, jobs: int, progress: Progress
) -> None:
    def finish(task: Task) -> None:
        store.save(task)
        progress.advance(task)

    def make(task_id: str) -> None:
        maker, task = pending[task_id]
        finish(maker.make(task))

    def fail(task_id: str, error: BaseException) -> None:
        text = storable(str(error)).strip() or type(error).__name__
        log = storable("".join(traceback.format_exception(error)))
        reason = text.splitlines()[0][:200]
        finish(pending[task_id][1].updated(status=Status.ERROR, reason=reason, detail=text, log=log))

    progress.doing("Starting Prefect")
    with prefect_api(store.prefect):
        from freshbench.pipeline.executors.threads import run_flow

        progress.doing("Sealing and validating", len(pending))
        if config.scheduler:
            from freshbench.pipeline.executors.dask.building import Spread

            Spread(config.scheduler, config.via, store, pending, finish, fail, progress)()
        else:
            run_flow(list(pending), make, fail, runtime.stop, jobs)
