"""Repairs a candidate's environment from evidence: seal, try the tests, read the failure, add to the recipe, repeat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from freshbench.ecosystems import ecosystem_for
from freshbench.ecosystems.base import ChangeSetup, CommitTree, Ecosystem, Symptom
from freshbench.git.repository import Repository
from freshbench.model.config import Recipe, RecipeAddition
from freshbench.model.record import Value, digest_of
from freshbench.model.status import Reason
from freshbench.model.task import CandidateTask, SealedTask, ValidTask
from freshbench.store import StepCache
from freshbench.store.files import locked
from freshbench.validate.trial_run import TrialRun

REPAIR_VERSION = 3
"""Raise it when the same files or failures would give other additions to the recipe."""
MAX_ROUNDS = 8
Additions = tuple[RecipeAddition, ...]


class _Start(Value):
    declared: Additions
    """From the project's own files."""
    inherited: Additions | None
    """The repairs that an earlier change of the repository needed. None if there is no such change."""


class _Repairs(Value):
    by_fix_commit: dict[str, Additions] = {}


class Attempt(NamedTuple):
    additions: Additions
    task: CandidateTask
    """Sealed, or rejected because it could not be."""
    trial: TrialRun | None

    @property
    def progress(self) -> tuple[int, int]:
        return self.trial.progress if self.trial else (-1, -1)

    @property
    def is_blocked(self) -> bool:
        return self.trial.is_blocked if self.trial else self.task.reason == Reason.ENVIRONMENT

    @property
    def from_fix(self) -> Additions:
        return tuple(addition for addition in self.additions if addition.is_from_fix)

    @property
    def symptoms(self) -> list[Symptom]:
        if not isinstance(self.task, SealedTask):
            return [Symptom(f"{self.task.detail}\n{self.task.log}", is_blocking=True)]
        notes = [Symptom(note, is_blocking=False) for note in self.task.snapshot.notes]
        return [*(self.trial.symptoms if self.trial else ()), *notes]


@dataclass
class RepairLoop:
    steps: StepCache
    repo: Repository
    recipe: Recipe
    candidate: CandidateTask
    environment: str
    seal: Callable[[Additions], CandidateTask]
    try_tests: Callable[[SealedTask], TrialRun | None]
    """It returns None if the runner cannot run a part of the tests."""
    validate: Callable[[SealedTask], SealedTask]

    def run(self) -> CandidateTask:
        """A repository's first change is tried before it is validated. Later ones are tried only if that goes badly."""
        start = self.steps.once("recipe", self._inputs, _Start, self._start)
        additions = (*start.declared, *(start.inherited or ()))
        first = None if start.inherited is None else self._validated(self.seal(additions))
        if first and not _may_be_improved(first):
            return first
        best = self._repaired(additions)
        if any(not addition.is_from_fix for addition in additions) and best.is_blocked:
            # What the project's CI or an earlier change needed may be the very cause.
            best = max(best, self._repaired(best.from_fix), key=lambda attempt: attempt.progress)
        task = self._validated(best.task)
        if isinstance(first, ValidTask) and not isinstance(task, ValidTask):
            return first
        if isinstance(task, ValidTask):
            self._remember(
                tuple(addition for addition in best.additions if addition not in (*start.declared, *best.from_fix))
            )
        return task

    def _repaired(self, additions: Additions) -> Attempt:
        """A repair is kept unless it makes things worse. If several together do, each is tried alone."""
        best = self._attempt(additions)
        refused: list[Recipe] = []
        is_careful = False
        for _ in range(MAX_ROUNDS):
            repairs = [repair for repair in self._repairs_for(best) if repair.recipe not in refused]
            repairs = repairs[:1] if is_careful else repairs
            if not repairs:
                break
            attempt = self._attempt((*best.additions, *repairs))
            if attempt.progress >= best.progress:
                best = attempt
            elif len(repairs) == 1:
                refused.append(repairs[0].recipe)
            else:
                is_careful = True
        return best

    def _attempt(self, additions: Additions) -> Attempt:
        task = self.seal(additions)
        return Attempt(additions, task, self.try_tests(task) if isinstance(task, SealedTask) else None)

    def _repairs_for(self, attempt: Attempt) -> Sequence[RecipeAddition]:
        recipe = self.recipe.with_additions(attempt.additions)
        installed = attempt.task.snapshot.environment if isinstance(attempt.task, SealedTask) else None
        found = self._ecosystem.repairs(self._setup, recipe, installed, attempt.symptoms)
        return list({digest_of(repair.recipe): repair for repair in found}.values())

    def _validated(self, task: CandidateTask) -> CandidateTask:
        return self.validate(task) if isinstance(task, SealedTask) else task

    @property
    def _ecosystem(self) -> Ecosystem:
        return ecosystem_for(self.recipe, self.candidate.candidate.layout)

    @property
    def _setup(self) -> ChangeSetup:
        change, candidate = self.candidate.change, self.candidate.candidate
        base = CommitTree(self.repo, change.base_commit, candidate.layout)
        fixed = CommitTree(self.repo, change.fix_commit, candidate.layout)
        return ChangeSetup(base, fixed, candidate.changed_code, self.environment, self.recipe)

    @property
    def _scope(self) -> object:
        return REPAIR_VERSION, self.candidate.repo, self.recipe, self._ecosystem.name, self.environment

    @property
    def _inputs(self) -> object:
        change = self.candidate.change
        return self._scope, change.base_commit, change.fix_commit, self.candidate.candidate.layout

    def _start(self) -> _Start:
        """Only the repairs of ancestors are taken, because a later commit's packages would tell of the future."""
        known = self._known().by_fix_commit
        inherited = next(map(known.get, self.repo.ancestors_among(self.candidate.change.base_commit, known)), None)
        return _Start(declared=self._ecosystem.declared_additions(self._setup), inherited=inherited)

    def _known(self) -> _Repairs:
        return self.steps.get("repairs", self._scope, _Repairs) or _Repairs()

    def _remember(self, repairs: Additions) -> None:
        """A series ends at the commit of its last change, whose own repairs are the ones to inherit."""
        commit = self.candidate.change.fix_commit
        if self.candidate.kind == "change" and self._known().by_fix_commit.get(commit) != repairs:
            with locked(self.steps.path("repairs", self._scope).with_suffix(".lock")):
                known = self._known().by_fix_commit
                self.steps.put("repairs", self._scope, _Repairs(by_fix_commit={**known, commit: repairs}))


def _may_be_improved(task: CandidateTask) -> bool:
    if isinstance(task, ValidTask):
        return bool(task.validation.own_failures or task.validation.lost_tests or task.validation.unimportable_files)
    return task.reason in (Reason.ENVIRONMENT, Reason.NO_FAIL_TO_PASS)
