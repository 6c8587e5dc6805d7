"""The slow part of a build, for one candidate: seal it and validate it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from freshbench.git import Repository
from freshbench.grade import TestBed, grader_digest
from freshbench.model.config import Config, Recipe
from freshbench.model.decide import decide
from freshbench.model.errors import Rejection
from freshbench.model.record import digest_of
from freshbench.model.status import Reason
from freshbench.model.task import Task
from freshbench.model.validation import Validation
from freshbench.pipeline.build.grader_checks import PROOF_VERSIONS, Prover
from freshbench.pipeline.build.statement import Stater
from freshbench.seal import Context, System, seal, seal_inputs
from freshbench.seal.interpreter import Toolchain, interpreter
from freshbench.seal.stage import environments
from freshbench.validate import VALIDATE_VERSION, validate

_RESULTS = (
    *("status", "reason", "detail", "log", "inputs"),
    *("snapshot", "image", "validation", "battery", "strictness", "sensitivity", "audit", "near_duplicate"),
)


class Hands(Protocol):
    """What needs sandboxes, and may be done on another machine."""

    def validated(self, task: Task) -> Task: ...

    def proven(self, task: Task) -> Task: ...


@dataclass(frozen=True)
class Tester:
    __test__ = False

    context: Context
    system: System
    config: Config
    repo: Repository
    recipe: Recipe
    interpreters: Mapping[str, Toolchain] = field(default_factory=dict)
    """By version, those that another machine has chosen."""

    def interpreters_for(self, task: Task) -> dict[str, Toolchain]:
        """The channel gives other builds on other days, so all workers are to get these."""
        assert task.candidate
        found = {}
        for python in environments(self.repo, task.change, task.candidate, self.recipe):
            with suppress(Rejection):
                found[python] = interpreter(self.context, self.system, python, self.recipe.tools)
        return found

    def _validation_inputs(self, task: Task) -> object:
        assert task.candidate
        tested = task.candidate.without_statement()
        return VALIDATE_VERSION, grader_digest(), self.context.runtime.name, self.config.limits, tested

    def inputs(self, task: Task) -> str:
        sealing = seal_inputs(self.context, self.system, self.repo, task.change, self.recipe, self.config.history)
        return digest_of(sealing, self._validation_inputs(task), PROOF_VERSIONS, self.config.max_variants)

    def proven(self, task: Task) -> Task:
        try:
            return Prover(self.context.steps, self.context.runtime, self.repo, task)(self.config.max_variants)
        except Rejection as rejection:
            return task.updated(validation=None, image=None).rejected(rejection)

    def validated(self, task: Task) -> Task:
        """Try the other Python when the tests cannot run, or when the reference fails some of its own.

        That failure may be the interpreter's doing, or a fault of the reference that this interpreter half hides.
        """
        assert task.candidate
        python, *others = environments(self.repo, task.change, task.candidate, self.recipe)
        task = task.updated(inputs=self.inputs(task))
        first = self._attempt(task, python)
        doubts = len(first.validation.own_failures) if first.validation else 0
        if not others or not (doubts or first.reason == Reason.ENVIRONMENT):
            return first
        second = self._attempt(task, others[0])
        if doubts:
            better = second.validation is not None and len(second.validation.own_failures) < doubts
            return second if better or second.reason == Reason.BROKEN_REFERENCE else first
        return first if second.reason == Reason.ENVIRONMENT else second

    def _attempt(self, task: Task, python: str) -> Task:
        assert task.candidate
        context, change = self.context, task.change
        try:
            snapshot = seal(
                context,
                self.system,
                self.repo,
                change,
                task.candidate,
                self.recipe,
                environment=python,
                history=self.config.history,
                given=self.interpreters.get(python),
            )
            bed = TestBed(context.runtime, snapshot, task.candidate, self.config.limits)
            task = task.updated(snapshot=snapshot)
            inputs = (self._validation_inputs(task), snapshot.stack.digest, snapshot.tests)
            validation = context.steps.once("validation", inputs, Validation, lambda: validate(bed, self.repo, change))
        except Rejection as rejection:
            return task.rejected(rejection)
        return task.updated(validation=validation, image=context.runtime.image(snapshot.stack))


@dataclass(frozen=True)
class Maker:
    tester: Tester
    stater: Stater

    def reuse(self, task: Task, earlier: Task | None) -> Task | None:
        """The earlier build's result, if nothing that it depended on has changed."""
        if earlier is None or earlier.inputs != self.tester.inputs(task):
            return None
        if earlier.reason in self.tester.context.steps.retry and earlier.validation is None:
            return None
        if earlier.snapshot and not self.tester.context.layers.has(*earlier.snapshot.stack.layers):
            return None
        task = task.updated(**{name: getattr(earlier, name) for name in _RESULTS})
        if task.validation is None:
            task = decide(task)
            return None if task.unfinished else task
        task = self._stated(task)
        is_proven = earlier.sensitivity is not None and not task.has_unchecked_statement
        return task if is_proven else None

    def make(self, task: Task, hands: Hands | None = None) -> Task:
        """The statement is always written here, where the maintainer's decisions and writer are."""
        hands = hands or self.tester
        task = hands.validated(task)
        if task.validation is None:
            return task
        return decide(hands.proven(self._stated(task)))

    def _stated(self, task: Task) -> Task:
        return self.stater(self.tester.repo, task.updated(min_sensitivity=self.tester.config.min_sensitivity))
