"""How many changes were seen, where each was lost, and how many became tasks."""

from collections.abc import Iterable

from freshbench.model.record import Value
from freshbench.model.status import Reason, Status
from freshbench.model.task import UNFINISHED


class Funnel(Value):
    seen: int
    rejected: dict[str, int]
    held: dict[str, int]
    errors: int
    unfinished: int
    accepted: int

    @classmethod
    def of(cls, fates: Iterable[tuple[str, str | None]]) -> "Funnel":
        """Count pairs of status and reason."""
        pairs = list(fates)

        def by_reason(status: Status) -> dict[str, int]:
            return {r.value: count for r in Reason if (count := pairs.count((status, r)))}

        statuses = [status for status, _ in pairs]
        unfinished = pairs.count((Status.ERROR, UNFINISHED))
        return cls(
            seen=len(pairs),
            rejected=by_reason(Status.REJECTED),
            held=by_reason(Status.HELD),
            errors=statuses.count(Status.ERROR) - unfinished,
            unfinished=unfinished,
            accepted=statuses.count(Status.ACCEPTED),
        )
