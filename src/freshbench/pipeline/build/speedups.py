"""Forms the speed-up candidates of a repository from its changes."""

from collections.abc import Sequence

from freshbench.mine.speedups import claims_speed, speedup_task
from freshbench.model.task import Task
from freshbench.pipeline.build.build_run import BuildRun
from freshbench.pipeline.build.repositories import OpenRepo


def form_speedups(build: BuildRun, repo: OpenRepo, members: Sequence[Task]) -> list[Task]:
    """A named commit needs no claim of speed, and neither does one that an earlier build has taken up."""
    earlier = {row.commits[-1] for row in build.workspace.rows() if row.repo == repo.name and row.kind == "speedup"}
    is_asked_for = "speedup" in build.config.kinds

    def is_wanted(task: Task) -> bool:
        if build.only and set(build.only).isdisjoint(task.change.commits):
            return False
        return task.change.fix_commit in earlier or (is_asked_for and (bool(build.only) or claims_speed(task)))

    return [speedup_task(task, build.id_salt) for task in members if is_wanted(task)]
