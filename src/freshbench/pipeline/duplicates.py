"""The gate that compares a workspace's valid tasks with each other."""

from freshbench.model.status import Reason, Status
from freshbench.model.task import Task
from freshbench.pipeline.settling import settled
from freshbench.screen import near_duplicates
from freshbench.store import Workspace


def drop_near_duplicates(workspace: Workspace, *, save: bool = True) -> list[Task]:
    """Only a valid task can displace another, so this comes after validation. Returns every record."""
    tasks = workspace.tasks()
    twins = near_duplicates([task for task in tasks if task.validation and task.reason != Reason.LEAK])
    for place, task in enumerate(tasks):
        if task.validation and task.status != Status.ERROR and task.near_duplicate != twins.get(task.id):
            tasks[place] = settled(task.updated(near_duplicate=twins.get(task.id)))
            if save:
                workspace.save(tasks[place])
    return tasks
