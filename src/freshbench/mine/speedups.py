"""Picks the changes that may make code faster. Their words only choose which are measured."""

import re

from freshbench.mine.changes import task_id
from freshbench.model.errors import Rejection
from freshbench.model.languages import PYTHON
from freshbench.model.status import Reason
from freshbench.model.task import CandidateTask, Task

_CLAIM = re.compile(
    r"\b(?:perf|performance|speed\w*|sped|fast\w*|slow\w*|quadratic|(?:micro-?)?optimi[sz]\w+|efficient\w*|"
    r"cach(?:e|ed|es|ing)|pre-?comp(?:ile|ute)\w*|hot (?:path|loop)s?|linear time)\b|\bO\(n",
    re.IGNORECASE,
)


def claims_speed(task: Task) -> bool:
    if not isinstance(task, CandidateTask):
        return bool(_CLAIM.search(task.change.subject))
    titles = [task.change.subject, *(passage.text.partition("\n")[0] for passage in task.passages)]
    return bool(task.profile and task.profile.category == "performance") or any(map(_CLAIM.search, titles))


def speedup_task(member: Task, salt: str) -> Task:
    """`member` was mined `as_members`, so it needs no tests. The speed-up has its dates and screenings."""
    change = member.change.model_copy(update={"is_speedup": True, "combines": (member.change.fix_commit,)})
    task = member.updated(id=task_id(salt, change.key), change=change)
    if task.unfinished and task.language != PYTHON:
        return task.rejected(Rejection(Reason.NO_WORKLOAD, "Held-out inputs can be made only for Python."))
    return task
