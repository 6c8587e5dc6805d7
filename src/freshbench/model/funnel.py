"""How many changes were seen, where each was lost, and how many became tasks."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from freshbench.model.change import TaskKind
from freshbench.model.record import Value, omitted_if_empty
from freshbench.model.status import MEANINGS, Reason, Status
from freshbench.model.task import UNFINISHED, Task

PLURALS: dict[TaskKind, str] = {"change": "changes", "series": "series", "speedup": "speed-ups"}


class Outcome(Protocol):
    @property
    def status(self) -> str: ...

    @property
    def reason(self) -> str | None: ...

    @property
    def kind(self) -> TaskKind: ...


class Funnel(Value):
    seen: int
    rejected: dict[str, int]
    held: dict[str, int]
    errors: int
    unfinished: int
    accepted: int
    old_issue_only: int | None = omitted_if_empty(None)
    """The candidates among `before_cutoff` that gating on the solution would admit. A release does not record it."""
    kinds: dict[TaskKind, "Funnel"] = omitted_if_empty({})
    """The part of each kind of task, unless all are single changes."""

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
    def of_records(cls, records: Sequence[Outcome]) -> "Funnel":
        whole = cls.of((record.status, record.reason) for record in records)
        kinds = sorted({record.kind for record in records})
        if kinds in ([], ["change"]):
            return whole
        parts = {kind: cls.of((each.status, each.reason) for each in records if each.kind == kind) for kind in kinds}
        return whole.model_copy(update={"kinds": parts})

    def by_kind(self) -> dict[TaskKind, "Funnel"]:
        single = self.kinds.get("change", self).model_copy(update={"old_issue_only": self.old_issue_only})
        return {kind: single if kind == "change" else part for kind, part in self.kinds.items()} or {"change": self}

    @classmethod
    def of_tasks(cls, tasks: Sequence[Task]) -> "Funnel":
        return cls.of_records(tasks).counting_old_issues(tasks)

    def counting_old_issues(self, tasks: Iterable[Task]) -> "Funnel":
        return self.model_copy(update={"old_issue_only": sum(task.has_only_an_old_issue for task in tasks)})


def funnel_text(funnel: Funnel) -> str:
    return "\n\n".join(_text_of(part, PLURALS[kind]) for kind, part in funnel.by_kind().items())


def _text_of(funnel: Funnel, things: str) -> str:
    rows = [(str(funnel.seen), f"{things} seen", "")]
    for reason, count in funnel.rejected.items():
        rows.append((f"-{count}", reason, MEANINGS[reason]))
        if reason == Reason.BEFORE_CUTOFF and funnel.old_issue_only:
            admitted = f"of these, --gate-on solution would admit {funnel.old_issue_only} as candidates"
            rows.append(("", "", f"{admitted}: only their issue is older"))
    rows += [(f"-{count}", reason, f"held: {MEANINGS[reason]}") for reason, count in funnel.held.items()]
    if funnel.errors:
        rows.append((f"-{funnel.errors}", "error", "the infrastructure failed; the next build tries again"))
    if funnel.unfinished:
        rows.append((f"-{funnel.unfinished}", "unfinished", "a build is running, or was interrupted"))
    rows.append((str(funnel.accepted), "accepted", ""))
    return "\n".join(f"{count:>6}  {name:<17} {meaning}".rstrip() for count, name, meaning in rows)
