"""`freshbench verify`."""

from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.output import emit, say
from freshbench.cli.progress import shown
from freshbench.formats.terminal import columns
from freshbench.pipeline.release.snapshots import SnapshotSources
from freshbench.pipeline.release.verify import DeepCheck, VerifyResult, verify

_MAX_ROWS = 30


def command(
    release: options.ReleaseName,
    deep: Annotated[bool, typer.Option("--deep", help="Also repeat each task's validation and audit.")] = False,
    digest: Annotated[
        str | None, typer.Option(metavar="HEX", help="Require the release's digest to start with these digits.")
    ] = None,
    holdout: Annotated[
        str | None, typer.Option(metavar="DIR", help="Also check this revealed holdout against the release.")
    ] = None,
    runs: Annotated[
        int,
        typer.Option(min=1, max=100, metavar="N", help="With --deep, run the tests N times with and without the fix."),
    ] = 3,
    bundle: options.Bundle = None,
    registry: options.Registry = None,
    repo: options.Clones = None,
    runtime: options.Runtime = "auto",
    jobs: options.Jobs = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Without --deep, this needs no workspace, sandbox or network. The exit status is 0 if the release is intact, 1 if
    there is a finding, and 3 if a test run was inconclusive.

    Example: freshbench verify bench-2026.1.tar --deep
    """
    depth = DeepCheck(runtime, runs, jobs)
    with shown() as progress:
        result = verify(
            release,
            workspace,
            digest=digest,
            revealed=holdout,
            sources=SnapshotSources(bundle, registry, repo or ()),
            depth=depth if deep else None,
            progress=progress,
        )
    if json:
        emit(result)
    else:
        _print_result(result, deep)
    if not result.ok:
        raise typer.Exit(1 if result.findings else 3)


def _print_result(result: VerifyResult, deep: bool) -> None:
    rows = [(finding.kind, finding.location, finding.evidence[:300]) for finding in result.findings]
    rows += [("not checked", gap.location, gap.reason[:300]) for gap in result.not_checked]
    if rows:
        say(columns(rows[:_MAX_ROWS]))
    if len(rows) > _MAX_ROWS:
        say(f"And {len(rows) - _MAX_ROWS} more, which --json lists.")
    if result.ok:
        say(f"{result.version} is intact (tasks: {result.tasks}, digest: {result.digest}).")
    else:
        say("The release FAILS verification." if result.findings else "The verification was inconclusive.")
    if deep and result.version:
        rebuilt = f" Rebuilt from the lock files: {result.rebuilt}." if result.rebuilt else ""
        say(f"Validated again: {result.revalidated} of {result.tasks}.{rebuilt}")
    if result.revealed:
        say(f"The {result.revealed} revealed tasks are exactly those that the release committed to.")
