"""The last look at each accepted task: a status is not taken on trust."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from freshbench.model.dates import show
from freshbench.model.decide import missing_checks
from freshbench.model.errors import InputError
from freshbench.model.screening import COPIED
from freshbench.model.status import Status
from freshbench.model.task import Task, ValidTask

_MOST_SHOWN = 10


def require_fit(tasks: Sequence[Task]) -> None:
    """One accepted task that is unfit stops them all, so none is dropped silently."""
    records = Counter(task.id for task in tasks)
    faults = [f"{name} has {count} records" for name, count in records.items() if count > 1]
    for task in sorted((task for task in tasks if task.status == Status.ACCEPTED), key=lambda task: task.id):
        if isinstance(task, ValidTask):
            faults += [f"{task.id} {fault}" for fault in unfit(task)]
            faults += [f"{task.id} lacks the check {name!r}" for name in missing_checks(task)]
        else:
            faults.append(f"{task.id} has no validation")
    if faults:
        more = [f"and {len(faults) - _MOST_SHOWN} more"] if len(faults) > _MOST_SHOWN else []
        raise InputError(
            "\n  ".join(["Some accepted tasks are not fit to publish:", *faults[:_MOST_SHOWN], *more]),
            "Run `freshbench build` again, and look at each with `freshbench show`.",
        )


def unfit(task: ValidTask) -> Iterator[str]:
    screening, snapshot, validation = task.screening, task.snapshot, task.validation
    if screening is None:
        yield "has no screening"
        return
    if not re.fullmatch(r"\w[\w.+-]*", task.id) or len(task.id.encode()) > 240:
        yield "has an id that cannot name a file"
    if (
        earliest := min(task.bounded_by_issue_numbers().gated_at, task.change.landed_at)
    ) < task.cutoff + task.gate.margin:
        yield f"was public on {show(earliest)}, before its cutoff"
    if screening.verdict in COPIED:
        yield f"overlaps older code ({screening.verdict})"
    if task.is_in_a_corpus:
        yield "is in a corpus"
    if task.repeats_a_release:
        yield "repeats a task of an earlier release"
    if screening.before < task.cutoff:
        yield f"was screened only up to {show(screening.before)}, before its cutoff"
    for check in snapshot.checks:
        if check.result == "failed":
            yield f"failed the check {check.name!r}"
    if task.audit and task.audit.findings:
        yield "has a finding in its audit"
    if task.audit and task.audit.digest != snapshot.stack.digest:
        yield "has the audit of another snapshot"
    for doubt in task.own_flags:
        if not task.is_lifted(doubt):
            yield f"has a doubt that no maintainer has lifted ({doubt.reason})"
    if task.decision and task.decision.verdict == "reject":
        yield "was rejected by a maintainer"
    if not validation.fail_to_pass:
        yield "has no test that fails before the fix and passes after it"
