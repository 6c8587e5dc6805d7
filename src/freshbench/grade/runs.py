"""One test run in a fresh sandbox."""

import json
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple

from freshbench.host.shipped import scripts_digest
from freshbench.model.change import Candidate
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.record import Value
from freshbench.model.snapshot import Isolation, Snapshot
from freshbench.model.validation import ControlTests, TestEdit, TestPlan
from freshbench.sandbox import Job, Runtime

GRADING_SEED = 1
PASSED = "passed"
PROBE_FILE = "/job/probes"

Condition = Literal["order", "time zone", "clock"]
Exceeded = Literal["time", "processes", "disk"]


def grader_digest() -> str:
    return scripts_digest("grading")


def disk_mb(memory_mb: int) -> int:
    """What a run may write. Files can live in memory, so they must leave room for the tests."""
    return memory_mb // 2


class Result(NamedTuple):
    file: str
    outcome: str
    """passed, failed, skipped, xfailed, xpassed, timeout or crashed."""
    seconds: float
    """Without the time in which it waited for a core."""
    message: str


class Trial(NamedTuple):
    """Another text for one file of a patch, and lists of tests to run on it until one fails."""

    path: str
    text: str
    rounds: Sequence[Sequence[str]]


class Run(Value):
    """The grader's report."""

    isolation: Isolation
    seconds: float
    test_seconds: float = 0
    """The part of `seconds` in which the test command or the build step ran."""
    patch_error: str | None = None
    discarded: tuple[str, ...] = ()
    results: dict[str, Result] = {}
    collect_errors: dict[str, str] = {}
    collected: tuple[str, ...] = ()
    """The files in which tests were found."""
    abandoned: tuple[str, ...] = ()
    """Files that a survey cut short."""
    cut_short: dict[str, Result] = {}
    """The tests that were running then."""
    longest_setup: float = 0
    file_seconds: dict[str, float] = {}
    complete: bool = False
    """Whether pytest came to the end of its tests."""
    build_failed: bool = False
    timed_out: bool = False
    exceeded: Exceeded | None = None
    """The limit at which the whole run was ended."""
    excesses: tuple[Exceeded, ...] = ()
    """Each time that pytest was stopped at the limit on processes or disk."""
    log: str = ""
    controls: dict[str, tuple[str, ...]] = {}
    """For each test that got a twin, the outcomes of the twin."""
    before_twins: int = 0
    """How many of `results` came before the first twin."""
    runner_changes: tuple[str, ...] = ()
    reached: dict[str, tuple[int, ...]] = {}
    """The probes that each test met. Under the empty id are those met outside any one test."""
    trials: dict[int, str] = {}
    """For each trial that came to a sure result, the test that failed, or an empty text."""
    texts: dict[str, str] = {}
    """The test files by path, if they were read and not run."""

    @property
    def met_a_limit(self) -> bool:
        """Whether anything ran out of time, which on a busy machine says little."""
        outcomes = [*(one.outcome for one in self.results.values()), *chain.from_iterable(self.controls.values())]
        stuck = any(cause.startswith("timeout:") for cause in self.collect_errors.values())
        return self.timed_out or stuck or "timeout" in outcomes

    @property
    def limit(self) -> Exceeded | None:
        return self.exceeded or next(iter(self.excesses), None)

    @property
    def limit_in_words(self) -> str:
        had = self.isolation
        return {
            None: "",
            "time": f"it ran for over {had.seconds} s (limits.run_seconds)",
            "processes": f"it used up its {had.processes} processes (limits.processes)",
            "disk": f"it wrote over {disk_mb(had.memory_mb)} MB (half of limits.memory_mb)",
        }[self.limit]

    def outcome(self, test: str, file: str) -> str:
        """A result's outcome; or `import_error` if the file could not be collected; or else `missing`."""
        if test in self.results:
            return self.results[test].outcome
        if not self.collected and not self.complete:
            return "import_error"
        inside = (
            broken in ("", ".", file) or file.startswith(f"{broken}/") or test.startswith((f"{broken}::", f"{broken}["))
            for broken in self.collect_errors
        )
        return "import_error" if any(inside) else "missing"


def hidden_patch(candidate: Candidate) -> str:
    return candidate.test_patch + candidate.runner_patch


def orders_of(
    snapshot: Snapshot, candidate: Candidate, limits: Limits, plan: TestPlan, tripwires: ControlTests | None
) -> dict[str, object]:
    """What the grader is told for a submission."""
    return {
        **plan.model_dump(mode="json"),
        **snapshot.tests.model_dump(),
        "first": [*plan.touched, *plan.related],
        "protected": f"(?:{candidate.layout.pattern})|(?:{candidate.layout.runner_pattern})",
        "hash_seed": GRADING_SEED,
        "probe_file": PROBE_FILE,
        "twins": tripwires.planted if tripwires else (),
        "words": tripwires.words if tripwires else (),
        "memory_mb": limits.memory_mb,
        "processes": limits.processes,
        "disk_mb": disk_mb(limits.memory_mb),
        "run_seconds": limits.run_seconds,
        **dict.fromkeys(("last", "conditions", "variants", "edits"), ()),
        "read": None,
        "only": None,
        "budget": None,
        "stop_at_failure": False,
        "isolate": False,
        "probes": 0,
    }


@dataclass(frozen=True)
class TestBed:
    """A task's snapshot and hidden tests, ready to take patches."""

    __test__ = False

    runtime: Runtime
    snapshot: Snapshot
    candidate: Candidate
    limits: Limits

    def run(
        self,
        patch: str,
        plan: TestPlan,
        *,
        hash_seed: int = GRADING_SEED,
        hidden_tests: bool = True,
        isolated: Collection[str] | None = None,
        budget_seconds: float | None = None,
        tripwires: ControlTests | None = None,
        conditions: Collection[Condition] = (),
        probes: int = 0,
        last: Collection[str] = (),
        until_failure: Collection[str] | None = None,
        trials: Sequence[Trial] = (),
        stripped: bool = False,
        edits: Sequence[TestEdit] = (),
    ) -> Run:
        """`isolated` runs just those tests, each in its own process; `until_failure` runs just those, in one.

        A budget spares `plan.touched`. `conditions` are made unlike grading's. `trials` replace the usual run.
        The tests in `last` run after all others. For a command that writes JUnit, `stripped` removes the test files,
        and `edits` change them.
        """
        only = until_failure if isolated is None else isolated
        orders = {
            **orders_of(self.snapshot, self.candidate, self.limits, plan, tripwires),
            "edits": [edit.model_dump() for edit in edits],
            "last": list(last),
            "hash_seed": hash_seed,
            "only": None if only is None else sorted(only),
            "stop_at_failure": until_failure is not None or bool(trials),
            "conditions": list(conditions),
            "probes": probes,
            "variants": [trial._asdict() for trial in trials],
            "without": self.candidate.layout.pattern if stripped else None,
            "isolate": isolated is not None,
            "budget": budget_seconds and {"seconds": budget_seconds, "exempt": plan.touched},
        }
        return self._report(orders, patch, hidden_patch(self.candidate) if hidden_tests else "")

    def test_texts(self, plan: TestPlan) -> dict[str, str]:
        """The text of each test file of a JUnit task, with the hidden tests applied. The changed files come first."""
        orders = orders_of(self.snapshot, self.candidate, self.limits, plan, None)
        wanted = {"first": self.candidate.test_files, "pattern": self.candidate.layout.pattern}
        return self._report({**orders, "read": wanted}, "", hidden_patch(self.candidate)).texts

    def _report(self, orders: dict[str, object], patch: str, hidden: str) -> Run:
        files = {
            "plan.json": json.dumps(orders).encode(),
            "submission.patch": patch.encode(errors="surrogateescape"),
            "hidden.patch": hidden.encode(),
        }
        # The grader keeps the time limit itself, so that it can still report. The sandbox's is the backstop.
        limits = self.limits.model_copy(update={"run_seconds": self.limits.run_seconds + 60})
        started = time.monotonic()
        outcome = self.runtime.run(self.snapshot.stack, Job.of_script("grading/grade.py", limits, files))
        known = {
            "isolation": outcome.isolation.model_copy(update={"seconds": self.limits.run_seconds}),
            "seconds": round(time.monotonic() - started, 2),
        }
        try:
            if outcome.status == 0 and not outcome.exceeded:
                return Run.model_validate({**json.loads(outcome.stdout), **known})
        except (ValueError, TypeError):
            pass
        cause = f"it passed the limit on {outcome.exceeded}" if outcome.exceeded else f"status {outcome.status}"
        raise InfrastructureError(f"The grader gave no report ({cause}). {outcome.log[-1500:]}".strip())
