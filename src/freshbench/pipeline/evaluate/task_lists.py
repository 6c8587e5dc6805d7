"""Decides which list of tasks a run or a score covers: a named slice or release, or else a default.

A score must not depend on which rows a file happens to hold, because leaving out the failures would raise it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from freshbench.evaluate.result_table import group_by, is_digest, rows_within, task_list_key
from freshbench.model.difficulty import added_lines
from freshbench.model.errors import InputError, some
from freshbench.model.results import ResultRow, TaskInfo, TaskMetadata
from freshbench.model.status import Status
from freshbench.model.task import ValidTask
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.select import Selection, select
from freshbench.pipeline.release.snapshots import SnapshotSources
from freshbench.release.manifest import Release, list_digest
from freshbench.release.series import ReleaseSeries
from freshbench.store import Workspace

_NAME_THE_TASKS = "Name the tasks with --slice, --release or --tasks."


@dataclass(frozen=True, kw_only=True)
class TaskOptions:
    """The options that `run` and `grade` share: which tasks to use, and where to get and run their snapshots."""

    workspace: Path
    slice: str | None = None
    release: str | None = None
    languages: Sequence[str] = ()
    snapshots: SnapshotSources = field(default_factory=SnapshotSources)
    runtime: str = "auto"
    jobs: int | None = None

    @property
    def names_tasks(self) -> bool:
        return bool(self.languages) or any(
            name is not None for name in (self.slice, self.release, self.snapshots.bundle)
        )

    def select(self, progress: Progress) -> Selection:
        """If only a bundle is given, it is also the release."""
        release = self.release
        if release is None and self.slice is None and self.snapshots.bundle:
            release = str(self.snapshots.bundle)
        return select(Workspace(self.workspace), self.slice, release, progress, self.languages)


def default_list(workspace: Workspace, progress: Progress | None = None) -> Selection | None:
    """The latest release, or else the accepted tasks. None if the workspace has neither."""
    if ReleaseSeries(workspace.releases).manifests or workspace.tasks(Status.ACCEPTED):
        return select(workspace, None, None, progress)
    return None


def describe_list(selection: Selection) -> str:
    release = selection.release
    source = f"the release {release.manifest.version}" if release.path else "the workspace's accepted set"
    count, total = len(selection.tasks), len(release.tasks)
    return source if count == total else f"{count} of the {total} tasks of {source}"


def metadata_of(release: Release, task: ValidTask) -> TaskMetadata:
    """The difficulty is the published one, because scores broken down by bands that they had moved would be biased."""
    return TaskMetadata(
        repo=task.repo,
        first_public_at=release.dated(task).change.first_public_at,
        sets=release.sets[task.id] if release.path else (),
        language=task.language,
        kind=task.kind,
        category=task.profile.category if task.profile else None,
        difficulty=release.manifest.difficulty.band_of(task),
        content=release.contents[task.id],
        statement_bytes=len(task.candidate.statement.encode(errors="replace")),
    )


def task_info_by_id(release: Release, tasks: Sequence[ValidTask]) -> dict[str, TaskInfo]:
    return {
        task.id: TaskInfo(
            **dict(metadata_of(release, task)), statement=task.candidate.statement, added_lines=added_lines(task)
        )
        for task in tasks
    }


@dataclass(frozen=True)
class TaskListResolver:
    """Finds the list of tasks for each group of result rows, when the user has named no list."""

    workspace: Workspace
    named_release: str | None
    releases: Sequence[Release]
    """The named release, or else the releases that hold a task of the results, the newest first."""
    workspace_tasks: Collection[str]
    """The ids of the workspace's tasks, whatever their status."""
    withdrawn: Collection[str]
    """The tasks that are now known to be leaked or broken. They count only if the user names their release."""

    def fit(self, rows: Sequence[ResultRow], warnings: list[str]) -> list[ResultRow]:
        """Leave out the rows for tasks outside their list, and add a placeholder for each task that has no row."""
        groups = group_by(_scored_rows(rows, warnings), task_list_key)
        unlisted = groups.pop((), [])
        fitted = [_fit_to(self._list_named_by(group), group, warnings) for group in groups.values()]
        # `tabulate` scores results that name no list on the shortest of the other lists that holds all their tasks.
        is_covered = self.named_release is None and any(_task_ids(group) >= _task_ids(unlisted) for group in fitted)
        if unlisted and not is_covered:
            unlisted = _fit_to(self._default_for(unlisted), unlisted, warnings)
        rows = [row for group in (*fitted, unlisted) for row in group]
        return self._without_withdrawn(rows, warnings) if self.named_release is None else rows

    def _without_withdrawn(self, rows: list[ResultRow], warnings: list[str]) -> list[ResultRow]:
        """The evidence against a task may have been found after the run."""
        withdrawn = sorted(_task_ids(rows).intersection(self.withdrawn))
        if not withdrawn:
            return rows
        cause = f"There is evidence against the tasks {some(withdrawn)}; `freshbench show` gives it."
        kept = [row for row in rows if row.task.lower() not in self.withdrawn]
        if not kept:
            raise InputError(f"No task is left to score. {cause}", "To score them anyway, give --release or --tasks.")
        warnings.append(f"{cause} They are left out of every score.")
        return kept

    def _remaining_tasks(self, release: Release) -> Selection:
        return Selection(release, [task for task in release.tasks if task.id not in self.withdrawn])

    def _list_named_by(self, rows: Sequence[ResultRow]) -> Selection | None:
        """The slice or release that the rows name. None if the rows are complete, or the list is not one of ours."""
        whole = [Selection(release, release.tasks) for release in self.releases]
        if "slice" not in rows[0].setup:
            names = set(task_list_key(rows[0]))
            return next((found for found in whole if names & set(dict(found.release.manifest.named).values())), None)
        digest = rows[0].setup["slice"].lower()
        contents = {row.task.lower(): row.known.content or "" for row in rows}.values()
        if not is_digest(digest) or list_digest(contents) == digest:
            return None
        for found in (*whole, *map(self._remaining_tasks, self.releases)):
            if found.digest == digest:
                return found
        if (self.workspace.slices / f"{digest[:16]}.json").is_file():
            return select(self.workspace, digest, self.named_release)
        if all(contents):
            raise InputError(
                f"The rows of {_system_names(rows)} are not the whole slice that they name, {digest[:16]}, "
                "and that slice is not here. A score from only some of its rows would be wrong.",
                f"Give the complete results. {_NAME_THE_TASKS}",
            )
        return None

    def _default_for(self, rows: Sequence[ResultRow]) -> Selection | None:
        """The newest release that holds any of the tasks. None if the workspace knows none of them."""
        tasks = _task_ids(rows)
        if self.named_release is not None and self.releases:
            return Selection(self.releases[0], self.releases[0].tasks)
        for found in map(self._remaining_tasks, self.releases):
            if found.tasks and not tasks.isdisjoint(found.release.by_id):
                return found
        if tasks.isdisjoint(self.workspace_tasks):
            return None
        selection = default_list(self.workspace)
        if selection is None:
            cause = "The workspace has no release and no accepted task to score the results on."
            raise InputError(cause, _NAME_THE_TASKS)
        return selection


def _task_ids(rows: Sequence[ResultRow]) -> set[str]:
    return {row.task.lower() for row in rows}


def _system_names(rows: Sequence[ResultRow]) -> str:
    return some(dict.fromkeys(row.system for row in rows))


def _scored_rows(rows: Sequence[ResultRow], warnings: list[str]) -> list[ResultRow]:
    scored = [row for row in rows if row.is_scored]
    if not scored:
        cause = "None of these grades is for a released or accepted task, so there is no score."
        raise InputError(cause, _NAME_THE_TASKS)
    if len(scored) < len(rows):
        warnings.append(f"Grades of tasks outside the scored list, which are left out: {len(rows) - len(scored)}.")
    return scored


def _fit_to(selection: Selection | None, rows: list[ResultRow], warnings: list[str]) -> list[ResultRow]:
    if selection is None:
        return rows
    listed = task_info_by_id(selection.release, selection.tasks)
    kept = [replace(row, out_of=0) for row in rows_within(rows, listed)]
    if not kept:
        raise InputError(f"None of these results is for a task of {describe_list(selection)}.", _NAME_THE_TASKS)
    tasks = {row.task for row in kept}
    systems = {row.system for row in kept}
    # One row is enough to put a task on the list of the whole group, and to keep a system in the report.
    missing = [_placeholder(rows[0], task, info) for task, info in listed.items() if task not in tasks]
    lost = {row.system: row for row in rows if row.system not in systems}
    missing += [_placeholder(row, *next(iter(listed.items()))) for row in lost.values()]
    if missing or len(kept) < len(rows):
        warnings.append(
            f"The results of {_system_names(rows)} are scored on {describe_list(selection)}. "
            f"Rows for other tasks, which are left out: {len(rows) - len(kept)}. "
            "To score another list, give --slice, --release or --tasks."
        )
    return kept + missing


def _placeholder(like: ResultRow, task: str, info: TaskInfo) -> ResultRow:
    return ResultRow(
        like.place, like.system, task, None, setup=like.setup, known=info, cutoff=like.cutoff, is_missing=True
    )
