"""Decides from later evidence which published tasks must be retired, and which are older than their records say.

A manifest's digest covers the `detail` texts that are written here. Rewording one would make `publish` refuse an
existing version as different.
"""

from dataclasses import replace
from typing import NamedTuple

from freshbench.ecosystems.runners import Capability, runner_of
from freshbench.model.dates import show
from freshbench.model.decide_status import decide
from freshbench.model.kept_evidence import ChangeKey, Hit, with_dates, with_hits
from freshbench.model.release import DateCorrection, PendingRetirement, RetirementReason
from freshbench.model.screening import FLAGGED
from freshbench.model.status import Reason, Status
from freshbench.model.task import CandidateTask, SealedTask, Task, ValidTask
from freshbench.release.manifest import Release
from freshbench.store import Workspace

_CUTOFF_REASONS = (Reason.BEFORE_CUTOFF, Reason.OVERLAP, Reason.OVERLAP_REVIEW)
_STATEMENT_REASONS = (Reason.STATEMENT_LEAK, Reason.THIN_STATEMENT, Reason.NARROW_TESTS)
_SNAPSHOT_REASONS = (
    Reason.LEAK,
    Reason.CHANGED_BEHAVIOUR,
    Reason.NO_FAIL_TO_PASS,
    Reason.BROKEN_REFERENCE,
    Reason.FLAKY,
    Reason.CHEATABLE,
    Reason.WEAK_TESTS,
)


class Reassessment(NamedTuple):
    release: Release
    """With the earliest known dates. Use it to choose and score tasks: its digests no longer verify."""
    retirements: dict[str, PendingRetirement]
    """For the tasks that are now known to be broken or leaked."""


def reassess(workspace: Workspace, release: Release) -> Reassessment:
    """Judges the published records against the workspace's evidence, even for tasks that it no longer builds."""
    if release.path is None:
        return Reassessment(release, {})
    hits = workspace.evidence.hits()
    dates = workspace.evidence.date_index()
    commits = {task.change.fix_commit for task in release.tasks}
    records = workspace.tasks_of(row for row in workspace.rows() if row.commits[-1] in commits)
    current_by_commit = {task.change.key: task for task in records}
    saved = {task_id: entry for task_id, entry in workspace.notices().items() if entry.reason in ("broken", "leaked")}

    corrected = dict(release.manifest.corrected)
    retirements = {}
    for published in release.tasks:
        change = ChangeKey.of(published)
        kept_dates = [date for entry in dates.like(change) for date in entry.dates]
        new_hits = [hit for hit in hits.like(change) if _is_new(hit, published)]
        judged = decide(with_hits(with_dates(published.bounded_by_issue_numbers(), kept_dates), new_hits))
        current = current_by_commit.get(published.change.key)
        retirement = saved.get(published.id) or _retirement_after_review(published, judged, current)
        if retirement:
            retirements[published.id] = retirement
        correct_dates(corrected, published, judged)
        if current:
            correct_dates(corrected, published, current)
    manifest = release.manifest.model_copy(update={"corrected": corrected})
    return Reassessment(replace(release, manifest=manifest), retirements)


def retirement_for(published: ValidTask, current: Task) -> PendingRetirement | None:
    """Most retirements are permanent, so the current record must fault exactly what was published.

    A verdict under another cutoff, snapshot or statement does not count, nor does a change of settings or an error.
    """
    if not published.updated(change=current.change).is_fresh(published.cutoff):
        detail = f"It was public before its cutoff: {_earliest_date(current)}."
        return PendingRetirement(id=published.id, reason="leaked", detail=detail)
    if current.status not in (Status.REJECTED, Status.HELD):
        return None
    reason = _retirement_reason(published, current)
    if reason is None:
        return None
    is_reviewable = current.status == Status.HELD or current.reason == Reason.MAINTAINER
    detail = f"Now {current.status} as {current.reason}. {current.detail}"
    return PendingRetirement(
        id=published.id, reason=reason, detail=detail, is_open=is_reviewable and reason == "broken"
    )


def correct_dates(corrections: dict[str, DateCorrection], task: Task, other_build: Task) -> None:
    """Adds a correction for `task` if another build's record of the same change shows that it is older."""
    known = corrections[task.id].apply(task).change if task.id in corrections else task.change
    first_public_at = other_build.change.first_public_at
    solution_date = other_build.change.solution_public_at
    detail = f"Another build dates it by {_earliest_date(other_build)}."
    if _resembles_older_code(other_build) and other_build.cutoff > task.cutoff:
        # All that is known is that the older code came between the two cutoffs.
        first_public_at = solution_date = task.cutoff + task.gate.margin
        detail = f"Its fix resembles code that was public before {show(other_build.cutoff)}."
    if first_public_at < known.first_public_at or solution_date < known.solution_public_at:
        corrections[task.id] = DateCorrection(
            first_public_at=min(first_public_at, known.first_public_at),
            solution_public_at=min(solution_date, known.solution_public_at),
            detail=detail,
        )


def _is_new(hit: Hit, published: ValidTask) -> bool:
    """A release records the overlaps that a maintainer approved, though without the corpus's text."""
    if hit.corpus is None or published.corpus_screening is None:
        return True
    return hit.corpus.without_excerpts().matches[0] not in published.corpus_screening.without_excerpts().matches


def _retirement_after_review(published: ValidTask, judged: Task, current: Task | None) -> PendingRetirement | None:
    """Only the workspace's current record shows that a maintainer approved a flag that arose after the release."""
    if current:
        retirement = retirement_for(published, current)
        is_approved = current.status == Status.ACCEPTED and judged.status == Status.HELD
        if retirement or is_approved:
            return retirement
    return retirement_for(published, judged)


def _retirement_reason(published: ValidTask, current: Task) -> RetirementReason | None:
    reason = current.reason
    if reason in (Reason.MAINTAINER, Reason.REVERT):
        return "broken"
    if isinstance(current, CandidateTask) and current.is_in_a_corpus:
        return "leaked"
    if reason == Reason.CHEATABLE and _has_no_defence_against_cheats(published):
        return "broken"
    if reason in _CUTOFF_REASONS and (current.cutoff, current.gate) == (published.cutoff, published.gate):
        return "leaked"
    is_same = False
    if reason in _STATEMENT_REASONS and isinstance(current, CandidateTask):
        is_same = current.candidate.statement == published.candidate.statement
    elif reason in _SNAPSHOT_REASONS and isinstance(current, SealedTask):
        has_same_files = current.snapshot.stack.digest == published.snapshot.stack.digest
        is_same = has_same_files and current.snapshot.tests == published.snapshot.tests
    if not is_same:
        return None
    return "leaked" if reason in (Reason.LEAK, Reason.STATEMENT_LEAK) else "broken"


def _has_no_defence_against_cheats(task: ValidTask) -> bool:
    """An earlier freshbench made no control tests for a runner that needs extra runs for them."""
    control_tests = task.validation.tripwires
    if control_tests and control_tests.controls:
        return False
    return Capability.IN_PROCESS_CONTROL_TESTS not in runner_of(task.snapshot.tests).capabilities


def _resembles_older_code(task: Task) -> bool:
    if not isinstance(task, CandidateTask) or task.screening is None:
        return False
    return task.screening.verdict in FLAGGED and task.status != Status.ACCEPTED


def _earliest_date(task: Task) -> str:
    return f"the {task.change.dated_by}, {show(task.change.first_public_at)}"
