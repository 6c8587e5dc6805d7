"""The `retire` command: marks a published task for removal from future releases, or takes the mark back."""

from freshbench.model.errors import InputError
from freshbench.model.release import PendingRetirement, RetirementReason
from freshbench.pipeline.find_task import released_id
from freshbench.release.series import ReleaseSeries
from freshbench.store import Workspace


def retire(workspace: Workspace, name: str, reason: RetirementReason, note: str) -> str:
    """Returns the task's id."""
    with workspace.writing():
        task_id = _published_id(workspace, name)
        detail = note.strip() or "A maintainer retired it."
        workspace.save_notice(PendingRetirement(id=task_id, reason=reason, detail=detail))
        return task_id


def undo_retire(workspace: Workspace, name: str) -> str:
    """Takes back a retirement that no release has carried out yet. Returns the task's id."""
    with workspace.writing():
        task_id = _published_id(workspace, name)
        if task_id not in workspace.notices():
            raise InputError(f"{task_id} is not marked for retirement.", "There is nothing to undo.")
        workspace.forget_notice(task_id)
        return task_id


def _published_id(workspace: Workspace, name: str) -> str:
    latest = ReleaseSeries(workspace.releases).latest
    return released_id(latest.tasks if latest else [], name, "the latest release")
