"""The protocol for turning tests into scripts that stand alone, and for giving those scripts other inputs."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from freshbench.model.examples import Script, ScriptResult
from freshbench.model.record import Value
from freshbench.model.statement import Need

if TYPE_CHECKING:  # Importing it would load git for every user of the grader.
    from freshbench.ecosystems.variants import Reference

DOES_NOT_END = ScriptResult(errors=("(does not end)",))
"""The result that graders/grading/plugin/freshbench_scripts.py gives a script which reaches its time limit."""


class TestCase(Value):
    """A collected test, as graders/grading/plugin/freshbench_cases.py describes it."""

    __test__ = False

    test: str
    function: tuple[str, int] | None
    """The file and first line of its code."""
    classes: tuple[tuple[str, str], ...] = ()
    """The file and name of its class, and of each base that lies in the work tree."""
    fixtures: dict[str, tuple[str, int]] = {}
    """The file and first line of each fixture that lies in the work tree."""
    parameters: dict[str, str] = {}
    """An expression for each parameter's value."""
    rows: dict[str, int] = {}
    """For each list of parameter values, by its names: the position of this case in it."""


class Rendering(NamedTuple):
    """One way to write an assertion as a script. Only running it shows whether it does what the test does."""

    script: Script
    """It prints the result that the assertion looks at."""
    assertion: Script
    """It makes the assertion itself, and so raises an error just where the test fails."""
    error: str = ""
    """The name of the exception that the test expects."""


class Observation(NamedTuple):
    """One assertion of one test."""

    test: str
    renderings: Sequence[Rendering]
    """Shortest and most telling first."""


Reach = Literal["placeholder", "respelling", "renaming", "extension", "separator", "padding", "other case"]
"""How far an edit may take a script from what its test means.

placeholder   it replaces a number, or a word such as "foo"
respelling    it replaces another word, or digits in a text
renaming      it renames a function or a class that the script defines
extension     it makes a text or a list longer
separator     it replaces a mark such as a comma
padding       it adds letters to a text, which then has a word that does not exist
other case    it makes a list empty, for example, which only serves to catch mutants
"""


class InputEdit(NamedTuple):
    """A change to the inputs of a script. Edits of different sites can be combined."""

    site: str
    choice: int
    reach: Reach = "respelling"


class Ablation(NamedTuple):
    """The reference without something that it adds. If a test then fails, a solver has to be told the `need`."""

    need: Need
    texts: dict[str, str | None]
    """For `Reference.patch`."""


class ExampleScripts(Protocol):
    """The part of an ecosystem that writes scripts. It only reads code; the scripts run in a sandbox."""

    def observations(self, reference: "Reference", cases: Sequence[TestCase]) -> Iterator[Observation]: ...

    def input_edits(self, reference: "Reference", scripts: Sequence[Script]) -> list[list[InputEdit]]:
        """For each script, the most promising edit first."""

    def edited(self, script: Script, edits: Sequence[InputEdit], draw: int = 0) -> Script:
        """Each `draw` puts other words and digits into the edited texts."""

    def ablations(self, reference: "Reference") -> Iterator[Ablation]: ...
