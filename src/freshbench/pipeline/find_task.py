"""Finds a task of a workspace or a release by its id, its commit, or a prefix of either."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from freshbench.model.change import TaskKind
from freshbench.model.dates import period_end, show
from freshbench.model.errors import InputError
from freshbench.model.record import Value
from freshbench.model.task import SealedTask, Task, ValidTask
from freshbench.store import Workspace

if TYPE_CHECKING:
    from freshbench.release.manifest import Release

MIN_PREFIX_LENGTH = 4


class NotMined(Value):
    """A commit that belongs to no change in the window of the build."""

    repo: str
    commit: str
    status: None = None
    detail: str


def find(workspace: Workspace, name: str) -> Task | NotMined:
    """`name` is a task's id, any of its commits, a prefix of either, a tag or a branch."""
    task_id = _match_prefix(name, [(row.id, row.kind, row.commits) for row in workspace.rows()])
    if task_id:
        return workspace.task(task_id)
    from freshbench.git.repository import GitError, Repository

    for build in workspace.builds():
        repo = Repository(workspace.mirror(build))
        commit = repo.commit(name.strip())
        if commit is None:
            continue
        if not commit.startswith(name.strip().lower()):  # The name is a tag or a branch.
            return find(workspace, commit)
        date = period_end(repo.text("log", "-1", "--format=%cI", commit))
        try:
            repo.run("merge-base", "--is-ancestor", commit, build.tip)
        except GitError:
            detail = "It is not on the branch that was mined. If it was squashed or rebased, look up the new commit."
        else:
            detail = f"It was committed at {show(date)}, and the last build's window runs {build.window}."
            if date in build.window:
                detail += " It landed outside that window, or the build was narrowed with --commit."
        return NotMined(repo=build.repo, commit=commit, detail=detail)
    raise InputError(
        f"No task or commit of this workspace is called {name!r}.",
        "`freshbench list --all` shows every change. For a task in a bundle, give --release.",
    )


def find_sealed(workspace: Workspace, name: str) -> SealedTask:
    task = find(workspace, name)
    if not isinstance(task, SealedTask):
        raise InputError(f"{name} has no snapshot.", f"`freshbench show {name}` says why.")
    return task


def find_in_release(workspace: Workspace, release_name: str, name: str) -> tuple["Release", ValidTask]:
    from freshbench.pipeline.release.select import find_release  # Slow to import, and only --release needs it.

    release = find_release(workspace, release_name)
    return release, release.dated(release.by_id[released_id(release.tasks, name, "that release")])


def released_id(tasks: Sequence[ValidTask], name: str, release_title: str) -> str:
    task_id = _match_prefix(name, [(task.id, task.kind, task.change.commits) for task in tasks])
    if task_id is None:
        raise InputError(
            f"No task of {release_title} is called {name!r}.",
            "Give its id or its commit, as `freshbench list --release` shows them.",
        )
    return task_id


def _match_prefix(name: str, tasks: Sequence[tuple[str, TaskKind, Sequence[str]]]) -> str | None:
    """`tasks` holds ids, kinds and commits. A commit names its series only if its own change is not there."""
    prefix = name.strip().lower()
    if len(prefix) < MIN_PREFIX_LENGTH:
        return None
    found = {key: kind for key, kind, commits in tasks if any(text.startswith(prefix) for text in (key, *commits))}
    ids = [key for key, kind in found.items() if kind == "change" or key.startswith(prefix)] or list(found)
    if len(ids) > 1:
        raise InputError(f"{name!r} fits {len(ids)} changes, such as {', '.join(ids[:5])}.", "Give a longer prefix.")
    return ids[0] if ids else None
