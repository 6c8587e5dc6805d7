"""One shard streamed past the targets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from xxhash import xxh3_128_intdigest

from freshbench.model.errors import storable
from freshbench.model.record import Value
from freshbench.screen.corpus.rules import RULES
from freshbench.screen.corpus.sources.documents import Document, Reading, Shard, Trouble
from freshbench.screen.corpus.sources.rows import label
from freshbench.screen.corpus.targets import Target
from freshbench.screen.corpus.twins import Twins
from freshbench.screen.ngrams.channels import passage, tokens
from freshbench.screen.ngrams.kernel.matcher import Matcher

BATCH_BYTES = 128 << 10
"""The grams of this much text stay in the processor's cache."""
MOST_HITS = 5
"""For one target in one shard."""
EXCERPT_CHARACTERS = 1000


class Hit(NamedTuple):
    target: int
    """For a twin, the task's number."""
    matched: int
    total: int
    file: str
    row: int
    label: str
    line: int
    excerpt: str
    is_private: bool = False


class Scanned(Value):
    documents: int
    bytes: int
    digest: str
    rows: int
    troubles: dict[str, tuple[int, str, int]]
    other_columns: tuple[str, ...]
    other_bytes: int
    hits: tuple[Hit, ...]
    twins: tuple[Hit, ...]

    @property
    def has_losses(self) -> bool:
        return any(Trouble[name].effect == "lost" for name in self.troubles)


class Scanner:
    def __init__(self, targets: Sequence[Target], twins: Twins, columns: Sequence[str]) -> None:
        self._targets, self._twins, self._columns = targets, twins, columns
        floors = [RULES[target.view].floor(target.grams.total) for target in targets]
        self._matcher = Matcher([target.grams for target in targets], floors)
        # Compiled here, and not once in each worker.
        list(self._matcher.match([b""]))
        tokens(b"")

    def __reduce__(self) -> tuple[object, ...]:
        return Scanner, (self._targets, self._twins, self._columns)

    def scan(self, shard: Shard) -> Scanned:
        reading, documents, size, digest = Reading(self._columns), 0, 0, 0
        hits, twins = defaultdict[int, list[Hit]](list), defaultdict[int, list[Hit]](list)
        for batch in _batches(shard.read(reading)):
            texts = [document.text for document in batch]
            documents += sum(not document.piece for document in batch)
            size += sum(map(len, texts))
            digest += sum(map(xxh3_128_intdigest, texts))
            for rows in self._matcher.match(texts):
                self._keep(rows.tolist(), batch, hits)
            for document in batch:
                if "instance_id" in document.fields and not document.piece:
                    for task, shared, either, patch in self._twins.of_row(document.fields):
                        _rank(twins[task], _hit(task, shared, either, document, 0, patch[:EXCERPT_CHARACTERS]))
        return Scanned(
            documents=documents,
            bytes=size,
            digest=f"{digest % 2**128:032x}",
            rows=reading.rows,
            troubles={kind.name: (n, storable(file), row) for kind, (n, file, row) in reading.troubles.items()},
            other_columns=tuple(storable(str(name)) for name in reading.other_columns),
            other_bytes=reading.other_bytes,
            hits=tuple(hit for own in hits.values() for hit in own),
            twins=tuple(hit for own in twins.values() for hit in own),
        )

    def _keep(self, rows: list[list[int]], batch: Sequence[Document], hits: dict[int, list[Hit]]) -> None:
        lexed, found = -1, {}
        for text, number, matched in rows:
            if len(own := hits[number]) == MOST_HITS and matched <= own[-1].matched:
                continue
            document, target = batch[text], self._targets[number]
            if text != lexed:
                lexed, found = text, tokens(document.text)
            channel = target.view.channel
            line, excerpt = passage(document.text, found[channel], channel, target.grams.grams)
            _rank(own, _hit(number, matched, target.grams.total, document, line + document.lines_before, excerpt))


def _hit(number: int, matched: int, total: int, document: Document, line: int, excerpt: str) -> Hit:
    name = storable(label(document.fields))
    file = storable(document.file)
    return Hit(number, matched, total, file, document.row, name, line, storable(excerpt), document.is_private)


def _rank(hits: list[Hit], hit: Hit) -> None:
    hits.append(hit)
    hits.sort(key=lambda one: -one.matched / one.total)
    del hits[MOST_HITS:]


def _batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    batch, size = [], 0
    for document in documents:
        batch.append(document)
        # A row keeps its other columns alive, so short texts must not make a long batch.
        if (size := size + len(document.text) + 256) >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
