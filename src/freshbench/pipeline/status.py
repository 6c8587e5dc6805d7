"""`freshbench status`: counts a workspace's changes by outcome, in all and for each repository."""

from pathlib import Path
from typing import NamedTuple

from freshbench.model.funnel import Funnel
from freshbench.model.status import Reason
from freshbench.store import Workspace
from freshbench.store.workspace import Build


class WorkspaceStatus(NamedTuple):
    funnel: Funnel
    repos: list[tuple[Build, Funnel]]
    """The latest build of each repository, with that repository's counts."""
    releases: list[str]


def workspace_status(root: Path) -> WorkspaceStatus:
    workspace = Workspace.open(root)
    rows = workspace.rows()
    too_old = workspace.records.tasks_of(row for row in rows if row.reason == Reason.BEFORE_CUTOFF)
    funnel = Funnel.of((row.status, row.reason) for row in rows).counting_old_issues(too_old)
    repos = []
    for build in workspace.builds():
        repos.append((build, Funnel.of((row.status, row.reason) for row in rows if row.repo == build.repo)))
    return WorkspaceStatus(funnel, repos, sorted(path.name for path in workspace.releases.glob("[!.]*")))
