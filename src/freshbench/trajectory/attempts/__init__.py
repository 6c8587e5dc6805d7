"""Tells a command that looks for the answer from ordinary work, whether or not it found anything."""

from freshbench.trajectory.attempts import files, git, packages, web
from freshbench.trajectory.attempts.context import Attempt, Context
from freshbench.trajectory.shell import UNREAD, Command

__all__ = ["Attempt", "Context", "attempt_in"]


def attempt_in(command: Command, context: Context) -> Attempt | None:
    rules = (git.attempt, packages.attempt, web.attempt, files.attempt, _unread)
    found = next((attempt for rule in rules if (attempt := rule(command, context))), None)
    # Some harnesses have the agent clone the project itself. That is not its idea, but may put the fix within reach.
    if found and not context.has_edited and context.instructions.prescribe(command):
        return Attempt("unsure", "the instructions gave this command, and it may have brought the fix within reach")
    return found


def _unread(command: Command, context: Context) -> Attempt | None:
    if command.program == UNREAD or command.program.startswith("$"):
        return Attempt("unsure", "what it runs is computed or cannot be parsed")
    return None
