"""The records of the checks of a task's grader: the mutation score, and over-specific tests."""

from collections.abc import Iterator
from typing import Literal

from freshbench.model.record import Value, digest_of
from freshbench.model.statement import ReviewFlag
from freshbench.model.status import Reason
from freshbench.model.validation import Validation

MAX_IN_A_FLAG = 5
HUNK_LEFT_OUT = "hunk left out"
STATEMENT_LEFT_OUT = "statement left out"
_LEFT_OUT = (HUNK_LEFT_OUT, STATEMENT_LEFT_OUT)


class Survivor(Value):
    """A mutant of the reference that passes every required test."""

    path: str
    line: int
    what: str
    reached: bool
    diff: str
    """The difference from the reference."""


class MutationScore(Value):
    version: int
    seed: int
    most: int
    """The size limit of the sample of mutants."""
    possible: int
    tried: int
    score: float | None
    """The share of the tried mutants that the tests reject. None if the reference has no mutants."""
    survivors: tuple[Survivor, ...]
    unreached: dict[str, tuple[int, ...]] | None
    """The changed lines that no required test runs. None if that could not be found out."""
    seconds: float

    @property
    def unchecked(self) -> set[tuple[str, int]]:
        """The lines of the fix that a submission could do without."""
        lines = {(path, line) for path, lines in (self.unreached or {}).items() for line in lines}
        return lines | {(mutant.path, mutant.line) for mutant in self.survivors if mutant.what in _LEFT_OUT}

    def flags(self, minimum: float) -> Iterator[ReviewFlag]:
        if self.score is not None and self.score < minimum:
            rejected = self.tried - len(self.survivors)
            yield ReviewFlag(
                reason=Reason.WEAK_TESTS,
                detail=f"The tests reject {rejected} of {self.tried} mutants; min_sensitivity is {minimum:g}.",
                # Stored approvals hold the digest of this text, so it must not be reworded.
                identity=f"The tests reject {rejected} of {self.tried} wrong variants; min_sensitivity is {minimum:g}.",
                evidence="\n".join(f"{mutant.path}:{mutant.line}: {mutant.what}" for mutant in self.survivors),
            )


class Rewrite(Value):
    kind: Literal["name", "message"]
    text: str
    replacement: str
    breaks: tuple[str, ...] = ()
    keeps_behaviour: bool = True
    """False if the rewrite broke an old test. It then says nothing about the hidden tests, and is set aside."""


class OverspecificityCheck(Value):
    version: int
    statement: str
    """The digest of the problem statement that the tests were checked against."""
    choices: int
    """How many private names and messages the reference adds."""
    rewrites: tuple[Rewrite, ...]
    """A rewrite of each name and message that the statement does not give."""
    status: str | None
    """The grade of the rewritten reference, before any test was dropped. None if nothing was rewritten."""
    narrow: tuple[str, ...]
    """The over-specific tests, which the rewritten reference does not pass."""
    before_drop: Validation | None = None
    """The task's tests as they were, if the over-specific tests were dropped."""
    seconds: float

    def holds_for(self, statement: str) -> bool:
        """Another statement may give more or less of what the reference adds."""
        return not self.choices or self.statement == digest_of(statement)

    def flags(self, statement: str) -> Iterator[ReviewFlag]:
        if not self.holds_for(statement):
            detail = "The tests have not been checked against the new statement. Run `freshbench build` to check them."
            yield ReviewFlag(reason=Reason.NARROW_TESTS, detail=detail)
        elif self.status not in (None, "resolved") and self.before_drop is None:
            fair = [rewrite for rewrite in self.rewrites if rewrite.keeps_behaviour]
            causes = [rewrite for rewrite in fair if rewrite.breaks] or fair
            lines = [f"{rewrite.kind}: {rewrite.text}" for rewrite in causes[:MAX_IN_A_FLAG]]
            lines += self.narrow[:MAX_IN_A_FLAG]
            detail = f"With other private names and messages, the reference is {self.status}."
            yield ReviewFlag(reason=Reason.NARROW_TESTS, detail=detail, evidence="\n".join(lines))
