"""Opening a repository's sources of issues, and saying what they gave and what is lost without them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from freshbench.git.source import Source
from freshbench.mine.tracker.files import IssueFile
from freshbench.mine.tracker.github import github_tracker
from freshbench.mine.tracker.linking import Linker
from freshbench.model.config import Config, RepoConfig
from freshbench.model.task import Task
from freshbench.model.tracker import Tracker
from freshbench.model.words import some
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
    if github is None and repo.github and config.github_url:
        progress.say(
            f"{name} did not come from the GitHub that is given, so that is not asked. If it is there, set"
            ' `github = "owner/name"` for it in freshbench.toml.'
        )
    return [*filter(None, [github]), *(IssueFile(Path(path), name=name) for path in repo.issues)]


def is_partial(linker: Linker, tasks: Sequence[Task]) -> bool:
    """Whether dates are lacking that the user meant to have. Without a token or a network none were to be had."""
    return (
        any(harvest.state == "partial" or harvest.failed for harvest in linker.harvests)
        or any(answer.state != "complete" for answer in linker.look_ups)
        or _too_new(linker, tasks) > 0
    )


def _too_new(linker: Linker, tasks: Sequence[Task]) -> int:
    complete = [harvest for harvest in linker.harvests if harvest.state == "complete"]
    return sum(task.unfinished and not all(one.covers(task.change.landed_at) for one in complete) for task in tasks)


def tracking_notes(linker: Linker, tasks: Sequence[Task]) -> Iterator[str]:
    harvests = linker.harvests
    for harvest in harvests:
        counts = f"pull requests: {len(harvest.pull_requests)}, issues: {len(harvest.issues)}"
        gave = {"complete": counts, "partial": f"partial; {counts}", "not read": "not read"}[harvest.state]
        yield f"{harvest.source}: {gave}. {harvest.problem}".strip()
    if short := next((answer for answer in linker.look_ups if answer.state != "complete"), None):
        yield f"{short.source}: partial; not all that the changes name could be read. {short.problem}"
    if too_new := _too_new(linker, tasks):
        yield f"Candidates that landed after the responses were saved: {too_new}."
    if all(harvest.state == "not read" for harvest in harvests):
        yield "No issues were read. " * (not harvests) + _LOST
    candidates = [task for task in tasks if task.unfinished]
    if partial := sum(task.tracking.state == "partial" for task in candidates):
        yield f"Candidates with an unread issue or pull request, which may be older than they look: {partial}."
    if old := [task.change.fix_commit[:10] for task in candidates if task.older_issues]:
        yield (
            f"Candidates that name an unread issue whose number shows it to be older than the cutoff: {len(old)}. "
            f"To drop them ({some(old)}), let the build read the issues, or reject them with `freshbench review`."
        )
