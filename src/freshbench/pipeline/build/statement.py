"""The last step for a valid task: its statement, the maintainer's decision, and so its status."""

import sys
from dataclasses import dataclass

from freshbench.git import Repository
from freshbench.model.config import Config
from freshbench.model.decide import decide
from freshbench.model.decision import Decision
from freshbench.model.errors import InfrastructureError, storable
from freshbench.model.record import Value
from freshbench.model.statement import Fairness, Writer
from freshbench.model.status import Status
from freshbench.model.task import Task
from freshbench.pipeline.build import statement_command as writer
from freshbench.statement import STATEMENT_VERSION, state
from freshbench.store import Decisions
from freshbench.store.steps import StepCache


class _Stated(Value):
    statement: str
    statement_sources: tuple[str, ...]
    fairness: Fairness


class _Written(Value):
    text: str


@dataclass(frozen=True)
class Stater:
    steps: StepCache
    config: Config
    decisions: Decisions

    def __call__(self, repo: Repository, task: Task) -> Task:
        task = task.reopened().updated(decision=self.decisions.about(task.change.fix_commit))
        stated = _stated(self.steps, repo, task, _rewrite(task.decision))
        rejected = task.decision and task.decision.verdict == "reject"
        if self.config.statement_command and not (rejected or _rewrite(task.decision)):
            try:
                text = self._written(stated)
            except InfrastructureError as error:
                return stated.updated(status=Status.ERROR, reason=writer.FAILED, detail=storable(str(error)), log="")
            stated = _stated(self.steps, repo, task, ("command", text)) if text else stated
        return decide(stated)

    def _written(self, task: Task) -> str:
        """Kept, since a writer may be slow, cost money and never say the same twice."""
        asked = writer.request(task)
        inputs = self.config.statement_command, asked
        return self.steps.once(
            "written", inputs, _Written, lambda: _Written(text=writer.write(self.config, asked))
        ).text


def decided(steps: StepCache, repo: Repository, task: Task, decision: Decision | None) -> Task:
    """A finished task under another decision. Its statement changes only if the rewrite does."""
    if _rewrite(decision) != _rewrite(task.decision):
        task = _stated(steps, repo, task, _rewrite(decision))
    return decide(task.reopened().updated(decision=decision))


def _rewrite(decision: Decision | None) -> tuple[Writer, str] | None:
    return ("maintainer", decision.statement) if decision and decision.statement else None


def _stated(steps: StepCache, repo: Repository, task: Task, written: tuple[Writer, str] | None) -> Task:
    assert task.candidate
    assert task.whole_validation

    def make() -> _Stated:
        done = state(repo, task.updated(validation=task.whole_validation), written)
        assert done.candidate
        assert done.fairness
        text, sources = done.candidate.statement, done.candidate.statement_sources
        return _Stated(statement=text, statement_sources=sources, fairness=done.fairness)

    # Which syntax can be read depends on our own interpreter.
    versions = STATEMENT_VERSION, sys.version_info[:2]
    change = task.change, task.candidate.without_statement()
    inputs = versions, change, task.whole_validation.fail_to_pass, task.passages, task.tracking, written
    result = steps.once("statement", inputs, _Stated, make)
    candidate = task.candidate.model_copy(update=result.model_dump(exclude={"fairness"}))
    return task.updated(candidate=candidate, fairness=result.fairness)
