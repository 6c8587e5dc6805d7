"""Opens a repository's issue sources for a build, and reports what they returned and what is missing."""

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

_GIT_ONLY_WARNING = (
    "With git alone, an issue or a pull request is dated only by its number, so a task whose issue is not named in "
    "git looks fresher than it is. Statements come from commits and changelogs."
)


def issue_sources(
    workspace: Workspace, config: Config, repo: RepoConfig, source: Mirror, name: str, progress: Progress
) -> list[IssueSource]:
    github = github_source(
        setting=repo.github, origin=source.origin, url=config.github_url, folder=workspace.github, say=progress.say
    )
    if github is None and repo.github and config.github_url:
        progress.say(
            f"{name} was not cloned from the server in `github_url`, so no issues are read there. To read them, set"
            ' `github = "owner/name"` for it in freshbench.toml.'
        )
    files: list[IssueSource] = [IssueFile(Path(path), name=name) for path in repo.issues]
    return [github, *files] if github else files


def is_partial(linker: Linker, tasks: Sequence[Task]) -> bool:
    """Whether issue dates are missing that the user expected. Having no token or no network does not count."""
    return _was_cut_short(linker) or any(_is_newer_than_cache(linker, task) for task in tasks)


def marked_if_cut_short(linker: Linker, tasks: Sequence[Task]) -> list[Task]:
    """Mark the candidates whose issues were read only in part. They are held until a build reads the rest."""
    was_cut_short = _was_cut_short(linker)
    return [
        task.updated(tracking=task.tracking.model_copy(update={"cut_short": True}))
        if task.unfinished and (was_cut_short or _is_newer_than_cache(linker, task))
        else task
        for task in tasks
    ]


def _was_cut_short(linker: Linker) -> bool:
    in_part = any(result.state == "partial" or result.failed for result in linker.results)
    return in_part or any(answer.state != "complete" for answer in linker.look_ups)


def _is_newer_than_cache(linker: Linker, task: Task) -> bool:
    """Whether the task is a candidate that landed after the cached responses were fetched."""
    complete = (result for result in linker.results if result.state == "complete")
    return task.unfinished and not all(result.covers(task.change.landed_at) for result in complete)


def tracking_notes(linker: Linker, tasks: Sequence[Task]) -> Iterator[str]:
    """The lines that a build prints about a repository's issue sources."""
    results = linker.results
    for result in results:
        counts = f"pull requests: {len(result.pull_requests)}, issues: {len(result.issues)}"
        gave = {"complete": counts, "partial": f"partial; {counts}", "not read": "not read"}[result.state]
        yield f"{result.source}: {gave}. {result.problem}".strip()
    short = next((answer for answer in linker.look_ups if answer.state != "complete"), None)
    if short:
        yield f"{short.source}: partial; some issues that the changes name could not be read. {short.problem}"
    too_new = sum(_is_newer_than_cache(linker, task) for task in tasks)
    if too_new:
        yield f"Candidates that landed after the responses were saved: {too_new}."
    if all(result.state == "not read" for result in results):
        yield _GIT_ONLY_WARNING if results else f"No issues were read. {_GIT_ONLY_WARNING}"
    partial = sum(task.unfinished and task.tracking.state == "partial" for task in tasks)
    if partial:
        yield f"Candidates with an unread issue or pull request, which may be older than they look: {partial}."
