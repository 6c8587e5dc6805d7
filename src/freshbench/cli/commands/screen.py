"""The command that screens tasks against corpora."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options


def command(
    tasks: Annotated[
        Path, typer.Argument(metavar="TASKS", help="Rows in SWE-bench's layout, a release, a bundle or a workspace.")
    ],
    more: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    corpus: options.Corpus = None,
    column: options.Column = None,
    repo: Annotated[
        list[str] | None,
        typer.Option("--repo", metavar="REPO", help="A clone with the rows' base commits: its old code is no overlap."),
    ] = None,
    decoys: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Tasks that no corpus holds, to estimate false alarms.")
    ] = None,
    hits: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The Parquet file of hits. Default: in the workspace.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="Workers. Default: one a core.")] = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    scheduler: options.Scheduler = None,
) -> None:
    """Example: freshbench screen tasks.jsonl --corpus shards/ pallets/flask@2025-12-31"""
    from freshbench.cli.output import emit, say
    from freshbench.cli.overlap_report import report
    from freshbench.cli.progress import shown
    from freshbench.model.errors import InputError
    from freshbench.model.screening import FLAGGED
    from freshbench.pipeline import screen as screening
    from freshbench.pipeline.kept_evidence import keep_scan
    from freshbench.pipeline.materials import open_clones, read_tasks
    from freshbench.screen.corpus.hit_table import is_hit_table
    from freshbench.screen.corpus.sources import KINDS
    from freshbench.store import Workspace
    from freshbench.store.places import require_outside_releases

    if not corpus:
        raise InputError("No corpus is given, so no task can be called clean.", f"Give --corpus with {KINDS}.")
    if hits and (hits.suffix.lower() != ".parquet" or (hits.exists() and not is_hit_table(hits))):
        raise InputError(f"The hits cannot be written to {hits}.", "Give --hits a new file that ends in .parquet.")
    if hits:
        require_outside_releases(hits)
    with shown() as progress:
        store = Workspace.create(workspace)
        progress.doing("Reading the tasks")
        owner = screening.workspace_of(tasks) or store
        materials = screening.with_own_bases(owner, read_tasks(tasks, open_clones(store, repo or [])))
        progress.doing("Listing the corpora")
        results = screening.scan(
            store,
            materials,
            screening.open_corpora(store, [*corpus, *(more or [])]),
            columns=column or [],
            decoys=read_tasks(decoys) if decoys else None,
            hits=hits,
            jobs=jobs,
            progress=progress,
            scheduler=scheduler,
        )
    if kept := keep_scan(owner, materials, results):
        say(f"Tasks of {owner.root} against which this evidence is now kept: {kept}.", sys.stderr)
    if any(material.base is None and results[material.id].verdict in FLAGGED for material in materials):
        say("Without --repo CLONE, code that a task's base already had can count as an overlap.", sys.stderr)
    if json:
        emit([{"instance_id": name, **result.model_dump()} for name, result in results.items()])
    else:
        say(f"{report(results)}\nHits for DuckDB: {hits or store.hits}")
    if any(result.verdict in FLAGGED for result in results.values()):
        raise typer.Exit(1)
    screening.require_whole_corpora(results)
