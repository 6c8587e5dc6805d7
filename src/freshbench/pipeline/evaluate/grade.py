"""Grading many predictions at once."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence

from freshbench.grade import VERDICT_VERSION, Grade, Prediction, grade, grader_digest
from freshbench.model.errors import InputError
from freshbench.model.record import digest_of
from freshbench.model.status import VALID
from freshbench.model.task import Task
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.sandboxes import in_sandboxes
from freshbench.release.identity import installed_grader
from freshbench.sandbox import Runtime
from freshbench.store import Workspace

CACHE_VERSION = 2
"""Raise it when stored grades cannot be trusted. Those of version 1 may come from a damaged layer."""


def own_predictions(workspace: Workspace, *, reference: bool, tasks: Sequence[Task] = ()) -> list[Prediction]:
    """The reference fix or the empty patch, for these tasks or else for every valid one."""
    predictions = [
        Prediction(
            instance_id=task.id,
            model_name_or_path="reference" if reference else "empty",
            model_patch=task.candidate.fix_patch if reference and task.candidate else "",
        )
        for task in tasks or workspace.tasks(*VALID)
    ]
    if not predictions:
        raise InputError("The workspace has no valid task to grade.", "`freshbench status` shows why.")
    return predictions


def grade_all(
    workspace: Workspace,
    predictions: Sequence[Prediction],
    runtime: Runtime,
    jobs: int,
    progress: Progress,
    *,
    again: bool = False,
    tasks: Mapping[str, Task] | None = None,
) -> list[Grade]:
    """One result for each system and task. `again` runs the tests even where a result is stored.

    `tasks` stand in for the workspace's own.
    """
    known = set(tasks or (row.id for row in workspace.rows() if row.status in VALID))
    if not any(prediction.instance_id in known for prediction in predictions):
        raise InputError(
            f"None of the predictions is for a task of this workspace; the first is {predictions[0].instance_id!r}.",
            "`freshbench list` shows the ids. Check --workspace too, or give --release or --slice.",
        )

    given = Counter((one.model_name_or_path, one.instance_id) for one in predictions)
    predictions = list({(one.model_name_or_path, one.instance_id): one for one in predictions}.values())

    def one(prediction: Prediction) -> Grade:
        task_id, system = prediction.instance_id, prediction.model_name_or_path
        if task_id not in known:
            result = _refused(
                prediction, "The workspace has no valid task with this id. A released one needs --release."
            )
        elif given[system, task_id] > 1:
            result = _refused(prediction, f"This system has {given[system, task_id]} patches for the task. Keep one.")
        else:
            task = tasks[task_id] if tasks else workspace.task(task_id)
            result = _graded(workspace, task, prediction, runtime, again=again)
        progress.advance()
        return result.model_copy(update={"graded_by": installed_grader()})

    progress.doing("Grading", len(predictions))
    with workspace.sandboxes():
        return in_sandboxes(one, predictions, runtime, jobs)


def _refused(prediction: Prediction, detail: str) -> Grade:
    named = {"instance_id": prediction.instance_id, "model_name_or_path": prediction.model_name_or_path}
    return Grade.model_validate(
        {**named, "status": "error", "detail": detail, "grader": grader_digest(), "error_in": "input"}
    )


def _graded(workspace: Workspace, task: Task, prediction: Prediction, runtime: Runtime, *, again: bool) -> Grade:
    patch = prediction.model_patch
    assert task.candidate
    tested = task.id, task.snapshot, task.validation, task.candidate.without_statement()
    patch_digest = hashlib.sha256(patch.encode(errors="surrogateescape")).hexdigest()
    inputs = digest_of(tested), patch_digest, runtime.name, grader_digest(), VERDICT_VERSION, CACHE_VERSION
    if not again and (stored := workspace.steps.get("grade", inputs, Grade)):
        return stored.model_copy(update={"model_name_or_path": prediction.model_name_or_path, "cached": True})
    result = grade(task, patch, prediction.model_name_or_path, runtime)
    # A fault of ours, or a busy machine, says nothing lasting about the patch.
    if result.status != "error" and not result.timed_out:
        workspace.steps.put("grade", inputs, result)
    return result
