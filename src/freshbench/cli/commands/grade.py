"""`freshbench grade`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.held_out_report import held_out_remark, stricter_count
from freshbench.cli.output import emit, say
from freshbench.cli.progress import shown
from freshbench.formats.terminal import columns
from freshbench.pipeline.evaluate.grade import GradedPatches, GradeOptions, ScoredGrade, grade_patches
from freshbench.pipeline.evaluate.task_lists import describe_list
from freshbench.pipeline.release.snapshots import SnapshotSources
from freshbench.release.manifest import installed_grader


def command(
    predictions: Annotated[
        Path | None,
        typer.Argument(help="A JSON or JSON Lines file with instance_id, model_patch and model_name_or_path."),
    ] = None,
    reference: Annotated[bool, typer.Option("--reference", help="Grade each task's reference fix.")] = False,
    empty: Annotated[bool, typer.Option("--empty", help="Grade the empty patch on each task.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Run the tests even if a grade is cached.")] = False,
    runtime: options.Runtime = "auto",
    jobs: options.Jobs = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    slice_name: options.Slice = None,
    release: options.Release = None,
    language: options.Languages = None,
    bundle: options.Bundle = None,
    registry: options.Registry = None,
    repo: options.Clones = None,
) -> None:
    """Takes predictions in SWE-bench's format, and tests each patch in a new sandbox. Every system is scored on the
    same tasks: the named slice or release, or else the latest release, or else the accepted tasks. A task without a
    prediction counts as unresolved.

    Example: freshbench grade predictions.jsonl --slice 1a2b3c4d
    """
    request = GradeOptions(
        workspace=workspace,
        slice=slice_name,
        release=release,
        languages=options.split_at_commas(language),
        snapshots=SnapshotSources(bundle, registry, repo or ()),
        runtime=runtime,
        jobs=jobs,
        predictions=predictions,
        reference=reference,
        empty=empty,
        again=again,
    )
    with shown() as progress:
        graded = grade_patches(request, progress)
    if json:
        emit(graded.grades)
    else:
        say("\n".join(_summary(graded)))
    faults = {row.error_in for row in graded.grades if row.error_in}
    if faults:
        raise typer.Exit(3 if "infrastructure" in faults else 2)


def _summary(graded: GradedPatches) -> Iterator[str]:
    grades, selection = graded
    yield columns((row.instance_id, row.model_name_or_path, _outcome(row), _remarks(row)) for row in grades) + "\n"
    for system in dict.fromkeys(row.model_name_or_path for row in grades):
        own = [row for row in grades if row.model_name_or_path == system]
        counts = Counter(_outcome(row) for row in own if row.scored)
        others = [f"{counts[name]} {name}" for name in ("missing", "tampered", "patch_failed", "error") if counts[name]]
        resolved = ", ".join([f"{counts['resolved']} of {counts.total()} resolved", *others])
        score = resolved + stricter_count(row for row in own if row.scored) if selection else "no score"
        unscored = len(own) - counts.total()
        yield f"{system}: {score}. Predictions that are not scored: {unscored}." if unscored else f"{system}: {score}"
    if selection:
        yield f"Scored on {describe_list(selection)}: tasks {selection.digest[:16]}, grader {installed_grader()[:16]}."
    else:
        yield "The workspace has no release and no accepted task, so nothing is scored."


def _outcome(row: ScoredGrade) -> str:
    return "missing" if row.missing else row.status


def _remarks(row: ScoredGrade) -> str:
    remarks = [row.detail[:300]] if row.scored else ["Not scored.", row.detail[:300]]
    remarks += [f"{remark.capitalize()}." for remark in held_out_remark(row)]
    if row.requirements_met is not None:
        remarks.append(f"Requirements met: {row.requirements_met:.0%}.")
    if row.discarded:
        remarks.append(f"Discarded: {', '.join(row.discarded[:5])}")
    return " ".join(remarks)
