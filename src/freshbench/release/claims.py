"""What was checked, counted from the tasks' own evidence. Nothing here is assumed of the pipeline."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

from freshbench.model.audit import LEFT_TO_AUDIT
from freshbench.model.screening import CorpusScreening, Verdict
from freshbench.model.task import Task, ValidTask
from freshbench.release.markdown import literal

NOT_RUN = "not run"
_VERDICTS: dict[Verdict, str] = {
    "clean": "clean",
    "too_small": "not judged (too little text to compare)",
    "review": "resembling older code",
}


def claims(tasks: Sequence[ValidTask]) -> Iterator[tuple[str, str]]:
    """Pairs of a check and its result."""
    yield from _dates(tasks)
    verdicts = Counter(proven.screening.verdict for proven in tasks)
    overlap = ", ".join(f"{verdicts[name]} {words}" for name, words in _VERDICTS.items() if name in verdicts)
    yield "Fix screened against the repository's older history", overlap
    if unread := max(proven.screening.skipped for proven in tasks):
        yield "Old file versions not read (binary, too large or missing)", f"up to {unread} for a task"
    if repeats := sum(proven.near_duplicate is not None for proven in tasks):
        yield "Fix nearly the same as an earlier one", f"{repeats} found"
    yield from _corpora(tasks)
    if any(proven.release_screening for proven in tasks):
        yield "Screening against earlier releases", _screened([one.release_screening for one in tasks])
    yield from _snapshot_checks(tasks)
    audits = [proven.audit for proven in tasks]
    yield "Content audit of the snapshot", _counted([one.verdict if one else NOT_RUN for one in audits])
    yield "Test runs with the reference fix", _runs(tasks, "reference")
    yield "Test runs without the fix", _runs(tasks, "base")
    whole = sum(proven.validation.scope.kind == "whole_suite" for proven in tasks)
    yield "`PASS_TO_PASS` drawn from the whole suite", f"{whole} of {len(tasks)}"
    yield "Known cheats are not resolved", _batteries(tasks)
    controls = [bool(wires and wires.controls) for wires in (proven.validation.tripwires for proven in tasks)]
    yield "Control tests that must fail", f"{sum(controls)} of {len(tasks)} have some"
    yield "Grader sensitivity to partial fixes", _scores(tasks)
    yield "Reference under other private names and messages", _counted([_strictness(one) for one in tasks])
    varied = ["passed" if proven.validation.was_varied else NOT_RUN for proven in tasks]
    yield "Required tests in another order, time zone and clock", _counted(varied)
    yield from _statements(tasks)


def _counted(results: Sequence[str]) -> str:
    counts = Counter(results)
    return NOT_RUN if set(counts) == {NOT_RUN} else ", ".join(f"{counts[words]} {words}" for words in sorted(counts))


def _screened(results: Sequence[CorpusScreening | None]) -> str:
    words = {"clean": "clean", "too_small": "not judged"}
    return _counted([words.get(one.verdict, "approved despite a doubt") if one else NOT_RUN for one in results])


def _corpora(tasks: Sequence[ValidTask]) -> Iterator[tuple[str, str]]:
    results = [proven.corpus_screening for proven in tasks]
    yield "Screening against a training corpus", _screened(results)
    used = Counter(corpus for one in results if one for corpus in one.corpora)
    for corpus, count in sorted(used.items(), key=lambda item: (item[0].name, item[0].digest)):
        extent = f"{corpus.documents} documents" + ", read only in part" * (not corpus.is_whole)
        yield f"Corpus {literal(corpus.name)}", f"{extent}; digest {corpus.digest}; tasks: {count}"


def _batteries(tasks: Sequence[ValidTask]) -> str:
    batteries = [proven.battery for proven in tasks]
    return _counted(
        [NOT_RUN if one is None else "passed" if one.is_conclusive else "inconclusive" for one in batteries]
    )


def _scores(tasks: Sequence[ValidTask]) -> str:
    def result(task: Task) -> str:
        if task.sensitivity is None or task.sensitivity.score is None:
            return "with no variant to try" if task.sensitivity else NOT_RUN
        return "approved below the threshold" if task.sensitivity.score < task.min_sensitivity else "scored"

    found = (proven.sensitivity for proven in tasks)
    scores = [one.score for one in found if one and one.score is not None]
    spread = f"; median {median(scores):.2f}, lowest {min(scores):.2f}" if scores else ""
    return _counted([result(proven) for proven in tasks]) + spread


def _strictness(proven: ValidTask) -> str:
    found = None if proven.has_unchecked_statement else proven.strictness
    if found is None or found.status is None:
        return "with nothing to rewrite" if found and not found.rewrites else NOT_RUN
    if found.before_drop:
        return "resolved once narrow tests were dropped"
    return "resolved" if found.status == "resolved" else "approved despite a doubt"


def _dates(tasks: Sequence[ValidTask]) -> Iterator[tuple[str, str]]:
    records = list(tasks)
    older = sum(task.change.first_public_at < task.cutoff for task in records)
    rest = f"; in {older} only the solution is, and the issue is older" * bool(older)
    yield "First public at or after the cutoff", f"{len(records) - older} passed{rest}"
    if margin := min(task.gate.margin_days for task in records):
        yield "Margin after the cutoff", f"{margin} days"
    states = Counter(task.tracking.state for task in records)
    read = ", ".join(f"{states[state]} {state}" for state in ("complete", "partial", "not read") if states[state])
    yield "Dates of issues and pull requests", NOT_RUN if states["not read"] == len(records) else read


def _statements(tasks: Sequence[ValidTask]) -> Iterator[tuple[str, str]]:
    checked = [proven.fairness for proven in tasks if proven.fairness]
    doubted = sum(bool(fairness.doubts) for fairness in checked)
    counts = {"passed": len(checked) - doubted, "approved despite a doubt": doubted, NOT_RUN: len(tasks) - len(checked)}
    result = ", ".join(f"{count} {words}" for words, count in counts.items() if count)
    yield "Fairness of the statement", result if checked else NOT_RUN
    if others := sum(bool(proven.snapshot.tests.junit) for proven in tasks):
        yield "Names, errors and messages that the tests need, from Python's syntax", f"{others} {NOT_RUN}"
    writers = Counter(fairness.writer for fairness in checked)
    if set(writers) - {"rules"}:
        yield "Statements written by", ", ".join(f"{writer}: {count}" for writer, count in sorted(writers.items()))


def _snapshot_checks(tasks: Sequence[ValidTask]) -> Iterator[tuple[str, str]]:
    names = sorted({check.name for proven in tasks for check in proven.snapshot.checks} - {LEFT_TO_AUDIT})
    if not names:
        yield "Checks of the snapshot", NOT_RUN
    for name in names:
        results = [{c.result for c in proven.snapshot.checks if c.name == name} for proven in tasks]
        passed = results.count({"passed"})
        rest = f", {len(tasks) - passed} {NOT_RUN}" if passed < len(tasks) else ""
        yield f"Snapshot: {literal(name)}", f"{passed} passed{rest}" if passed else NOT_RUN


def _runs(tasks: Sequence[ValidTask], state: str) -> str:
    counts = [sum(run.state == state for run in proven.validation.runs) for proven in tasks]
    least, most = min(counts), max(counts)
    if not most:
        return NOT_RUN
    return f"{least} for each task" if least == most else f"{least} to {most} for a task"
