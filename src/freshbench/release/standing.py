"""What a later build says about a task that is already published."""

from datetime import datetime

from freshbench.model.dates import show
from freshbench.model.decide import missing_checks
from freshbench.model.lineage import Cause, Correction, Notice
from freshbench.model.screening import FLAGGED
from freshbench.model.status import Reason, Status
from freshbench.model.task import Task

_OF_THE_CUTOFF = (Reason.BEFORE_CUTOFF, Reason.OVERLAP, Reason.OVERLAP_REVIEW)
_OF_THE_STATEMENT = (Reason.STATEMENT_LEAK, Reason.THIN_STATEMENT, Reason.NARROW_TESTS)
_OF_THE_SNAPSHOT = (
    *(Reason.LEAK, Reason.NO_FAIL_TO_PASS, Reason.BROKEN_REFERENCE),
    *(Reason.FLAKY, Reason.CHEATABLE, Reason.WEAK_TESTS),
)


def notice_from(released: Task, current: Task) -> Notice | None:
    """Most retirements are for good, so one needs a verdict on the very thing that was published.

    One under another cutoff, snapshot or statement is none, nor is a change of settings or a fault of ours.
    """
    if not released.updated(change=current.change).is_fresh(released.cutoff):
        return Notice(id=released.id, reason="leaked", detail=f"It was public before its cutoff: {_date(current)}.")
    if current.status not in (Status.REJECTED, Status.HELD) or (reason := _cause(released, current)) is None:
        return None
    detail = f"Now {current.status} as {current.reason}. {current.detail}"
    is_decided = current.status == Status.HELD or current.reason == Reason.MAINTAINER
    return Notice(id=released.id, reason=reason, detail=detail, is_open=is_decided and reason == "broken")


def correction_from(released: Task, current: Task) -> Correction | None:
    """For a task that is still fresh for its own cutoff, but not for all that its record suggests."""
    own, new, detail = _dates(released), _dates(current), f"Another build dates it by {_date(current)}."
    is_copy = current.screening and current.screening.verdict in FLAGGED and current.status != Status.ACCEPTED
    if is_copy and current.cutoff > released.cutoff:
        # All that is known is that the older code came between the two cutoffs.
        new = (released.cutoff + released.gate.margin,) * 2
        detail = f"Its fix resembles code that was public before {show(current.cutoff)}."
    first, solution = map(min, own, new)
    return (
        None
        if (first, solution) == own
        else Correction(first_public_at=first, solution_public_at=solution, detail=detail)
    )


def _dates(task: Task) -> tuple[datetime, datetime]:
    return task.change.first_public_at, task.change.solution_date


def _date(task: Task) -> str:
    return f"the {task.change.dated_by}, {show(task.change.first_public_at)}"


def _cause(released: Task, current: Task) -> Cause | None:
    reason = current.reason
    if reason in (Reason.MAINTAINER, Reason.REVERT):
        return "broken"
    if current.is_in_a_corpus:
        return "leaked"
    if reason == Reason.CHEATABLE and "control tests" in missing_checks(released):
        return "broken"
    if reason in _OF_THE_CUTOFF:
        return "leaked" if (current.cutoff, current.gate) == (released.cutoff, released.gate) else None
    if reason in _OF_THE_STATEMENT:
        is_same = _statement(current) == _statement(released)
    else:
        is_same = reason in _OF_THE_SNAPSHOT and _snapshot(current) == _snapshot(released)
    if not is_same:
        return None
    return "leaked" if reason in (Reason.LEAK, Reason.STATEMENT_LEAK) else "broken"


def _statement(task: Task) -> str | None:
    return task.candidate.statement if task.candidate else None


def _snapshot(task: Task) -> object:
    return (task.snapshot.stack.digest, task.snapshot.tests) if task.snapshot else None
