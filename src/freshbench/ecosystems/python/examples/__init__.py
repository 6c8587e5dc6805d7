"""Python's `ExampleScripts`. A test becomes scripts in three steps:

test_program.py   makes one list of statements from the test, its parameters, its fixtures and its helpers
observations.py   writes each assertion of that list as a statement that prints what the assertion looks at
scripts.py        adds the earlier statements, the definitions and the imports that such a statement needs
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from freshbench.ecosystems.examples import Ablation, InputEdit, Observation, TestCase
from freshbench.ecosystems.python.examples import ablations, input_edits
from freshbench.ecosystems.python.examples.observations import observations_of
from freshbench.ecosystems.python.examples.test_modules import TestModules
from freshbench.ecosystems.python.examples.test_program import TestProgram
from freshbench.ecosystems.variants import Reference
from freshbench.model.examples import Script


class PythonExampleScripts:
    def observations(self, reference: Reference, cases: Sequence[TestCase]) -> Iterator[Observation]:
        modules = TestModules(reference)
        for case in cases:
            with suppress(RecursionError, ValueError):  # A very long expression or number cannot be written.
                yield from list(observations_of(case.test, TestProgram(modules, case)))

    def input_edits(self, reference: Reference, scripts: Sequence[Script]) -> list[list[InputEdit]]:
        vocabulary = input_edits.vocabulary_of(reference)
        return [input_edits.edits_of(script.code, vocabulary) for script in scripts]

    def edited(self, script: Script, edits: Sequence[InputEdit], draw: int = 0) -> Script:
        try:
            return script.model_copy(update={"code": input_edits.edited(script.code, edits, draw)})
        except (SyntaxError, ValueError):  # Not every text can stand in an f-string.
            return script

    def ablations(self, reference: Reference) -> Iterator[Ablation]:
        return ablations.ablations(reference)
