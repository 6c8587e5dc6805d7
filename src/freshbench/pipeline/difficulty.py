"""The current difficulty of a workspace's or a release's tasks, from results, earlier releases and approvals.

The statistics are slow to import, so they are loaded only if there are results.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from freshbench.model.difficulty import NO_RESULTS, UNSOLVED_FLAG, DifficultyEstimates
from freshbench.model.errors import InputError
from freshbench.model.status import VALID
from freshbench.model.task import ValidTask
from freshbench.pipeline.progress import Progress
from freshbench.store import Workspace

if TYPE_CHECKING:
    from freshbench.pipeline.evaluate.pilot_results import PilotResults
    from freshbench.release.manifest import Release


class DifficultyEstimator:
    def __init__(self, workspace: Workspace, progress: Progress | None = None, results: Sequence[Path] = ()) -> None:
        """`results` default to the workspace's runs."""
        self._workspace = workspace
        self._progress = progress or Progress()
        self._pilots: PilotResults | None = None
        if results or any(workspace.runs.glob("*/")):
            from freshbench.pipeline.evaluate import pilot_results

            self._pilots = pilot_results.PilotResults(workspace, results, self._progress)

    def of_workspace(self) -> DifficultyEstimates:
        return self.of_tasks(_valid_tasks(self._workspace, self._pilots.task_ids)) if self._pilots else NO_RESULTS

    def for_review(self) -> DifficultyEstimates:
        """Adds the flags of the latest release, which may rest on other results, or on an anchor's older tests."""
        own = self.of_workspace()
        if not self._workspace.releases.exists():
            return own
        from freshbench.release.series import ReleaseSeries

        series = ReleaseSeries(self._workspace.releases)
        try:
            may_have_flags = series.manifests and (self._pilots or series.manifests[-1].difficulty.awaiting_review)
            latest = series.latest if may_have_flags else None
        except InputError as error:
            self._progress.say(f"The unsolved tasks of the latest release are not shown. {error.cause}")
            return own
        if latest is None:
            return own
        released = self.of_release(latest)
        unchanged = {
            task.id
            for task in _valid_tasks(self._workspace, released.awaiting_review)
            if task.candidate.statement == latest.by_id[task.id].candidate.statement
        }
        return own.plus(released.only(unchanged))

    def of_release(self, release: "Release") -> DifficultyEstimates:
        return self.of_tasks([release.dated(task) for task in release.tasks], release)

    def of_tasks(self, tasks: Sequence[ValidTask], published: "Release | None" = None) -> DifficultyEstimates:
        """The estimates of `published` count too, for the tasks that have not changed since."""
        estimates = self._pilots.difficulty_of(tasks) if self._pilots else NO_RESULTS
        if published:
            estimates = estimates.plus(published.difficulty_of(tasks))
        return with_approvals(self._workspace, estimates, {task.id: task.candidate.statement for task in tasks})


def with_approvals(
    workspace: Workspace, estimates: DifficultyEstimates, statements: Mapping[str, str | None]
) -> DifficultyEstimates:
    """`statements` are those that the systems were given, by task id. An approval of another one does not count."""
    flagged = estimates.awaiting_review
    if not flagged:
        return estimates
    approved = {
        task.id
        for task in _valid_tasks(workspace, flagged)
        if task.candidate.statement == statements[task.id] and task.is_lifted(UNSOLVED_FLAG)
    }
    return estimates.approving(approved)


def _valid_tasks(workspace: Workspace, ids: Collection[str]) -> list[ValidTask]:
    rows = [row for row in workspace.rows() if row.status in VALID and row.id in ids]
    return [task for task in workspace.tasks_of(rows) if isinstance(task, ValidTask)]
