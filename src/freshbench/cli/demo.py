"""The demo: build the example, publish it, and grade its references and the empty patch."""

import shlex
import sys
from pathlib import Path

import typer

from freshbench.cli.commands.build import run_build
from freshbench.cli.output import columns, emit, say
from freshbench.cli.progress import shown
from freshbench.model.errors import InputError
from freshbench.pipeline.demo import write_example
from freshbench.pipeline.evaluate.grade import grade_all, own_predictions
from freshbench.pipeline.release.publish import publish
from freshbench.pipeline.sandboxes import default_jobs, runtime_of
from freshbench.store import Workspace, load_config


def run_demo(folder: Path, runtime: str, jobs: int | None, json: bool) -> None:
    workspace = Workspace.create(folder)
    with workspace.writing():
        config = load_config(write_example(workspace.root / "example")).model_copy(update={"runtime": runtime})
    if any(build.repo != config.repos[0].name for build in workspace.builds()):
        raise InputError(f"{folder} holds another benchmark.", "Give the demo a --workspace of its own.")
    stream = sys.stderr if json else None
    result = run_build(config, folder, [], jobs, None, quiet=json)
    fates = [(row.commits[-1][:8], row.reason or row.status, row.subject) for row in workspace.rows()]
    say(columns(fates, "  ") + "\n", stream)
    if result["errors"] or not result["accepted"]:
        raise typer.Exit(3)

    # A second run on another runtime gives other evidence, and a release never changes.
    earlier = len(list(workspace.releases.glob("demo.*")))
    try:
        release = publish(f"demo.{max(earlier, 1)}", folder)
    except InputError:
        release = publish(f"demo.{earlier + 1}", folder)

    resolved = {}
    with shown() as progress:
        for name in ("reference", "empty"):
            predictions = own_predictions(workspace, reference=name == "reference")
            grades = grade_all(workspace, predictions, runtime_of(workspace, runtime), jobs or default_jobs(), progress)
            resolved[name] = sum(grade.status == "resolved" for grade in grades)
    where = f"--workspace {shlex.quote(str(folder))}"
    say(
        f"Of {len(grades)} tasks, the reference resolves {resolved['reference']} and the empty patch "
        f"{resolved['empty']}.\nThe release is at {release.path}\n\n"
        f"Next: freshbench show {fates[-1][0]} {where}\n      freshbench shell {grades[0].instance_id} {where}",
        stream,
    )
    if json:
        emit({**result, "release": release, "resolved": resolved})
    if resolved != {"reference": len(grades), "empty": 0}:
        raise typer.Exit(1)
