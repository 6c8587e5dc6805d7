"""The audit of a set of logs."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from freshbench.formats.answer import Answer
from freshbench.model.audit import Audit, Finding, NotChecked
from freshbench.model.errors import InputError, storable
from freshbench.model.words import some
from freshbench.trajectory.judging import Judge
from freshbench.trajectory.readers import FORMATS
from freshbench.trajectory.records import Gap
from freshbench.trajectory.sources import Source, find_sources, read_logs
from freshbench.trajectory.strays import condensed

VERSION = 1

AnswerFor = Callable[[Sequence[str]], Answer | None]


class _Result(NamedTuple):
    findings: list[Finding]
    gaps: list[Gap]
    calls: list[int]
    """For each run that had any."""
    included: set[str]


def audit_trajectories(paths: Sequence[Path], answer_for: AnswerFor) -> Audit:
    """`answer_for` is given the names by which a log may identify its task, best first."""
    results: dict[str, _Result] = {}
    included: set[str] = set()
    gaps: list[Gap] = []
    for path in paths:
        sources = list(find_sources(path)) or [Gap(str(path), "The folder holds no log.")]
        for source in sources:
            if isinstance(source, Gap):
                gaps.append(source)
            elif (key := os.path.realpath(source.path)) not in results and key not in included:
                result = _audit(source, answer_for)
                # A subagent's file that came first was judged without the rest of its run.
                for other in result.included:
                    results.pop(other, None)
                included |= result.included
                results[key] = result
    gaps = condensed([*gaps, *(gap for result in results.values() for gap in result.gaps)], paths)
    findings = [finding for result in results.values() for finding in result.findings]
    calls = [count for result in results.values() for count in result.calls]
    if not calls:
        cause = f"No log could be read. {gaps[0].location}: {gaps[0].reason}" if gaps else "No log was named."
        raise InputError(storable(cause), f"Name the files or folders that hold the logs of {FORMATS}.")
    return Audit(
        subject=storable(some(map(str, paths))),
        version=VERSION,
        findings=tuple(dict.fromkeys(findings)),
        not_checked=tuple(NotChecked(location=storable(gap.location), reason=storable(gap.reason)) for gap in gaps),
        read={"logs": len(calls), "tool calls": sum(calls)},
    )


def _audit(source: Source, answer_for: AnswerFor) -> _Result:
    result = _Result([], [], [], set())
    for log in read_logs(source):
        if isinstance(log, Gap):
            result.gaps.append(log)
            continue
        judge = Judge(log, answer_for(log.names))
        judge.follow()
        result.findings.extend(judge.findings)
        result.gaps.extend(judge.gaps)
        result.calls.extend(filter(None, [judge.calls]))
        result.included.update(map(os.path.realpath, judge.files))
    return result
