"""Scripts that show how a change alters behaviour: the examples of a problem statement, and the held-out checks."""

from typing import Literal

from freshbench.model.record import Value, omitted_if_empty
from freshbench.model.statement import Need

HeldOutResult = Literal["agrees", "differs", "unfixed", "not run"]
"""How a submission behaves on the held-out checks.

agrees    as the reference does, on every check
unfixed   as the base does, on some check on which the base and the reference differ
differs   neither of those
"""


class ScriptResult(Value):
    output: str = ""
    errors: tuple[str, ...] = ()
    """If the script raised an exception, the names of its class and of that class's bases."""
    message: str = ""
    warnings: tuple[str, ...] = ()
    """The names of the categories."""

    def meets(self, expected: "ScriptResult") -> bool:
        """Another author may word an error differently, or raise a subclass."""
        is_same_error = expected.errors[0] in self.errors if expected.errors else not self.errors
        return is_same_error and self.output == expected.output and self.warnings == expected.warnings


class Script(Value):
    """A program that needs only the snapshot, and prints one result."""

    code: str
    imports: tuple[str, ...] = ()
    """The modules that it imports, slowest first. Scripts that have the same ones share the time of importing them."""


class Example(Value):
    """A script with its result on each side. Both results were the same in two runs."""

    test: str
    """The test that the script was derived from."""
    script: Script
    at_base: ScriptResult
    with_fix: ScriptResult
    has_own_input: bool = omitted_if_empty(False)
    """Whether the inputs are the test's own."""

    @property
    def shows_the_change(self) -> bool:
        return not self.at_base.meets(self.with_fix)


class Symptoms(Value):
    """What running the base and the reference showed that the problem statement should say."""

    version: int
    examples: tuple[Example, ...] = ()
    not_run: str = omitted_if_empty("")
    """Why there is no example."""
    outdated_tests: dict[str, str] = {}
    """The tests of the base commit that pass there, each with the error that it has with the reference."""
    needs: tuple[Need, ...] = ()
    """The new files, defaults and constants without which FAIL_TO_PASS fails."""
    seconds: float


class HeldOutChecks(Value):
    """Scripts whose inputs are in neither the hidden tests nor the problem statement."""

    version: int
    checks: tuple[Example, ...] = ()
    not_run: str = omitted_if_empty("")
    """Why there is no check."""
    mutants_caught: int = 0
    """How many of the mutants that survive the tests are told from the reference by a check."""
    seconds: float
