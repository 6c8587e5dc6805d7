"""Collects the hits of a scan, turns the best into each task's verdicts and matches, and writes all to Parquet."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from freshbench.host.leftovers import replacing
from freshbench.model.errors import storable
from freshbench.model.record import FORMAT
from freshbench.model.screening import FLAGGED, CorpusMatch, Part, Verdict, gravest
from freshbench.screen.corpus.documents import location_of
from freshbench.screen.corpus.numba_lexer import quote_passage, tokens
from freshbench.screen.corpus.targets import ScanTarget
from freshbench.screen.rules import CORPUS_RULES, NgramView, corpus_can_clear
from freshbench.screen.task_text import TaskText

MAX_HITS = 5
"""The hits that are kept for one target in one shard."""
PATCH_EXCERPT_CHARACTERS = 1000
_MAX_MATCHES = 10
_WHOLE_PATCH_CHANNEL = "minhash"


class DocumentHit(NamedTuple):
    """A document that holds enough of a target to be reported, or whose patch is nearly the same as a task's."""

    task: int
    target: int | None
    """This is None if the whole patch matched."""
    matched: int
    total: int
    file: str
    row: int
    label: str
    line: int
    excerpt: str
    is_private: bool

    @property
    def share(self) -> float:
        return self.matched / self.total


class CorpusHit(NamedTuple):
    """A hit, with the name of its corpus and the part of the task that it matches."""

    corpus: str
    part: Part
    path: str
    channel: str
    hit: DocumentHit

    @property
    def location(self) -> str:
        hit = self.hit
        if hit.is_private:
            return hit.file
        if not hit.row:
            return location_of(hit.file, hit.line)
        notes = [hit.label] if hit.label else []
        if hit.line:
            notes.append(f"line {hit.line} of its text")
        location = location_of(hit.file, hit.row)
        return f"{location} ({', '.join(notes)})" if notes else location


class BestHits:
    """The best hits on each target and on each whole patch, over all corpora. Tasks are given by their numbers."""

    def __init__(self, tasks: Sequence[TaskText], targets: Sequence[ScanTarget]) -> None:
        self._tasks = tasks
        self._targets = targets
        self._first_target = [bisect_left(targets, n, key=lambda target: target.task) for n in range(len(tasks) + 1)]
        self._by_target: dict[int, list[CorpusHit]] = defaultdict(list)
        self._by_patch: dict[int, list[CorpusHit]] = defaultdict(list)
        self._tasks_with_hits: set[int] = set()

    def add(self, corpus: str, hit: DocumentHit) -> CorpusHit:
        if hit.target is None:
            found = CorpusHit(corpus, "fix", "", _WHOLE_PATCH_CHANNEL, hit)
            best = self._by_patch[hit.task]
        else:
            target = self._targets[hit.target]
            found = CorpusHit(corpus, target.part, target.path, target.view.value, hit)
            best = self._by_target[hit.target]
        self._tasks_with_hits.add(hit.task)
        best.append(found)
        best.sort(key=lambda kept: -kept.hit.share)
        del best[MAX_HITS:]
        return found

    def verdicts(self, task: int) -> dict[Part, Verdict]:
        """Judge each part that the task has. `clean` here assumes that the corpora were read whole."""
        flags: dict[Part, list[Verdict | None]] = {"fix": ["likely"] if task in self._by_patch else []}
        if self._tasks[task].tests:
            flags["tests"] = []
        if self._tasks[task].statement.strip():
            flags["statement"] = []
        large_enough = set()
        for (part, view), numbers in self._targets_by_view(task).items():
            if part in flags and task in self._tasks_with_hits:
                flags[part].append(self._flag(view, numbers))
            if corpus_can_clear(view, [self._targets[number].ngrams.total for number in numbers]):
                large_enough.add(part)
        return {part: gravest(flags[part]) or ("clean" if part in large_enough else "too_small") for part in flags}

    def matches(self, task: int) -> tuple[CorpusMatch, ...]:
        """Return the task's matches, gravest first. A document is listed once for a file, under its best view."""
        if task not in self._tasks_with_hits:
            return ()
        ranked = []
        for (_, view), numbers in self._targets_by_view(task).items():
            verdict = self._flag(view, numbers)
            if verdict is None:
                continue
            for number in numbers:
                for rank, found in enumerate(self._by_target.get(number, ())):
                    order = FLAGGED.index(verdict), rank, list(NgramView).index(view), -found.hit.matched
                    ranked.append((order, found))
        for rank, found in enumerate(self._by_patch.get(task, ())):
            ranked.append(((FLAGGED.index("likely"), rank, len(NgramView), 0), found))
        listed: dict[object, CorpusHit] = {}
        for _, found in sorted(ranked, key=lambda entry: entry[0]):
            ours = None if found.hit.target is None else (found.part, found.path)
            listed.setdefault((ours, found.corpus, found.hit.file, found.hit.row), found)
        return tuple(self._match(found) for found in list(listed.values())[:_MAX_MATCHES])

    def _targets_by_view(self, task: int) -> dict[tuple[Part, NgramView], list[int]]:
        numbers = defaultdict(list)
        for number in range(self._first_target[task], self._first_target[task + 1]):
            numbers[self._targets[number].part, self._targets[number].view].append(number)
        return numbers

    def _flag(self, view: NgramView, numbers: Sequence[int]) -> Verdict | None:
        """Each file is credited with the one document that holds most of it."""
        total = sum(self._targets[number].ngrams.total for number in numbers)
        matches = [self._by_target[number][0].hit.matched for number in numbers if number in self._by_target]
        return CORPUS_RULES[view].flag(total, matches)

    def _match(self, found: CorpusHit) -> CorpusMatch:
        hit = found.hit
        return CorpusMatch(
            part=found.part,
            path=found.path,
            corpus=found.corpus,
            location=found.location,
            channel=found.channel,
            containment=round(hit.share, 4),
            matched=hit.matched,
            total=hit.total,
            task_excerpt=self._task_excerpt(hit),
            excerpt="" if hit.is_private else hit.excerpt,
        )

    def _task_excerpt(self, hit: DocumentHit) -> str:
        """Quote the passage of the task that corresponds to the hit's excerpt."""
        if hit.target is None:
            return storable(self._tasks[hit.task].patch[:PATCH_EXCERPT_CHARACTERS])
        target = self._targets[hit.target]
        channel = target.view.channel
        shown = np.intersect1d(tokens(hit.excerpt.encode())[channel].ngrams, target.ngrams.hashes)
        wanted = shown if len(shown) else target.ngrams.hashes
        return quote_passage(target.text, tokens(target.text), channel, wanted).text


_TEXT_COLUMNS = ("instance_id", "part", "path", "channel", "corpus", "file", "label", "excerpt")
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in _TEXT_COLUMNS),
        *((name, pa.int64()) for name in ("row", "line", "matched", "total")),
        ("containment", pa.float64()),
        ("decoy", pa.bool_()),
    ],
    metadata={"freshbench_format": str(FORMAT)},
)
_ROWS_IN_GROUP = 10_000


@contextmanager
def hit_table(path: Path) -> Iterator[Callable[[str, bool, CorpusHit], None]]:
    """Yield a function that adds a row, given a task id, whether it is a decoy, and a hit.

    The file appears whole or not at all.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    rows: list[Mapping[str, object]] = []
    # The file is unbuffered, or each forked worker would hold a copy of what is not yet written.
    with (
        replacing(path) as partial,
        partial.open("wb", buffering=0) as file,
        pq.ParquetWriter(file, _SCHEMA, compression="zstd") as writer,
    ):

        def flush() -> None:
            writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))
            rows.clear()

        def add(task_id: str, is_decoy: bool, found: CorpusHit) -> None:
            fields = found._asdict() | found.hit._asdict()
            rows.append(fields | {"instance_id": task_id, "containment": found.hit.share, "decoy": is_decoy})
            if len(rows) == _ROWS_IN_GROUP:
                flush()

        yield add
        flush()


def is_hit_table(path: Path) -> bool:
    try:
        return bool(pq.read_schema(path).names == _SCHEMA.names)
    except (OSError, pa.ArrowException):
        return False
