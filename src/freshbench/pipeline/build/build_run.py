"""What all stages of one build share, and what the build returns."""

import threading
from collections.abc import Callable, Sequence
from copy import copy
from pathlib import Path
from typing import Self

from freshbench.git.repository import Repository
from freshbench.model.change import TaskKind
from freshbench.model.config import Config
from freshbench.model.funnel import Funnel
from freshbench.model.record import Value
from freshbench.model.task import Task
from freshbench.pipeline.build.repositories import OnFailure, OpenRepo, open_repositories, resolve_commits
from freshbench.pipeline.build.statement_model.writer import model_writer
from freshbench.pipeline.executors.base import Executor, Machine
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.sandboxes import context_of, default_jobs, runtime_of
from freshbench.pipeline.screen import open_corpora
from freshbench.release.publisher import PublishResult
from freshbench.seal import System, built_system, system_stack
from freshbench.store import Workspace


class BuildRun:
    """Making this object opens every input, so that wrong input fails before any work."""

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
        on_failure: OnFailure | None = None,
    ) -> None:
        self.workspace = workspace
        self.config = config
        self.jobs = jobs or default_jobs()
        self.progress = progress
        self.version = version
        self._before_saving = before_saving
        self.model_writer = model_writer(config)
        self.corpora = open_corpora(workspace, config.corpora)
        self.repos = open_repositories(workspace, config, progress, on_failure)
        self._repos_by_name = {repo.name: repo for repo in self.repos}
        self.commits = resolve_commits(self.repos, commits)
        self.only = sorted({commit for matches in self.commits.values() for commit in matches})
        self.context = context_of(workspace, runtime_of(workspace, config.runtime), config.limits)
        progress.say(f"Runtime: {self.context.runtime.name}")
        if self.model_writer:
            progress.say(self.model_writer.notice)
        rows = workspace.rows()
        self.earlier_statuses = {row.id: row.status for row in rows}
        self._earlier_kinds = {(row.repo, row.kind) for row in rows}
        self.systems: dict[str, System] = {}
        self.local_cores = threading.Semaphore(self.jobs)
        """For the steps that stay on this machine, however many threads a cluster has."""

    def __str__(self) -> str:
        """The name of the flow run."""
        repos = self.repos[0].name if len(self.repos) == 1 else f"{len(self.repos)} repositories"
        return f"{repos} after {self.config.cutoff}"

    def __iter__(self) -> object:
        """All that Prefect stores of the flow's parameter. Otherwise it would store the secret salt and any tokens."""
        yield "repos", list(self._repos_by_name)
        yield "cutoff", self.config.cutoff
        yield "until", self.config.until

    @property
    def id_salt(self) -> str:
        return self.config.id_salt or self.workspace.id_salt

    def narrowed_to(self, repo: OpenRepo) -> Self:
        narrowed = copy(self)
        narrowed.repos = [repo]
        return narrowed

    def repo_of(self, task: Task) -> OpenRepo:
        return self._repos_by_name[task.repo]

    def kinds_in(self, repo: OpenRepo) -> set[TaskKind]:
        """A task that an earlier build made stays in the workspace, and must get the evidence of each later build."""
        return {*self.config.kinds, *(kind for name, kind in self._earlier_kinds if name == repo.name)}

    def git_of(self, task: Task) -> Repository:
        return self.repo_of(task).git

    def local_worker(self, task: Task) -> Machine:
        return Machine(self.workspace, self.context, self.git_of(task))

    def count_new(self, changes: Sequence[Task]) -> int:
        count = sum(task.id not in self.earlier_statuses for task in changes)
        if self._before_saving:
            self._before_saving(count)
        return count

    def prepare_system(self, name: str) -> None:
        recipe, say = self._repos_by_name[name].recipe, self.progress.say
        if recipe.dockerfile:
            self.systems[name] = built_system(self.context, Path(recipe.dockerfile), self.workspace.label, say)
        else:
            self.systems[name] = system_stack(self.context, recipe.image or self.config.base_image, say)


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
