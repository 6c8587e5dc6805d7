"""How the stages of the build appear in Prefect: their task runs, states, logs and artifacts.

The server may be shared, so these name tasks only by id and repository. A commit or a subject would lead to the fix.
Prefect takes seconds to import and to start, so looking for finished work (`cache_only`) goes without it.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, cast

from freshbench.model.audit import Audit
from freshbench.model.errors import InputError
from freshbench.model.funnel import Funnel
from freshbench.model.status import MEANINGS, Reason, Status
from freshbench.model.task import CandidateTask, Task
from freshbench.pipeline.progress import outcome_of
from freshbench.release.card import escape_markdown, markdown_table
from freshbench.release.publisher import PublishResult
from freshbench.store.cache import CACHE_ONLY

P = ParamSpec("P")
R = TypeVar("R")

MOST_ROWS = 500
_IS_RECORDED = ContextVar("is_recorded", default=False)


def flow(name: str, run_name: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a function a Prefect flow. `run_name` is formatted with its arguments."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            if CACHE_ONLY.get():
                return function(*args, **kwargs)
            import prefect

            token = _IS_RECORDED.set(True)
            try:
                options = prefect.flow(name=name, flow_run_name=run_name, validate_parameters=False)
                return options(function)(*args, **kwargs)
            finally:
                _IS_RECORDED.reset(token)

        return call

    return decorate


def stage(name: str, subject: str = "", retries: int = 1) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a function a Prefect task. `subject` is formatted with its arguments, and completes the name of each run."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            if not _is_recorded():
                return function(*args, **kwargs)
            from prefect import State

            result = _prefect_task(function, name, subject, retries)(*args, **kwargs)
            return cast(R, result.result() if isinstance(result, State) else result)

        return call

    return decorate


def _is_recorded() -> bool:
    return _IS_RECORDED.get() and not CACHE_ONLY.get()


@cache
def _prefect_task(function: Callable[..., object], name: str, subject: str, retries: int) -> Any:
    from prefect import task
    from prefect.cache_policies import NO_CACHE
    from prefect.states import Completed

    @task(
        name=name,
        task_run_name=f"{name} {subject}".strip(),
        retries=retries,
        retry_condition_fn=lambda task, run, state: not isinstance(state.data, InputError),
        # The workspace has the only cache.
        cache_policy=NO_CACHE,
        persist_result=False,
    )
    @wraps(function)
    def run(*args: object, **kwargs: object) -> object:
        result = function(*args, **kwargs)
        reason = _rejection_reason(result)
        return Completed(name="Rejected", message=f"{reason}: {MEANINGS[reason]}", data=result) if reason else result

    return run


def _rejection_reason(result: object) -> str | None:
    if isinstance(result, Task) and result.status == Status.REJECTED:
        return result.reason
    if isinstance(result, Audit) and result.findings:
        return Reason.LEAK
    return None


def create_outcome_artifacts(tasks: Sequence[Task]) -> None:
    funnel = Funnel.of_tasks(tasks)
    counts = [("Changes seen", str(funnel.seen), "")]
    counts += [(f"Rejected: {reason}", str(count), MEANINGS[reason]) for reason, count in funnel.rejected.items()]
    counts += [(f"Held: {reason}", str(count), MEANINGS[reason]) for reason, count in funnel.held.items()]
    counts += [("Errors", str(funnel.errors), ""), ("Accepted", str(funnel.accepted), "")]
    _create_artifact(section("Funnel", ("Outcome", "Changes", "Meaning"), counts), key="freshbench-funnel")

    candidates = [task for task in tasks if isinstance(task, CandidateTask)]
    rows = [(task.id, task.repo, task.status, task.reason or "") for task in candidates]
    page = section("Candidates", ("Task", "Repository", "Status", "Reason"), rows)
    _create_artifact(page, key="freshbench-candidates")
    if _is_recorded():
        for task in candidates[:MOST_ROWS]:
            _run_log().info("%s of %s: %s", task.id, task.repo, outcome_of(task))


@cache
def _run_log() -> logging.Logger:
    """Writes only to the run's Logs tab. Prefect's own loggers are silenced, because they print to the terminal too."""
    from prefect.logging.handlers import APILogHandler

    logger = logging.Logger("freshbench")
    logger.addHandler(APILogHandler())
    return logger


def create_release_artifact(release: PublishResult) -> None:
    _create_artifact(release_section(release), key="freshbench-release")


def _create_artifact(markdown: str, key: str) -> None:
    if _is_recorded():
        from prefect.artifacts import create_markdown_artifact

        create_markdown_artifact(markdown, key=key)


def release_section(release: PublishResult) -> str:
    counts = {
        "Tasks": release.tasks,
        "Anchor": release.anchor,
        "Frontier": release.frontier,
        "Holdout": release.holdout,
        "Waiting for a holdout to be revealed": len(release.waiting),
    }
    summary = section(f"Release {release.version}", list(counts), [map(str, counts.values())])
    return f"{summary}\n\nDigest `{release.digest}`"


def section(title: str, header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """A Markdown heading and table, in which text from repositories stays text."""
    cells = [list(map(escape_markdown, row)) for row in rows]
    parts = [f"## {escape_markdown(title)}", markdown_table(header, cells[:MOST_ROWS]) if cells else "None."]
    if len(cells) > MOST_ROWS:
        parts.append(f"And {len(cells) - MOST_ROWS} more.")
    return "\n\n".join(parts)
