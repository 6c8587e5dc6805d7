"""Grading on a release or a slice, so that every system's score has the same tasks behind it."""

from collections.abc import Sequence

from freshbench.grade import Grade, Prediction, grader_digest
from freshbench.model.errors import InputError
from freshbench.model.words import some
from freshbench.pipeline.finding import Selection
from freshbench.pipeline.grading import grade_all
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.supplying import Places, supply
from freshbench.release.identity import installed_grader
from freshbench.sandbox import Runtime
from freshbench.store import Workspace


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
) -> list[Grade]:
    """A task that a system has no patch for is unresolved. A patch for another task is passed over."""
    edition, chosen = selection.edition, {proven.task.id: proven for proven in selection.tasks}
    inside = [one for one in predictions if one.instance_id in chosen]
    if not inside:
        raise InputError(
            f"None of the predictions is for one of these tasks; the first is {predictions[0].instance_id!r}.",
            "Check --slice and --release.",
        )
    if outside := [one.instance_id[:80] for one in predictions if one.instance_id not in chosen]:
        progress.say(f"Predictions for other tasks, which are not graded: {len(outside)}. They name {some(outside)}.")
    if (published := edition.manifest.grader) and published.digest != installed_grader():
        progress.say(
            f"The release was published with the grader {published.digest[:16]}, and this one is "
            f"{installed_grader()[:16]}. Compare only scores that come from the same."
        )
    attempted = [chosen[name] for name in dict.fromkeys(one.instance_id for one in inside)]
    with workspace.sandboxes():
        supplied = supply(workspace, edition, attempted, places, runtime, progress)
    if rebuilt := {one.task.id for one in supplied if one.differing}:
        progress.say(f"Tasks whose rebuilt snapshot differs from the published one: {len(rebuilt)}.")
    tasks = {one.task.id: one.task for one in supplied}
    graded = grade_all(workspace, inside, runtime, jobs, progress, again=again, tasks=tasks)
    results = {(one.model_name_or_path, one.instance_id): one for one in graded}
    named = {
        "release": edition.manifest.digest if edition.path else None,
        "slice": selection.digest,
        "graded_by": installed_grader(),
    }
    return [
        (results.get((system, name)) or _absent(system, name)).model_copy(update={**named, "rebuilt": name in rebuilt})
        for system in dict.fromkeys(one.model_name_or_path for one in predictions)
        for name in chosen
    ]


def _absent(system: str, task_id: str) -> Grade:
    detail = "The system has no prediction for it."
    return Grade(
        instance_id=task_id, model_name_or_path=system, status="unresolved", detail=detail, grader=grader_digest()
    )
