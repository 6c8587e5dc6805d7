"""Opening a repository's sources of issues, and saying what they gave and what is lost without them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from freshbench.git.source import Source
from freshbench.mine.tracker.files import IssueFile
from freshbench.mine.tracker.github import github_tracker
from freshbench.model.config import Config, RepoConfig
from freshbench.model.task import Task
from freshbench.model.tracker import Harvest, Tracker
from freshbench.pipeline.progress import Progress
from freshbench.store import Workspace

_LOST = (
    "With git alone, a task whose issue or pull request is older than its commits looks fresher than it is, "
    "and statements come from commits and changelogs."
)


def trackers_of(
    workspace: Workspace, config: Config, repo: RepoConfig, source: Source, name: str, progress: Progress
) -> list[Tracker]:
    github = github_tracker(
        setting=repo.github, origin=source.origin, url=config.github_url, folder=workspace.github, say=progress.say
    )
    return [*filter(None, [github]), *(IssueFile(Path(path), name=name) for path in repo.issues)]


def tracking_notes(harvests: Sequence[Harvest], tasks: Sequence[Task]) -> Iterator[str]:
    for harvest in harvests:
        counts = f"{len(harvest.pull_requests)} pull requests and {len(harvest.issues)} issues"
        gave = {"complete": counts, "partial": f"partial, with {counts}", "not read": "not read"}[harvest.state]
        yield f"{harvest.source}: {gave}. {harvest.problem}".strip()
    if all(harvest.state == "not read" for harvest in harvests):
        yield "No issues were read. " * (not harvests) + _LOST
    candidates = [task for task in tasks if task.unfinished]
    if partial := sum(task.tracking.state == "partial" for task in candidates):
        yield f"Candidates with an unread issue or pull request, which may be older than they look: {partial}."
    if old := sum(bool(task.older_issues) for task in candidates):
        yield f"Candidates that name an unread issue whose number shows it to be older than the cutoff: {old}."
