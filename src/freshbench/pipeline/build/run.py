"""Starts a build: checks its input, takes the workspace's lock, starts Prefect and runs the flow of flow.py."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from freshbench.git import Repository
from freshbench.git.mirror import locate
from freshbench.model.config import Config
from freshbench.model.errors import InputError
from freshbench.model.funnel import Funnel
from freshbench.model.record import Value
from freshbench.model.status import Reason
from freshbench.model.task import Task
from freshbench.pipeline.build.repositories import OpenRepo, open_repositories, resolve_commits
from freshbench.pipeline.executors.base import Executor, LocalExecutor, LocalWorker, Machine
from freshbench.pipeline.executors.prefect_server import prefect_server
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.sandboxes import context_of, default_jobs, runtime_of
from freshbench.pipeline.screen import open_corpora
from freshbench.pipeline.settings import window_of
from freshbench.release import PublishResult, check_version
from freshbench.sandbox.registry import repository_name
from freshbench.seal import System, built_system, system_stack
from freshbench.store import StepCache, Workspace
from freshbench.store.config_file import anchored

_NOT_REFUTED_BY_A_RETRY = (Reason.FLAKY, Reason.CHEATABLE, Reason.LEAK)
"""A second try that does not show these faults is no proof that they are gone."""


class BuildResult(Value):
    funnel: Funnel
    new_changes: int
    """The changes that no earlier build had mined."""
    built: int
    """The candidates that needed work."""
    partial: tuple[str, ...]
    """The repositories whose issues were read only in part."""
    release: PublishResult | None = None

    @classmethod
    def of(cls, workspace: Workspace, tasks: Sequence[Task], *, new_changes: int, built: int) -> "BuildResult":
        partial = tuple(record.repo for record in workspace.builds() if record.partial)
        return cls(funnel=Funnel.of_tasks(tasks), new_changes=new_changes, built=built, partial=partial)

    def as_json(self) -> dict[str, object]:
        return {**self.funnel.model_dump(), "partial": self.partial, "release": self.release}

    @property
    def obstacle(self) -> str | None:
        """Why nothing may be published unasked. A release cannot be changed, so it must not lack tasks or dates."""
        if self.partial:
            return f"The issues of {', '.join(self.partial)} were read only in part"
        if self.funnel.errors:
            return f"{self.funnel.errors} of the changes ended in an error"
        return None


def build(
    config: Config,
    workspace: str | os.PathLike[str] = ".freshbench",
    *,
    commits: Sequence[str] = (),
    jobs: int | None = None,
    progress: Progress | None = None,
    retry: bool = False,
) -> Funnel:
    """Mine, screen, seal and validate. Running it again resumes. `commits` narrows the build to their changes.

    `retry` tries stored rejections again: all of them for the named `commits`, and otherwise those that a second try
    can refute.
    """
    return build_and_publish(config, Path(workspace), commits=commits, jobs=jobs, progress=progress, retry=retry).funnel


def build_and_publish(
    config: Config,
    root: Path,
    version: str | None = None,
    *,
    commits: Sequence[str] = (),
    jobs: int | None = None,
    progress: Progress | None = None,
    retry: bool = False,
) -> BuildResult:
    """Like `build`. It then publishes `version`, if one is given and the result has no `obstacle`."""
    if version is not None:
        check_version(version)
    workspace = open_for_building(config, root)
    if retry:
        reasons = [reason for reason in Reason if commits or reason not in _NOT_REFUTED_BY_A_RETRY]
        workspace.steps = StepCache(workspace.steps.folder, reasons)
    with workspace.writing():
        return run_build(workspace, config, commits=commits, jobs=jobs, progress=progress, version=version)


def open_for_building(config: Config, root: Path) -> Workspace:
    """Wrong settings are refused before a workspace is made."""
    if not config.repos:
        raise InputError(
            "No repository is given.", "Name one, as in `freshbench build pallets/click`, or run `freshbench init`."
        )
    window_of(config)
    for repo in config.repos:
        locate(repo.source)
    if config.via and not config.scheduler:
        raise InputError("`via` sends layers to Dask workers, but no scheduler is given.", "Give --scheduler too.")
    if config.via:
        repository_name(config.via)
    if config.scheduler:
        from freshbench.pipeline.executors.dask.connection import connect

        with connect(config.scheduler):
            pass
    return Workspace.create(root)


def run_build(
    workspace: Workspace,
    config: Config,
    *,
    commits: Sequence[str] = (),
    jobs: int | None = None,
    progress: Progress | None = None,
    version: str | None = None,
    before_saving: Callable[[int], None] | None = None,
) -> BuildResult:
    """The caller holds the workspace's lock. `before_saving` gets the number of new changes, and may raise."""
    progress = progress or Progress()
    # The server is slow to start, so it does that while the repositories are fetched and Prefect is imported.
    with prefect_server(workspace.prefect) as server:
        run = BuildRun(workspace, config, progress, commits, jobs, version, before_saving)
        progress.doing("Starting Prefect")
        from freshbench.pipeline.build.flow import build_flow

        with server.reporting(), _executor(run) as run.executor:
            return build_flow(run)


class BuildRun:
    """What all stages of one build share. Making it opens every input, so that wrong input fails before any work."""

    executor: Executor

    def __init__(
        self,
        workspace: Workspace,
        config: Config,
        progress: Progress,
        commits: Sequence[str] = (),
        jobs: int | None = None,
        version: str | None = None,
        before_saving: Callable[[int], None] | None = None,
    ) -> None:
        self.workspace = workspace
        self.config = config
        self.jobs = jobs or default_jobs()
        self.progress = progress
        self.version = version
        self._before_saving = before_saving
        self.corpora = open_corpora(workspace, config.corpora)
        self.repos = open_repositories(workspace, config, progress)
        self._repos_by_name = {repo.name: repo for repo in self.repos}
        self.commits = resolve_commits(self.repos, commits)
        self.only = sorted({commit for matches in self.commits.values() for commit in matches})
        self.context = context_of(workspace, runtime_of(workspace, config.runtime), config.limits)
        progress.say(f"Runtime: {self.context.runtime.name}")
        self.systems: dict[str, System] = {}
        self.reading_issues = threading.Lock()
        """GitHub asks for one request at a time."""

    def __str__(self) -> str:
        """The name of the flow run."""
        repos = self.repos[0].name if len(self.repos) == 1 else f"{len(self.repos)} repositories"
        return f"{repos} after {self.config.cutoff}"

    def __iter__(self) -> object:
        """All that Prefect stores of the flow's parameter. Otherwise it would store the secret salt and any tokens."""
        yield "repos", list(self._repos_by_name)
        yield "cutoff", self.config.cutoff
        yield "until", self.config.until

    def repo_of(self, task: Task) -> OpenRepo:
        return self._repos_by_name[task.repo]

    def git_of(self, task: Task) -> Repository:
        return self.repo_of(task).git

    def machine(self, repo: OpenRepo) -> Machine:
        return Machine(self.workspace, self.context, repo.git)

    def local_worker(self, task: Task) -> LocalWorker:
        return LocalWorker(self.machine(self.repo_of(task)))

    def count_new(self, changes: Sequence[Task]) -> int:
        known = {row.id for row in self.workspace.rows()}
        count = sum(task.id not in known for task in changes)
        if self._before_saving:
            self._before_saving(count)
        return count

    def prepare_system(self, name: str) -> None:
        recipe, say = self._repos_by_name[name].recipe, self.progress.say
        if recipe.dockerfile:
            self.systems[name] = built_system(self.context, Path(recipe.dockerfile), self.workspace.label, say)
        else:
            self.systems[name] = system_stack(self.context, recipe.image or self.config.base_image, say)

    def save_settings(self) -> None:
        self.workspace.save_settings(anchored(self.config, Path.cwd()))


def _executor(run: BuildRun) -> AbstractContextManager[Executor]:
    if run.config.scheduler is None:
        return nullcontext(LocalExecutor(run.workspace, run.context, run.jobs))
    from freshbench.pipeline.executors.dask.executor import dask_executor

    return dask_executor(run.config.scheduler, run.config.via, run.workspace, run.context, run.progress)
