"""The shards of one corpus, added up."""

from collections.abc import Iterator

from freshbench.model.errors import InputError
from freshbench.model.screening import Corpus, Flaw
from freshbench.screen.corpus.scan import Hit, Scanned
from freshbench.screen.corpus.sources import KINDS
from freshbench.screen.corpus.sources.documents import Shard, Trouble, place


class Tally:
    def __init__(self, name: str) -> None:
        self.name = name
        self._documents = self._bytes = self._digest = self._rows_before = self._rows = self._other_bytes = 0
        self._troubles: dict[Trouble, tuple[int, str, int]] = {}
        self._other_columns: dict[str, None] = {}

    def add(self, shard: Shard, scanned: Scanned) -> None:
        self._rows_before = self._rows_before + self._rows if shard.continues else 0
        self._rows = scanned.rows
        self._documents += scanned.documents
        self._bytes += scanned.bytes
        self._other_bytes += scanned.other_bytes
        self._digest += int(scanned.digest, 16)
        self._other_columns.update(dict.fromkeys(scanned.other_columns))
        for name, (count, file, row) in scanned.troubles.items():
            before, file, row = self._troubles.get(Trouble[name], (0, file, row and row + self._rows_before))
            self._troubles[Trouble[name]] = before + count, file, row

    def placed(self, hits: tuple[Hit, ...]) -> Iterator[Hit]:
        """Those of the shard that was added last, with rows counted from the start of their file."""
        return (hit._replace(row=hit.row and hit.row + self._rows_before) for hit in hits)

    def corpus(self, columns: list[str]) -> Corpus:
        # Else a folder of tokenised rows would pass for a corpus on the strength of its README.
        if self._troubles.get(Trouble.NO_TEXT, (0,))[0] > self._documents and self._other_bytes > self._bytes:
            self._troubles[Trouble.MOSTLY_NO_TEXT] = self._troubles.pop(Trouble.NO_TEXT)
        found = [(trouble, *self._troubles[trouble]) for trouble in Trouble if trouble in self._troubles]
        flaws = tuple(Flaw(kind=t.kind, effect=t.effect, count=n, first=place(file, row)) for t, n, file, row in found)
        if not self._documents and self._other_columns:
            lacking = f"no column {' or '.join(columns)}" if columns else "no text column"
            raise InputError(
                f"The corpus {self.name} has {lacking}. Its columns are: {', '.join(list(self._other_columns)[:30])}.",
                "Name the one that holds the text with --column.",
            )
        if not self._documents:
            causes = "".join(f" It has {one.kind}: {one.count}, such as {one.first}." for one in flaws)
            raise InputError(f"The corpus {self.name} holds no text that could be read.{causes}", f"Give {KINDS}.")
        digest = f"{self._digest % 2**128:032x}"
        return Corpus(name=self.name, digest=digest, documents=self._documents, bytes=self._bytes, flaws=flaws)
