"""Mining one repository and screening it against its history."""

from collections.abc import Collection
from datetime import datetime

from freshbench.git.source import Source
from freshbench.mine import mine
from freshbench.mine.tracker.linking import Linker
from freshbench.model.config import Config, RepoConfig
from freshbench.model.freshness import Gate
from freshbench.model.kept_evidence import ChangeKey
from freshbench.model.record import digest_of
from freshbench.model.screening import Screening
from freshbench.model.task import Task
from freshbench.pipeline.kept_evidence import former_tips, recall_dates, recall_hits
from freshbench.pipeline.progress import Progress
from freshbench.screen import SCREEN_VERSION, screen_history
from freshbench.store import Build, Workspace


def gate_of(config: Config) -> Gate:
    return Gate(on=config.gate_on, margin_days=config.margin_days)


def mine_repository(
    workspace: Workspace,
    config: Config,
    repo: RepoConfig,
    source: Source,
    build: Build,
    linker: Linker,
    progress: Progress,
    *,
    only: Collection[str],
) -> list[Task]:
    gate, tips = gate_of(config), former_tips(workspace, build.repo, source)
    progress.doing(f"Mining {build.repo}")
    tasks = mine(
        source.repo,
        name=build.repo,
        tip=source.tip,
        window=build.window,
        salt=config.id_salt or workspace.id_salt,
        sizes=config.sizes,
        test_paths=repo.recipe.test_paths,
        runner_files=repo.recipe.runner_files,
        only=only,
        gate=gate,
        linker=linker,
        former_tips=tips,
    )
    progress.doing(f"Screening {build.repo} against its history")
    tasks = _screened(workspace, source, tasks, build.window.start + gate.margin)
    return recall_hits(workspace, recall_dates(workspace, build.repo, source, tasks, tips))


def _screened(workspace: Workspace, source: Source, tasks: list[Task], before: datetime) -> list[Task]:
    refs = digest_of(source.repo.text("for-each-ref"), source.tip)
    keys = {
        task.id: (
            SCREEN_VERSION,
            refs,
            before,
            task.change.commits,
            task.change.base_commit,
            task.change.solution_date,
            task.candidate.source_files,
        )
        for task in tasks
        if task.unfinished and task.candidate
    }
    results = {id: found for id, key in keys.items() if (found := workspace.steps.get("screen", key, Screening))}
    if new := [task for task in tasks if task.id in keys and task.id not in results]:
        for id, screening in screen_history(source.repo, new, tip=source.tip, before=before).items():
            workspace.steps.put("screen", keys[id], screening)
            results[id] = screening
    return [_with_screening(workspace, task, results[task.id]) if task.id in results else task for task in tasks]


def _with_screening(workspace: Workspace, task: Task, screening: Screening) -> Task:
    workspace.evidence.keep_screening(ChangeKey.of(task), screening)
    change = task.change.seen_earlier([screening.newer_copy] if screening.newer_copy else [])
    return task.updated(screening=screening, change=change)
