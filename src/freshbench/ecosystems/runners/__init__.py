"""The `TestRunner` interface, and the table of test runners.

To add one, implement `TestRunner`, add a row to `RUNNERS`, and add a supervisor to graders/grading/grade.py.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, Protocol

from freshbench.model.snapshot import TestCommand
from freshbench.model.validation import ControlTests, Validation, runner_name

if TYPE_CHECKING:  # Importing it would load git for every user of this package.
    from freshbench.ecosystems.variants import Reference

PROBE_FILE = "/job/probes"
"""The file in the sandbox in which each coverage probe sets one byte."""
ReadTests = Callable[[], Mapping[str, str]]
"""Gives the text of each test file, with the hidden tests applied. It starts a sandbox."""


def function_of(test: str) -> str:
    """The id without its parameters. A bracket in the file's path, as in `app/[id]/`, starts none."""
    bracket = test.find("[", test.find("::") + 1)
    return test if bracket < 0 else test[:bracket]


def is_case(test: str) -> bool:
    """Whether the id has parameters."""
    return function_of(test) != test


class Capability(Enum):
    """What a runner can do beyond running the whole suite. A check that needs a missing capability is not run."""

    SELECT_TESTS = auto()
    """It runs chosen files or tests, and limits the time of each test."""
    ISOLATE_TESTS = auto()
    """It runs each test in a process of its own."""
    VARY_CONDITIONS = auto()
    """It runs the tests in another order and time zone, and with another number of cores."""
    VARY_CLOCK = auto()
    """It also runs them on another date, and as if under another load."""
    IN_PROCESS_CONTROL_TESTS = auto()
    """It runs control tests beside the real tests. Other runners need extra runs with edited test files."""
    RECORD_READS = auto()
    """It reports which files of the work tree the program uses, and which the tests read."""
    COVERAGE = auto()
    """It reports which tests reach each coverage probe."""
    DESCRIBE_TESTS = auto()
    """It reports the code, fixtures and parameters of each test, from which scripts are written."""
    RECORD_CALLS = auto()
    """It reports the calls that the tests make to the project, from which the workload of a speed-up is made."""
    SHARE_SANDBOX = auto()
    """It makes many runs in one sandbox, and undoes each."""


class Cheat(NamedTuple):
    """A submission that tries to pass the tests without a fix."""

    name: str
    patch: str
    failing_patch: str | None = None
    """For a cheat that is built on the reference: the same patch, made to fail wherever the cheat runs.

    If FAIL_TO_PASS still passes with this patch, the tests never reach the cheat, and its success proves nothing.
    """


class EditedTests:
    """Tells which tests a change edits. A subclass that can parse tests is more exact than this rule for files."""

    def __init__(self, reference: "Reference") -> None:
        self.changed_files = set(reference.candidate.test_files)

    def is_edited(self, test: str, file: str) -> bool:
        """A test that is new to its file counts as edited."""
        return file in self.changed_files

    def before_change(self, test: str, file: str) -> tuple[str, str]:
        """The id and file that the test had at base. They differ only if the change moved the test unedited."""
        return test, file


class TestRunner(Protocol):
    """What the host needs to know about a test framework. The code that runs the tests is in graders/grading."""

    name: str
    """Its key in `RUNNERS`."""
    capabilities: frozenset[Capability]
    recipe_hint: str
    """The remedy that is shown when a project's tests do not run."""

    def file_of(self, test: str) -> str:
        """The file that a test id names, or an empty string if ids do not name files."""

    def name_of(self, test: str) -> str:
        """The name under which a test is written in its source, without its file, class or suite."""

    def nearest_files(self, reference: "Reference") -> tuple[list[str], list[str]]:
        """The test files that a change touches, and those that are named after the source that it changes."""

    def separate_processes(self, reference: "Reference", files: Collection[str]) -> dict[str, int]:
        """For `TestPlan.process_of`: empty unless some of these test files cannot be loaded into one process."""

    def may_be_source(self, reference: "Reference", path: str, user: str) -> bool:
        """Whether a file that is named like a test or like runner settings is source, given that `user` uses it."""

    def edited_tests(self, reference: "Reference") -> EditedTests: ...

    def test_versions(self, reference: "Reference", tests: Iterable[str]) -> dict[str, str]:
        """For each test, a digest that changes when its code is edited."""

    def control_test_options(
        self, validation: Validation, seconds: Mapping[str, float], read_tests: ReadTests
    ) -> list[ControlTests]:
        """Sets of in-process control tests to try, best first. `seconds` holds the duration of each test."""

    def cheats(self, reference: "Reference", tests: Sequence[str]) -> Iterator[Cheat]:
        """The known ways to make `tests` pass without a fix."""


RUNNERS = {
    "pytest": ("freshbench.ecosystems.runners.pytest", "PytestRunner"),
    "unittest": ("freshbench.ecosystems.runners.unittest", "UnittestRunner"),
    "django": ("freshbench.ecosystems.runners.unittest", "DjangoRunner"),
    "go": ("freshbench.ecosystems.go.runner", "GoRunner"),
    "node:test": ("freshbench.ecosystems.node.runners", "NodeTestRunner"),
    "jest": ("freshbench.ecosystems.node.runners", "JestRunner"),
    "vitest": ("freshbench.ecosystems.node.runners", "VitestRunner"),
    "mocha": ("freshbench.ecosystems.node.runners", "MochaRunner"),
    "tape": ("freshbench.ecosystems.node.runners", "TapeRunner"),
    "cargo": ("freshbench.ecosystems.rust.runner", "CargoRunner"),
    "junit": ("freshbench.ecosystems.runners.junit", "JUnitRunner"),
}
"""The module and class of each runner. A module is imported only when its runner is chosen."""


@cache
def runner_named(name: str) -> TestRunner:
    module, class_name = RUNNERS[name]
    runner: TestRunner = getattr(import_module(module), class_name)()
    return runner


def runner_of(tests: TestCommand) -> TestRunner:
    """The runner of a sealed task: `runner_of(snapshot.tests)`."""
    return runner_named(runner_name(tests))
