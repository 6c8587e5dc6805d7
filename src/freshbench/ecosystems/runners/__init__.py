"""The table of test runners.

To add one, implement `TestRunner` (base.py), add a row to `RUNNERS`, and add a supervisor to graders/grading/grade.py.
"""

from functools import cache
from importlib import import_module

from freshbench.ecosystems.runners.base import Capability, TestRunner
from freshbench.model.snapshot import TestCommand
from freshbench.model.validation import runner_name

__all__ = ["RUNNERS", "Capability", "TestRunner", "runner_named", "runner_of"]

RUNNERS = {
    "pytest": ("freshbench.ecosystems.runners.pytest", "PytestRunner"),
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
