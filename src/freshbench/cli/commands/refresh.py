"""`freshbench refresh`."""

from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.commands import publish
from freshbench.cli.output import emit, say
from freshbench.cli.progress import shown
from freshbench.model.funnel import funnel_text
from freshbench.pipeline.release.refresh import refresh
from freshbench.pipeline.settings import settings_for_release, with_flags


def command(
    context: typer.Context,
    version: Annotated[
        str | None, typer.Argument(help="The name of the release. The default is the quarter, as in 2026-Q2.")
    ] = None,
    cutoff: options.Cutoff = None,
    until: options.Until = None,
    anchor_size: publish.AnchorSize = None,
    frontier_months: publish.FrontierMonths = None,
    frontier_cap: publish.FrontierCap = None,
    holdout_share: publish.HoldoutShare = None,
    registry: publish.PushTo = None,
    runtime: options.RuntimeOverride = None,
    jobs: options.Jobs = None,
    config: options.ConfigFile = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    results: options.Results = None,
    saturation_systems: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Retire a task that N or more systems have tried and all solve. 0 turns this off."
        ),
    ] = None,
    scheduler: options.Scheduler = None,
    via: options.Via = None,
) -> None:
    """Each task that is carried over from the last release is validated and audited again, and is retired if it is now
    broken, leaked or saturated. Nothing is published if a change ends in an error. Running it again resumes.

    Example: freshbench refresh --until 2026-Q2
    """
    settings = with_flags(settings_for_release(config, workspace), context.params)
    release = with_flags(settings.release, context.params)
    with shown() as progress:
        done = refresh(
            settings, workspace, version, settings=release, jobs=jobs, progress=progress, results=results or ()
        )
    if json:
        emit(done)
        return
    say(f"\n{funnel_text(done.funnel)}\n")
    say(f"New changes mined: {done.mined}. Built: {done.built}. Published tasks checked again: {done.rechecked}.")
    say(publish.publish_summary(done.release))
    if done.previous:
        say(f"Next: freshbench diff {done.previous} {done.release.version}")
