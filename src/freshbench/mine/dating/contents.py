"""What spans change. Each is read once, and many can be read in one call ahead of their use."""

from collections.abc import Iterable

from freshbench.git import Repository
from freshbench.git.diffs import Edit, Span, read_edits
from freshbench.mine.deltas import Delta, file_name, read_deltas
from freshbench.mine.roles import is_source
from freshbench.model.change import Layout


class Contents:
    def __init__(self, repo: Repository, layout: Layout) -> None:
        self._repo = repo
        self._layout = layout
        self._is_source: dict[str, bool] = {}
        self._edits: dict[Span, list[Edit]] = {}
        self._has_source: set[Span] = set()
        self._deltas: dict[Span, Delta] = {}

    def load_edits(self, spans: Iterable[Span]) -> None:
        for span, edits in read_edits(self._repo, (span for span in spans if span not in self._edits)).items():
            if source := list(filter(self._source, edits)):
                self._has_source.add(span)
            self._edits[span] = source or edits

    def load_deltas(self, spans: Iterable[Span]) -> None:
        unread = [span for span in dict.fromkeys(spans) if span not in self._deltas]
        self.load_edits(unread)
        self._deltas.update(zip(unread, read_deltas(self._repo, [self._edits[span] for span in unread]), strict=True))

    def edits(self, span: Span) -> list[Edit]:
        """Those to the source; where there are none, all. So it is with `names` and `delta`."""
        if span not in self._edits:
            self.load_edits([span])
        return self._edits[span]

    def names(self, span: Span) -> frozenset[str]:
        return frozenset(map(file_name, self.edits(span)))

    def delta(self, span: Span) -> Delta:
        self.load_deltas([span])
        return self._deltas[span]

    def has_source(self, span: Span) -> bool:
        return bool(self.edits(span)) and span in self._has_source

    def _source(self, edit: Edit) -> bool:
        if edit.blobs and edit.path not in self._is_source:
            self._is_source[edit.path] = is_source(edit, self._layout)
        return bool(edit.blobs) and self._is_source[edit.path]
