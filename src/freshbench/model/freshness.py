"""The dates at which a change was public, and the rule that holds them against a cutoff."""

from datetime import timedelta
from typing import Literal

from freshbench.model.record import Instant, Value


class Sighting(Value):
    """One date at which a part of a change existed."""

    at: Instant
    kind: Literal["author", "committer", "pull_ref", "equal_patch", "pull_request", "issue"]
    what: str
    """Words that can follow "the", such as "author date of 1a2b3c4d5e6f"."""
    solution: bool = True
    """False for a date of the problem alone."""


class Gate(Value):
    on: Literal["anything", "solution"] = "anything"
    margin_days: int = 0

    @property
    def margin(self) -> timedelta:
        return timedelta(days=self.margin_days)
