"""Failures that are reported without a traceback, and helpers for their messages."""

from collections.abc import Iterable

from freshbench.model.status import Reason


def storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


class FreshbenchError(Exception):
    """A failure with a known cause and something that the user can do about it."""

    exit_code = 3

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}" if self.remedy else self.cause


class InputError(FreshbenchError):
    """The input or the call is wrong."""

    exit_code = 2


class InfrastructureError(FreshbenchError):
    """Something that we depend on failed. Never cached, and never counted against a task."""


def refuse_if_disk_was_full(output: str) -> None:
    """For what a program printed as it failed."""
    for words in ("No space left on device", "Disk quota exceeded"):
        if words in output:
            raise InfrastructureError(f"A disk is full: {words}.", "Make room, or in a sandbox raise limits.memory_mb.")


class Rejection(Exception):
    """A stage's finding that a change cannot be a task. It is a result, not a fault."""

    def __init__(self, reason: Reason, detail: str, log: str = "", *, at_limit: bool = False) -> None:
        """`at_limit` says that the tests met a limit of their sandbox, so a full disk is their own fault."""
        super().__init__(reason, detail, log)
        self.reason = reason
        self.at_limit = at_limit
        # They quote paths and output, which need not be UTF-8, and they are stored as JSON.
        self.detail = storable(detail)
        self.log = storable(log)

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


def some(names: Iterable[str], most: int = 3) -> str:
    listed = list(names)
    shown = ", ".join(listed[:most])
    return f"{shown} and {len(listed) - most} more" if len(listed) > most else shown
