"""`freshbench build`. The pipeline takes seconds to import, so that waits until progress is on the screen."""

import sys
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from freshbench.cli import options
from freshbench.cli.output import emit, say

if TYPE_CHECKING:
    from freshbench.pipeline.build.build_run import BuildResult


def command(
    context: typer.Context,
    sources: options.Sources = None,
    cutoff: options.Cutoff = None,
    until: options.Until = None,
    commit: Annotated[list[str] | None, options.many("SHA", "Build only the change that holds this commit.")] = None,
    issues: options.Issues = None,
    github_url: options.GithubUrl = None,
    margin_days: options.MarginDays = None,
    gate_on: options.GateOn = None,
    kinds: options.Kinds = None,
    only_sizes: options.OnlySizes = None,
    only_categories: options.OnlyCategories = None,
    max_candidates: options.MaxCandidates = None,
    runtime: options.RuntimeOverride = None,
    jobs: options.Jobs = None,
    publish: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Then publish the accepted tasks as this release.")
    ] = None,
    config: options.ConfigFile = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    corpora: options.Corpus = None,
    corpus_columns: options.Column = None,
    scheduler: options.Scheduler = None,
    via: options.Via = None,
    retry: Annotated[
        bool,
        typer.Option("--retry", help="Try rejected changes again. Name a flaky or cheatable change with --commit."),
    ] = False,
) -> None:
    """The build mines each repository, screens each fix against older code, seals a snapshot, validates the tests,
    writes the problem statement and audits the snapshot for leaks. Finished work is cached, so running the command
    again resumes it. Without REPO, the repositories come from freshbench.toml.

    Example: freshbench build pallets/click --cutoff 2025-12-31 --publish 2026.1
    """
    say("Starting the build", sys.stderr)
    from freshbench.cli.progress import shown

    with shown() as progress:
        from freshbench.pipeline.build.start import build_and_publish
        from freshbench.pipeline.settings import build_settings

        settings = build_settings(config, sources or [], context.params, issues or [])
        result = build_and_publish(
            settings, workspace, publish, commits=commit or [], jobs=jobs, progress=progress, retry=retry
        )
    print_result(result, publish, sys.stderr if json else sys.stdout)
    if json:
        emit(result.as_json())
    else:
        say("Next: `freshbench list`, or `freshbench show COMMIT` to see why a commit was accepted or rejected.")
        if result.funnel.held:
            say("`freshbench review` goes through the held tasks.")
        if "environment" in result.funnel.rejected:
            say("`freshbench status` groups the failed environments by cause, with the recipe lines that may help.")
    if result.funnel.errors or (publish is not None and result.obstacle):
        raise typer.Exit(3)


def print_result(result: "BuildResult", version: str | None, stream: TextIO) -> None:
    from freshbench.cli.commands.publish import publish_summary
    from freshbench.model.funnel import funnel_text

    say(f"\n{funnel_text(result.funnel)}\n", stream)
    if result.release:
        say(publish_summary(result.release), stream)
    if result.obstacle is None:
        return
    advice = [f"{result.obstacle}."]
    if result.partial:
        advice.append("`freshbench status` says why.")
    else:
        advice.append("`freshbench list --all` shows the errors. Run the build again to retry them.")
    if version is not None:
        advice.append("Nothing was published.")
    if version is not None and not result.partial:
        advice.append(f"`freshbench publish {version}` would go ahead without those changes.")
    say(" ".join(advice), sys.stderr)
