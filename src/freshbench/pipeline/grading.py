"""Grading many predictions at once."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from freshbench.grade import Grade, Prediction, grade, grader_digest
from freshbench.model.errors import InputError
from freshbench.model.status import VALID
from freshbench.pipeline.progress import Progress
from freshbench.sandbox import Runtime
from freshbench.store import Workspace


def own_predictions(workspace: Workspace, *, reference: bool) -> list[Prediction]:
    """The reference fix or the empty patch, for every valid task."""
    predictions = [
        Prediction(
            instance_id=task.id,
            model_name_or_path="reference" if reference else "empty",
            model_patch=task.candidate.fix_patch if reference and task.candidate else "",
        )
        for task in workspace.tasks(*VALID)
    ]
    if not predictions:
        raise InputError("The workspace has no valid task to grade.", "`freshbench status` shows why.")
    return predictions


def grade_all(
    workspace: Workspace, predictions: Sequence[Prediction], runtime: Runtime, jobs: int, progress: Progress
) -> list[Grade]:
    known = {row.id for row in workspace.rows() if row.status in VALID}
    if not any(prediction.instance_id in known for prediction in predictions):
        raise InputError(
            f"None of the predictions is for a task of this workspace; the first is {predictions[0].instance_id!r}.",
            "`freshbench list` shows the ids. Check --workspace too.",
        )

    def one(prediction: Prediction) -> Grade:
        task_id, system = prediction.instance_id, prediction.model_name_or_path
        if task_id in known:
            result = grade(workspace.task(task_id), prediction.model_patch, system, runtime)
        else:
            detail = "The workspace has no valid task with this id."
            result = Grade(
                instance_id=task_id,
                model_name_or_path=system,
                status="error",
                detail=detail,
                grader=grader_digest(),
            )
        progress.advance()
        return result

    progress.doing("Grading", len(predictions))
    with workspace.sandboxes(), ThreadPoolExecutor(jobs) as pool:
        try:
            return list(pool.map(one, predictions))
        except BaseException:
            runtime.stop()
            raise
