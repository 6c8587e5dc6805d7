"""How many changes were seen, where each was lost, and how many became tasks."""

from collections.abc import Iterable, Sequence

from freshbench.model.record import Value, omitted_if_empty
from freshbench.model.status import Reason, Status
from freshbench.model.task import UNFINISHED, Task


class Funnel(Value):
    seen: int
    rejected: dict[str, int]
    held: dict[str, int]
    errors: int
    unfinished: int
    accepted: int
    old_issue_only: int | None = omitted_if_empty(None)
    """The candidates among `before_cutoff` that gating on the solution would admit. A release does not record it."""

    @classmethod
    def of(cls, outcomes: Iterable[tuple[str, str | None]]) -> "Funnel":
        """Count pairs of status and reason."""
        pairs = list(outcomes)

        def by_reason(status: Status) -> dict[str, int]:
            return {reason.value: pairs.count((status, reason)) for reason in Reason if (status, reason) in pairs}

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

    @classmethod
    def of_tasks(cls, tasks: Sequence[Task]) -> "Funnel":
        return cls.of((task.status, task.reason) for task in tasks).counting_old_issues(tasks)

    def counting_old_issues(self, tasks: Iterable[Task]) -> "Funnel":
        return self.model_copy(update={"old_issue_only": sum(task.has_only_an_old_issue for task in tasks)})
