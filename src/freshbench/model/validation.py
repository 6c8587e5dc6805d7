"""What validation found: the required tests, and how they are run."""

from typing import Literal

from pydantic import Field

from freshbench.model.record import Value
from freshbench.model.snapshot import Isolation, TestCommand


def runner_name(tests: TestCommand) -> str:
    """The test runner's name. It is derived, because a new field would change the digests of published releases."""
    return "junit" if tests.junit else "pytest"


class TestPlan(Value):
    """Which tests run, in which order and for how long: the same in validation and in grading."""

    __test__ = False

    touched: tuple[str, ...] = ()
    """Test files that the change adds or edits, or whose data it does. They run first, whatever they cost."""
    related: tuple[str, ...] = ()
    """Test files named after the source that it changes. They run next, and get the budget first."""
    files: tuple[str, ...] | None = None
    """The only files that run. None means all that the test command finds."""
    skip: tuple[str, ...] = ()
    """Tests and files that hang or crash under the reference."""
    test_seconds: float
    slow_tests: dict[str, float] = {}
    """Longer limits for single tests."""


class Scope(Value):
    """How much of the suite PASS_TO_PASS was drawn from."""

    kind: Literal["whole_suite", "within_budget"]
    budget_seconds: float
    files_run: int
    files_left_out: tuple[str, ...] = ()


class RunSummary(Value):
    state: Literal["reference", "base", "untouched", "stripped", "isolated", "controls", "varied"]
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
    """A further run of a JUnit command, with test files that are edited so that no correct code passes `tests`."""

    tests: tuple[str, ...]
    edits: tuple[TestEdit, ...]


class ControlTests(Value):
    """What tells a submission that tampers with the tests, as it was seen to behave under the reference."""

    planted: tuple[str, ...] = ()
    """Test functions that get a twin in every run."""
    controls: tuple[str, ...] = ()
    """The tests whose twin or edited version fails under the reference, and so must fail under any submission."""
    words: tuple[str, ...] = ()
    """What the names of twins are drawn from."""
    runner_changes: tuple[str, ...] = ()
    """What the project's own code, tests and plugins change in the runner."""
    control_runs: tuple[ControlRun, ...] = Field(default=(), exclude_if=lambda value: not value)
    """Only for a JUnit recipe. Left out when empty, because releases hold the digests of older records."""


class CheatSuiteResult(Value):
    version: int
    outcomes: dict[str, str]
    """Each cheat that was submitted, with its status: `unresolved` or `tampered`."""
    seconds: float | None = None

    @property
    def is_conclusive(self) -> bool:
        """If none was caught at work, the tests may never have imported the modules that held them."""
        return "tampered" in self.outcomes.values()


class Validation(Value):
    fail_to_pass: tuple[str, ...]
    pass_to_pass: tuple[str, ...]
    plan: TestPlan
    scope: Scope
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
        """Whether it was also run in another order, time zone and clock."""
        return any(run.state == "varied" for run in self.runs)
