"""`freshbench build`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from freshbench.cli import options
from freshbench.cli.commands.publish import partly_read, published

if TYPE_CHECKING:
    from freshbench.model.config import Config

_REPO_HELP = "A URL, owner/name on GitHub, a clone or a bare repository. It is never written to."


def command(
    repos: Annotated[list[str] | None, typer.Argument(metavar="[REPO]...", help=_REPO_HELP)] = None,
    cutoff: options.Cutoff = None,
    until: options.Until = None,
    commit: Annotated[
        list[str] | None,
        typer.Option(metavar="SHA", help="Only the change that holds this commit. Repeatable."),
    ] = None,
    issues: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Issues as JSON, JSON Lines or CSV. Repeatable.")
    ] = None,
    github_url: Annotated[str | None, typer.Option(metavar="URL", help="The address of GitHub Enterprise.")] = None,
    margin_days: options.MarginDays = None,
    gate_on: options.GateOn = None,
    runtime: options.Runtime = None,
    jobs: options.Jobs = None,
    publish: Annotated[str | None, typer.Option(metavar="VERSION", help="Publish the accepted tasks.")] = None,
    config: options.ConfigFile = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    corpus: options.Corpus = None,
    column: options.Column = None,
    scheduler: options.Scheduler = None,
    via: options.Via = None,
    retry: Annotated[
        bool,
        typer.Option(
            "--retry", help="Try stored rejections again. For a flaky or cheatable one, name the change with --commit."
        ),
    ] = False,
) -> None:
    """Example: freshbench build pallets/click --cutoff 2025-12-31 --publish 2026.1"""
    from freshbench.cli.output import emit, say
    from freshbench.cli.settings import settings_of

    flags = {
        "cutoff": cutoff,
        "until": until,
        "scheduler": scheduler,
        "via": via,
        "runtime": runtime and options.runtime_name(runtime),
        "github_url": github_url,
        "margin_days": margin_days,
        "corpora": tuple(corpus) if corpus else None,
        "corpus_columns": tuple(column) if column else None,
        "gate_on": gate_on and options.one_of(gate_on, "--gate-on", "anything", "solution"),
    }
    settings = settings_of(config, repos or [], flags, issues or [])
    result = run_build(settings, workspace, commit or [], jobs, publish, quiet=json, retry=retry)
    if json:
        emit(result)
    else:
        say("Next: `freshbench list`, or `freshbench show COMMIT` for any commit's fate.")
        if result["held"]:
            say("`freshbench review` goes through the held tasks.")
    if result["errors"] or (publish is not None and result["partial"]):
        raise typer.Exit(3)


def run_build(
    settings: "Config",
    workspace: Path,
    commits: list[str],
    jobs: int | None,
    version: str | None,
    *,
    quiet: bool,
    retry: bool = False,
) -> dict[str, object]:
    import freshbench
    from freshbench.cli.output import funnel_text, say
    from freshbench.cli.progress import shown
    from freshbench.release import check_version

    if version is not None:
        check_version(version)
    with shown() as progress:
        funnel = freshbench.build(settings, workspace, commits=commits, jobs=jobs, progress=progress, retry=retry)
    say(f"\n{funnel_text(funnel)}\n", sys.stderr if quiet else None)
    release = None
    partial = partly_read(workspace)
    if funnel.errors or partial:
        # A release cannot be changed, so one that lacks tasks or dates by accident is not made unasked.
        advice = "`freshbench list --all` shows the errors. Run the build again to retry them."
        if partial:
            advice = f"The issues of {', '.join(partial)} were read only in part; `freshbench status` says why."
        if version is not None:
            advice += " Nothing was published."
        if version is not None and not partial:
            advice += f" `freshbench publish {version}` would go ahead without those changes."
        say(advice, sys.stderr)
    elif version is not None:
        with shown() as progress:
            release = freshbench.publish(version, workspace, progress=progress)
        say(published(release), sys.stderr if quiet else None)
    return {**funnel.model_dump(), "partial": partial, "release": release}
