"""What a maintainer decided about a task."""

from typing import Literal

from freshbench.model.record import Value, digest_of
from freshbench.model.statement import Doubt
from freshbench.model.status import Reason


class Decision(Value):
    commit: str
    """The fix commit in full. Unlike a task's id, it is the same in every workspace."""
    repo: str = ""
    """For the reader of the file."""
    verdict: Literal["approve", "reject"] | None = None
    statement: str | None = None
    """Replaces the statement, and goes through the same gates."""
    reasons: tuple[Reason, ...] = ()
    """The holds that an approval lifts. With none listed, it lifts any."""
    seen: str | None = None
    """`statement_digest` of the statement that was approved. Another statement needs a new approval."""
    note: str = ""

    def lifts(self, doubt: Doubt, statement: str) -> bool:
        unchanged = self.seen in (None, statement_digest(statement)) or doubt.reason == Reason.OVERLAP_REVIEW
        return self.verdict == "approve" and unchanged and (not self.reasons or doubt.reason in self.reasons)


def statement_digest(statement: str) -> str:
    return digest_of(statement)[:16]
