"""The dates at which a change was public, and the rule by which they are compared with a cutoff."""

from datetime import datetime, timedelta
from typing import Literal

from freshbench.model.record import Instant, Value


class PublicDate(Value):
    """One date at which a part of a change existed."""

    at: Instant
    kind: Literal["author", "committer", "pull_ref", "equal_patch", "pull_request", "issue", "number", "copy"]
    what: str
    """Words that can follow "the", such as "author date of 1a2b3c4d5e6f"."""
    solution: bool = True
    """False for a date that concerns only the problem, such as the creation of an issue."""

    @classmethod
    def by_number(cls, name: str, opened_by: datetime, *, solution: bool = False) -> "PublicDate":
        """The date of an unread issue or pull request, given when one with a higher number had landed."""
        what = f"latest date that its number allows for {name}"
        return cls(at=opened_by - timedelta(seconds=1), kind="number", what=what, solution=solution)


class Gate(Value):
    """Which date must be after the cutoff (the earliest of all, or of the solution), and by how many days."""

    on: Literal["anything", "solution"] = "anything"
    margin_days: int = 0

    @property
    def margin(self) -> timedelta:
        return timedelta(days=self.margin_days)
