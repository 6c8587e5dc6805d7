"""Scans one shard of a corpus for the targets, and runs many such scans in forked worker processes."""

import multiprocessing
import os
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple

from xxhash import xxh3_128_intdigest

from freshbench.model.errors import InfrastructureError, storable
from freshbench.model.record import Value
from freshbench.screen.corpus.sources.documents import CorpusDocument, FlawKind, Shard, ShardReading, row_label
from freshbench.screen.corpus.targets import ScanTarget
from freshbench.screen.duplicates import DuplicateIndex, changed_ngrams
from freshbench.screen.ngrams.index import batches
from freshbench.screen.ngrams.numba_lexer import quote_passage, tokens
from freshbench.screen.ngrams.numba_matcher import NgramMatcher
from freshbench.screen.rules import CORPUS_RULES
from freshbench.screen.task_text import is_code

MAX_HITS = 5
"""The hits that are kept for one target in one shard."""
PATCH_EXCERPT_CHARACTERS = 1000
_MAX_PATCH_CHARACTERS = 1 << 20
_ROW_OVERHEAD_BYTES = 256
"""A row keeps its other columns in memory, so many short texts must not make one long batch."""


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


class ShardResult(Value):
    documents: int
    bytes: int
    digest: str
    rows: int
    flaws: dict[str, tuple[int, str, int]]
    """By the name of a `FlawKind`: its count, and the file and row of the first."""
    other_columns: tuple[str, ...]
    other_bytes: int
    hits: tuple[DocumentHit, ...]

    @property
    def has_losses(self) -> bool:
        return any(FlawKind[name].effect == "lost" for name in self.flaws)


class ShardScanner:
    def __init__(self, targets: Sequence[ScanTarget], patches: DuplicateIndex, columns: Sequence[str]) -> None:
        self._targets = targets
        self._patches = patches
        self._columns = columns
        floors = [CORPUS_RULES[target.view].min_hit(target.ngrams.total) for target in targets]
        self._matcher = NgramMatcher([target.ngrams for target in targets], floors)
        # These calls make Numba compile now, and not once in each worker.
        list(self._matcher.match([b""]))
        tokens(b"")

    def __reduce__(self) -> tuple[object, ...]:
        return ShardScanner, (self._targets, self._patches, self._columns)

    def scan(self, shard: Shard) -> ShardResult:
        reading = ShardReading(self._columns)
        documents = size = digest = 0
        by_target: dict[int, list[DocumentHit]] = defaultdict(list)
        by_patch: dict[int, list[DocumentHit]] = defaultdict(list)
        for batch in batches(shard.read(reading), lambda document: len(document.text) + _ROW_OVERHEAD_BYTES):
            texts = [document.text for document in batch]
            documents += sum(not document.piece for document in batch)
            size += sum(map(len, texts))
            digest += sum(map(xxh3_128_intdigest, texts))
            for matches in self._matcher.match(texts):
                self._add_hits(matches.tolist(), batch, by_target)
            for document in batch:
                if "instance_id" in document.fields and not document.piece:
                    for hit in self._patch_hits(document):
                        _keep_best(by_patch[hit.task], hit)
        return ShardResult(
            documents=documents,
            bytes=size,
            digest=f"{digest % 2**128:032x}",
            rows=reading.rows,
            flaws={kind.name: (count, storable(file), row) for kind, (count, file, row) in reading.flaws.items()},
            other_columns=tuple(storable(str(name)) for name in reading.other_columns),
            other_bytes=reading.other_bytes,
            hits=tuple(hit for hits in (*by_target.values(), *by_patch.values()) for hit in hits),
        )

    def _add_hits(
        self, matches: list[list[int]], batch: Sequence[CorpusDocument], by_target: dict[int, list[DocumentHit]]
    ) -> None:
        lexed_place = -1
        for place, number, matched in matches:
            hits = by_target[number]
            if len(hits) == MAX_HITS and matched <= hits[-1].matched:
                continue
            document = batch[place]
            if place != lexed_place:
                lexed_place = place
                lexed = tokens(document.text)
            target = self._targets[number]
            line, excerpt = quote_passage(document.text, lexed, target.view.channel, target.ngrams.hashes)
            line += document.lines_before
            _keep_best(hits, _hit(document, target.task, number, matched, target.ngrams.total, line, excerpt))

    def _patch_hits(self, document: CorpusDocument) -> Iterator[DocumentHit]:
        """Compare the patch in a row of another benchmark with each task's patch."""
        patch = document.fields.get("patch")
        if isinstance(patch, bytes):
            patch = patch.decode(errors="replace")
        if isinstance(patch, str) and len(patch) <= _MAX_PATCH_CHARACTERS:
            ngrams = changed_ngrams(patch.encode(errors="replace"), is_code)
            for task, shared, combined in self._patches.similar_to(ngrams):
                yield _hit(document, task, None, shared, combined, 0, patch[:PATCH_EXCERPT_CHARACTERS])


def _hit(
    document: CorpusDocument, task: int, target: int | None, matched: int, total: int, line: int, excerpt: str
) -> DocumentHit:
    file, label, excerpt = map(storable, (document.file, row_label(document.fields), excerpt))
    return DocumentHit(task, target, matched, total, file, document.row, label, line, excerpt, document.is_private)


def _keep_best(hits: list[DocumentHit], hit: DocumentHit) -> None:
    hits.append(hit)
    hits.sort(key=lambda kept: -kept.share)
    del hits[MAX_HITS:]


_ScanByNumber = Callable[[int], ShardResult]
_inherited: list[_ScanByNumber] = []


def scan_in_workers(scan: _ScanByNumber, count: int, jobs: int) -> Generator[ShardResult, None, None]:
    """Yield `scan(0)`, `scan(1)` and so on. The workers are forked, because the index would be slow to send."""
    workers = min(count, jobs)
    if workers <= 1:
        yield from map(scan, range(count))
        return
    read_end, write_end = os.pipe()
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (scan, read_end, write_end))
    try:
        pending = [pool.submit(_scan_in_worker, number) for number in range(count)][::-1]
        while pending:
            yield pending.pop().result()
        pool.shutdown()
    except BrokenProcessPool:
        raise InfrastructureError(
            "A worker of the scan was killed, perhaps for lack of memory.",
            "Run the command again with fewer --jobs. The scan resumes where it stopped.",
        ) from None
    finally:
        os.close(write_end)
        os.close(read_end)
        pool.shutdown()


def _start_worker(scan: _ScanByNumber, read_end: int, write_end: int) -> None:
    def exit_when_the_parent_closes_the_pipe_or_dies() -> None:
        os.read(read_end, 1)
        os._exit(1)

    os.close(write_end)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=exit_when_the_parent_closes_the_pipe_or_dies, daemon=True).start()
    _inherited.append(scan)


def _scan_in_worker(number: int) -> ShardResult:
    return _inherited[-1](number)
