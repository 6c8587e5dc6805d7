"""The list of tasks that a score is out of, when the user names none.

A score must not depend on which rows a file happens to hold: leaving out the failures would raise it.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from freshbench.evaluate.entrants import is_digest
from freshbench.evaluate.reading import Known, Row
from freshbench.evaluate.table import Listing, listing_of, within
from freshbench.model.errors import InputError
from freshbench.model.status import Status
from freshbench.model.words import some
from freshbench.pipeline.evaluate.facts import known_in
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.select import Selection, select
from freshbench.release.edition import Release
from freshbench.release.identity import list_digest
from freshbench.release.lineage import Lineage
from freshbench.store import Workspace

_NAME_THEM = "Name the tasks with --slice, --release or --tasks."


def default_list(workspace: Workspace, progress: Progress | None = None) -> Selection | None:
    """The latest release, or else the accepted tasks. None if the workspace has neither."""
    if Lineage(workspace.releases).manifests or workspace.tasks(Status.ACCEPTED):
        return select(workspace, None, None, progress)
    return None


def name_of(selection: Selection) -> str:
    edition = selection.edition
    source = f"the release {edition.manifest.version}" if edition.path else "the workspace's accepted set"
    count, total = len(selection.tasks), len(edition.tasks)
    return source if count == total else f"{count} of the {total} tasks of {source}"


@dataclass(frozen=True)
class TaskLists:
    """Finds the list for each group of results, and fits the rows to it."""

    workspace: Workspace
    release: str | None
    """As the user named it."""
    editions: Sequence[Release]
    """That release, or else those that hold a task of the results, the newest first."""
    own_tasks: Collection[str]
    """The ids of the workspace's records, whatever their status."""
    unsound: Collection[str]
    """The tasks that there is evidence against. They count only if the user names their release."""

    def fit(self, rows: Sequence[Row], notes: list[str]) -> list[Row]:
        """Leave out the rows for tasks outside their list, and add a missing row for each task that has none."""
        groups = defaultdict[Listing, list[Row]](list)
        for row in _scored(rows, notes):
            groups[listing_of(row)].append(row)
        unlisted = groups.pop((), [])
        fitted = [_fitted(group, self._named_by(group), notes) for group in groups.values()]
        # `tabulate` scores results that name no list on the shortest of the other lists that holds all their tasks.
        if not unlisted or (self.release is None and any(_tasks(group) >= _tasks(unlisted) for group in fitted)):
            fitted.append(unlisted)
        else:
            fitted.append(_fitted(unlisted, self._default_for(unlisted), notes))
        rows = [row for group in fitted for row in group]
        return self._without_unsound(rows, notes) if self.release is None else rows

    def _without_unsound(self, rows: list[Row], notes: list[str]) -> list[Row]:
        """The evidence may have come after the run."""
        if not (unsound := sorted(_tasks(rows).intersection(self.unsound))):
            return rows
        cause = f"There is evidence against the tasks {some(unsound)}; `freshbench show` gives it."
        if not (sound := [row for row in rows if row.task.lower() not in self.unsound]):
            raise InputError(f"No task is left to score. {cause}", "To score them anyway, give --release or --tasks.")
        notes.append(f"{cause} They are left out of every score.")
        return sound

    def _sound_part(self, edition: Release) -> Selection:
        return Selection(edition, [proven for proven in edition.tasks if proven.id not in self.unsound])

    def _named_by(self, rows: Sequence[Row]) -> Selection | None:
        """The slice or release that the rows name. None if they are complete, or if it is a list of someone else's."""
        setup, whole = rows[0].setup, [Selection(edition, edition.tasks) for edition in self.editions]
        if "slice" not in setup:
            names = set(listing_of(rows[0]))
            return next((found for found in whole if names & set(dict(found.edition.manifest.named).values())), None)
        digest = setup["slice"].lower()
        contents = {row.task.lower(): row.known.content or "" for row in rows}.values()
        if not is_digest(digest) or list_digest(contents) == digest:
            return None
        for found in (*whole, *map(self._sound_part, self.editions)):
            if found.digest == digest:
                return found
        if (self.workspace.slices / f"{digest[:16]}.json").is_file():
            return select(self.workspace, digest, self.release)
        if all(contents):
            raise InputError(
                f"The rows of {some(dict.fromkeys(row.system for row in rows))} are not the whole slice that they "
                f"name, {digest[:16]}, and that slice is not here. A score from some of its rows would be wrong.",
                f"Give the complete results. {_NAME_THEM}",
            )
        return None

    def _default_for(self, rows: Sequence[Row]) -> Selection | None:
        """The newest release that holds any of the tasks. None if the workspace knows none of them."""
        tasks = _tasks(rows)
        if self.release is not None and self.editions:
            return Selection(self.editions[0], self.editions[0].tasks)
        for found in map(self._sound_part, self.editions):
            if found.tasks and not tasks.isdisjoint(found.edition.by_id):
                return found
        if tasks.isdisjoint(self.own_tasks):
            return None
        selection = default_list(self.workspace)
        if selection is None:
            raise InputError("The workspace has no release and no accepted task to score the results on.", _NAME_THEM)
        return selection


def _tasks(rows: Sequence[Row]) -> set[str]:
    return {row.task.lower() for row in rows}


def _scored(rows: Sequence[Row], notes: list[str]) -> list[Row]:
    scored = [row for row in rows if row.is_scored]
    if not scored:
        raise InputError("None of these grades is for a released or accepted task, so there is no score.", _NAME_THEM)
    if len(scored) < len(rows):
        notes.append(f"Grades of tasks outside the scored list, which are left out: {len(rows) - len(scored)}.")
    return scored


def _fitted(rows: list[Row], selection: Selection | None, notes: list[str]) -> list[Row]:
    if selection is None:
        return rows
    known = known_in(selection)
    kept = [replace(row, out_of=0) for row in within(rows, known)]
    if not kept:
        raise InputError(f"None of these results is for a task of {name_of(selection)}.", _NAME_THEM)
    tasks, systems = {row.task for row in kept}, {row.system for row in kept}
    # One row is enough to put a task on the list of the whole group, and to keep a system in the report.
    missing = [_missing(rows[0], task, facts) for task, facts in known.items() if task not in tasks]
    lost = {row.system: row for row in rows if row.system not in systems}
    missing += [_missing(row, *next(iter(known.items()))) for row in lost.values()]
    if missing or len(kept) < len(rows):
        notes.append(
            f"The results of {some(dict.fromkeys(row.system for row in rows))} are scored on {name_of(selection)}. "
            f"Rows for other tasks, which are left out: {len(rows) - len(kept)}. "
            "To score another list, give --slice, --release or --tasks."
        )
    return kept + missing


def _missing(like: Row, task: str, known: Known) -> Row:
    return Row(like.place, like.system, task, None, setup=like.setup, known=known, cutoff=like.cutoff, is_missing=True)
