"""A task's record in plain words, and as the summary that `list` prints."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from freshbench.cli.output import columns
from freshbench.model.dates import show
from freshbench.model.evidence import Screening, Validation
from freshbench.model.snapshot import Snapshot
from freshbench.model.status import MEANINGS, Status
from freshbench.model.task import Task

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
    }


def explain(task: Task) -> str:
    change = task.change
    rows = [
        (
            "change",
            f"{change.fix_commit[:12]}, {_KINDS[change.kind]}, on base {change.base_commit[:12] or 'none'}",
        ),
        (
            "first public",
            f"{show(change.first_public_at)} ({change.dated_by}); the cutoff ends at {show(task.cutoff)}",
        ),
        ("novel", _screening(task.screening) if task.screening else "not run"),
        *(_snapshot(task.snapshot) if task.snapshot else [("sealed", "not run")]),
        *([("image", task.image)] if task.image else []),
        *(_validation(task.validation) if task.validation else []),
    ]
    parts = [f"{task.id}  {task.repo}\n{change.subject}", _fate(task), columns(rows, "  ")]
    if task.candidate and task.validation:
        parts.append("Statement:\n" + textwrap.indent(task.candidate.statement.strip(), "  "))
    if lines := task.log.strip().splitlines():
        title = f"Log (the last {LOG_LINES} lines; --json has more):" if len(lines) > LOG_LINES else "Log:"
        parts.append("\n  ".join([title, *(line[:300] for line in lines[-LOG_LINES:])]))
    return "\n\n".join(parts)


def _fate(task: Task) -> str:
    if task.status == Status.ACCEPTED:
        return "Accepted: it passed every gate."
    if task.unfinished:
        return "Unfinished: a build is working on it, or was interrupted. Run the build again to resume."
    if task.status == Status.ERROR:
        return f"Error: our infrastructure failed, and the next build tries again.\n{task.detail}"
    return f"{task.status.capitalize()} ({task.reason}): {MEANINGS[str(task.reason)]}.\n{task.detail}"


def _screening(screening: Screening) -> str:
    cause = f" ({screening.method['not_judged']})" if "not_judged" in screening.method else ""
    return f"{screening.verdict}: {_VERDICTS[screening.verdict]}{cause}; {screening.documents} older files read"


def _snapshot(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    environment = snapshot.environment
    by_result = {
        result: ", ".join(check.name for check in snapshot.checks if check.result == result)
        for result in dict.fromkeys(check.result for check in snapshot.checks)
    }
    yield "sealed", "; ".join(f"{result}: {names}" for result, names in by_result.items())
    sources = ", ".join(environment.sources) or "no list of the repository"
    yield (
        "environment",
        f"Python {environment.python}, packages as of {environment.as_of[:10]} from {sources}",
    )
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
