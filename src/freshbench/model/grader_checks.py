"""How a task's grader treats other versions of the reference: wrong ones, and right ones."""

from collections.abc import Iterator
from typing import Literal

from freshbench.model.record import Value, digest_of
from freshbench.model.statement import ReviewFlag
from freshbench.model.status import Reason
from freshbench.model.validation import Validation

MOST_IN_A_DOUBT = 5
HUNK_LEFT_OUT = "hunk left out"
STATEMENT_LEFT_OUT = "statement left out"
_LEFT_OUT = (HUNK_LEFT_OUT, STATEMENT_LEFT_OUT)


class Survivor(Value):
    """A variant of the reference that passes every required test."""

    path: str
    line: int
    what: str
    reached: bool
    diff: str
    """Against the reference."""


class MutationScore(Value):
    version: int
    seed: int
    most: int
    possible: int
    tried: int
    score: float | None
    """The share of the tried variants that the tests reject. None if the reference has none."""
    survivors: tuple[Survivor, ...]
    unreached: dict[str, tuple[int, ...]] | None
    """The changed lines of Python that no required test runs. None if that could not be found out."""
    seconds: float

    @property
    def unchecked(self) -> set[tuple[str, int]]:
        """The lines of the fix that a submission could do without."""
        lines = {(path, line) for path, lines in (self.unreached or {}).items() for line in lines}
        return lines | {(one.path, one.line) for one in self.survivors if one.what in _LEFT_OUT}

    def flags(self, least: float) -> Iterator[ReviewFlag]:
        if self.score is not None and self.score < least:
            rejected = self.tried - len(self.survivors)
            detail = f"The tests reject {rejected} of {self.tried} wrong variants; min_sensitivity is {least:g}."
            evidence = "\n".join(f"{one.path}:{one.line}: {one.what}" for one in self.survivors)
            yield ReviewFlag(reason=Reason.WEAK_TESTS, detail=detail, evidence=evidence)


class Rewrite(Value):
    kind: Literal["name", "message"]
    text: str
    replacement: str
    breaks: tuple[str, ...] = ()
    keeps_behaviour: bool = True
    """False if it broke an old test. It then says nothing about the hidden ones, and is set aside."""


class OverspecificityCheck(Value):
    version: int
    statement: str
    """The digest of the statement that it was checked with."""
    choices: int
    """The private names and messages that the reference adds."""
    rewrites: tuple[Rewrite, ...]
    """Of those that the statement does not give."""
    status: str | None
    """The grade of the rewritten reference, before any test was dropped. None if nothing was rewritten."""
    narrow: tuple[str, ...]
    """The tests that it does not pass."""
    before_drop: Validation | None = None
    """The task's tests as they were, if the narrow ones were dropped."""
    seconds: float

    def holds_for(self, statement: str) -> bool:
        """Another statement may give more or less of what the reference adds."""
        return not self.choices or self.statement == digest_of(statement)

    def flags(self, statement: str) -> Iterator[ReviewFlag]:
        if not self.holds_for(statement):
            detail = "Its tests have not been checked against its new statement. `freshbench build` does that."
            yield ReviewFlag(reason=Reason.NARROW_TESTS, detail=detail)
        elif self.status not in (None, "resolved") and self.before_drop is None:
            fair = [one for one in self.rewrites if one.keeps_behaviour]
            causes = [one for one in fair if one.breaks] or fair
            lines = [f"{one.kind}: {one.text}" for one in causes[:MOST_IN_A_DOUBT]] + [*self.narrow[:MOST_IN_A_DOUBT]]
            detail = f"With other private names and messages, the reference is {self.status}."
            yield ReviewFlag(reason=Reason.NARROW_TESTS, detail=detail, evidence="\n".join(lines))
