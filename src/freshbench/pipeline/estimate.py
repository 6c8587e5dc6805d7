"""Works out the tasks, time and disk that a build needs, from one probe of each repository and from stated rates."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

from freshbench.model.record import Value
from freshbench.model.status import Reason, Status
from freshbench.model.task import CandidateTask, ValidTask
from freshbench.pipeline.failures import FailureGroup

# From docs/limits.md. The two blind trials had 65 + 42 candidates, of which 54 + 30 were valid and 45 + 24 accepted.
VALID_SHARE = 84 / 107
ACCEPTED_SHARE = 69 / 107
# Its four timed builds took 517 + 119 + 630 + 219 s for 29 candidates, and examples add a mean of 7 s to each.
CANDIDATE_SECONDS = round(1485 / 29 + 7)

Basis = Literal["measured", "rate", "probe failed"]


class Probe(Value):
    """How the build steps ended for one candidate."""

    id: str
    fix_commit: str
    subject: str
    status: Status
    reason: str | None
    detail: str
    is_valid: bool
    seconds: float | None
    """For the steps that each candidate needs. None if they were not timed."""
    shared_seconds: float | None
    """For the steps that later candidates reuse."""
    failure: FailureGroup | None

    @property
    def is_conclusive(self) -> bool:
        """Whether it shows that the environment works, or that it fails."""
        return self.is_valid or self.failure is not None


class Disk(Value):
    shared: dict[str, int]
    """The bytes of each layer that tasks share, by digest."""
    per_task: int


class Estimate(Value):
    changes: int
    candidates: int
    """After screening and the filters."""
    filtered: int
    remaining: int
    """The candidates that neither an earlier build nor a probe has finished."""
    expected_tasks: int
    """Valid tasks, including those that are finished."""
    expected_accepted: int
    expected_seconds: int
    expected_bytes: int | None
    """None if no probe has a snapshot."""


class RepoPlan(Estimate):
    repo: str
    probes: tuple[Probe, ...]
    tasks_from: Basis
    seconds_per_candidate: float
    seconds_from: Basis
    shared_bytes: int | None
    bytes_per_task: int | None


class FailedRepo(Value):
    repo: str
    error: str
    exit_code: int


class Plan(Value):
    jobs: int
    repos: tuple[RepoPlan, ...]
    failed: tuple[FailedRepo, ...]
    total: Estimate
    rates: dict[str, float] = {
        "valid_share": round(VALID_SHARE, 3),
        "accepted_share": round(ACCEPTED_SHARE, 3),
        "seconds_per_candidate": CANDIDATE_SECONDS,
    }

    @property
    def exit_code(self) -> int:
        """As in a build, a rejection is a result, and an error is not."""
        has_error = any(probe.status == Status.ERROR for repo in self.repos for probe in repo.probes)
        return max([3 if has_error else 0, *(repo.exit_code for repo in self.failed)])


def estimate_repo(
    repo: str,
    *,
    reasons: Sequence[str | None],
    finished: Sequence[CandidateTask],
    remaining: int,
    probes: Sequence[Probe],
    disk: Disk | None,
    jobs: int,
) -> RepoPlan:
    """`reasons` has the reason of each change after screening. `finished` includes the probes that have a result."""
    validated = [task for task in finished if isinstance(task, ValidTask)]
    valid = sum(task.status != Status.REJECTED for task in validated)
    accepted = sum(task.status == Status.ACCEPTED for task in finished)
    has_failed = bool(probes and probes[-1].failure) and not validated
    promising = 0 if has_failed else remaining
    seconds, seconds_from = _candidate_seconds(probes, has_failed=has_failed)
    candidates = len(finished) + remaining
    shared = sum(disk.shared.values()) if disk else 0
    return RepoPlan(
        repo=repo,
        changes=len(reasons),
        candidates=candidates,
        filtered=reasons.count(Reason.FILTERED),
        remaining=remaining,
        probes=tuple(probes),
        expected_tasks=valid + round(promising * VALID_SHARE),
        expected_accepted=accepted + round(promising * ACCEPTED_SHARE),
        tasks_from="measured" if not remaining else "probe failed" if has_failed else "rate",
        expected_seconds=math.ceil(math.ceil(remaining / jobs) * seconds),
        seconds_per_candidate=round(seconds, 1),
        seconds_from=seconds_from,
        expected_bytes=shared + candidates * disk.per_task if disk else None,
        shared_bytes=shared if disk else None,
        bytes_per_task=disk.per_task if disk else None,
    )


def _candidate_seconds(probes: Sequence[Probe], *, has_failed: bool) -> tuple[float, Basis]:
    """A rejected probe has skipped the later steps, so it gives only a lower bound for a candidate that is valid."""
    last = probes[-1] if probes else None
    if last and last.seconds is not None and (last.is_valid or has_failed or last.seconds > CANDIDATE_SECONDS):
        return last.seconds, "probe failed" if has_failed else "measured"
    return CANDIDATE_SECONDS, "rate"


def estimate_total(repos: Sequence[RepoPlan], disks: Mapping[str, Disk], jobs: int) -> Estimate:
    """The jobs are shared among the repositories, and a layer that several of them have counts once."""
    work = sum(repo.remaining * repo.seconds_per_candidate for repo in repos)
    shared = {digest: size for disk in disks.values() for digest, size in disk.shared.items()}
    own = sum(repo.candidates * (repo.bytes_per_task or 0) for repo in repos)
    return Estimate(
        changes=sum(repo.changes for repo in repos),
        candidates=sum(repo.candidates for repo in repos),
        filtered=sum(repo.filtered for repo in repos),
        remaining=sum(repo.remaining for repo in repos),
        expected_tasks=sum(repo.expected_tasks for repo in repos),
        expected_accepted=sum(repo.expected_accepted for repo in repos),
        expected_seconds=max([math.ceil(work / jobs), *(repo.expected_seconds for repo in repos)]),
        expected_bytes=sum(shared.values()) + own if disks else None,
    )
