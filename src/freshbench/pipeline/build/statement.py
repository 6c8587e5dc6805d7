"""Gives a valid task its problem statement: by the rules, from a command or a model, or as a maintainer wrote it."""

import sys
from collections.abc import Callable

from freshbench.git.repository import Repository
from freshbench.model.config import Config
from freshbench.model.decide_status import decide
from freshbench.model.errors import InfrastructureError, storable
from freshbench.model.record import Value
from freshbench.model.review_decision import Decision
from freshbench.model.statement import Fairness, Writer
from freshbench.model.status import STATEMENT_COMMAND_FAILED, STATEMENT_MODEL_FAILED, Status
from freshbench.model.task import ValidTask
from freshbench.pipeline.build import statement_command
from freshbench.pipeline.build.statement_model.prompt import messages_for
from freshbench.pipeline.build.statement_model.writer import ModelWriter
from freshbench.statement.environment_section import environment_section
from freshbench.statement.speedup_statement import write_speedup_statement
from freshbench.statement.writer import STATEMENT_VERSION, write_statement
from freshbench.store import Decisions, StepCache


class _CheckedStatement(Value):
    statement: str
    statement_sources: tuple[str, ...]
    fairness: Fairness


class _WrittenText(Value):
    text: str


def add_statement(
    cache: StepCache, config: Config, decisions: Decisions, repo: Repository, task: ValidTask, model: ModelWriter | None
) -> ValidTask:
    decision = decisions.governing(task.change)
    task = task.reopened().updated(decision=decision)
    stated = _with_statement(cache, repo, task, _rewrite(decision))
    is_rejected = decision is not None and decision.verdict == "reject"
    # Only the rules can make sure that each requirement of a series is stated. A speed-up's workload says all.
    if is_rejected or _rewrite(decision) or task.kind != "change":
        return decide(stated)
    try:
        if model:
            written = _with_statement(cache, repo, task, ("model", _ask_model(cache, model, stated)))
            return decide(_naming_model(written, model.service.model))
        text = _run_command(cache, config, config.statement_command, stated) if config.statement_command else ""
    except InfrastructureError as error:
        reason = STATEMENT_MODEL_FAILED if model else STATEMENT_COMMAND_FAILED
        return stated.updated(status=Status.ERROR, reason=reason, detail=storable(str(error)))
    return decide(_with_statement(cache, repo, task, ("command", text)) if text else stated)


def with_decision(cache: StepCache, repo: Repository, task: ValidTask, decision: Decision | None) -> ValidTask:
    """A finished task under another decision. Its statement changes only if the maintainer's rewrite does."""
    if _rewrite(decision) != _rewrite(task.decision):
        task = _with_statement(cache, repo, task, _rewrite(decision))
    return decide(task.reopened().updated(decision=decision))


def _rewrite(decision: Decision | None) -> tuple[Writer, str] | None:
    return ("maintainer", decision.statement) if decision and decision.statement else None


def _run_command(cache: StepCache, config: Config, command: str, task: ValidTask) -> str:
    request = statement_command.request(task)
    return _written_once(cache, (command, request), lambda: statement_command.run(command, config, request))


def _ask_model(cache: StepCache, model: ModelWriter, task: ValidTask) -> str:
    messages = messages_for(statement_command.request(task))
    return _written_once(cache, (str(model.service.url), model.service.model, messages), lambda: model.write(messages))


def _written_once(cache: StepCache, inputs: object, write: Callable[[], str]) -> str:
    """The text is cached, because its writer may be slow, cost money and never give the same text twice."""
    return cache.once("written", inputs, _WrittenText, lambda: _WrittenText(text=write())).text


def _naming_model(task: ValidTask, name: str) -> ValidTask:
    sources = tuple(f"model {name}" if source == "model" else source for source in task.candidate.statement_sources)
    return task.updated(candidate=task.candidate.model_copy(update={"statement_sources": sources}))


def _with_statement(cache: StepCache, repo: Repository, task: ValidTask, given: tuple[Writer, str] | None) -> ValidTask:
    speedup = task.validation.speedup

    def make() -> _CheckedStatement:
        if speedup:
            stated = write_speedup_statement(repo, task, speedup, given)
        else:
            stated = write_statement(repo, task.updated(validation=task.whole_validation), given)
        return _CheckedStatement.model_validate({**dict(stated.candidate), "fairness": stated.fairness})

    # Which syntax can be read depends on our own interpreter.
    versions = STATEMENT_VERSION, sys.version_info[:2]
    change = task.change, task.candidate.without_statement()
    texts = task.symptoms, task.passages, task.tracking, environment_section(task.snapshot), given
    tests = task.whole_validation.fail_to_pass, task.whole_validation.requirements, speedup
    inputs = versions, change, task.members, tests, texts
    checked = cache.once("statement", inputs, _CheckedStatement, make)
    candidate = task.candidate.model_copy(update=checked.model_dump(exclude={"fairness"}))
    return task.updated(candidate=candidate, fairness=checked.fairness)
