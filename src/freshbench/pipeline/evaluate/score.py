"""Grading against a whole list of tasks, so that every system's score has the same tasks behind it."""

from collections.abc import Collection, Sequence

from freshbench.grade import Grade, Prediction, grader_digest
from freshbench.model.errors import InputError
from freshbench.model.results import Facts
from freshbench.model.status import VALID
from freshbench.model.task import Task
from freshbench.model.words import some
from freshbench.pipeline.evaluate.facts import facts_of
from freshbench.pipeline.evaluate.grade import grade_all
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.fetch_snapshots import Places, supply
from freshbench.pipeline.release.select import Selection
from freshbench.release.edition import Release
from freshbench.release.identity import installed_grader
from freshbench.sandbox import Runtime
from freshbench.store import Workspace


class ScoredGrade(Facts, Grade):
    """A grade, with its place in the system's score and what a report needs to know about the task."""

    missing: bool = False
    """The system has no prediction for the task, which therefore counts as unresolved."""
    scored: bool = True
    """False for a task outside the list, such as a held task or one that is newer than the release."""


def gradable_tasks(workspace: Workspace, selection: Selection | None) -> dict[str, Task]:
    """The workspace's valid tasks and those of the release. The release's version of a task takes precedence."""
    released = list(selection.edition.tasks) if selection else []
    return {task.id: task for task in (*workspace.tasks(*VALID), *released)}


def grade_workspace(
    workspace: Workspace,
    selection: Selection | None,
    predictions: Sequence[Prediction],
    places: Places,
    runtime: Runtime,
    jobs: int,
    progress: Progress,
    *,
    again: bool,
) -> list[ScoredGrade]:
    """Grade every prediction, and score those for `selection`. The missing tasks follow the predictions."""
    tasks = gradable_tasks(workspace, selection)
    rebuilt: set[str] = set()
    if selection and selection.edition.path:
        supplied, rebuilt = _with_snapshots(workspace, selection.edition, predictions, places, runtime, progress)
        tasks |= supplied
    grades = grade_all(workspace, predictions, runtime, jobs, progress, again=again, tasks=tasks)
    if selection is None:
        return [ScoredGrade(**dict(grade), scored=False) for grade in grades]
    _compare_graders(selection, progress)
    return _scored(selection, grades, _systems(predictions), rebuilt)


def grade_selection(
    workspace: Workspace,
    selection: Selection,
    predictions: Sequence[Prediction],
    places: Places,
    runtime: Runtime,
    jobs: int,
    progress: Progress,
    *,
    again: bool,
) -> list[ScoredGrade]:
    """Grade only the predictions for `selection`, and get their snapshots first. The order is that of the list."""
    chosen = {proven.id: proven for proven in selection.tasks}
    inside = [prediction for prediction in predictions if prediction.instance_id in chosen]
    if not inside:
        raise InputError(
            f"None of the predictions is for one of these tasks; the first is {predictions[0].instance_id!r}.",
            "Check --slice and --release.",
        )
    outside = [prediction.instance_id[:80] for prediction in predictions if prediction.instance_id not in chosen]
    if outside:
        progress.say(f"Predictions for other tasks, which are not graded: {len(outside)}. They name {some(outside)}.")
    _compare_graders(selection, progress)
    tasks, rebuilt = _with_snapshots(workspace, selection.edition, inside, places, runtime, progress)
    grades = grade_all(workspace, inside, runtime, jobs, progress, again=again, tasks=tasks)
    systems = _systems(predictions)
    rows = {(row.model_name_or_path, row.instance_id): row for row in _scored(selection, grades, systems, rebuilt)}
    return [rows[system, name] for system in systems for name in chosen]


def _with_snapshots(
    workspace: Workspace,
    edition: Release,
    predictions: Sequence[Prediction],
    places: Places,
    runtime: Runtime,
    progress: Progress,
) -> tuple[dict[str, Task], set[str]]:
    """The released tasks that have a prediction, and the ids of those whose snapshot had to be rebuilt and differs."""
    names = dict.fromkeys(prediction.instance_id for prediction in predictions)
    attempted = [edition.by_id[name] for name in names if name in edition.by_id]
    with workspace.sandboxes():
        supplied = supply(workspace, edition, attempted, places, runtime, progress)
    rebuilt = {item.task.id for item in supplied if item.differing}
    if rebuilt:
        progress.say(f"Tasks whose rebuilt snapshot differs from the published one: {len(rebuilt)}.")
    return {item.task.id: item.task for item in supplied}, rebuilt


def _systems(predictions: Sequence[Prediction]) -> list[str]:
    return list(dict.fromkeys(prediction.model_name_or_path for prediction in predictions))


def _compare_graders(selection: Selection, progress: Progress) -> None:
    published = selection.edition.manifest.grader
    if published and published.digest != installed_grader():
        progress.say(
            f"The release was published with the grader {published.digest[:16]}, and this one is "
            f"{installed_grader()[:16]}. Compare only scores that come from the same grader."
        )


def _scored(
    selection: Selection, grades: Sequence[Grade], systems: Sequence[str], rebuilt: Collection[str]
) -> list[ScoredGrade]:
    """The grades, followed by a row for each task of the list that a system has no prediction for."""
    edition = selection.edition
    facts = {proven.id: dict(facts_of(edition, proven)) for proven in selection.tasks}
    digests = {
        "release": edition.manifest.digest if edition.path else None,
        "slice": selection.digest,
        "graded_by": installed_grader(),
    }

    def row(grade: Grade, *, missing: bool) -> ScoredGrade:
        name = grade.instance_id
        flags = {"missing": missing, "scored": name in facts, "rebuilt": name in rebuilt}
        return ScoredGrade(**{**dict(grade), **facts.get(name, {}), **digests, **flags})

    graded = {(grade.model_name_or_path, grade.instance_id) for grade in grades}
    absent = [_absent(system, name) for system in systems for name in facts if (system, name) not in graded]
    return [*(row(grade, missing=False) for grade in grades), *(row(grade, missing=True) for grade in absent)]


def _absent(system: str, task_id: str) -> Grade:
    detail = "The system has no prediction for it."
    return Grade(
        instance_id=task_id, model_name_or_path=system, status="unresolved", detail=detail, grader=grader_digest()
    )
