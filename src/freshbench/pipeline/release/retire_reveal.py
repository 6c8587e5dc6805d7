"""The commands that change what the next release may hold: `retire` takes a task out, `reveal` lets a holdout in."""

import shutil
from pathlib import Path

from freshbench.host.leftovers import scratch_in
from freshbench.model.errors import InputError
from freshbench.model.record import Record
from freshbench.model.release import PendingRetirement, RetirementReason
from freshbench.pipeline.find_task import released_id
from freshbench.release.holdout import HoldoutLeakSearch
from freshbench.release.manifest import Release
from freshbench.release.series import ReleaseSeries
from freshbench.store import Workspace
from freshbench.store.files import require_outside_releases, write_record


def retire(workspace: Workspace, name: str, reason: RetirementReason | None, note: str) -> str:
    """Returns the task's id. Without a reason, this takes back a retirement that no release has carried out yet."""
    with workspace.writing():
        latest = ReleaseSeries(workspace.releases).latest
        task_id = released_id(latest.tasks if latest else [], name, "the latest release")
        if reason:
            detail = note.strip() or "A maintainer retired it."
            workspace.save_notice(PendingRetirement(id=task_id, reason=reason, detail=detail))
        elif task_id in workspace.notices():
            workspace.forget_notice(task_id)
        else:
            raise InputError(f"{task_id} is not marked for retirement.", "There is nothing to undo.")
        return task_id


def reveal(workspace: Workspace, version: str, out: Path) -> Release:
    """Copies the holdout of `version` to `out`. Its tasks may join the frontier from then on."""
    with workspace.writing():
        series = ReleaseSeries(workspace.releases)
        if version not in series.holdout_versions:
            raise InputError(
                f"No release {version!r} here has a holdout.",
                f"Releases with a holdout: {', '.join(series.holdout_versions) or 'none'}.",
            )
        if out.exists():
            raise InputError(f"{out} exists already.", "Give --out a new folder.")
        require_outside_releases(out)
        holdout = series.holdout(version)
        _require_earlier_revealed(series, holdout)
        with scratch_in(out.absolute().parent) as scratch:
            shutil.copytree(series.holdouts_folder / version, scratch / "copy").rename(out)
        write_record(series.reveal_marker(version), Record())
        return holdout


def _require_earlier_revealed(series: ReleaseSeries, holdout: Release) -> None:
    """The snapshots of one holdout can contain the answers of an earlier one."""
    version = holdout.manifest.version
    search = HoldoutLeakSearch(holdout.tasks, series.mirrors())
    for earlier in series.holdout_versions[: series.holdout_versions.index(version)]:
        if not series.reveal_marker(earlier).exists() and search.suspects(*series.holdout(earlier).tasks):
            raise InputError(
                f"The holdout of {version} would leak tasks of the holdout of {earlier}, which is still private.",
                f"Run `freshbench reveal {earlier} --out DIR` first.",
            )
