"""Describes one change in the fewest of its own words that, with its examples, are enough."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from freshbench.ecosystems.interface import ChangeTrees, InterfaceAnalysis, interface_analyzer
from freshbench.ecosystems.runners import function_of
from freshbench.git.repository import Repository
from freshbench.model.examples import Example
from freshbench.model.snapshot import TestCommand
from freshbench.model.statement import ReviewFlag
from freshbench.model.task import CandidateTask
from freshbench.statement.documentation import documentation_passages
from freshbench.statement.examples_section import examples_section
from freshbench.statement.hints import HintDetector
from freshbench.statement.leaks import LeakFinder
from freshbench.statement.passage_choice import Selection, relevant, selections, text_of
from freshbench.statement.redaction import RedactedPassage, Redactor
from freshbench.statement.review_flags import too_short_flags


class ChangeAnalysis(NamedTuple):
    """A change, the tests that a solver must make pass, and what those tests need."""

    task: CandidateTask
    tests: Sequence[str]
    trees: ChangeTrees
    interface: InterfaceAnalysis

    @classmethod
    def of(cls, repo: Repository, task: CandidateTask, command: TestCommand, tests: Sequence[str]) -> Self:
        trees = ChangeTrees(repo, task.change, task.candidate)
        return cls(task, tests, trees, interface_analyzer(command).analyze(trees, tests))

    def share_shown(self, examples: Sequence[Example]) -> float:
        """The share of the test functions that have an example."""
        functions = set(map(function_of, self.tests))
        return len({function_of(example.test) for example in examples}) / max(1, len(functions))


class Description(NamedTuple):
    prose: str
    examples: list[Example]
    selection: Selection
    redacted: list[RedactedPassage]
    flags: list[ReviewFlag]
    """Set if even all of the change's texts say too little."""


def describe(change: ChangeAnalysis, leaks: LeakFinder, examples: list[Example]) -> Description:
    task, _, trees, interface = change
    hints = HintDetector(trees, interface, examples_section(examples))
    passages = [*relevant(task.passages), *documentation_passages(task, trees, interface)]
    redacted = list(map(Redactor(leaks, hints).redact, passages))
    share = change.share_shown(examples)
    for selection in selections(redacted, interface, hints, share):
        prose = text_of(selection)
        flags = too_short_flags(prose, share, task.candidate, interface)
        if not flags:
            break
    return Description(prose, examples, selection, redacted, flags)
