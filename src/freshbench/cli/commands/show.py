"""`freshbench show`."""

from freshbench.cli import options
from freshbench.cli.explain import explain, summary
from freshbench.cli.notices import Notices
from freshbench.cli.output import emit, say
from freshbench.pipeline.difficulty import DifficultyEstimator
from freshbench.pipeline.find_task import NotMined, find, find_in_release
from freshbench.store import Workspace


def command(
    name: options.TaskName,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    release: options.Release = None,
) -> None:
    """Prints the task's status and all its evidence: dates, difficulty, screening, sealing, tests, the checks of those
    tests, and the problem statement. For a commit that was not mined, it says why.

    Example: freshbench show fb-1a2b
    """
    if release is None:
        store = Workspace.open(workspace)
        found = find(store, name)
        estimates = DifficultyEstimator(store, Notices()).of_workspace()
    else:
        store = Workspace(workspace)
        published, found = find_in_release(store, release, name)
        estimates = DifficultyEstimator(store, Notices()).of_release(published)
    if json:
        emit(found if isinstance(found, NotMined) else {**found.as_json(), **summary(found, estimates)})
    elif isinstance(found, NotMined):
        say(f"{found.commit[:12]} of {found.repo} was not mined. {found.detail}")
    else:
        say(explain(found, estimates))
