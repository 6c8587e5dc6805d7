"""Brings the tasks into line with the file of decisions."""

from collections.abc import Iterator, Sequence

from freshbench.git import Repository
from freshbench.model.decision import Decision
from freshbench.model.errors import InputError
from freshbench.model.task import Task
from freshbench.pipeline.build.statement import decided
from freshbench.pipeline.review import can_be_reviewed
from freshbench.store import Workspace


def follow_decisions(workspace: Workspace) -> None:
    """The file may have been edited, or pulled, since the build. The caller holds the lock."""
    for repo, task, decision in list(_outdated(workspace)):
        workspace.save(decided(workspace.steps, repo, task, decision))


def catch_up(workspace: Workspace) -> None:
    """The same, but it takes the lock, and only if there is something to do."""
    if any(_outdated(workspace)):
        with workspace.writing():
            follow_decisions(workspace)


def require_known_rejections(workspace: Workspace) -> None:
    """A rejection with a slip in its hash would let the task be published."""
    builds = workspace.builds()
    ours = {"", *(build.repo for build in builds)}
    files = {one.path: one for one in map(workspace.decisions, builds)}
    rejections = [(path, one) for path in files for one in files[path] if one.verdict == "reject" and one.repo in ours]
    tasks = workspace.tasks() if rejections else []
    mirrors = [Repository(workspace.mirror(build)) for build in builds]
    for path, decision in rejections:
        if fault := _astray(decision, tasks, mirrors):
            raise InputError(f"{path} rejects {decision.commit}, {fault[0]}", fault[1])


def _astray(decision: Decision, tasks: Sequence[Task], mirrors: Sequence[Repository]) -> tuple[str, str] | None:
    for task in tasks:
        if task.change.fix_commit.startswith(decision.commit):
            return None
        if any(commit.startswith(decision.commit) for commit in task.change.commits):
            return f"which is only a part of {task.id}.", f"Give its fix commit, {task.change.fix_commit}."
    if any(mirror.commit(decision.commit) for mirror in mirrors):
        return None
    return "and no repository here has that commit.", "Mend the hash, remove the entry, or give its `repo`."


def _outdated(workspace: Workspace) -> Iterator[tuple[Repository, Task, Decision | None]]:
    places = {build.repo: (workspace.mirror(build), workspace.decisions(build)) for build in workspace.builds()}
    for task in workspace.tasks():
        if task.repo in places and can_be_reviewed(task):
            mirror, decisions = places[task.repo]
            if (decision := decisions.about(task.change.fix_commit)) != task.decision:
                if not decisions.path.exists():
                    raise InputError(
                        f"The decisions that were applied to these tasks are gone: there is no {decisions.path}.",
                        "Put the file back, or run `freshbench build` to go on without it.",
                    )
                yield Repository(mirror), task, decision
