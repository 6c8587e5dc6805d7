"""A task's record in plain words, and as the summary that `list` prints."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator

from freshbench.cli import audit_report
from freshbench.cli.output import columns
from freshbench.cli.overlap_report import side_by_side
from freshbench.cli.proof import proof_rows, survivors
from freshbench.model.audit import LEFT_TO_AUDIT
from freshbench.model.dates import show
from freshbench.model.decide import review_flags
from freshbench.model.profile import Profile
from freshbench.model.screening import CorpusScreening, Screening
from freshbench.model.snapshot import Snapshot
from freshbench.model.status import MEANINGS, Status
from freshbench.model.task import Task
from freshbench.model.validation import Validation

LOG_LINES = 40
TESTS_SHOWN = 10
_KINDS = {"merge": "a merge", "squash": "a squash", "series": "a rebased series", "direct": "a direct commit"}
_VERDICTS = {
    "clean": "no older text holds what the fix adds",
    "too_small": "not judged",
    "review": "older text holds part of what the fix adds",
    "likely": "older text holds most of what the fix adds",
    "exact": "older text holds what the fix adds",
}


def summary(task: Task) -> dict[str, object]:
    return {
        "id": task.id,
        "repo": task.repo,
        "fix_commit": task.change.fix_commit,
        "base_commit": task.change.base_commit,
        "status": task.status,
        "reason": task.reason,
        "detail": task.detail,
        "subject": task.change.subject,
        "first_public_at": task.change.first_public_at,
        "problem_statement": task.candidate.statement if task.candidate else None,
        "fail_to_pass": task.validation.fail_to_pass if task.validation else (),
        "pass_to_pass": task.validation.pass_to_pass if task.validation else (),
        "image": task.image,
        "sensitivity": task.sensitivity.score if task.sensitivity else None,
        "dated_by": task.change.dated_by,
        "solution_public_at": task.change.solution_public_at,
        "issues_read": task.tracking.state,
        "statement_sources": task.candidate.statement_sources if task.candidate else (),
        **{key: getattr(task.profile, key, None) for key in ("category", "size", "licence")},
    }


def evidence_rows(task: Task) -> list[tuple[str, str]]:
    change = task.change
    return [
        (
            "change",
            f"{change.fix_commit[:12]}, {_KINDS[change.kind]}, on base {change.base_commit[:12] or 'none'}",
        ),
        *_dates(task),
        *_issues(task),
        *(_profile(task.profile) if task.profile else []),
        ("novel", _screening(task.screening) if task.screening else "not run"),
        *(_corpora(task.corpus_screening) if task.candidate else []),
        *([("releases", f"{found.verdict}. {found.detail}")] if (found := task.release_screening) else []),
        *(_snapshot(task.snapshot) if task.snapshot else [("sealed", "not run")]),
        *([("audit", audit_report.summary(task.audit) if task.audit else "not run")] if task.snapshot else []),
        *([("image", task.image)] if task.image else []),
        *(_validation(task.validation) if task.validation else []),
        *(proof_rows(task) if task.validation else []),
        *(fairness_rows(task) if task.validation else []),
    ]


def explain(task: Task) -> str:
    parts = [f"{task.id}  {task.repo}\n{task.change.subject}", fate(task), columns(evidence_rows(task), "  ")]
    if task.candidate and task.validation:
        parts.append("Statement:\n" + textwrap.indent(task.candidate.statement.strip(), "  "))
    if task.corpus_screening and task.corpus_screening.matches:
        parts.append(f"The task beside the corpus:\n{side_by_side(task.corpus_screening.matches[0])}")
    parts += survivors(task) if task.validation else ()
    if lines := task.log.strip().splitlines():
        title = f"Log (the last {LOG_LINES} lines; --json has more):" if len(lines) > LOG_LINES else "Log:"
        parts.append("\n  ".join([title, *(line[:300] for line in lines[-LOG_LINES:])]))
    return "\n\n".join(parts)


def fate(task: Task) -> str:
    if task.status == Status.ACCEPTED:
        approved = ", ".join(dict.fromkeys(doubt.reason for doubt in review_flags(task)))
        return (
            f"Accepted: a maintainer approved it despite {approved}." if approved else "Accepted: it passed every gate."
        )
    if task.unfinished:
        advice = "Unfinished: a build is working on it, or was interrupted. Run the build again to resume."
        return f"{advice}\n{task.detail}".strip()
    if task.status == Status.ERROR:
        return f"Error: our infrastructure failed, and the next build tries again.\n{task.detail}"
    return f"{task.status.capitalize()} ({task.reason}): {MEANINGS[str(task.reason)]}.\n{task.detail}"


def _dates(task: Task) -> Iterator[tuple[str, str]]:
    change, gate = task.change, task.gate
    margin = f", and the margin {gate.margin_days} days later" * bool(gate.margin_days)
    yield (
        "first public",
        f"{show(change.first_public_at)} ({change.dated_by}); the cutoff ends at {show(task.cutoff)}{margin}",
    )
    if solution := next((date for date in change.dates if date.solution), None):
        yield "solution", f"{show(solution.at)} ({solution.what})" + "; gated on this" * (gate.on == "solution")
    kinds = {date.kind: date for date in reversed(change.dates)}
    for date in sorted(kinds.values(), key=lambda date: date.at):
        yield "date", f"{show(date.at)}: {date.what}"
    if len(change.dates) > len(kinds):
        yield "", f"and {len(change.dates) - len(kinds)} later dates of those kinds, which --json lists"


def _issues(task: Task) -> Iterator[tuple[str, str]]:
    tracking = task.tracking
    caveat = "" if tracking.state == "complete" else "; it may have been public earlier"
    yield "issues", f"{tracking.state} ({', '.join(tracking.sources) or 'git alone'}){caveat}"
    yield from (("", f"{link.kind} {link.ref}, by {link.found_by}") for link in tracking.links)
    for issue in tracking.unread:
        older = f"; by its number it is older than {show(issue.opened_by)}" if issue.opened_by else ""
        yield "", f"{issue.ref} {issue.why}{older}"


def _profile(profile: Profile) -> Iterator[tuple[str, str]]:
    size = profile.size
    yield "category", f"{profile.category} ({profile.category_from})"
    yield "size", f"{size.label}: +{size.added} -{size.removed} lines, files: {size.files}, hunks: {size.hunks}"
    yield "licence", f"{profile.licence} ({profile.licence_from})" if profile.licence else "not recognised"


def fairness_rows(task: Task) -> Iterator[tuple[str, str]]:
    assert task.candidate
    if task.fairness is None:
        yield "statement", "not checked; build again to check it"
        return
    sources = ", ".join(re.sub(r"(?<=^commit \w{12})\w+", "", source) for source in task.candidate.statement_sources)
    yield "statement", f"from {sources or 'nothing'}"
    yield from (("", f"{passage.source}: {passage.note}") for passage in task.passages if passage.note)
    if task.snapshot and task.snapshot.tests.junit:
        yield "tests need", "found by new words alone; the checks that read Python's syntax were not run"
    for need in task.fairness.needs[: 2 * TESTS_SHOWN]:
        yield "tests need", f"{need.kind} {need.text[:100]!r}, given by {need.given_by}"


def _corpora(found: CorpusScreening | None) -> Iterator[tuple[str, str]]:
    yield "corpora", f"{found.verdict}. {found.detail}" if found else "not screened against any"
    yield from (
        ("", f"{one.name}: {one.documents} documents, {one.digest}") for one in (found.corpora if found else ())
    )


def _screening(screening: Screening) -> str:
    cause = f" ({screening.method['not_judged']})" if "not_judged" in screening.method else ""
    return f"{screening.verdict}: {_VERDICTS[screening.verdict]}{cause}; {screening.documents} older files read"


def _snapshot(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    environment = snapshot.environment
    checks = [check for check in snapshot.checks if check.name != LEFT_TO_AUDIT]
    by_result = {
        result: ", ".join(check.name for check in checks if check.result == result)
        for result in dict.fromkeys(check.result for check in checks)
    }
    yield "sealed", "; ".join(f"{result}: {names}" for result, names in by_result.items())
    sources = ", ".join(environment.sources) or "no list of the repository"
    installed = f"Python {environment.python}, packages as of {environment.as_of[:10]} from {sources}"
    yield "environment", f"{snapshot.stack.base.reference}, by the recipe" if snapshot.tests.junit else installed
    yield "command", snapshot.tests.command
    yield from (("removed", path) for path in environment.removed_copies)
    yield from (("note", note) for note in snapshot.notes)


def _validation(validation: Validation) -> Iterator[tuple[str, str]]:
    runs = ", ".join(f"{count} {state}" for state, count in Counter(run.state for run in validation.runs).items())
    yield "runs", f"{runs}; runtime {validation.isolation.runtime}, no network"
    scope = validation.scope
    left = f"{scope.files_run} files; {len(scope.files_left_out)} more do not fit in {scope.budget_seconds:g} s"
    source = "the whole suite" if scope.kind == "whole_suite" else left
    yield (
        "PASS_TO_PASS",
        f"{len(validation.pass_to_pass)} from {source}; {len(validation.dropped)} not required",
    )
    yield from (("note", f"{test} fails even with the reference.") for test in validation.own_failures[:TESTS_SHOWN])
    yield "FAIL_TO_PASS", str(len(validation.fail_to_pass))
    yield from (("", test) for test in validation.fail_to_pass[:TESTS_SHOWN])
    yield from [("", "...")] * (len(validation.fail_to_pass) > TESTS_SHOWN)
