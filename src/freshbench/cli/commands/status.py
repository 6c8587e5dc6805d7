"""`freshbench status`."""

from itertools import groupby

from freshbench.cli import options
from freshbench.cli.failure_report import failure_text, unimportable_text
from freshbench.cli.output import emit, say
from freshbench.formats.terminal import columns
from freshbench.model.funnel import Funnel, funnel_text
from freshbench.model.status import Reason
from freshbench.pipeline.failures import Unimportable, stored_failures
from freshbench.store import Workspace


def command(workspace: options.Workspace = options.WORKSPACE, json: options.Json = False) -> None:
    """Shows how many changes each repository gave, how many were dropped for each reason, and the releases so far.
    Failures are grouped by cause, with the recipe lines that may help. It can be used while a build is running.

    Example: freshbench status --json
    """
    store = Workspace.open(workspace)
    rows, builds = store.rows(), store.builds()
    too_old = store.tasks_of(row for row in rows if row.reason == Reason.BEFORE_CUTOFF)
    funnel = Funnel.of_records(rows).counting_old_issues(too_old)
    repos = [(build, Funnel.of_records([row for row in rows if row.repo == build.repo])) for build in builds]
    releases = sorted(path.name for path in store.releases.glob("[!.]*"))
    failures = stored_failures(store, rows)
    unimportable = {build.repo: Unimportable.of(row for row in rows if row.repo == build.repo) for build in builds}
    if json:
        shown = {"repo", "tip", "window", "tracking", "partial"}
        entries = [
            {**build.model_dump(include=shown), **own.model_dump(), "unimportable": unimportable[build.repo]}
            for build, own in repos
        ]
        emit({**funnel.model_dump(), "repos": entries, "failures": failures, "releases": releases})
        return
    say(columns((build.repo, f"{own.accepted} accepted of {own.seen}", str(build.window)) for build, own in repos))
    for build in builds:
        for note in build.tracking:
            say(f"  {build.repo}: {note}")
        if unimportable[build.repo].tasks:
            say(f"  {build.repo}: {unimportable_text(unimportable[build.repo])}")
    say(f"\n{funnel_text(funnel)}")
    for repo, groups in groupby(failures, lambda group: group.repo):
        say("\n".join([f"\nFailures of {repo}:", *map(failure_text, groups)]))
    say(f"\nReleases: {', '.join(releases) or 'none'}")
