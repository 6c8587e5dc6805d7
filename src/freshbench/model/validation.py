"""The records of validation: the required tests, how they are run, and the control tests."""

from typing import Literal

from freshbench.model.record import Value, omitted_if_empty
from freshbench.model.snapshot import Isolation, TestCommand

RunState = Literal["reference", "base", "untouched", "stripped", "isolated", "controls", "varied"]
"""What a validation run tests.

reference   the fix, with the hidden tests
base        no fix, with the hidden tests
untouched   no fix, and no hidden tests
stripped    the fix, with all test files removed
isolated    like `base`, with each test in its own process
controls    like `reference`, with control tests
varied      like `reference` or `base`, in another order, time zone or clock
"""


def runner_name(tests: TestCommand) -> str:
    """The test runner's name. It is derived, because a new field would change the digests of published releases."""
    return "junit" if tests.junit else "pytest"


class TestPlan(Value):
    """Which tests run, in which order and for how long: the same in validation and in grading."""

    __test__ = False

    touched: tuple[str, ...] = ()
    """Test files that the change adds or edits, or whose data it edits. They run first, whatever they cost."""
    related: tuple[str, ...] = ()
    """Test files that are named after the changed source. They run next, and get the time budget first."""
    files: tuple[str, ...] | None = None
    """The only files that run. None means all that the test command finds."""
    skip: tuple[str, ...] = ()
    """Tests and files that hang or crash under the reference."""
    test_seconds: float
    slow_tests: dict[str, float] = {}
    """Longer limits for single tests."""


class SuiteScope(Value):
    """How much of the suite PASS_TO_PASS was drawn from."""

    kind: Literal["whole_suite", "within_budget"]
    budget_seconds: float
    files_run: int
    files_left_out: tuple[str, ...] = ()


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
    control_runs: tuple[ControlRun, ...] = omitted_if_empty(())
    """Only for a runner that has no in-process control tests."""


class CheatSuiteResult(Value):
    version: int
    outcomes: dict[str, str]
    """Each cheat that was submitted, with its status: `unresolved` or `tampered`."""
    seconds: float | None = None

    @property
    def is_conclusive(self) -> bool:
        """If no cheat was caught tampering, the tests may never have imported the modules that held the cheats."""
        return "tampered" in self.outcomes.values()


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
    grader: str
    isolation: Isolation
    tripwires: ControlTests | None = None

    @property
    def was_varied(self) -> bool:
        """Whether the tests were also run in another order, time zone and clock."""
        return any(run.state == "varied" for run in self.runs)
