"""A maintainer's own changes to what later releases hold: retiring a task, and revealing a holdout."""

import shutil
from pathlib import Path

from freshbench.host.leftovers import scratch_in
from freshbench.model.errors import InputError
from freshbench.model.lineage import Cause, Notice
from freshbench.model.record import Record
from freshbench.pipeline.find_task import released_id
from freshbench.release.disclosure import Disclosure
from freshbench.release.edition import Release
from freshbench.release.lineage import Lineage
from freshbench.store import Workspace
from freshbench.store.files import write_record
from freshbench.store.places import require_outside_releases


def retire(workspace: Workspace, name: str, reason: Cause, note: str) -> Notice:
    with workspace.writing():
        notice = Notice(id=_released(workspace, name), reason=reason, detail=note.strip() or "A maintainer retired it.")
        workspace.save_notice(notice)
        return notice


def spare(workspace: Workspace, name: str) -> str:
    """Take back a notice that no release has followed yet."""
    with workspace.writing():
        if (task_id := _released(workspace, name)) not in workspace.notices():
            raise InputError(f"{task_id} is not set to be retired.", "There is nothing to undo.")
        workspace.forget_notice(task_id)
        return task_id


def _released(workspace: Workspace, name: str) -> str:
    latest = Lineage(workspace.releases).latest
    return released_id(list(latest.tasks) if latest else [], name, "the latest release")


def _require_earlier_revealed(lineage: Lineage, private: Release) -> None:
    """The snapshots of one holdout can hold the answers of an earlier one."""
    version, order = private.manifest.version, lineage.having_holdouts
    disclosure = Disclosure((proven for proven in private.tasks), lineage.mirrors())
    for earlier in order[: order.index(version)]:
        if lineage.revealed(earlier).exists():
            continue
        if any(disclosure.suspects(proven) for proven in lineage.holdout(earlier).tasks):
            raise InputError(
                f"The holdout of {version} shows tasks of the holdout of {earlier}, which is still private.",
                f"Run `freshbench reveal {earlier} --out DIR` first.",
            )


def reveal(workspace: Workspace, version: str, out: Path) -> Release:
    """Copy the holdout to `out`. Its tasks may join the frontier from then on."""
    with workspace.writing():
        lineage = Lineage(workspace.releases)
        having = lineage.having_holdouts
        if version not in having:
            raise InputError(
                f"No release {version!r} here has a holdout.", f"Those that do: {', '.join(having) or 'none'}."
            )
        if out.exists():
            raise InputError(f"{out} exists already.", "Give --out a new folder.")
        require_outside_releases(out)
        private = lineage.holdout(version)
        assert private.path
        _require_earlier_revealed(lineage, private)
        out.absolute().parent.mkdir(parents=True, exist_ok=True)
        with scratch_in(out.absolute().parent) as scratch:
            shutil.copytree(private.path, Path(scratch, "copy")).rename(out)
        write_record(lineage.revealed(version), Record())
        return private
