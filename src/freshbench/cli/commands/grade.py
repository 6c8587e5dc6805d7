"""`freshbench grade`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from freshbench.cli import options

if TYPE_CHECKING:
    from freshbench.pipeline.evaluate.score import ScoredGrade
    from freshbench.pipeline.release.select import Selection


def command(
    predictions: Annotated[
        Path | None,
        typer.Argument(help="JSON or JSON Lines of instance_id, model_patch, model_name_or_path."),
    ] = None,
    reference: Annotated[bool, typer.Option("--reference", help="Grade each task's own fix.")] = False,
    empty: Annotated[bool, typer.Option("--empty", help="Grade the empty patch on each task.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Run the tests even where a result is stored.")] = False,
    runtime: options.Runtime = None,
    jobs: options.Jobs = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    slice_name: options.Slice = None,
    release: options.Release = None,
    bundle: options.Bundle = None,
    registry: options.Registry = None,
    repo: options.Clones = None,
) -> None:
    """Example: freshbench grade predictions.jsonl --slice 1a2b3c4d"""
    from freshbench.cli.output import emit, say
    from freshbench.cli.progress import shown
    from freshbench.grade import read_predictions
    from freshbench.model.errors import InputError
    from freshbench.pipeline.evaluate.grade import own_predictions
    from freshbench.pipeline.evaluate.score import gradable_tasks, grade_selection, grade_workspace
    from freshbench.pipeline.evaluate.task_lists import default_list
    from freshbench.pipeline.release.fetch_snapshots import Places
    from freshbench.pipeline.release.select import select
    from freshbench.pipeline.sandboxes import default_jobs, runtime_of
    from freshbench.store import Workspace

    if bool(predictions) + reference + empty != 1:
        raise InputError("Say what to grade.", "Give one of: a file of predictions, --reference, --empty.")
    if release is None and slice_name is None and bundle:
        release = str(bundle)
    with shown() as progress:
        is_named = release is not None or slice_name is not None
        named = select(Workspace(workspace), slice_name, release, progress) if is_named else None
        store = Workspace.create(workspace) if named else Workspace.open(workspace)
        selection = named or default_list(store, progress)
        if predictions:
            patches = read_predictions(predictions)
        else:
            tasks = list(named.tasks) if named else [*gradable_tasks(store, selection).values()]
            patches = own_predictions(store, reference=reference, tasks=tasks)
        sandbox = runtime_of(store, options.runtime_name(runtime))
        progress.say(f"Runtime: {sandbox.name}")
        jobs, again = jobs or default_jobs(), again or not predictions
        places = Places(bundle, registry, repo or ())
        if named:
            grades = grade_selection(store, named, patches, places, sandbox, jobs, progress, again=again)
        else:
            grades = grade_workspace(store, selection, patches, places, sandbox, jobs, progress, again=again)
    if json:
        emit(grades)
    else:
        say("\n".join(_summary(grades, selection)))
    if faults := {row.error_in for row in grades if row.error_in}:
        raise typer.Exit(3 if "infrastructure" in faults else 2)


def _summary(grades: Sequence["ScoredGrade"], selection: "Selection | None") -> Iterator[str]:
    from freshbench.cli.output import columns
    from freshbench.pipeline.evaluate.task_lists import name_of
    from freshbench.release.identity import installed_grader

    yield columns((row.instance_id, row.model_name_or_path, _outcome(row), _remarks(row)) for row in grades) + "\n"
    for system in dict.fromkeys(row.model_name_or_path for row in grades):
        own = [row for row in grades if row.model_name_or_path == system]
        counts = Counter(_outcome(row) for row in own if row.scored)
        others = [f"{counts[name]} {name}" for name in ("missing", "tampered", "patch_failed", "error") if counts[name]]
        score = ", ".join([f"{counts['resolved']} of {counts.total()} resolved", *others]) if selection else "no score"
        unscored = len(own) - counts.total()
        yield f"{system}: {score}. Predictions that are not scored: {unscored}." if unscored else f"{system}: {score}"
    if selection:
        yield f"Scored on {name_of(selection)}: tasks {selection.digest[:16]}, grader {installed_grader()[:16]}."
    else:
        yield "The workspace has no release and no accepted task, so nothing is scored."


def _outcome(row: "ScoredGrade") -> str:
    return "missing" if row.missing else row.status


def _remarks(row: "ScoredGrade") -> str:
    remarks = [row.detail[:300]] if row.scored else ["Not scored.", row.detail[:300]]
    if row.discarded:
        remarks.append(f"Discarded: {', '.join(row.discarded[:5])}")
    return " ".join(remarks)
