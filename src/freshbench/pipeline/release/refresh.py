"""The `refresh` command: builds the new changes, rechecks the published tasks, and publishes the next release."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from freshbench.evaluate.result_table import tabulate
from freshbench.evaluate.task_statistics import saturated_tasks, systems_with_verdicts
from freshbench.model.config import Config, ReleaseSettings
from freshbench.model.errors import InfrastructureError
from freshbench.model.funnel import Funnel
from freshbench.model.record import Value
from freshbench.model.release import PendingRetirement, Recheck
from freshbench.model.task import Task, ValidTask
from freshbench.pipeline.build.run import open_for_building, run_build
from freshbench.pipeline.evaluate.report import read_result_rows, workspace_results
from freshbench.pipeline.evaluate.task_lists import task_info_by_id
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.publish import (
    cached_rechecks,
    publish_options,
    push_and_write,
    recheck_key,
    records_to_publish,
)
from freshbench.pipeline.release.select import Selection
from freshbench.pipeline.release.snapshots import SnapshotSources, fetch_or_rebuild
from freshbench.pipeline.release.verify import recheck_tasks
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.pipeline.settings import window_of
from freshbench.release.manifest import Release, check_version
from freshbench.release.publisher import PublishResult, VersionExistsError, draft_release, match_existing
from freshbench.release.series import ReleaseSeries
from freshbench.sandbox import Runtime
from freshbench.sandbox.registry import repository_name
from freshbench.store import Workspace


class RefreshResult(Value):
    funnel: Funnel
    mined: int
    """The number of changes that had not been mined before."""
    built: int
    rechecked: int
    previous: str | None
    release: PublishResult


def refresh(
    config: Config,
    root: Path,
    version: str | None = None,
    *,
    settings: ReleaseSettings | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    results: Sequence[Path] = (),
) -> RefreshResult:
    """Running it again resumes. Without a version, the release is named after the quarter.

    `settings` replace `config.release` for this release only, and are not saved in the workspace.
    `results` show which tasks are saturated, and default to the workspace's own runs.
    """
    progress = progress or Progress()
    settings = settings or config.release
    if version is not None:
        check_version(version)
    if settings.registry is not None:
        repository_name(settings.registry)
    workspace = open_for_building(config, root)
    with workspace.writing():
        series = ReleaseSeries(workspace.releases)
        series.check()
        version_exists = version is not None and (workspace.releases / version).exists()
        saturated = []
        if series.latest and not version_exists:
            saturated = _saturation_retirements(
                workspace, series.latest, results, settings.saturation_systems, progress
            )

        def refuse_new_changes(new_changes: int) -> None:
            if version_exists and new_changes:
                raise VersionExistsError(
                    f"Release {version} exists, and there are new changes.",
                    "A release never changes. Give a new version.",
                )

        build = run_build(workspace, config, jobs=jobs, progress=progress, before_saving=refuse_new_changes)
        if build.obstacle:
            raise InfrastructureError(
                f"{build.obstacle}, so nothing was published.", "`freshbench status` says why. Refresh again to retry."
            )
        tasks = records_to_publish(workspace, final_checks=False)
        already_retiring = workspace.notices()
        for retirement in saturated:
            if retirement.id not in already_retiring:
                workspace.save_notice(retirement)

        version = version or _quarterly_version(workspace, series, config, settings, tasks)
        options = publish_options(workspace, version, settings)
        is_published = (workspace.releases / version).exists()
        previous = ReleaseSeries(workspace.releases, before=version).latest if is_published else series.latest
        rechecked = 0
        if previous and not is_published:
            planned = draft_release(tasks, version, series, options).public
            rechecked = _recheck(workspace, previous, planned, runtime_of(workspace, config.runtime), jobs, progress)
            options = replace(
                options,
                retirements={**options.retirements, **workspace.notices()},
                rechecks=cached_rechecks(workspace, version, previous),
            )
        return RefreshResult(
            funnel=build.funnel,
            mined=build.new_changes,
            built=build.built,
            rechecked=rechecked,
            previous=previous.manifest.version if previous else None,
            release=push_and_write(workspace, tasks, version, options, progress),
        )


def _saturation_retirements(
    workspace: Workspace, latest: Release, results: Sequence[Path], min_systems: int, progress: Progress
) -> list[PendingRetirement]:
    """The tasks of the latest release that every system solves. Without `results`, the workspace's runs decide."""
    if not min_systems or not (results or workspace_results(workspace)):
        return []
    rows = read_result_rows(workspace, results)
    contents = latest.contents
    if not results and not any(row.task in contents and row.known.content == contents[row.task] for row in rows):
        return []
    # A repeated refresh is given results for tasks that it has retired already.
    gone = {entry.id for entry in latest.manifest.retired} - latest.by_id.keys()
    if all(row.task.lower() in gone for row in rows):
        return []
    table = tabulate(rows, task_info_by_id(Selection(latest, latest.tasks)))
    found = saturated_tasks(table, min_systems)
    if len(found) == len(latest.tasks):
        progress.say("Every system solves every task, so none is retired as saturated. Check how they were run.")
        return []
    systems = systems_with_verdicts(table)
    progress.say(f"Saturated tasks: {len(found)}. Systems with results: {systems}; it takes {min_systems}.")
    return [
        PendingRetirement(
            id=task.instance_id, reason="saturated", detail=f"All {task.systems} systems solved it in every trial."
        )
        for task in found
    ]


def _quarterly_version(
    workspace: Workspace, series: ReleaseSeries, config: Config, settings: ReleaseSettings, tasks: Sequence[Task]
) -> str:
    """The quarter in which the window ends, as in 2026-Q2, and then 2026-Q2.2 if that exists with other content."""
    last = (window_of(config).end or datetime.now(UTC)) - timedelta(microseconds=1)
    quarter = f"{last.year}-Q{(last.month + 2) // 3}"
    numbers = {}
    for manifest in series.manifests:
        if match := re.fullmatch(rf"{quarter}(?:\.(\d+))?", manifest.version):
            numbers[manifest.version] = int(match[1] or 1)
    if not numbers:
        return quarter
    latest = series.manifests[-1].version
    if latest in numbers:
        with suppress(VersionExistsError):
            match_existing(tasks, latest, workspace.releases, publish_options(workspace, latest, settings))
            return latest
    return f"{quarter}.{max(numbers.values()) + 1}"


def _recheck(
    workspace: Workspace, previous: Release, planned: Release, runtime: Runtime, jobs: int | None, progress: Progress
) -> int:
    """Rechecks the tasks that are carried over, marks failures for retirement and caches passes. Returns the count."""

    def cache_pass(task: ValidTask, result: Recheck) -> None:
        if result.validation.result == "passed" and not result.retirement:
            passed = result.model_copy(update={"content": planned.contents[task.id]})
            workspace.steps.put("recheck", recheck_key(planned.manifest.version, previous, task), passed)

    cached = {entry.id for entry in planned.manifest.tasks if entry.rechecked != "not run"}
    due = [task for task in planned.tasks if task.id in previous.by_id and task.id not in cached]
    runnable = fetch_or_rebuild(workspace, previous, due, SnapshotSources(), runtime, progress)
    tasks = [item.task for item in runnable]
    results = recheck_tasks(workspace, tasks, runtime, runs=1, jobs=jobs, progress=progress, on_result=cache_pass)
    total = len(cached) + len(results)
    _require_conclusive(results, {item.task.id for item in runnable if item.differing}, total)
    for result in results:
        if result.retirement:
            workspace.save_notice(result.retirement)
    return total


def _require_conclusive(results: Sequence[Recheck], rebuilt: set[str], total: int) -> None:
    """A retirement is permanent, so the refresh stops if this machine may be the cause of a failure."""
    remedy = "Refresh again on a healthy, idle machine. If a task is at fault, `freshbench retire` it first."
    for result in results:
        if result.validation.result == "inconclusive" or (result.retirement and result.id in rebuilt):
            where = " in a rebuilt snapshot" if result.id in rebuilt else ""
            detail = (result.retirement or result.validation).detail
            raise InfrastructureError(
                f"{result.id} could not be checked{where}, so nothing was published. {detail}", remedy
            )
    failed = [result for result in results if result.validation.result == "failed"]
    if len(failed) > max(total / 2, 1):
        raise InfrastructureError(
            f"{len(failed)} of {total} published tasks fail here, so nothing was published. "
            f"{failed[0].id}: {failed[0].validation.detail}",
            remedy,
        )
