"""Leaves out the candidates that the maintainer does not want validated, by kind, by size, by category and by a cap."""

from collections import Counter
from collections.abc import Sequence

from freshbench.model.config import Config
from freshbench.model.errors import Rejection
from freshbench.model.status import Reason
from freshbench.model.task import CandidateTask, Task
from freshbench.pipeline.build.records import open_candidates, replaced
from freshbench.store import Workspace


def apply_filters(workspace: Workspace, config: Config, changes: Sequence[Task]) -> list[Task]:
    """A candidate that an earlier build has validated or rejected is never left out, so its result is not lost.

    Those count first towards the cap. The oldest others fill it, so a new commit displaces none of them. Each kind has
    a cap of its own.
    """
    has_other_kinds = any(task.kind not in config.kinds for task in changes)
    if not (has_other_kinds or config.only_sizes or config.only_categories or config.max_candidates):
        return list(changes)
    built = {_key(task) for task in workspace.tasks() if isinstance(task, CandidateTask) and task.inputs}
    taken = Counter[tuple[str, str]]()
    left_out = []
    for task in sorted(open_candidates(changes), key=lambda t: (_key(t) not in built, t.change.landed_at, _key(t))):
        cause = _mismatch(config, task)
        if not cause and taken[task.repo, task.kind] == config.max_candidates:
            cause = f"Its repository has filled the cap of {config.max_candidates} in `max_candidates`."
        if not cause:
            taken[task.repo, task.kind] += 1
        elif _key(task) not in built:
            rejection = Rejection(Reason.FILTERED, f"{cause} A build without that filter takes it up.")
            # The build that takes it up must compare it with the releases that exist by then.
            left_out.append(task.updated(release_screening=None).rejected(rejection))
    return replaced(changes, left_out)


def _key(task: Task) -> tuple[str, str]:
    return task.repo, task.change.key


def _mismatch(config: Config, task: CandidateTask) -> str | None:
    if task.kind not in config.kinds:
        return f"Its kind is {task.kind}, and `kinds` has {', '.join(config.kinds)}."
    if task.profile is None:
        return None
    size, category = task.profile.size.label, task.profile.category
    if config.only_sizes and size not in config.only_sizes:
        return f"Its size is {size}, and `only_sizes` has {', '.join(config.only_sizes)}."
    if config.only_categories and category not in config.only_categories:
        return f"Its category is {category}, and `only_categories` has {', '.join(config.only_categories)}."
    return None
