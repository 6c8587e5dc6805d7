"""The interface through which slow work reports its progress."""

from freshbench.model.task import Task


def outcome_of(task: Task) -> str:
    """For a progress line. A valid task gets its status only after the last checks of the build."""
    if task.unfinished:
        return "valid"
    return f"{task.status} ({task.reason})" if task.reason else task.status


class Progress:
    """This class reports nothing. Subclasses are called from several threads."""

    def say(self, message: str) -> None:
        """Something worth keeping on the screen."""

    def doing(self, activity: str, total: int | None = None) -> None:
        """What is under way now, and how many steps it has."""

    def advance(self, task: Task | None = None) -> None:
        """One step has ended; for a task, with this result."""


class SavedMessages(Progress):
    def __init__(self) -> None:
        self.messages: list[str] = []

    def say(self, message: str) -> None:
        self.messages.append(message)
