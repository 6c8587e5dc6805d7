"""Groups the changes that failed for their environment, or with an error, by repository and cause."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from freshbench.model.config import Limits, Recipe
from freshbench.model.record import Value
from freshbench.model.status import VALID, Reason, Status
from freshbench.model.task import UNFINISHED, SealedTask, Task
from freshbench.store.recipe_text import setting_lines
from freshbench.store.task_records import Row
from freshbench.store.workspace import Workspace

MAX_LINE = 300
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_PARTICULARS = re.compile(r"""(?<!\w)(['"]).*?\1|\S*/\S*|\b[0-9a-f]{7,}\b|\d+(?:\.\d+)*""")
_ERROR_LINE = re.compile(
    r"^E  |(?:Error|Exception)\b|\b(?i:error|fatal)\b:|No solution found|^\S+\.go:\d+:\d+: |^error\["
)


class FailureGroup(Value):
    repo: str
    reason: str
    """`environment` or `error`."""
    cause: str
    count: int
    example: str
    """The id of the newest such change."""
    line: str
    """The line of the example's log that says most."""
    recipe: tuple[str, ...]
    """Lines for [repos.recipe] that would help. Each includes what the repository's recipe has for that key."""
    settings: tuple[str, ...]
    """The keys of freshbench.toml that the failure names."""
    advice: str
    tasks: tuple[str, ...]


class Unimportable(Value):
    """The test files of one repository that still fail to import, so that their tests are not required."""

    tasks: int = 0
    """How many tasks have such files."""
    most_files: int = 0
    example: str | None = None
    """The task that has the most."""

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Unimportable":
        affected = [row for row in rows if row.unimportable and row.status in VALID]
        if not affected:
            return cls()
        worst = max(affected, key=lambda row: (row.unimportable, row.first_public_at))
        return cls(tasks=len(affected), most_files=worst.unimportable, example=worst.id)


class _Diagnosis(NamedTuple):
    task: Task
    key: str
    cause: str
    line: str
    remedy: Recipe | None = None
    advice: str = ""
    settings: tuple[str, ...] = ()


def is_failure(status: str, reason: str | None) -> bool:
    return reason == Reason.ENVIRONMENT or (status == Status.ERROR and reason != UNFINISHED)


def stored_failures(workspace: Workspace, rows: Iterable[Row]) -> list[FailureGroup]:
    """Only the records of failures are read whole."""
    recipes = {build.repo: build.config.recipe for build in workspace.builds() if build.config}
    return group_failures(workspace.tasks_of(row for row in rows if is_failure(row.status, row.reason)), recipes)


def group_failures(tasks: Iterable[Task], recipes: Mapping[str, Recipe]) -> list[FailureGroup]:
    """Each task counts once, under its first cause. `recipes` are those of the repositories, by name."""
    groups = defaultdict[tuple[str, str, str], list[_Diagnosis]](list)
    for task in sorted(tasks, key=lambda task: (task.change.landed_at, task.id), reverse=True):
        diagnosis = _missing_part(task) or _from_detail(task)
        groups[task.repo, "error" if task.failed else Reason.ENVIRONMENT.value, diagnosis.key].append(diagnosis)
    found = [_group(reason, members, recipes.get(repo, Recipe())) for (repo, reason, _), members in groups.items()]
    return sorted(found, key=lambda group: (group.repo, -group.count, group.cause))


def _group(reason: str, members: Sequence[_Diagnosis], recipe: Recipe) -> FailureGroup:
    newest = members[0]
    is_worded_alike = all(member.cause == newest.cause for member in members)
    return FailureGroup(
        repo=newest.task.repo,
        reason=reason,
        cause=(newest.cause if is_worded_alike else newest.key)[:MAX_LINE],
        count=len(members),
        example=newest.task.id,
        line=newest.line.strip()[:MAX_LINE],
        recipe=tuple(_recipe_lines(recipe, newest)),
        settings=newest.settings,
        advice=newest.advice[:MAX_LINE],
        tasks=tuple(member.task.id for member in members),
    )


def _recipe_lines(recipe: Recipe, diagnosis: _Diagnosis) -> list[str]:
    """A remedy that the failed task already had does not help."""
    task, remedy = diagnosis.task, diagnosis.remedy
    additions = task.snapshot.recipe_additions if isinstance(task, SealedTask) else ()
    tried = recipe.with_additions(additions)
    if remedy is None or tried.plus(remedy) == tried:
        return []
    changed = {key for key, value in recipe.plus(remedy) if value != getattr(recipe, key)}
    return setting_lines(recipe.plus(remedy).model_dump(include=changed))


def _missing_part(task: Task) -> _Diagnosis | None:
    """The log of an error is freshbench's own traceback. What is missing there is missing on the host."""
    if task.failed:
        return None
    from freshbench.ecosystems.failures import failures_in

    for failure in failures_in(f"{task.detail}\n{task.log}", task.language):
        return _Diagnosis(task, failure.cause, failure.cause, failure.line, failure.remedy)
    return None


def _from_detail(task: Task) -> _Diagnosis:
    sentence, *rest = _SENTENCE_END.split(task.detail.strip() or str(task.reason))
    cause = sentence[:MAX_LINE].rstrip(".")
    # After a colon come the particulars, such as the names of tests.
    key = _PARTICULARS.sub("...", cause.partition(": ")[0])
    return _Diagnosis(task, key, cause, _telling_line(task.log), None, " ".join(rest), _named_settings(task.detail))


def _telling_line(log: str) -> str:
    """The last line that reports an error, or else the last line."""
    lines = [line for line in log.splitlines() if line.strip()]
    return next((line for line in reversed(lines) if _ERROR_LINE.search(line)), lines[-1] if lines else "")


def _named_settings(detail: str) -> tuple[str, ...]:
    limits = [f"limits.{word}" for word in re.findall(r"limits\.(\w+)", detail) if word in Limits.model_fields]
    keys = [f"repos.recipe.{word}" for word in re.findall(r"`(\w+)`", detail) if word in Recipe.model_fields]
    return tuple(dict.fromkeys([*limits, *keys]))
