"""Results feed back into releases and slices."""

from collections.abc import Sequence
from pathlib import Path

from freshbench.evaluate.calibration import fit_for, rule_of, saturated, systems_with_verdicts
from freshbench.evaluate.reading import Row
from freshbench.evaluate.table import tabulate
from freshbench.model.errors import InputError
from freshbench.model.lineage import Notice
from freshbench.pipeline.evaluate.facts import known_in
from freshbench.pipeline.evaluate.report import own_runs, rows_at
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.select import Selection
from freshbench.release.edition import Release
from freshbench.release.lineage import Lineage
from freshbench.release.slices import Filters
from freshbench.store import Workspace


def saturation_notices(workspace: Workspace, paths: Sequence[Path], systems: int, progress: Progress) -> list[Notice]:
    """For the tasks of the latest release. Without `paths`, the workspace's own runs decide."""
    latest = Lineage(workspace.releases).latest
    if not (latest and systems and (paths or own_runs(workspace))):
        return []
    rows = rows_at(workspace, paths)
    if not (paths or _concern(rows, latest)) or _were_used(rows, latest):
        return []
    table = tabulate(rows, known_in(Selection(latest, latest.tasks)))
    found = saturated(table, systems)
    if len(found) == len(latest.tasks):
        progress.say("Every system solves every task, so none is retired as saturated. Check how they were run.")
        return []
    tried = systems_with_verdicts(table)
    progress.say(f"Saturated tasks: {len(found)}. Systems with results: {tried}; it takes {systems}.")
    return [
        Notice(id=one.instance_id, reason="saturated", detail=f"All {one.systems} systems solved it in every trial.")
        for one in found
    ]


def _concern(rows: Sequence[Row], edition: Release) -> bool:
    contents = edition.contents
    return any(row.task in contents and row.known.content == contents[row.task] for row in rows)


def _were_used(rows: Sequence[Row], edition: Release) -> bool:
    """They are all for tasks that have left, as when a refresh is repeated."""
    gone = {one.id for one in edition.manifest.retired} - edition.by_id.keys()
    return all(row.task.lower() in gone for row in rows)


def fit_tasks(workspace: Workspace, edition: Release, filters: Filters, paths: Sequence[Path]) -> set[str]:
    assert filters.purpose
    table = tabulate(rows_at(workspace, paths), known_in(Selection(edition, edition.tasks)), filters.systems)
    if not (found := fit_for(table, filters.purpose, filters.threshold)):
        raise InputError(
            f"The slice is empty: no task has {rule_of(filters.purpose, filters.threshold)} in these results.",
            "`freshbench report` shows each task's pass rate. Trials with an open network or an exposure do not count.",
        )
    return found
