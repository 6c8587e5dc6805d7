"""What screening found: in older history, among the other tasks, and in training corpora."""

from collections.abc import Iterable
from math import sqrt
from typing import Literal

from pydantic import Field, computed_field

from freshbench.model.freshness import PublicDate
from freshbench.model.record import Instant, Value

Verdict = Literal["exact", "likely", "review", "clean", "too_small"]


class Match(Value):
    """Older text that holds part of a fix."""

    location: str
    channel: str
    containment: float
    matched: int
    total: int
    excerpt: str


class Screening(Value):
    """A fix against one body of older text."""

    verdict: Verdict
    corpus: str
    before: Instant
    documents: int
    skipped: int = 0
    """Documents that were not read: binary, over the size limit or missing."""
    matches: tuple[Match, ...] = ()
    method: dict[str, str | int | float] = {}
    dated_until: Instant | None = Field(default=None, exclude_if=lambda value: value is None)
    """Code from between `before` and this was searched too. A copy of that dates the fix, and does not reject it."""
    newer_copy: PublicDate | None = Field(default=None, exclude_if=lambda value: value is None)


class NearDuplicate(Value):
    """An earlier task whose fix is nearly the same."""

    of: str
    jaccard: float
    method: dict[str, str | int | float] = {}


Part = Literal["fix", "tests", "statement"]
Effect = Literal["read", "skipped", "lost"]
COPIED: tuple[Verdict, ...] = ("exact", "likely")
FLAGGED: tuple[Verdict, ...] = (*COPIED, "review")
"""Gravest first."""
_Z = 1.96


class Flaw(Value):
    """Input of one kind that could not be read as it should be."""

    kind: str
    effect: Effect
    """It was searched all the same, it holds no text, or it may hold text that was not searched."""
    count: int
    first: str


class Corpus(Value):
    name: str
    digest: str
    """Of its documents, whatever their order, format and compression."""
    documents: int
    bytes: int
    flaws: tuple[Flaw, ...] = ()

    @property
    def is_whole(self) -> bool:
        return all(flaw.effect != "lost" for flaw in self.flaws)


class CorpusMatch(Value):
    """A document that holds some of one file of a task, or of its statement."""

    part: Part
    path: str
    corpus: str
    location: str
    channel: str
    containment: float
    matched: int
    total: int
    task_excerpt: str
    excerpt: str


class FalseAlarms(Value):
    """How the same scan judged changes that no corpus should hold."""

    decoys: int
    flagged: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rate(self) -> float:
        return round(self.flagged / max(self.decoys, 1), 4)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def at_most(self) -> float:
        """The upper end of Wilson's 95% interval."""
        spread = _Z * sqrt(self.flagged * (1 - self.flagged / max(self.decoys, 1)) + _Z**2 / 4)
        return round((self.flagged + _Z**2 / 2 + spread) / (self.decoys + _Z**2), 4)


class CorpusScreening(Value):
    verdict: Verdict
    parts: dict[Part, Verdict]
    not_judged: str | None = None
    """Why it is `too_small`."""
    matches: tuple[CorpusMatch, ...] = ()
    """The one that decides comes first."""
    near_duplicate: NearDuplicate | None = None
    """An earlier one of the tasks that were screened together."""
    corpora: tuple[Corpus, ...]
    false_alarms: FalseAlarms
    method: dict[str, str | int | float] = {}

    def without_excerpts(self) -> "CorpusScreening":
        matches = tuple(match.model_copy(update={"excerpt": ""}) for match in self.matches)
        return self.model_copy(update={"matches": matches})

    @property
    def detail(self) -> str:
        if not self.matches:
            return f"Not judged: {self.not_judged}." if self.not_judged else "No corpus holds it."
        best = self.matches[0]
        what = "its statement" if best.part == "statement" else f"its change to {best.path or 'the source'}"
        return f"{best.location} holds {best.containment:.0%} of {what} ({best.channel})."


def gravest(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    """Of those that flag."""
    given = set(verdicts)
    return next((verdict for verdict in FLAGGED if verdict in given), None)
