"""Evidence against a change. It outlives the command that found it, and only a maintainer clears it."""

from collections.abc import Iterable, Sequence

from freshbench.model.audit import Audit
from freshbench.model.dates import PublicDate
from freshbench.model.record import Instant, Record, Value, omitted_if_empty
from freshbench.model.screening import FLAGGED, CorpusScreening, Screening, gravest
from freshbench.model.task import CandidateTask, SealedTask, T, Task

_MOST_MATCHES = 20


class ChangeKey(Value):
    """Names a change by its commits and, since a force-push replaces those, by its content."""

    repo: str
    commits: tuple[str, ...]
    """The fix commit is last."""
    fingerprints: tuple[str, ...]
    is_series: bool = omitted_if_empty(False)

    @classmethod
    def of(cls, task: Task, *fingerprints: str) -> "ChangeKey":
        own = [task.candidate.fingerprint] if isinstance(task, CandidateTask) else []
        names = {"repo": task.repo, "commits": task.change.commits, "fingerprints": (*own, *fingerprints)}
        return cls.model_validate({**names, "is_series": task.kind == "series"})

    def bears_on(self, commits: Sequence[str], *, is_series: bool) -> bool:
        """Evidence against a member counts against its series, but a hit on a series may lie in any of its members."""
        return is_series or not self.is_series or self.commits == tuple(commits)

    def shares_a_commit(self, commits: Iterable[str]) -> bool:
        return not set(self.commits).isdisjoint(commits)

    def is_like(self, other: "ChangeKey") -> bool:
        return self.shares_a_commit(other.commits) or self.has_the_content_of(other)

    def has_the_content_of(self, other: "ChangeKey") -> bool:
        return self.repo == other.repo and not set(self.fingerprints).isdisjoint(other.fingerprints)


class EarliestDates(Value):
    change: ChangeKey
    dates: tuple[PublicDate, ...]


class Hit(Record):
    """One check that found a change's text where it must not be. One of the last three fields is set."""

    change: ChangeKey
    found_at: Instant
    history: Screening | None = None
    corpus: CorpusScreening | None = None
    audit: Audit | None = None


def earliest_of_each_kind(dates: Iterable[PublicDate]) -> tuple[PublicDate, ...]:
    earliest: dict[tuple[str, bool], PublicDate] = {}
    for date in sorted(dates, key=lambda date: date.at):
        earliest.setdefault((date.kind, date.solution), date)
    return tuple(earliest.values())


def with_dates(task: T, kept: Iterable[PublicDate]) -> T:
    """With those of the kept dates that make it older.

    A bound from a number yields to a tracker that has since been read whole, as that has the true date.
    """
    is_read = task.tracking.state == "complete"
    return task.updated(
        change=task.change.with_earlier_dates(date for date in kept if not (is_read and date.kind == "number"))
    )


def with_hits(task: T, hits: Sequence[Hit]) -> T:
    """The task with the hits on its change merged into its record. Merging twice changes nothing."""
    hits = [hit for hit in hits if hit.change.bears_on(task.change.commits, is_series=task.kind == "series")]
    if not hits or not isinstance(task, CandidateTask):
        return task
    newest_first = sorted(hits, key=lambda hit: hit.found_at, reverse=True)
    fields: dict[str, object] = {}
    corpus_hits = [hit.corpus for hit in newest_first if hit.corpus]
    if corpus_hits:
        fields["corpus_screening"] = merged_screening(task.corpus_screening, corpus_hits)
    screening = task.screening
    for hit in newest_first:
        if hit.history and screening and _outweighs(hit.history, screening):
            found = {"verdict": hit.history.verdict, "method": hit.history.method, "matches": hit.history.matches}
            fields["screening"] = screening = screening.model_copy(update=found)
    if isinstance(task, SealedTask) and not (task.audit and task.audit.findings):
        # Another snapshot has an audit of its own.
        leaks = [hit.audit for hit in newest_first if hit.audit and hit.audit.digest == task.snapshot.stack.digest]
        if leaks:
            fields["audit"] = leaks[0]
    return task.updated(**fields)


def _outweighs(kept: Screening, current: Screening) -> bool:
    """What was old under an earlier cutoff is old under a later one, but not the other way round."""
    return kept.before <= current.before and gravest([kept.verdict, current.verdict]) != current.verdict


def merged_screening(current: CorpusScreening | None, hits: Sequence[CorpusScreening]) -> CorpusScreening:
    """Among equally grave hits the newest leads, so that an approval of an earlier one does not cover it."""
    ordered = sorted(hits, key=lambda hit: FLAGGED.index(hit.verdict))
    current = current or ordered[0]
    results = [*ordered, current]
    parts = {
        part: gravest(result.parts.get(part) for result in results) or verdict
        for result in results
        for part, verdict in result.parts.items()
    }
    matches = dict.fromkeys(match for result in results for match in result.matches)
    corpora = list(dict.fromkeys(corpus for result in (current, *ordered) for corpus in result.corpora))
    repaired = {corpus.name for corpus in corpora if corpus.is_whole}
    corpora = [corpus for corpus in corpora if corpus.is_whole or corpus.name not in repaired]
    merged = {"verdict": gravest(parts.values()), "parts": parts, "not_judged": None, "corpora": tuple(corpora)}
    return current.model_copy(update={**merged, "matches": tuple(matches)[:_MOST_MATCHES]})
