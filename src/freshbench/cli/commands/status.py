"""`freshbench status`."""

from freshbench.cli import options


def command(workspace: options.Workspace = options.WORKSPACE, json: options.Json = False) -> None:
    from freshbench.cli.output import columns, emit, funnel_text, say
    from freshbench.model.funnel import Funnel
    from freshbench.model.status import Reason
    from freshbench.store import Workspace

    store = Workspace.open(workspace)
    rows, builds = store.rows(), store.builds()
    too_old = store.records.tasks_of(row for row in rows if row.reason == Reason.BEFORE_CUTOFF)
    funnel = Funnel.of((row.status, row.reason) for row in rows).counting_old_issues(too_old)
    each = {b.repo: Funnel.of((row.status, row.reason) for row in rows if row.repo == b.repo) for b in builds}
    releases = sorted(path.name for path in store.releases.glob("[!.]*"))
    if json:
        shown = {"repo", "tip", "window", "tracking", "partial"}
        repos = [{**b.model_dump(include=shown), **each[b.repo].model_dump()} for b in builds]
        emit({**funnel.model_dump(), "repos": repos, "releases": releases})
        return
    say(columns((b.repo, f"{each[b.repo].accepted} accepted of {each[b.repo].seen}", str(b.window)) for b in builds))
    for build in builds:
        for note in build.tracking:
            say(f"  {build.repo}: {note}")
    say(f"\n{funnel_text(funnel)}\n\nReleases: {', '.join(releases) or 'none'}")
