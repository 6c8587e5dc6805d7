"""The results of screening a task against older history, the other tasks, and training corpora."""

from collections.abc import Iterable
from math import sqrt
from typing import Literal

from pydantic import computed_field

from freshbench.model.dates import PublicDate
from freshbench.model.record import Instant, Value, omitted_if_empty

Verdict = Literal["exact", "likely", "review", "clean", "too_small"]
"""Gravest first."""


class HistoryMatch(Value):
    """An old version of a file that holds part of a fix."""

    location: str
    channel: str
    containment: float
    matched: int
    total: int
    excerpt: str


class Screening(Value):
    """The result of comparing a fix with its repository's history."""

    verdict: Verdict
    corpus: str
    before: Instant
    documents: int
    skipped: int = 0
    """Documents that were not read: binary, over the size limit, missing or generated."""
    skipped_generated: dict[str, int] = omitted_if_empty({})
    """By file extension, those that belong to a website which was built from screened commits."""
    excluded_refs: tuple[str, ...] = omitted_if_empty(())
    """The refs that `exclude_refs` matched. Commits that only they reach were not searched, and are not counted."""
    matches: tuple[HistoryMatch, ...] = ()
    method: dict[str, str | int | float] = {}
    dated_until: Instant | None = omitted_if_empty(None)
    """Code from between `before` and this date was searched too. A copy of it dates the fix but does not flag it."""
    newer_copy: PublicDate | None = omitted_if_empty(None)


class NearDuplicate(Value):
    """An earlier task whose fix is nearly the same."""

    of: str
    jaccard: float
    method: dict[str, str | int | float] = {}


Part = Literal["fix", "tests", "statement"]
Effect = Literal["read", "skipped", "lost"]
COPIED: tuple[Verdict, ...] = ("exact", "likely")
FLAGGED: tuple[Verdict, ...] = (*COPIED, "review")
_Z = 1.96


class Flaw(Value):
    """Input of one kind that could not be read as it should be."""

    kind: str
    effect: Effect
    """`read` input was searched anyway, `skipped` input holds no text, and `lost` input may hold unsearched text."""
    count: int
    first: str


class Corpus(Value):
    name: str
    digest: str
    """The digest of its documents. Their order, format and compression do not change it."""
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
    """Why the verdict is `too_small`."""
    matches: tuple[CorpusMatch, ...] = ()
    """The match that decides the verdict comes first."""
    near_duplicate: NearDuplicate | None = None
    """An earlier task of the same scan with nearly the same fix."""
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
    """Return the gravest of the verdicts that flag a task, or None if none does."""
    given = set(verdicts)
    return next((verdict for verdict in FLAGGED if verdict in given), None)
