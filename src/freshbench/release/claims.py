"""What was checked, counted from the tasks' own evidence. Nothing here is assumed of the pipeline."""

from collections import Counter
from collections.abc import Iterator, Sequence

from freshbench.model.evidence import Verdict
from freshbench.release.gates import Proven
from freshbench.release.markdown import literal

NOT_RUN = "not run"
_VERDICTS: dict[Verdict, str] = {
    "clean": "clean",
    "too_small": "not judged (too little text to compare)",
    "review": "resembling older code",
}


def claims(tasks: Sequence[Proven]) -> Iterator[tuple[str, str]]:
    """Pairs of a check and its result."""
    yield "First public at or after the cutoff", f"{len(tasks)} passed"
    verdicts = Counter(proven.screening.verdict for proven in tasks)
    overlap = ", ".join(f"{verdicts[name]} {words}" for name, words in _VERDICTS.items() if name in verdicts)
    yield "Fix screened against the repository's older history", overlap
    if unread := max(proven.screening.skipped for proven in tasks):
        yield "Old file versions not read (binary, too large or missing)", f"up to {unread} for a task"
    if repeats := sum(proven.task.near_duplicate is not None for proven in tasks):
        yield "Fix nearly the same as an earlier one", f"{repeats} found"
    yield "Screening against a training corpus", NOT_RUN
    yield from _snapshot_checks(tasks)
    yield "Content audit of the snapshot", NOT_RUN
    yield "Test runs with the reference fix", _runs(tasks, "reference")
    yield "Test runs without the fix", _runs(tasks, "base")
    whole = sum(proven.validation.scope.kind == "whole_suite" for proven in tasks)
    yield "`PASS_TO_PASS` drawn from the whole suite", f"{whole} of {len(tasks)}"
    yield "Grader sensitivity to partial fixes and cheats", NOT_RUN
    yield "Fairness of the statement", NOT_RUN


def _snapshot_checks(tasks: Sequence[Proven]) -> Iterator[tuple[str, str]]:
    names = sorted({check.name for proven in tasks for check in proven.snapshot.checks})
    if not names:
        yield "Checks of the snapshot", NOT_RUN
    for name in names:
        results = [{c.result for c in proven.snapshot.checks if c.name == name} for proven in tasks]
        passed = results.count({"passed"})
        rest = f", {len(tasks) - passed} {NOT_RUN}" if passed < len(tasks) else ""
        yield f"Snapshot: {literal(name)}", f"{passed} passed{rest}" if passed else NOT_RUN


def _runs(tasks: Sequence[Proven], state: str) -> str:
    counts = [sum(run.state == state for run in proven.validation.runs) for proven in tasks]
    least, most = min(counts), max(counts)
    if not most:
        return NOT_RUN
    return f"{least} for each task" if least == most else f"{least} to {most} for a task"
