"""The records that `freshbench run` writes: one result for each trial of an agent on a task."""

from typing import Literal

from freshbench.model.audit import Finding, NotChecked
from freshbench.model.network import Mode, Refusal
from freshbench.model.record import Instant, Record, Value

RESULTS = "results.jsonl"
Purpose = Literal["regression", "frontier", "gate"]


class TrialBudget(Value):
    """The limits of one trial. None means no limit."""

    seconds: int
    cost: float | None = None
    steps: int | None = None


class RunSetup(Value):
    """The system under test, and the tasks and grader that it was measured with."""

    system: str
    model: str | None
    harness: str
    budget: TrialBudget
    network: Mode
    allowed: tuple[str, ...]
    runtime: str
    slice: str
    """The digest of the list of tasks."""
    release: str | None
    release_version: str | None
    graded_by: str
    cutoff: Instant | None
    """The end of the model's training data, if it is known."""
    run: str
    """The digest of everything that a trial depends on. The run's folder is named after it."""


class TaskMetadata(Value):
    """The fields of a task that are copied into each result, so that a report needs no release."""

    repo: str | None = None
    first_public_at: Instant | None = None
    sets: tuple[str, ...] = ()
    category: str | None = None
    difficulty: str | None = None
    content: str | None = None
    """The digest that distinguishes two versions of a task with the same id."""
    statement_bytes: int | None = None


class TokenUsage(Value):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """In US dollars."""


class AgentAttempt(TokenUsage, Record):
    """What the agent did in a trial. It is stored before grading, because it may have cost money."""

    seconds: float | None = None
    agent_status: int | None = None
    timed_out: bool = False
    crashed: bool = False
    """The agent exited with a failure and changed nothing."""
    retries: int = 0
    """The number of earlier attempts at this trial."""
    no_patch: str | None = None
    """Why no diff could be taken."""
    patch_masked: bool = False
    """The stored diff differs from the agent's, because it contained a secret."""
    left_out: tuple[str, ...] = ()
    """New or changed paths that are not in the diff."""
    refused: tuple[Refusal, ...] = ()
    audit: Literal["not run", "clean", "incomplete", "findings"] = "not run"
    findings: tuple[Finding, ...] = ()
    not_checked: tuple[NotChecked, ...] = ()


class _TrialOutcome(Value):
    instance_id: str
    trial: int
    resolved: bool = False
    status: Literal["resolved", "unresolved", "tampered", "patch_failed", "error", "not_run"]
    detail: str = ""
    rebuilt: bool = False


class TrialResult(AgentAttempt, TaskMetadata, RunSetup, _TrialOutcome):
    """One row of a results file. It is flat, so that any tool can read it."""
