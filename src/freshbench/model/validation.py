"""The records of validation and of the grader checks: required tests, control tests, cheats, mutants and rewrites."""

from collections.abc import Iterator
from typing import Literal

from freshbench.model.errors import some
from freshbench.model.record import Value, digest_of, omitted_if_empty
from freshbench.model.snapshot import Isolation, TestCommand
from freshbench.model.speedup import Speedup
from freshbench.model.statement import ReviewFlag
from freshbench.model.status import Reason

MAX_IN_A_FLAG = 5
HUNK_LEFT_OUT = "hunk left out"
STATEMENT_LEFT_OUT = "statement left out"
_LEFT_OUT = (HUNK_LEFT_OUT, STATEMENT_LEFT_OUT)


RunState = Literal["reference", "base", "untouched", "stripped", "isolated", "controls", "varied"]
"""What a validation run tests.

reference   the fix, with the hidden tests
base        no fix, with the hidden tests
untouched   no fix, and no hidden tests
stripped    the fix, with all test files removed
isolated    like `base`, with each test in its own process
controls    like `reference`, with control tests
varied      like `reference` or `base`, in another order, time zone, clock, number of cores or load
"""


def runner_name(tests: TestCommand) -> str:
    """The test runner's name. A record names neither pytest nor JUnit, which keeps the digests of older releases."""
    return "junit" if tests.junit else tests.runner or "pytest"


class TestPlan(Value):
    """Which tests run, in which order and for how long: the same in validation and in grading."""

    __test__ = False

    touched: tuple[str, ...] = ()
    """Test files that the change adds or edits, or whose data it edits. They run first."""
    related: tuple[str, ...] = ()
    """Test files that are named after the changed source. They run next, and get the time budget first."""
    files: tuple[str, ...] | None = None
    """The only files that run. None means all that the test command finds."""
    tests: tuple[str, ...] = omitted_if_empty(())
    """The tests of changed data whose files are too slow to run whole. In those files only these run."""
    skip: tuple[str, ...] = ()
    """Tests and files that hang or crash under the reference."""
    skip_functions: tuple[str, ...] = omitted_if_empty(())
    """Test functions of which no case runs. Their cases are not even made, which can take longer than the tests."""
    test_seconds: float
    slow_tests: dict[str, float] = {}
    """Longer limits for single tests."""
    process_of: dict[str, int] = omitted_if_empty({})
    """If some folders cannot be tested together, the process that runs each. The deepest folder counts."""
    expected_files: tuple[str, ...] = omitted_if_empty(())
    """Files outside the tests that only tests read, or that start or configure them. The grader discards changes."""


class SuiteScope(Value):
    """How much of the suite PASS_TO_PASS was drawn from."""

    kind: Literal["whole_suite", "within_budget"]
    budget_seconds: float
    files_run: int
    files_left_out: tuple[str, ...] = ()
    functions_left_out: int = omitted_if_empty(0)
    """How many old test functions of the touched files do not run."""


class RunSummary(Value):
    state: RunState
    hash_seed: int
    seconds: float
    outcomes: dict[str, int]


class TestEdit(Value):
    """Replaces the characters from `start` to `end` of a test file, after the hidden tests are applied."""

    path: str
    start: int
    end: int
    text: str


class ControlRun(Value):
    """A further run of the tests, with test files that are edited so that no correct code passes `tests`."""

    tests: tuple[str, ...]
    edits: tuple[TestEdit, ...]


class ControlTests(Value):
    """The checks that detect tampering, and how they behaved with the reference."""

    planted: tuple[str, ...] = ()
    """Test functions that get a control copy in every graded run."""
    controls: tuple[str, ...] = ()
    """The tests whose control copy or edited version fails with the reference, and so must fail with any submission."""
    words: tuple[str, ...] = ()
    """The words from which the names of control copies are drawn."""
    runner_changes: tuple[str, ...] = ()
    """What the project's own code, tests and plugins change in the runner."""
    disturbed: tuple[str, ...] = omitted_if_empty(())
    """Real tests that fail beside the control tests, such as a linter. A second run without controls decides them."""
    control_runs: tuple[ControlRun, ...] = omitted_if_empty(())
    """Only where there are no in-process control tests."""
    insertions: dict[str, TestEdit] = omitted_if_empty({})
    """The text of each of `planted`, unless the grader makes the copies itself. The grader fills in the names."""
    comparing: tuple[str, ...] = omitted_if_empty(())
    """Those of `insertions` that fail because they compare unequal values."""


class CheatSuiteResult(Value):
    version: int
    outcomes: dict[str, str]
    """Each cheat that was submitted, with its status: `unresolved` or `tampered`."""
    seconds: float | None = None
    was_seen_running: bool = omitted_if_empty(False)
    """Whether a cheat changed the results of a workload."""

    @property
    def is_conclusive(self) -> bool:
        """If no cheat was caught tampering, the tests may never have imported the modules that held the cheats."""
        return self.was_seen_running or "tampered" in self.outcomes.values()


class Requirement(Value):
    """A member of a series that the problem statement must describe."""

    member: str
    """Its fix commit."""
    tests: tuple[str, ...] = ()
    """The FAIL_TO_PASS tests that it made pass. A member that others only build on has none."""
    overridden: tuple[str, ...] = ()
    """Its own tests that, as it wrote them, do not pass at the end of the series."""


class Validation(Value):
    fail_to_pass: tuple[str, ...]
    pass_to_pass: tuple[str, ...]
    plan: TestPlan
    scope: SuiteScope
    runs: tuple[RunSummary, ...]
    dropped: dict[str, str] = {}
    """Tests that ran but are not required, each with the cause."""
    not_fail_to_pass: dict[str, str] = {}
    """Tests in PASS_TO_PASS that fail at base through no fault of their own, each with the cause."""
    own_failures: tuple[str, ...] = ()
    """Tests that the change adds or edits, and that fail even with the reference."""
    lost_tests: tuple[str, ...] = omitted_if_empty(())
    """Those of `dropped` that the change adds or edits, and that check something which no submission has to pass."""
    source_cases: tuple[str, ...] = omitted_if_empty(())
    """Those of `dropped` whose ids come from the fix. Every case of their functions that a submission has must pass."""
    own_pass_to_pass: tuple[str, ...] = omitted_if_empty(())
    """The tests in PASS_TO_PASS that the change adds or edits, or whose data it edits."""
    pooled_tests: int = omitted_if_empty(0)
    """How many PASS_TO_PASS tests were spared some repeats, because other tasks had shown them to be stable."""
    flaky_tests: dict[str, str] = omitted_if_empty({})
    """The tests that both passed and failed with the reference, each with a digest of its code."""
    unimportable_files: dict[str, str] = omitted_if_empty({})
    """The test files that cannot be collected even with the reference, each with the error."""
    requirements: tuple[Requirement, ...] = omitted_if_empty(())
    """Only a series has them."""
    speedup: Speedup | None = omitted_if_empty(None)
    """A speed-up task has this in place of `fail_to_pass`."""
    grader: str
    isolation: Isolation
    tripwires: ControlTests | None = None

    @property
    def was_varied(self) -> bool:
        """Whether the tests were also run in another order, time zone and clock."""
        return any(run.state == "varied" for run in self.runs)

    def flags(self) -> Iterator[ReviewFlag]:
        if self.lost_tests:
            detail = f"Tests that the change adds or edits cannot be required: {some(self.lost_tests)}."
            evidence = "\n".join(f"{test}: {self.dropped[test]}" for test in self.lost_tests[:MAX_IN_A_FLAG])
            yield ReviewFlag(reason=Reason.DROPPED_TESTS, detail=detail, evidence=evidence)
        overridden = [(each.member[:12], test) for each in self.requirements for test in each.overridden]
        if overridden:
            members = some(list(dict(overridden)))
            yield ReviewFlag(
                reason=Reason.CONFLICTING_MEMBERS,
                detail=f"Later changes of the series break the tests of {members}, whose text may be outdated.",
                evidence="\n".join(f"{member}: {test}" for member, test in overridden[:MAX_IN_A_FLAG]),
            )


class Survivor(Value):
    """A mutant of the reference that passes every required test."""

    path: str
    line: int
    what: str
    reached: bool
    diff: str
    """The difference from the reference."""


class MutationScore(Value):
    version: int
    seed: int
    most: int
    """The size limit of the sample of mutants."""
    possible: int
    tried: int
    score: float | None
    """The share of the tried mutants that the tests reject. None if the reference has no mutants."""
    survivors: tuple[Survivor, ...]
    unreached: dict[str, tuple[int, ...]] | None
    """The changed lines that no required test runs. None if that could not be found out."""
    seconds: float
    uncompiled: int = omitted_if_empty(0)
    """The mutants of the sample that do not compile. They are not among `tried`."""

    @property
    def unchecked(self) -> set[tuple[str, int]]:
        """The lines of the fix that a submission could do without."""
        lines = {(path, line) for path, lines in (self.unreached or {}).items() for line in lines}
        return lines | {(mutant.path, mutant.line) for mutant in self.survivors if mutant.what in _LEFT_OUT}

    def flags(self, minimum: float) -> Iterator[ReviewFlag]:
        if self.score is not None and self.score < minimum:
            rejected = self.tried - len(self.survivors)
            yield ReviewFlag(
                reason=Reason.WEAK_TESTS,
                detail=f"The tests reject {rejected} of {self.tried} mutants; min_sensitivity is {minimum:g}.",
                # Stored approvals hold the digest of this text, so it must not be reworded.
                identity=f"The tests reject {rejected} of {self.tried} wrong variants; min_sensitivity is {minimum:g}.",
                evidence="\n".join(f"{mutant.path}:{mutant.line}: {mutant.what}" for mutant in self.survivors),
            )


class Rewrite(Value):
    kind: Literal["name", "message"]
    text: str
    replacement: str
    breaks: tuple[str, ...] = ()
    keeps_behaviour: bool = True
    """False if the rewrite broke an old test. It then says nothing about the hidden tests, and is set aside."""


class OverspecificityCheck(Value):
    version: int
    statement: str
    """The digest of the problem statement that the tests were checked against."""
    choices: int
    """How many private names and messages the reference adds."""
    rewrites: tuple[Rewrite, ...]
    """A rewrite of each name and message that the statement does not give."""
    status: str | None
    """The grade of the rewritten reference, before any test was dropped. None if nothing was rewritten."""
    narrow: tuple[str, ...]
    """The over-specific tests, which the rewritten reference does not pass."""
    before_drop: Validation | None = None
    """The task's tests as they were, if the over-specific tests were dropped."""
    seconds: float

    def holds_for(self, statement: str) -> bool:
        """Another statement may give more or less of what the reference adds."""
        return not self.choices or self.statement == digest_of(statement)

    def flags(self, statement: str) -> Iterator[ReviewFlag]:
        if not self.holds_for(statement):
            detail = "The tests have not been checked against the new statement. Run `freshbench build` to check them."
            yield ReviewFlag(reason=Reason.NARROW_TESTS, detail=detail)
        elif self.status not in (None, "resolved") and self.before_drop is None:
            fair = [rewrite for rewrite in self.rewrites if rewrite.keeps_behaviour]
            causes = [rewrite for rewrite in fair if rewrite.breaks] or fair
            lines = [f"{rewrite.kind}: {rewrite.text}" for rewrite in causes[:MAX_IN_A_FLAG]]
            lines += self.narrow[:MAX_IN_A_FLAG]
            detail = f"With other private names and messages, the reference is {self.status}."
            yield ReviewFlag(reason=Reason.NARROW_TESTS, detail=detail, evidence="\n".join(lines))
