"""The next release: build what is new, check what stays, and publish."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from freshbench.model.config import Config, ReleaseSettings
from freshbench.model.errors import InfrastructureError
from freshbench.model.funnel import Funnel
from freshbench.model.lineage import Recheck
from freshbench.model.record import Value
from freshbench.model.task import Task
from freshbench.pipeline.build.flow import finish, look, open_for_building
from freshbench.pipeline.build.repositories import window_of
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.calibrate import saturation_notices
from freshbench.pipeline.release.fetch_snapshots import Places, supply
from freshbench.pipeline.release.publish import orders_for, publish_settled, recheck_key, settle
from freshbench.pipeline.release.recheck import recheck_all
from freshbench.pipeline.sandboxes import default_jobs, runtime_of
from freshbench.release import check_version
from freshbench.release.drafting import draft
from freshbench.release.lineage import Lineage
from freshbench.release.publishing import PublishResult, Taken, existing
from freshbench.sandbox.registry import repository_name
from freshbench.store import Workspace


class Refreshed(Value):
    funnel: Funnel
    mined: int
    """The changes that had not been mined before."""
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
) -> Refreshed:
    """Without a version, the release is named after the quarter. Running it again resumes.

    `results` show which tasks are saturated. The default is the workspace's own runs.
    """
    progress = progress or Progress()
    if version is not None:
        check_version(version)
    # They are for this release alone, and so are not among the settings that the workspace keeps.
    ordered = config.model_copy(update={"release": settings or config.release})
    if ordered.release.registry is not None:
        repository_name(ordered.release.registry)
    workspace = open_for_building(config, root)
    with workspace.writing():
        Lineage(workspace.releases).check()
        is_taken = version is not None and (workspace.releases / version).exists()
        systems = ordered.release.saturation_systems
        notices = [] if is_taken else saturation_notices(workspace, results, systems, progress)
        found = look(workspace, config, (), jobs, progress)
        known = {row.id for row in workspace.rows()}
        new = sum(task.id not in known for mined in found for task in mined.tasks)
        if is_taken and new:
            raise Taken(
                f"Release {version} exists, and there are new changes.", "A release never changes. Give a new version."
            )
        funnel, built = finish(workspace, config, found, jobs, progress, whole=True)
        _require_whole(workspace, funnel)
        tasks, given = settle(workspace), workspace.notices()
        for notice in notices:
            if notice.id not in given:
                workspace.save_notice(notice)
        version = version or _named(workspace, ordered, tasks)
        lineage = Lineage(workspace.releases, before=version)
        is_published = (workspace.releases / version).exists()
        rechecked = 0 if is_published else _recheck(workspace, ordered, tasks, version, lineage, jobs, progress)
        return Refreshed(
            funnel=funnel,
            mined=new,
            built=built,
            rechecked=rechecked,
            previous=lineage.latest and lineage.latest.manifest.version,
            release=publish_settled(workspace, tasks, version, ordered.release, progress=progress),
        )


def _require_whole(workspace: Workspace, funnel: Funnel) -> None:
    """A release cannot be changed, so one that lacks tasks or dates by accident is not made unasked."""
    partial = [build.repo for build in workspace.builds() if build.partial]
    if funnel.errors or partial:
        cause = (
            f"{funnel.errors} changes ended in an error"
            if funnel.errors
            else f"The issues of {', '.join(partial)} were read only in part"
        )
        raise InfrastructureError(
            f"{cause}, so nothing was published.",
            "`freshbench status` says why. Refresh again to retry.",
        )


def _named(workspace: Workspace, config: Config, tasks: Sequence[Task]) -> str:
    """The quarter in which the window ends, and then 2026-Q2.2 if that has other content."""
    last = (window_of(config).end or datetime.now(UTC)) - timedelta(microseconds=1)
    quarter = f"{last.year}-Q{(last.month + 2) // 3}"
    versions = [manifest.version for manifest in Lineage(workspace.releases).manifests]
    taken = {name: int(found[1] or 1) for name in versions if (found := re.fullmatch(rf"{quarter}(?:\.(\d+))?", name))}
    if not taken:
        return quarter
    try:
        if versions[-1] in taken:
            existing(tasks, versions[-1], workspace.releases, orders_for(workspace, versions[-1], config.release))
            return versions[-1]
    except Taken:
        pass
    return f"{quarter}.{max(taken.values()) + 1}"


def _recheck(
    workspace: Workspace,
    config: Config,
    tasks: Sequence[Task],
    version: str,
    lineage: Lineage,
    jobs: int | None,
    progress: Progress,
) -> int:
    """Those that stay. One that fails gets a notice, and a pass is kept for `publish`. Returns how many."""
    if (previous := lineage.latest) is None:
        return 0
    runtime = runtime_of(workspace, config.runtime)
    planned = draft(tasks, version, lineage, orders_for(workspace, version, config.release)).public

    def keep(task: Task, result: Recheck) -> None:
        if result.validation.result == "passed" and not result.notice:
            passed = result.model_copy(update={"content": planned.contents[task.id]})
            workspace.steps.put("recheck", recheck_key(version, previous, task.id), passed)

    done = {entry.id for entry in planned.manifest.tasks if entry.rechecked != "not run"}
    staying = [proven for name, proven in planned.by_id.items() if name in previous.by_id and name not in done]
    supplied = supply(workspace, previous, staying, Places(), runtime, progress)
    checked = recheck_all(
        workspace,
        [one.task for one in supplied],
        runtime,
        runs=1,
        jobs=jobs or default_jobs(),
        progress=progress,
        keep=keep,
    )
    rebuilt = {one.task.id for one in supplied if one.differing}
    _require_sure(checked, rebuilt, len(done) + len(checked))
    for result in checked:
        if notice := result.notice:
            workspace.save_notice(notice)
    return len(done) + len(checked)


def _require_sure(results: Sequence[Recheck], rebuilt: set[str], total: int) -> None:
    """A retirement is for good, so the machine must not be to blame."""
    remedy = "Refresh again on a sound, idle machine. If a task is at fault, `freshbench retire` it first."
    for one in results:
        if one.validation.result == "inconclusive" or (one.notice and one.id in rebuilt):
            where = " in a rebuilt snapshot" * (one.id in rebuilt)
            detail = one.notice.detail if one.notice else one.validation.detail
            raise InfrastructureError(
                f"{one.id} could not be checked{where}, so nothing was published. {detail}", remedy
            )
    broken = [one for one in results if one.validation.result == "failed"]
    if len(broken) > max(total / 2, 1):
        raise InfrastructureError(
            f"{len(broken)} of {total} published tasks fail here, so nothing was published. "
            f"{broken[0].id}: {broken[0].validation.detail}",
            remedy,
        )
