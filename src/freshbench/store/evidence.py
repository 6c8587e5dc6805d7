"""Evidence against changes, stored apart from their records so that no build can drop it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Generic, TypeVar

from freshbench.model.audit import Audit
from freshbench.model.dates import PublicDate
from freshbench.model.errors import InputError
from freshbench.model.kept_evidence import ChangeKey, EarliestDates, Hit, earliest_of_each_kind
from freshbench.model.record import Record, digest_of
from freshbench.model.screening import FLAGGED, CorpusScreening, Screening
from freshbench.store.files import read_record, write_record

R = TypeVar("R", bound=Record)
E = TypeVar("E", bound=Hit | EarliestDates)


class RepositoryDates(Record):
    repo: str
    tips: tuple[str, ...] = ()
    """Tips of the mined branch that builds have seen."""
    changes: tuple[EarliestDates, ...] = ()


class KeptEvidence:
    """Each hit is a file that never changes, so any command can add one without the workspace's lock.

    Dates are written only under that lock.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._hits, self._dates = folder / "hits", folder / "dates"

    def keep_screening(self, change: ChangeKey, screening: Screening) -> None:
        if screening.verdict in FLAGGED:
            self.keep(Hit(change=change, found_at=datetime.now(UTC), history=screening))

    def keep_scan(self, change: ChangeKey, scan: CorpusScreening) -> None:
        if scan.verdict in FLAGGED:
            self.keep(Hit(change=change, found_at=datetime.now(UTC), corpus=scan))

    def keep_audit(self, change: ChangeKey, audit: Audit) -> None:
        if audit.findings:
            self.keep(Hit(change=change, found_at=datetime.now(UTC), audit=audit))

    def keep(self, hit: Hit) -> None:
        """Finding the same text again adds nothing."""
        found = (
            hit.history and (hit.history.verdict, hit.history.before, hit.history.matches),
            hit.corpus and (hit.corpus.parts, hit.corpus.matches, [read.is_whole for read in hit.corpus.corpora]),
            hit.audit and (hit.audit.digest, hit.audit.findings),
        )
        path = self._hits / f"{digest_of(hit.change.commits, found)[:32]}.json"
        if not path.exists():
            write_record(path, hit)

    def hits(self) -> "EvidenceIndex[Hit]":
        return EvidenceIndex(self._stored_hits().values())

    def date_index(self) -> "EvidenceIndex[EarliestDates]":
        return EvidenceIndex(entry for repo in self.dates() for entry in repo.changes)

    def dates(self) -> list[RepositoryDates]:
        return [_read(path, RepositoryDates) for path in sorted(self._dates.glob("*.json"))]

    def dates_in(self, repo: str) -> RepositoryDates:
        path = self._dates_path(repo)
        return _read(path, RepositoryDates) if path.exists() else RepositoryDates(repo=repo)

    def keep_dates(
        self, repo: str, found: Iterable[tuple[ChangeKey, Sequence[PublicDate]]], tips: Sequence[str] = ()
    ) -> None:
        """`tips`, if any are given, replace the stored ones."""
        stored = self.dates_in(repo)
        changes = {entry.change.commits: entry for entry in stored.changes}
        for change, dates in found:
            if earlier := changes.get(change.commits):
                fingerprints = tuple(dict.fromkeys((*earlier.change.fingerprints, *change.fingerprints)))
                change, dates = change.model_copy(update={"fingerprints": fingerprints}), (*earlier.dates, *dates)
            changes[change.commits] = EarliestDates(change=change, dates=earliest_of_each_kind(dates))
        kept = RepositoryDates(repo=repo, tips=tuple(tips) or stored.tips, changes=tuple(changes.values()))
        if kept != stored:
            write_record(self._dates_path(repo), kept)

    def clear(self, change: ChangeKey) -> list[ChangeKey]:
        """Forget all evidence against a change, and against the versions of it that a force-push replaced.

        Returns the versions whose dates were removed.
        """
        every = self.dates()
        own = [entry.change for dates in every for entry in dates.changes if entry.change.commits == change.commits]

        def concerns(other: ChangeKey) -> bool:
            is_alike = any(map(other.is_like, (change, *own)))
            return is_alike and other.bears_on(change.commits, is_series=change.is_series)

        for path, hit in self._stored_hits().items():
            if concerns(hit.change):
                path.unlink()
        for dates in every:
            others = tuple(entry for entry in dates.changes if not concerns(entry.change))
            if others != dates.changes:
                write_record(self._dates_path(dates.repo), dates.model_copy(update={"changes": others}))
        return [entry.change for dates in every for entry in dates.changes if concerns(entry.change)]

    def _stored_hits(self) -> dict[Path, Hit]:
        return {path: _read(path, Hit) for path in sorted(self._hits.glob("*.json"))}

    def _dates_path(self, repo: str) -> Path:
        return self._dates / f"{digest_of(repo)[:16]}.json"


class EvidenceIndex(Generic[E]):
    """Finds the evidence about a change without comparing the change with every entry."""

    def __init__(self, entries: Iterable[E]) -> None:
        self.all = list(entries)
        self._positions = defaultdict[str, list[int]](list)
        for position, entry in enumerate(self.all):
            for name in (*entry.change.commits, *entry.change.fingerprints):
                self._positions[name].append(position)

    def on(self, names: Iterable[str]) -> list[E]:
        """The entries that have one of these commits or fingerprints."""
        positions = {position for name in names for position in self._positions.get(name, ())}
        return [self.all[position] for position in sorted(positions)]

    def like(self, change: ChangeKey) -> list[E]:
        """Also finds evidence by content, because a force-push gives a change other commits."""
        return [entry for entry in self.on((*change.commits, *change.fingerprints)) if entry.change.is_like(change)]


def _read(path: Path, kind: type[R]) -> R:
    try:
        return read_record(path, kind)
    except InputError as error:
        remedy = "It holds evidence against tasks. Restore it from a backup: removing it clears that evidence."
        raise InputError(error.cause, remedy) from None
