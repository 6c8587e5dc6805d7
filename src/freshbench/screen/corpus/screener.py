"""Runs a whole scan: indexes the tasks, streams each corpus past them shard by shard, and judges each task."""

import gc
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from freshbench.model.errors import InputError
from freshbench.model.record import digest_of
from freshbench.model.screening import Corpus, CorpusScreening, FalseAlarms, Flaw, NearDuplicate, gravest
from freshbench.screen.corpus.decoys import generate_decoys
from freshbench.screen.corpus.hits import BestHits, hit_table
from freshbench.screen.corpus.scan import DocumentHit, ShardResult, ShardScanner, scan_in_workers
from freshbench.screen.corpus.sources import CORPUS_KINDS, require_corpora
from freshbench.screen.corpus.sources.documents import CorpusSource, FlawKind, Shard, location_of
from freshbench.screen.corpus.targets import targets_of
from freshbench.screen.duplicates import MINHASH_METHOD, DuplicateIndex, changed_ngrams
from freshbench.screen.ngrams.tokens import NGRAM_LENGTH
from freshbench.screen.rules import CORPUS_RULES
from freshbench.screen.task_text import TaskText, is_code
from freshbench.store.cache import StepCache

VERSION = 2
"""Raise this with any change to the lexer, the weights, the views or the readers that can alter a result."""
_METHOD: dict[str, str | int | float] = {
    "version": VERSION,
    **{f"{channel.name.lower()}_gram": length for channel, length in NGRAM_LENGTH.items()},
    **{f"minhash_{key}": value for key, value in MINHASH_METHOD.items()},
}

RemoteScan = Callable[[ShardScanner, Sequence[Shard]], Generator[ShardResult | None, None, None]]
"""Scans shards on other machines, and yields None for each shard that they cannot read."""


class CorpusScreener:
    """The index of some tasks, which serves any number of scans. Without `decoys`, it generates its own."""

    def __init__(
        self, tasks: Sequence[TaskText], decoys: Sequence[TaskText] | None = None, columns: Sequence[str] = ()
    ) -> None:
        self._task_count = len(tasks)
        self._texts = [*tasks, *(generate_decoys(tasks) if decoys is None else decoys)]
        self._columns = list(columns)
        self._targets = targets_of(self._texts)
        patches = DuplicateIndex(
            [(text.id, changed_ngrams(text.patch.encode(errors="replace"), is_code)) for text in self._texts]
        )
        self._duplicates = patches.among_fixes()
        self._scanner = ShardScanner(self._targets, patches, columns)
        self._digest = digest_of(_METHOD, ascii(CORPUS_RULES), [text.digest for text in self._texts], self._columns)
        self.remote_failures = 0
        """The number of shards that remote workers could not read, and that were scanned here."""

    def run(
        self,
        sources: Sequence[CorpusSource],
        *,
        steps: StepCache,
        hits: Path,
        jobs: int = 1,
        advance: Callable[[], None] = lambda: None,
        remote: RemoteScan | None = None,
    ) -> dict[str, CorpusScreening]:
        """Return the results by task id. Each shard's result is cached in `steps`, so a second run resumes."""
        require_corpora(sources)
        best = BestHits(self._texts, self._targets)
        shards = [shard for source in sources for shard in source.shards]
        corpora = []
        with _frozen_heap(), hit_table(hits) as write, closing(self._scan(shards, steps, jobs, remote)) as results:
            for source in sources:
                totals = _CorpusTotals(source.name)
                for shard in source.shards:
                    for hit in totals.add(shard, next(results)):
                        write(self._texts[hit.task].id, hit.task >= self._task_count, best.add(source.name, hit))
                    advance()
                corpora.append(totals.summary(self._columns))
        alarms = self._false_alarms(best)
        return {
            text.id: _screening(best, number, self._duplicates.get(text.id), corpora, alarms)
            for number, text in enumerate(self._texts[: self._task_count])
        }

    def _scan(
        self, shards: Sequence[Shard], steps: StepCache, jobs: int, remote: RemoteScan | None
    ) -> Generator[ShardResult, None, None]:
        def cached(shard: Shard) -> ShardResult | None:
            with suppress(InputError, ValueError):  # A damaged result is made again.
                return steps.get("shards", (self._digest, shard.identity), ShardResult) if shard.identity else None
            return None

        def store(shard: Shard, result: ShardResult) -> ShardResult:
            # A shard that could not be read may be readable the next time.
            if shard.identity and not result.has_losses:
                steps.put("shards", (self._digest, shard.identity), result)
            return result

        def scan_here(number: int) -> ShardResult:
            shard = shards[number]
            return cached(shard) or store(shard, self._scanner.scan(shard))

        if remote is None:
            yield from scan_in_workers(scan_here, len(shards), jobs)
            return
        # The shards that remain for this machine take one core, because a fork would not survive Dask's threads.
        sent = {number: shard for number, shard in enumerate(shards) if shard.identity and not cached(shard)}
        with closing(remote(self._scanner, list(sent.values()))) as results:
            for number, shard in enumerate(shards):
                result = next(results) if number in sent else None
                if number in sent and result is None:
                    self.remote_failures += 1
                yield store(shard, result) if result else scan_here(number)

    def _false_alarms(self, best: BestHits) -> FalseAlarms:
        """Count the flagged decoys, among those that are large enough to be judged."""
        flagged = clean = 0
        for number in range(self._task_count, len(self._texts)):
            parts = best.verdicts(number)
            if gravest(parts.values()):
                flagged += 1
            elif parts["fix"] == "clean":
                clean += 1
        return FalseAlarms(decoys=flagged + clean, flagged=flagged)


def _screening(
    best: BestHits, task: int, duplicate: NearDuplicate | None, corpora: Sequence[Corpus], alarms: FalseAlarms
) -> CorpusScreening:
    parts = best.verdicts(task)
    cause = "the fix adds too little new text to tell a copy from chance" if parts["fix"] == "too_small" else None
    incomplete = [corpus.name for corpus in corpora if not corpus.is_whole]
    if incomplete:
        parts = {part: "too_small" if verdict == "clean" else verdict for part, verdict in parts.items()}
        cause = cause or f"part of {', '.join(incomplete)} could not be read"
    flag = gravest(parts.values())
    return CorpusScreening(
        verdict=flag or parts["fix"],
        parts=parts,
        not_judged=None if flag else cause,
        matches=best.matches(task),
        near_duplicate=duplicate,
        corpora=tuple(corpora),
        false_alarms=alarms,
        method=_METHOD,
    )


class _CorpusTotals:
    """Adds up the results of one corpus's shards."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._documents = self._bytes = self._digest = self._rows = self._other_bytes = 0
        self._flaws: dict[FlawKind, tuple[int, str, int]] = {}
        self._other_columns: dict[str, None] = {}

    def add(self, shard: Shard, result: ShardResult) -> list[DocumentHit]:
        """Return the shard's hits, with their rows counted from the start of the file and not of the shard."""
        rows_before = self._rows if shard.continues else 0
        self._rows = rows_before + result.rows
        self._documents += result.documents
        self._bytes += result.bytes
        self._other_bytes += result.other_bytes
        self._digest += int(result.digest, 16)
        self._other_columns.update(dict.fromkeys(result.other_columns))
        for name, (count, file, row) in result.flaws.items():
            earlier, file, row = self._flaws.get(FlawKind[name], (0, file, rows_before + row if row else 0))
            self._flaws[FlawKind[name]] = earlier + count, file, row
        return [hit._replace(row=rows_before + hit.row) if hit.row else hit for hit in result.hits]

    def summary(self, columns: list[str]) -> Corpus:
        # Otherwise a folder of tokenised rows would pass for a corpus because of its README.
        if self._flaws.get(FlawKind.NO_TEXT, (0,))[0] > self._documents and self._other_bytes > self._bytes:
            self._flaws[FlawKind.MOSTLY_NO_TEXT] = self._flaws.pop(FlawKind.NO_TEXT)
        flaws = []
        for kind in FlawKind:
            if kind in self._flaws:
                count, file, row = self._flaws[kind]
                flaws.append(Flaw(kind=kind.description, effect=kind.effect, count=count, first=location_of(file, row)))
        if not self._documents and self._other_columns:
            lacking = f"no column {' or '.join(columns)}" if columns else "no text column"
            raise InputError(
                f"The corpus {self._name} has {lacking}. Its columns are: {', '.join(list(self._other_columns)[:30])}.",
                "Name the column that holds the text with --column.",
            )
        if not self._documents:
            causes = "".join(f" It has {flaw.kind}: {flaw.count}, such as {flaw.first}." for flaw in flaws)
            raise InputError(
                f"The corpus {self._name} holds no text that could be read.{causes}", f"Give {CORPUS_KINDS}."
            )
        digest = f"{self._digest % 2**128:032x}"
        return Corpus(name=self._name, digest=digest, documents=self._documents, bytes=self._bytes, flaws=tuple(flaws))


@contextmanager
def _frozen_heap() -> Iterator[None]:
    """Keep the garbage collector from walking the whole index, which would copy it into each forked worker."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
