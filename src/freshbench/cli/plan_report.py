"""Describes a plan, and says which of its figures are measured and which rest on a rate."""

from collections.abc import Iterator

from freshbench.cli.failure_report import one_line, remedy_lines
from freshbench.formats.terminal import columns
from freshbench.model.status import Status
from freshbench.pipeline.estimate import ACCEPTED_SHARE, CANDIDATE_SECONDS, VALID_SHARE, Estimate, Plan, Probe, RepoPlan

_NOTES = f"""\
Measured: the counts of changes and candidates, and each probe's outcome, time and layers.
Rates: of the candidates that remain, {VALID_SHARE:.0%} are expected to be valid,
  and {ACCEPTED_SHARE:.0%} to be accepted, as in ten small pure-Python libraries. Your repositories may differ.
The time is for the candidates that remain. It assumes a core for each job, and that each takes as long as the probe.
The disk is for the layers of all candidates. Other dates can need other packages, and the runtime keeps a copy."""


def plan_text(plan: Plan) -> str:
    header = ("repository", "changes", "candidates", "probe", "tasks", "accepted", f"time (--jobs {plan.jobs})", "disk")
    rows = [_row(repo.repo, repo, _outcome(repo.probes[-1]) if repo.probes else "none") for repo in plan.repos]
    rows += [(repo.repo, "-", "-", "failed", "-", "-", "-", "-") for repo in plan.failed]
    parts = [columns([header, *rows, _row("total", plan.total, "")])]
    parts += ["\n  ".join([one_line(repo.repo), *_details(repo)]) for repo in plan.repos]
    parts += [
        f"{one_line(repo.repo)}\n  It failed, and is not in the total. {one_line(repo.error)}" for repo in plan.failed
    ]
    return "\n\n".join([*parts, _NOTES])


def _row(name: str, estimate: Estimate, probe: str) -> tuple[str, ...]:
    about = "~" if estimate.remaining else ""
    return (
        name,
        str(estimate.changes),
        str(estimate.candidates),
        probe,
        f"{about}{estimate.expected_tasks}",
        f"{about}{estimate.expected_accepted}",
        f"{about}{_duration(estimate.expected_seconds)}",
        "-" if estimate.expected_bytes is None else f"~{_size(estimate.expected_bytes)}",
    )


def _outcome(probe: Probe) -> str:
    return probe.status if probe.status in (Status.ACCEPTED, Status.ERROR) else f"{probe.status} ({probe.reason})"


def _details(repo: RepoPlan) -> Iterator[str]:
    if repo.filtered:
        yield f"Candidates that the filters leave out: {repo.filtered}."
    if not repo.candidates:
        yield "There is no candidate to probe."
        return
    for probe in repo.probes:
        yield f"Probe {probe.fix_commit[:10]}, {_outcome(probe)}: {one_line(probe.subject)[:70]}"
        if probe.failure:
            yield from (f"  {line}" for line in (one_line(probe.failure.cause), *remedy_lines(probe.failure)))
        if probe.seconds is not None and probe.shared_seconds is not None:
            yield f"  Measured: {_duration(probe.seconds)}, and {_duration(probe.shared_seconds)} for shared work."
    yield f"Candidates that are finished: {repo.candidates - repo.remaining}. Remaining: {repo.remaining}."
    if repo.tasks_from == "probe failed":
        yield "No task is expected until that failure is mended, though other commits may not have it."
    if repo.remaining and repo.seconds_from == "rate":
        yield f"No probe timed a whole task, so the time rests on a rate of {CANDIDATE_SECONDS} s for a candidate."
    if repo.shared_bytes is None or repo.bytes_per_task is None:
        yield "No snapshot was made, so the disk is not known, and is not in the total."
    else:
        yield f"Measured layers: {_size(repo.shared_bytes)} shared, {_size(repo.bytes_per_task)} for each candidate."


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _size(size: int) -> str:
    megabytes = size / 2**20
    return f"{megabytes:.2f} MB" if megabytes < 10 else f"{megabytes:,.0f} MB"
