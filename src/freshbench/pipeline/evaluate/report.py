"""From files of results to a table, with what the releases know about their tasks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from freshbench.evaluate.reading import Known, Row, read_results, read_tasks
from freshbench.evaluate.table import Table, tabulate
from freshbench.model.dates import period_end
from freshbench.model.errors import InputError
from freshbench.model.results import RESULTS
from freshbench.model.status import Status
from freshbench.model.words import some
from freshbench.pipeline.evaluate.facts import known_in
from freshbench.pipeline.evaluate.task_lists import TaskLists
from freshbench.pipeline.release.select import Selection, find_release, select
from freshbench.pipeline.release.standing import Standing, standing_of
from freshbench.release.cutoffs import known_models, look_up
from freshbench.release.edition import Release
from freshbench.release.lineage import Lineage
from freshbench.store import Workspace
from freshbench.store.task_records import Row as TaskRow


@dataclass(frozen=True)
class Scope:
    """Where the list of tasks, and what is known of them, comes from."""

    slice: str | None = None
    release: str | None = None
    tasks: Path | None = None
    systems: Sequence[str] = ()


def own_runs(workspace: Workspace) -> list[Path]:
    return sorted(workspace.runs.glob(f"*/{RESULTS}"))


def rows_at(workspace: Workspace, paths: Sequence[Path]) -> list[Row]:
    if not (paths := paths or own_runs(workspace)):
        raise InputError(
            f"No results are named, and {workspace.root} has no run.",
            "Name a file of results, or make one with `freshbench run`.",
        )
    return read_results(paths)


def table_of(workspace: Workspace, paths: Sequence[Path], scope: Scope) -> Table:
    if scope.tasks and (scope.slice or scope.release):
        raise InputError("--tasks and a slice or release both name the tasks.", "Give one of them.")
    rows, tasks = rows_at(workspace, paths), read_tasks(scope.tasks) if scope.tasks else None
    chosen = None if scope.slice is None and scope.release is None else select(workspace, scope.slice, scope.release)
    if chosen and (scope.slice or not _keep_their_slices(rows, chosen.edition)):
        tasks = known_in(chosen)
    notes: list[str] = []
    records = workspace.rows()
    editions = [chosen.edition] if chosen else list(_editions(workspace, rows))
    standings = [standing_of(workspace, edition) for edition in editions]
    for standing in standings:
        _complete(rows, standing.edition)
    if not tasks:
        editions, unsound = [standing.edition for standing in standings], _unsound(standings, records)
        lists = TaskLists(workspace, scope.release, editions, {record.id for record in records}, unsound)
        rows = lists.fit(rows, notes)
    table = tabulate(rows, tasks, scope.systems)
    # A record may give an earlier date than the results do, also for a task that is in no release.
    dates = {record.id: datetime.fromisoformat(record.first_public_at) for record in records}
    for task, known in table.known.items():
        table.known[task] = known.plus(Known(first_public_at=dates.get(task.lower())))
    if not paths and (empty := [run.name for run in workspace.runs.glob("*/") if not (run / RESULTS).exists()]):
        notes.append(f"These runs in {workspace.runs} left no results, so they are not shown: {some(sorted(empty))}.")
    table.notes += notes
    return table


def _unsound(standings: Sequence[Standing], records: Sequence[TaskRow]) -> set[str]:
    """The published tasks that are now known to be leaked or broken, and the other ones that are now rejected."""
    published = {task for standing in standings if standing.edition.path for task in standing.edition.by_id}
    rejected = {record.id for record in records if record.status == Status.REJECTED}
    return {task for standing in standings for task in standing.notices} | (rejected - published)


def _keep_their_slices(rows: Sequence[Row], release: Release) -> bool:
    """Results of a slice are scored on that slice, unless the named release holds tasks that `grade` did not score."""
    has_unscored = any(not row.is_scored and row.task.lower() in release.by_id for row in rows)
    return any("slice" in row.setup for row in rows) and not has_unscored


def _editions(workspace: Workspace, rows: Sequence[Row]) -> Iterator[Release]:
    """Those that hold any of the tasks, the newest first."""
    names, manifests = {row.task.lower() for row in rows}, Lineage(workspace.releases).manifests
    for manifest in reversed(manifests):
        if any(entry.id in names for entry in manifest.tasks):
            yield find_release(workspace, manifest.version)
    if not manifests:
        with suppress(InputError):
            yield find_release(workspace, None)


def _complete(rows: Sequence[Row], edition: Release) -> None:
    """The sets are those of the row's own release. A later one may know an earlier date."""
    known, manifest = known_in(Selection(edition, edition.tasks)), edition.manifest
    for row in rows:
        if (facts := known.get(row.task.lower())) and row.known.content in (None, facts.content):
            if (own := row.setup.get("release")) == manifest.digest:
                row.setup.setdefault("release_version", manifest.version)
            is_own = own in (None, manifest.digest, manifest.version)
            row.known = row.known.plus(facts if is_own else Known(None, facts.first_public_at))


def set_cutoffs(table: Table, given: Sequence[str], models: Path | None) -> None:
    """SYSTEM=DATE comes first, then the results, then the table of models, then a DATE for all the others."""
    named: dict[str, datetime] = {}
    for text in given:
        name, _, date = text.rpartition("=")
        if named.setdefault(name := name.strip().casefold(), end := period_end(date)) != end:
            raise InputError(f"--cutoff gives {name or 'all systems'} two dates.", "Keep one of them.")
        if name and not any(name in entrant.names for entrant in table.entrants):
            listed = some((entrant.name for entrant in table.entrants), 20)
            raise InputError(f"--cutoff names the system {name!r}, which has no results.", f"Those that do: {listed}.")
    known = known_models(models)
    for entrant in table.entrants:
        # A system that mixes models may have seen whatever any of them has.
        found = [look_up(model, known) for model in entrant.setup.get("model", entrant.names[-1:])]
        stated = max(period_end(model.cutoff) for model in found if model) if all(found) else None
        entrant.cutoff = _first(named, entrant.names) or entrant.cutoff or stated or named.get("")


def _first(dates: Mapping[str, datetime], names: Sequence[str]) -> datetime | None:
    return next((dates[name] for name in names if name in dates), None)
