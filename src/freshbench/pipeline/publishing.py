"""The last gate, which looks at all of a workspace's tasks together, and the release."""

import os
from pathlib import Path

from freshbench import release
from freshbench.model.task import Task
from freshbench.pipeline.making import settled
from freshbench.screen import near_duplicates
from freshbench.store import Workspace


def publish(version: str, workspace: str | os.PathLike[str] = ".freshbench") -> release.Release:
    """Write the workspace's accepted tasks to `releases/VERSION`."""
    release.check_version(version)
    opened = Workspace.open(Path(workspace))
    with opened.writing():
        # A build that was interrupted has not compared its tasks yet.
        return release.publish(drop_near_duplicates(opened), version, opened.releases)


def drop_near_duplicates(workspace: Workspace) -> list[Task]:
    """Only a valid task can displace another, so this comes after validation. Returns every record."""
    tasks = workspace.tasks()
    twins = near_duplicates([task for task in tasks if task.validation])
    for place, task in enumerate(tasks):
        if task.validation and task.near_duplicate != twins.get(task.id):
            tasks[place] = settled(task.updated(near_duplicate=twins.get(task.id)))
            workspace.save(tasks[place])
    return tasks
