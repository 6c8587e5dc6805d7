"""Describes the checks of a task's grader, for `show` and `review`."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from freshbench.model.grader_checks import MutationScore, OverspecificityCheck
from freshbench.model.task import Task, ValidTask
from freshbench.model.validation import CheatSuiteResult

MAX_SHOWN = 10
NOT_RUN = "not run"


def proof_rows(task: ValidTask) -> Iterator[tuple[str, str]]:
    varied = "also run in another order, time zone and clock; tests that depend on them are not required"
    yield "stability", varied if task.validation.was_varied else NOT_RUN
    control_tests = task.validation.tripwires
    yield "controls", f"{len(control_tests.controls)} control tests check for tampering" if control_tests else NOT_RUN
    yield "cheat suite", _cheat_suite(task.battery) if task.battery and task.battery.outcomes else NOT_RUN
    yield "specificity", _overspecificity(task.strictness) if task.strictness else NOT_RUN
    yield "mutation", _mutation_score(task.sensitivity) if task.sensitivity else NOT_RUN
    if task.sensitivity and task.sensitivity.unreached is None:
        yield "unreached", "not known"
    if task.sensitivity and task.sensitivity.unreached:
        for path, lines in task.sensitivity.unreached.items():
            yield "unreached", f"{path}: {_ranges(lines)}"


def survivors(task: Task) -> Iterator[str]:
    """A paragraph with the diffs of the mutants that pass all tests, if there are any."""
    if isinstance(task, ValidTask) and task.sensitivity and task.sensitivity.survivors:
        mutants = task.sensitivity.survivors
        title = "Mutants that pass the tests"
        if len(mutants) > MAX_SHOWN:
            title += f" (the first {MAX_SHOWN}; --json has all)"
        yield f"{title}:\n" + textwrap.indent("".join(mutant.diff for mutant in mutants[:MAX_SHOWN]).rstrip(), "  ")


def _cheat_suite(result: CheatSuiteResult) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(result.outcomes.values()).items())
    text = f"all {len(result.outcomes)} known cheats were rejected ({counts})"
    return text if result.is_conclusive else f"{text}; inconclusive, because no cheat was seen to run"


def _overspecificity(check: OverspecificityCheck) -> str:
    if check.status is None:
        return "every rewrite changed behaviour, so none was graded" if check.rewrites else "nothing to rewrite"
    count = sum(rewrite.keeps_behaviour for rewrite in check.rewrites)
    text = f"with {count} of its private names and messages rewritten, the reference is {check.status}"
    if check.before_drop:
        text += f"; it is resolved without {len(check.narrow)} over-specific tests, which were dropped"
    return text


def _mutation_score(result: MutationScore) -> str:
    if result.score is None:
        return "no score, because the fix has no mutants"
    text = (
        f"score {result.score:.2f}: the tests reject {result.tried - len(result.survivors)} of {result.tried} mutants"
    )
    return f"{text}, drawn from {result.possible}" if result.possible > result.tried else text


def _ranges(lines: Sequence[int]) -> str:
    """Such as `3, 7-9`."""
    starts = [line for line in lines if line - 1 not in lines]
    ends = [line for line in lines if line + 1 not in lines]
    return ", ".join(str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True))
