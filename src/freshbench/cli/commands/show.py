"""`freshbench show`."""

from freshbench.cli import options


def command(
    name: options.TaskName,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    release: options.Release = None,
) -> None:
    from freshbench.cli.explain import explain, summary
    from freshbench.cli.output import emit, say
    from freshbench.pipeline.find_task import NotMined, find, find_in_release
    from freshbench.store import Workspace

    if release is None:
        found = find(Workspace.open(workspace), name)
    else:
        found = find_in_release(Workspace(workspace), release, name)[1]
    if json:
        emit(found if isinstance(found, NotMined) else {**found.as_json(), **summary(found)})
    elif isinstance(found, NotMined):
        say(f"{found.commit[:12]} of {found.repo} was not mined. {found.detail}")
    else:
        say(explain(found))
