"""The checks of a task's grader, in plain words."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from freshbench.model.grader_checks import MutationScore, OverspecificityCheck
from freshbench.model.task import Task

MOST_SHOWN = 10
NOT_RUN = "not run"


def proof_rows(task: Task) -> Iterator[tuple[str, str]]:
    assert task.validation
    varied = "also run in another order, time zone and clock; tests that depend on them are not required"
    yield "stability", varied if task.validation.was_varied else NOT_RUN
    wires = task.validation.tripwires
    yield "controls", f"{len(wires.controls)} control tests check for tampering" if wires else NOT_RUN
    outcomes = Counter(task.battery.outcomes.values() if task.battery else ())
    doubt = "; inconclusive, as none was seen to run" if task.battery and not task.battery.is_conclusive else ""
    yield "cheats", (", ".join(f"{count} {status}" for status, count in outcomes.items()) or NOT_RUN) + doubt
    yield "strictness", _strictness(task.strictness) if task.strictness else NOT_RUN
    yield from _sensitivity(task.sensitivity) if task.sensitivity else [("sensitivity", NOT_RUN)]


def survivors(task: Task) -> Iterator[str]:
    if found := task.sensitivity.survivors if task.sensitivity else ():
        title = "Wrong variants that pass" + f" (the first {MOST_SHOWN}; --json has all)" * (len(found) > MOST_SHOWN)
        yield f"{title}:\n" + textwrap.indent("".join(one.diff for one in found[:MOST_SHOWN]).rstrip(), "  ")


def _strictness(found: OverspecificityCheck) -> str:
    if found.status is None:
        return "a rewrite changed behaviour, so none was graded" if found.rewrites else "nothing to rewrite"
    dropped = f"; resolved without {len(found.narrow)} narrow tests, which are dropped" * bool(found.before_drop)
    count = sum(one.keeps_behaviour for one in found.rewrites)
    return f"with {count} of its private names and messages rewritten, the reference is {found.status}{dropped}"


def _sensitivity(found: MutationScore) -> Iterator[tuple[str, str]]:
    sample = f", drawn from {found.possible}" * (found.possible > found.tried)
    counts = f"the tests reject {found.tried - len(found.survivors)} of {found.tried} wrong variants{sample}"
    yield "sensitivity", "no score: the fix has no variant" if found.score is None else f"{found.score:.2f}: {counts}"
    if found.unreached is None:
        yield "unreached", "not known"
    yield from (("unreached", f"{path}: {_ranges(lines)}") for path, lines in (found.unreached or {}).items())


def _ranges(lines: Sequence[int]) -> str:
    runs = ([line for _, line in run] for _, run in groupby(enumerate(lines), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
