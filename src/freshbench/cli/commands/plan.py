"""`freshbench plan`. The pipeline takes seconds to import, so that waits until progress is on the screen."""

import sys

import typer

from freshbench.cli import options
from freshbench.cli.output import emit, say


def command(
    context: typer.Context,
    sources: options.Sources = None,
    cutoff: options.Cutoff = None,
    until: options.Until = None,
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
    config: options.ConfigFile = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    corpora: options.Corpus = None,
    corpus_columns: options.Column = None,
) -> None:
    """The plan mines and screens each repository, and runs the build steps on one typical candidate of each. It stores
    no task, and a later build reuses its work. Without REPO, the repositories come from freshbench.toml.

    Example: freshbench plan pallets/click --cutoff 2025-12-31 --jobs 8
    """
    say("Starting the plan", sys.stderr)
    from freshbench.cli.progress import shown

    with shown() as progress:
        from freshbench.cli.plan_report import plan_text
        from freshbench.pipeline.plan import plan
        from freshbench.pipeline.settings import build_settings

        settings = build_settings(config, sources or [], context.params, issues or [])
        result = plan(settings, workspace, jobs=jobs, progress=progress)
    if json:
        emit(result)
    else:
        say(f"\n{plan_text(result)}")
    if result.exit_code:
        raise typer.Exit(result.exit_code)
