"""Opening a repository's sources of issues, and saying what they gave and what is lost without them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from freshbench.git.mirror import Mirror
from freshbench.mine.issues.files import IssueFile
from freshbench.mine.issues.github.source import github_source
from freshbench.mine.issues.linker import Linker
from freshbench.model.config import Config, RepoConfig
from freshbench.model.task import Task
from freshbench.model.tracker import IssueSource
from freshbench.pipeline.progress import Progress
from freshbench.store import Workspace

_LOST = (
    "With git alone, an issue or a pull request is dated only by its number, so a task whose issue is not named in "
    "git looks fresher than it is. Statements come from commits and changelogs."
)


def trackers_of(
    workspace: Workspace, config: Config, repo: RepoConfig, source: Mirror, name: str, progress: Progress
) -> list[IssueSource]:
    github = github_source(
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
    return _broke_off(linker) or any(_is_too_new(linker, task) for task in tasks)


def marked_if_cut_short(linker: Linker, tasks: Sequence[Task]) -> list[Task]:
    """A candidate with that mark is held until a build has read its issues."""
    broke_off = _broke_off(linker)
    return [
        task.updated(tracking=task.tracking.model_copy(update={"cut_short": True}))
        if task.unfinished and (broke_off or _is_too_new(linker, task))
        else task
        for task in tasks
    ]


def _broke_off(linker: Linker) -> bool:
    in_part = any(harvest.state == "partial" or harvest.failed for harvest in linker.harvests)
    return in_part or any(answer.state != "complete" for answer in linker.look_ups)


def _is_too_new(linker: Linker, task: Task) -> bool:
    complete = (harvest for harvest in linker.harvests if harvest.state == "complete")
    return task.unfinished and not all(harvest.covers(task.change.landed_at) for harvest in complete)


def tracking_notes(linker: Linker, tasks: Sequence[Task]) -> Iterator[str]:
    harvests = linker.harvests
    for harvest in harvests:
        counts = f"pull requests: {len(harvest.pull_requests)}, issues: {len(harvest.issues)}"
        gave = {"complete": counts, "partial": f"partial; {counts}", "not read": "not read"}[harvest.state]
        yield f"{harvest.source}: {gave}. {harvest.problem}".strip()
    if short := next((answer for answer in linker.look_ups if answer.state != "complete"), None):
        yield f"{short.source}: partial; not all that the changes name could be read. {short.problem}"
    if too_new := sum(_is_too_new(linker, task) for task in tasks):
        yield f"Candidates that landed after the responses were saved: {too_new}."
    if all(harvest.state == "not read" for harvest in harvests):
        yield "No issues were read. " * (not harvests) + _LOST
    candidates = [task for task in tasks if task.unfinished]
    if partial := sum(task.tracking.state == "partial" for task in candidates):
        yield f"Candidates with an unread issue or pull request, which may be older than they look: {partial}."
