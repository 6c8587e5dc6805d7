"""A whole scan: index the tasks, stream each corpus past them, and judge."""

import gc
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from freshbench.model.errors import InputError
from freshbench.model.record import digest_of
from freshbench.model.screening import Corpus, CorpusScreening, FalseAlarms, Part, Verdict, gravest
from freshbench.screen.corpus import twins
from freshbench.screen.corpus.decoys import own_decoys
from freshbench.screen.corpus.findings import Findings, Found
from freshbench.screen.corpus.hit_table import hit_table
from freshbench.screen.corpus.material import Material
from freshbench.screen.corpus.rules import RULES
from freshbench.screen.corpus.scan import Scanned, Scanner
from freshbench.screen.corpus.sources import KINDS
from freshbench.screen.corpus.sources.documents import Shard, Source
from freshbench.screen.corpus.tally import Tally
from freshbench.screen.corpus.targets import targets_of
from freshbench.screen.corpus.workers import in_order
from freshbench.screen.duplicates import METHOD
from freshbench.screen.ngrams.kernel.lexer import LENGTH
from freshbench.store.steps import StepCache

VERSION = 2
"""Of the lexer, the weights, the views and the readers."""
_METHOD: dict[str, str | int | float] = {
    "version": VERSION,
    **{f"{channel.name.lower()}_gram": length for channel, length in LENGTH.items()},
    **{f"minhash_{key}": value for key, value in METHOD.items()},
}

Elsewhere = Callable[[Scanner, Sequence[Shard]], Generator[Scanned | None, None, None]]
"""Scans shards on other machines. It gives None for one that it cannot."""


class Screen:
    """The index of some tasks, which serves any number of scans."""

    def __init__(
        self, materials: Sequence[Material], decoys: Sequence[Material] | None = None, columns: Sequence[str] = ()
    ) -> None:
        self._tasks, self._columns = len(materials), list(columns)
        self._materials = [*materials, *(own_decoys(materials) if decoys is None else decoys)]
        self._targets, self._twins = targets_of(self._materials), twins.Twins(self._materials)
        self._scanner = Scanner(self._targets, self._twins, columns)
        self._digest = digest_of(_METHOD, ascii(RULES), [one.digest for one in self._materials], self._columns)
        self._repeats = self._twins.among_tasks()
        self.left_to_us = 0

    def run(
        self,
        sources: Sequence[Source],
        *,
        steps: StepCache,
        hits: Path,
        jobs: int = 1,
        advance: Callable[[], None] = lambda: None,
        elsewhere: Elsewhere | None = None,
    ) -> dict[str, CorpusScreening]:
        """By task id. Each shard's result is kept in `steps`, so a second run reads only what the first did not."""
        if not sources:
            raise InputError("No corpus is given, so nothing could be called clean.", f"Give --corpus: {KINDS}.")
        findings, corpora = Findings(self._materials, self._targets), []
        with (
            _frozen_heap(),
            hit_table(hits) as write,
            closing(self._scanned(sources, steps, jobs, elsewhere)) as results,
        ):
            for source in sources:
                tally = Tally(source.name)
                for shard in source.shards:
                    tally.add(shard, scanned := next(results))
                    for is_twin, own in ((False, scanned.hits), (True, scanned.twins)):
                        for found in (Found(source.name, hit) for hit in tally.placed(own)):
                            findings.add(found, is_twin=is_twin)
                            write(self._row(found, is_twin))
                    advance()
                corpora.append(tally.corpus(self._columns))
        decoys = [findings.parts(number) for number in range(self._tasks, len(self._materials))]
        flagged = [gravest(parts.values()) for parts in decoys if gravest(parts.values()) or parts["fix"] == "clean"]
        alarms = FalseAlarms(decoys=len(flagged), flagged=sum(map(bool, flagged)))
        return {
            self._materials[task].id: self._judged(task, findings, tuple(corpora), alarms)
            for task in range(self._tasks)
        }

    def _scanned(
        self, sources: Sequence[Source], steps: StepCache, jobs: int, elsewhere: Elsewhere | None
    ) -> Generator[Scanned, None, None]:
        shards = [shard for source in sources for shard in source.shards]

        def stored(shard: Shard) -> Scanned | None:
            with suppress(InputError, ValueError):  # A result that is damaged is made again.
                return steps.get("shards", (self._digest, shard.identity), Scanned) if shard.identity else None
            return None

        def kept(shard: Shard, scanned: Scanned) -> Scanned:
            # What could not be read may be readable the next time.
            if shard.identity and not scanned.has_losses:
                steps.put("shards", (self._digest, shard.identity), scanned)
            return scanned

        def work(number: int) -> Scanned:
            return stored(shard := shards[number]) or kept(shard, self._scanner.scan(shard))

        if elsewhere is None:
            yield from in_order(work, len(shards), jobs)
            return
        # What is left to us takes one core: a fork would not survive Dask's threads.
        due = {number: shard for number, shard in enumerate(shards) if shard.identity and not stored(shard)}
        with closing(elsewhere(self._scanner, list(due.values()))) as results:
            for number, shard in enumerate(shards):
                scanned = next(results) if number in due else None
                self.left_to_us += number in due and scanned is None
                yield kept(shard, scanned) if scanned else work(number)

    def _row(self, found: Found, is_twin: bool) -> dict[str, object]:
        target = None if is_twin else self._targets[found.hit.target]
        task = target.task if target else found.hit.target
        return {
            **found.hit._asdict(),
            "instance_id": self._materials[task].id,
            "part": target.part if target else "fix",
            "path": target.path if target else "",
            "channel": target.view.value if target else twins.CHANNEL,
            "corpus": found.corpus,
            "containment": found.share,
            "decoy": task >= self._tasks,
        }

    def _judged(
        self, task: int, findings: Findings, corpora: tuple[Corpus, ...], alarms: FalseAlarms
    ) -> CorpusScreening:
        parts: dict[Part, Verdict] = findings.parts(task)
        cause = "the fix adds too little new text to tell a copy from chance" if parts["fix"] == "too_small" else None
        if lacking := [corpus.name for corpus in corpora if not corpus.is_whole]:
            parts = {part: "too_small" if verdict == "clean" else verdict for part, verdict in parts.items()}
            cause = cause or f"part of {', '.join(lacking)} could not be read"
        flagged = gravest(parts.values())
        return CorpusScreening(
            verdict=flagged or parts["fix"],
            parts=parts,
            not_judged=None if flagged else cause,
            matches=findings.matches(task),
            near_duplicate=self._repeats.get(self._materials[task].id),
            corpora=corpora,
            false_alarms=alarms,
            method=_METHOD,
        )


@contextmanager
def _frozen_heap() -> Iterator[None]:
    """The collector would walk the whole index, and so copy it into each worker."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
