"""The `refresh` command: builds the new changes, rechecks the published tasks, and publishes the next release."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from freshbench.evaluate.result_table import tabulate
from freshbench.evaluate.task_statistics import saturated_tasks, systems_with_verdicts
from freshbench.model.config import Config, ReleaseSettings
from freshbench.model.errors import InfrastructureError
from freshbench.model.funnel import Funnel
from freshbench.model.record import Value
from freshbench.model.release import PendingRetirement
from freshbench.model.task import Task
from freshbench.pipeline.build.start import open_for_building, run_build
from freshbench.pipeline.difficulty import DifficultyEstimator
from freshbench.pipeline.evaluate.pilot_results import workspace_results
from freshbench.pipeline.evaluate.report import read_result_rows
from freshbench.pipeline.evaluate.task_lists import task_info_by_id
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.publish import publish_options, publish_records, records_to_publish
from freshbench.pipeline.release.recheck import recheck_carried_over
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.pipeline.settings import window_of
from freshbench.release.manifest import Release, check_version
from freshbench.release.publisher import PublishResult, VersionExistsError, draft_release, match_existing
from freshbench.release.series import ReleaseSeries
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
    `results` show how hard each task is and which are saturated, and default to the workspace's own runs.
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
        estimator = DifficultyEstimator(workspace, progress, results)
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

        version = version or _quarterly_version(workspace, series, config, settings, estimator, tasks)
        is_published = (workspace.releases / version).exists()
        previous = ReleaseSeries(workspace.releases, before=version).latest if is_published else series.latest
        rechecked = 0
        if previous and not is_published:
            options = publish_options(workspace, version, settings, estimator)
            planned = draft_release(tasks, version, series, options).public
            runtime = runtime_of(workspace, config.runtime)
            rechecked = recheck_carried_over(workspace, previous, planned, runtime, jobs, progress)
        return RefreshResult(
            funnel=build.funnel,
            mined=build.new_changes,
            built=build.built,
            rechecked=rechecked,
            previous=previous.manifest.version if previous else None,
            release=publish_records(workspace, tasks, version, settings, estimator, progress=progress),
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
    table = tabulate(rows, task_info_by_id(latest, latest.tasks))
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
    workspace: Workspace,
    series: ReleaseSeries,
    config: Config,
    settings: ReleaseSettings,
    estimator: DifficultyEstimator,
    tasks: Sequence[Task],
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
            match_existing(tasks, latest, workspace.releases, publish_options(workspace, latest, settings, estimator))
            return latest
    return f"{quarter}.{max(numbers.values()) + 1}"
