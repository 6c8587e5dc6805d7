"""From a workspace's records to its next release."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from freshbench import release
from freshbench.audit import AUDIT_VERSION
from freshbench.model.config import ReleaseSettings
from freshbench.model.dates import show
from freshbench.model.decide import open_flags
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.lineage import Recheck
from freshbench.model.snapshot import Base
from freshbench.model.status import Reason, Status
from freshbench.model.task import Task
from freshbench.model.words import some
from freshbench.pipeline.audit import has_snapshot
from freshbench.pipeline.build.final_checks import run_final_checks
from freshbench.pipeline.following import follow_decisions, require_known_rejections
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.push import push
from freshbench.pipeline.release.standing import standing_of
from freshbench.release.drafting import Orders
from freshbench.release.edition import Release
from freshbench.release.identity import installed_grader
from freshbench.release.lineage import Lineage
from freshbench.sandbox import Layers
from freshbench.sandbox.base import base_archive
from freshbench.sandbox.images import export_base
from freshbench.sandbox.oci import Blob
from freshbench.sandbox.registry import repository_name
from freshbench.store import Workspace


def publish(
    version: str,
    workspace: str | os.PathLike[str] = ".freshbench",
    *,
    settings: ReleaseSettings | None = None,
    new_anchor: bool = False,
    progress: Progress | None = None,
) -> release.PublishResult:
    """Write the next release to `releases/VERSION`. Without `settings`, those of the latest build hold."""
    release.check_version(version)
    opened = Workspace.open(Path(workspace))
    with opened.writing():
        settings = settings or opened.settings().release
        return publish_settled(opened, settle(opened), version, settings, new_anchor=new_anchor, progress=progress)


def settle(workspace: Workspace) -> list[Task]:
    """Every record as it is published."""
    require_known_rejections(workspace)
    # A build that was interrupted has not audited or compared its tasks yet.
    run_final_checks(workspace, Progress())
    follow_decisions(workspace)
    tasks = workspace.tasks()
    _require_one_cutoff(tasks)
    _require_issues_read(tasks)
    _require_snapshots(workspace, tasks)
    return [task.without_corpus_text() for task in tasks]


def publish_settled(
    workspace: Workspace,
    tasks: Sequence[Task],
    version: str,
    settings: ReleaseSettings,
    *,
    new_anchor: bool = False,
    progress: Progress | None = None,
) -> release.PublishResult:
    orders = replace(orders_for(workspace, version, settings), new_anchor=new_anchor)

    def first(edition: Release) -> None:
        """A release must never name images that are not there."""
        if orders.registry:
            push(workspace, edition, orders.registry, progress or Progress())

    return release.publish(tasks, version, workspace.releases, orders, first)


def orders_for(workspace: Workspace, version: str, settings: ReleaseSettings) -> Orders:
    previous, layers = Lineage(workspace.releases, before=version).latest, Layers(workspace.layers)
    stored = (
        workspace.steps.get("recheck", recheck_key(version, previous, name), Recheck)
        for name in (previous.by_id if previous else ())
        if previous
    )

    def archive_of(base: Base) -> Blob | None:
        with suppress(InfrastructureError):
            export_base(layers, workspace.label, base)
        return base_archive(base, layers) if layers.can_start(base) else None

    return Orders(
        policy=settings.model_dump(exclude={"registry", "saturation_systems"}, exclude_none=True),
        notices={**(standing_of(workspace, previous).notices if previous else {}), **workspace.notices()},
        rechecks={result.id: result for result in stored if result},
        secret=workspace.settings().id_salt or workspace.id_salt,
        sources={build.repo: build.origin for build in workspace.builds() if build.origin},
        registry=None if settings.registry is None else repository_name(settings.registry),
        base_archive=archive_of,
    )


def recheck_key(version: str, previous: Release, task_id: str) -> object:
    return version, previous.manifest.digest, task_id, installed_grader(), AUDIT_VERSION


def _require_issues_read(tasks: Sequence[Task]) -> None:
    """A release cannot be changed, so it does not go ahead without the tasks that only wait for their issues."""
    held = (task for task in tasks if task.status == Status.HELD)
    if repos := {t.repo for t in held if any(doubt.reason == Reason.INCOMPLETE_ISSUES for doubt in open_flags(t))}:
        raise InfrastructureError(
            f"The issues of {some(sorted(repos))} were read only in part, so nothing was published.",
            "`freshbench status` says why. Build again once they can be read, or decide on each held task with "
            "`freshbench review`.",
        )


def _require_snapshots(workspace: Workspace, tasks: Sequence[Task]) -> None:
    due = (task for task in tasks if task.status == Status.ACCEPTED or (task.unfinished and task.validation))
    if lacking := [task.id for task in due if not has_snapshot(workspace, task)]:
        raise InfrastructureError(
            f"A layer of the snapshot of {some(lacking)} is missing or damaged, so nothing was published.",
            "Run `freshbench build` again, which makes it anew.",
        )


def _require_one_cutoff(tasks: list[Task]) -> None:
    """Tasks left from a build with an earlier cutoff would quietly make the whole release that much older."""
    accepted = [task for task in tasks if task.status == Status.ACCEPTED]
    latest = max((task.cutoff for task in accepted), default=None)
    if latest and (older := sorted({task.repo for task in accepted if not task.is_fresh(latest)})):
        raise InputError(
            f"Some tasks have a cutoff of {show(latest)}, and those of {', '.join(older)} are older than that.",
            "Build every repository of this workspace with the same cutoff, or use a new --workspace.",
        )
