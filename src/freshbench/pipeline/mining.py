"""Mining one repository and screening it against its history. Each change's record is kept for a later refresh."""

from collections.abc import Collection
from datetime import datetime

from freshbench.git.source import Source
from freshbench.mine import MINE_VERSION, mine
from freshbench.mine.tracker.linking import Linker
from freshbench.model.change import Change
from freshbench.model.config import Config, RepoConfig
from freshbench.model.corpus import COPIED
from freshbench.model.errors import Rejection
from freshbench.model.evidence import Screening
from freshbench.model.freshness import Gate
from freshbench.model.record import digest_of
from freshbench.model.status import Reason, Status
from freshbench.model.task import Task
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.settling import overlap_detail
from freshbench.pipeline.tracking import is_partial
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
    only_new: bool,
) -> tuple[list[Task], list[Task]]:
    """The records from earlier, and those made now. There are earlier ones only with `only_new`."""
    salt, gate = config.id_salt or workspace.id_salt, gate_of(config)
    trackers = [(harvest.source, harvest.state) for harvest in linker.harvests]
    paths = repo.recipe.test_paths, repo.recipe.runner_files
    settings = build.repo, build.window.start, gate, salt, config.sizes, paths, trackers
    earlier: list[Task] = []

    def key(change: Change) -> object:
        return MINE_VERSION, SCREEN_VERSION, settings, change.base_commit, change.commits

    def is_known(change: Change) -> bool:
        if found := workspace.steps.get("mined", key(change), Task) if only_new else None:
            earlier.append(found)
        return found is not None

    progress.doing(f"Mining {build.repo}")
    new = mine(
        source.repo,
        name=build.repo,
        tip=source.tip,
        window=build.window,
        salt=salt,
        sizes=config.sizes,
        test_paths=repo.recipe.test_paths,
        runner_files=repo.recipe.runner_files,
        only=only,
        gate=gate,
        linker=linker,
        known=is_known,
    )
    progress.doing(f"Screening {build.repo} against its history")
    new = _screened(workspace, source, new, build.window.start + gate.margin)
    # What lacks dates or failed is not finished.
    for task in () if is_partial(linker, new) else new:
        if task.unfinished or task.status != Status.ERROR:
            workspace.steps.put("mined", key(task.change), task)
    return earlier, new


def _screened(workspace: Workspace, source: Source, tasks: list[Task], before: datetime) -> list[Task]:
    refs = digest_of(source.repo.text("for-each-ref"), source.tip)
    keys = {
        task.id: (
            SCREEN_VERSION,
            refs,
            before,
            task.change.commits,
            task.change.base_commit,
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
    return [_gated(task, results[task.id]) if task.id in keys else task for task in tasks]


def _gated(task: Task, screening: Screening) -> Task:
    task = task.updated(screening=screening)
    if screening.verdict not in COPIED:
        return task
    return task.rejected(Rejection(Reason.OVERLAP, overlap_detail(screening), screening.matches[0].excerpt))
