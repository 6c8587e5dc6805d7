"""How the stages of the build appear in Prefect: their task runs, their states and their artifacts.

The server may be shared, so these name tasks only by id and repository. A commit or a subject would lead to the fix.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

import prefect
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.states import Completed

from freshbench.model.audit import Audit
from freshbench.model.errors import InputError
from freshbench.model.funnel import Funnel
from freshbench.model.status import MEANINGS, Reason, Status
from freshbench.model.task import CandidateTask, Task
from freshbench.release import PublishResult
from freshbench.release.card import escape_markdown, markdown_table
from freshbench.store.cache import CACHE_ONLY

P = ParamSpec("P")
R = TypeVar("R")

MOST_ROWS = 500


def stage(name: str, subject: str = "", retries: int = 1) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a function a Prefect task. `subject` is formatted with its arguments, and completes the name of each run.

    Prefect's own cache is off, because the workspace has the only one.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @prefect.task(
            name=name,
            task_run_name=f"{name} {subject}".strip(),
            retries=retries,
            retry_condition_fn=_may_be_transient,
            cache_policy=NO_CACHE,
            persist_result=False,
        )
        @wraps(function)
        def task(*args: P.args, **kwargs: P.kwargs) -> Any:
            result = function(*args, **kwargs)
            reason = _rejection_reason(result)
            if reason is None:
                return result
            return Completed(name="Rejected", message=f"{reason}: {MEANINGS[reason]}", data=result)

        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            # Looking for finished work is not a run of the stage, and outside a flow there is no server to tell.
            if CACHE_ONLY.get() or FlowRunContext.get() is None:
                return function(*args, **kwargs)
            result = task(*args, **kwargs)
            return cast(R, result.result() if isinstance(result, State) else result)

        return call

    return decorate


def _may_be_transient(task: object, task_run: object, state: State[Any]) -> bool:
    return not isinstance(state.data, InputError)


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
    create_markdown_artifact(section("Funnel", ("Outcome", "Changes", "Meaning"), counts), key="freshbench-funnel")

    candidates = [task for task in tasks if isinstance(task, CandidateTask)]
    rows = [(task.id, task.repo, task.status, task.reason or "") for task in candidates]
    page = section("Candidates", ("Task", "Repository", "Status", "Reason"), rows)
    create_markdown_artifact(page, key="freshbench-candidates")


def create_release_artifact(release: PublishResult) -> None:
    create_markdown_artifact(release_section(release), key="freshbench-release")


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
