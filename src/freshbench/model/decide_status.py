"""The one function that decides a task's status, from all of its evidence and the maintainer's decision."""

from collections.abc import Iterator

from freshbench.model.dates import show
from freshbench.model.errors import Rejection, some
from freshbench.model.screening import COPIED, Screening
from freshbench.model.statement import ReviewFlag
from freshbench.model.status import Reason, Status
from freshbench.model.task import CandidateTask, T, Task, ValidTask
from freshbench.model.validation import runner_name

_FROM_KEPT_EVIDENCE = (Reason.BEFORE_CUTOFF, Reason.OVERLAP)
"""No stage gives these reasons, so they end when a maintainer clears the evidence behind them."""
OPTIONAL_CHECKS = {
    # Their cheat suite always runs, and rejects a task that has no control test.
    **dict.fromkeys(("pytest", "unittest", "django"), ("control tests",)),
    "junit": ("cheat suite", "over-specific tests"),
}
"""For each test runner, the checks that a task can be accepted without. A runner that is not listed needs them all."""
_NOT_FOR_SPEEDUPS = ("mutation score", "over-specific tests")
"""All of their tests pass at base, so those neither need the reference nor notice a missing part of it."""


def decide(task: T) -> T:
    """The task with the status that its evidence supports. Nothing else may make a task `accepted` or `held`.

    Evidence against the task comes first. Then a stage's own rejection or failure stands. A task that still lacks a
    required check is unfinished.
    """
    rejection = next(_rejections(task), None)
    if rejection:
        return task.rejected(rejection)
    if not isinstance(task, ValidTask):
        return task.reopened() if task.reason in _FROM_KEPT_EVIDENCE else task
    if task.failed:
        return task
    missing = missing_checks(task)
    if missing:
        return task.reopened().updated(detail=f"These checks have not run: {', '.join(missing)}.")
    flags = open_flags(task)
    if flags:
        detail = " ".join(flag.detail for flag in flags)
        log = "\n".join(flag.evidence for flag in flags if flag.evidence)
        return task.updated(status=Status.HELD, reason=flags[0].reason.value, detail=detail, log=log)
    return task.updated(status=Status.ACCEPTED, reason=None, detail="", log="")


def missing_checks(task: ValidTask) -> list[str]:
    """The audit is recorded together with the search for near-duplicates, so it stands for both."""
    has_run = {
        "history screening": task.screening is not None and task.screening.before >= task.cutoff,
        "statement": task.fairness is not None,
        "mutation score": task.sensitivity is not None,
        "audit": task.audit is not None and task.audit.digest == task.snapshot.stack.digest,
        "control tests": bool(task.validation.tripwires and task.validation.tripwires.controls),
        "cheat suite": task.battery is not None,
        "over-specific tests": task.strictness is not None,
    }
    optional = OPTIONAL_CHECKS.get(runner_name(task.snapshot.tests), ())
    if task.kind == "speedup":
        has_run["workload"] = task.validation.speedup is not None
        optional = _NOT_FOR_SPEEDUPS
    return [name for name, ran in has_run.items() if not ran and name not in optional]


def review_flags(task: ValidTask) -> list[ReviewFlag]:
    """Every cause for holding the task, whether or not a maintainer has lifted it."""
    flags = [*task.own_flags, *_incomplete_checks(task)]
    if task.screening and task.screening.verdict == "review":
        detail, excerpt = _overlap_detail(task.screening), task.screening.matches[0].excerpt
        flags.insert(0, ReviewFlag(reason=Reason.OVERLAP_REVIEW, detail=detail, evidence=excerpt))
    return flags


def open_flags(task: ValidTask) -> list[ReviewFlag]:
    return [flag for flag in review_flags(task) if not task.is_lifted(flag)]


def _rejections(task: Task) -> Iterator[Rejection]:
    """In the order of the funnel."""
    if not task.is_fresh(task.cutoff):
        yield Rejection(Reason.BEFORE_CUTOFF, _stale_detail(task))
    if isinstance(task, CandidateTask):
        yield from _overlap_rejections(task)
    if isinstance(task, ValidTask):
        yield from _final_rejections(task)


def _overlap_rejections(task: CandidateTask) -> Iterator[Rejection]:
    if task.screening and task.screening.verdict in COPIED:
        yield Rejection(Reason.OVERLAP, _overlap_detail(task.screening), task.screening.matches[0].excerpt)
    if task.corpus_screening and task.is_in_a_corpus:
        yield Rejection(Reason.OVERLAP, task.corpus_screening.detail, task.corpus_screening.matches[0].excerpt)
    if task.release_screening and task.repeats_a_release:
        yield Rejection(Reason.DUPLICATE, task.release_screening.detail, task.release_screening.matches[0].excerpt)


def _final_rejections(task: ValidTask) -> Iterator[Rejection]:
    if task.audit and task.audit.findings:
        leaks = task.audit.findings
        detail = f"Findings in its snapshot: {len(leaks)}. The first is {leaks[0].kind}: {leaks[0].location}."
        yield Rejection(Reason.LEAK, detail, leaks[0].evidence)
    if task.near_duplicate:
        original = task.near_duplicate
        detail = f"Its fix is nearly that of {original.of}, which is older (Jaccard similarity {original.jaccard:.2f})."
        yield Rejection(Reason.DUPLICATE, detail)
    if task.decision and task.decision.verdict == "reject":
        yield Rejection(Reason.MAINTAINER, task.decision.note or "No note was given.")


def _incomplete_checks(task: ValidTask) -> Iterator[ReviewFlag]:
    if task.tracking.cut_short:
        detail = "Its repository's issues were read only in part, so it may be older than it looks."
        yield ReviewFlag(reason=Reason.INCOMPLETE_ISSUES, detail=detail)
    corpora = task.corpus_screening.corpora if task.corpus_screening else ()
    unread = [corpus.name for corpus in corpora if not corpus.is_whole]
    if unread:
        yield ReviewFlag(reason=Reason.INCOMPLETE_CORPUS, detail=f"Part of {some(unread)} could not be read.")
    if task.audit and task.audit.not_checked:
        gaps = task.audit.not_checked
        detail = f"Places in its snapshot that the audit could not search: {len(gaps)}."
        evidence = "\n".join(f"{gap.location}: {gap.reason}" for gap in gaps)
        yield ReviewFlag(reason=Reason.INCOMPLETE_AUDIT, detail=detail, evidence=evidence)


def _stale_detail(task: Task) -> str:
    dates = (date for date in task.change.dates if date.solution or task.gate.on == "anything")
    what = next((date.what for date in dates), task.change.dated_by)
    margin = f", with a margin of {task.gate.margin_days} days" if task.gate.margin_days else ""
    return f"The {what} is {show(task.gated_at)}, and the cutoff ends at {show(task.cutoff)}{margin}."


def _overlap_detail(screening: Screening) -> str:
    best = screening.matches[0]
    return f"{best.containment:.0%} of what the fix adds was public before the cutoff, in {best.location}."
