"""`freshbench status`."""

from freshbench.cli import options
from freshbench.cli.output import emit, say
from freshbench.formats.terminal import columns
from freshbench.model.funnel import funnel_text
from freshbench.pipeline.workspace_queries import workspace_status


def command(workspace: options.Workspace = options.WORKSPACE, json: options.Json = False) -> None:
    """Shows how many changes each repository gave, how many were dropped for each reason, and the releases so far.
    It can be used while a build is running.

    Example: freshbench status --json
    """
    status = workspace_status(workspace)
    if json:
        shown = {"repo", "tip", "window", "tracking", "partial"}
        repos = [{**build.model_dump(include=shown), **funnel.model_dump()} for build, funnel in status.repos]
        emit({**status.funnel.model_dump(), "repos": repos, "releases": status.releases})
        return
    rows = [(build.repo, f"{own.accepted} accepted of {own.seen}", str(build.window)) for build, own in status.repos]
    say(columns(rows))
    for build, _ in status.repos:
        for note in build.tracking:
            say(f"  {build.repo}: {note}")
    say(f"\n{funnel_text(status.funnel)}\n\nReleases: {', '.join(status.releases) or 'none'}")
