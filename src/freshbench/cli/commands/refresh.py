"""`freshbench refresh`."""

from typing import TYPE_CHECKING, Annotated

import typer

from freshbench.cli import options

if TYPE_CHECKING:
    pass
from freshbench.cli.commands.publish import (
    AnchorSize,
    Cap,
    Holdout,
    Months,
    Push,
    _with_flags,
    published,
)


def command(
    version: Annotated[str | None, typer.Argument(help="Default: the quarter, as in 2026-Q2.")] = None,
    cutoff: options.Cutoff = None,
    until: options.Until = None,
    anchor_size: AnchorSize = None,
    frontier_months: Months = None,
    frontier_cap: Cap = None,
    holdout: Holdout = None,
    push: Push = None,
    runtime: options.Runtime = None,
    jobs: options.Jobs = None,
    config: options.ConfigFile = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    results: options.Results = None,
    saturation_systems: Annotated[
        int | None, typer.Option(metavar="N", help="Retire a task that N or more systems all solve. 0: never.")
    ] = None,
    scheduler: options.Scheduler = None,
    via: options.Via = None,
) -> None:
    """Example: freshbench refresh --until 2026-Q2"""
    from freshbench.cli.output import emit, funnel_text, say
    from freshbench.cli.progress import shown
    from freshbench.cli.settings import settings_for_release
    from freshbench.pipeline.release import refresh as refreshing

    flags = {"cutoff": cutoff, "until": until, "runtime": runtime and options.runtime_name(runtime)}
    flags |= {"scheduler": scheduler, "via": via}
    settings = settings_for_release(config, workspace)
    release = _with_flags(settings, anchor_size, frontier_months, frontier_cap, holdout, push, saturation_systems)
    settings = settings.model_copy(update={key: value for key, value in flags.items() if value is not None})
    with shown() as progress:
        done = refreshing.refresh(
            settings, workspace, version, settings=release, jobs=jobs, progress=progress, results=results or ()
        )
    if json:
        emit(done)
        return
    say(f"\n{funnel_text(done.funnel)}\n")
    say(f"New changes mined: {done.mined}. Built: {done.built}. Published tasks checked again: {done.rechecked}.")
    say(published(done.release))
    if done.previous:
        say(f"Next: freshbench diff {done.previous} {done.release.version}")
