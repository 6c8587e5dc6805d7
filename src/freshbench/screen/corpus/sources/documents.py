"""What every kind of corpus is read into."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any, NamedTuple

from freshbench.model.errors import storable
from freshbench.model.screening import Effect

PIECE_BYTES, OVERLAP_BYTES = 2 << 20, 64 << 10
SHARD_BYTES = 16 << 20
NO_FIELDS: Mapping[str, Any] = {}


class Document(NamedTuple):
    text: bytes
    file: str
    row: int = 0
    """Counted from 1 in its shard. 0 if the file is one document."""
    fields: Mapping[str, Any] = NO_FIELDS
    piece: int = 0
    """Of a long document, counted from 0."""
    lines_before: int = 0
    is_private: bool = False
    """A match in a private document gives no line and no excerpt, because results may be published."""


class Trouble(Enum):
    BROKEN_LINE = "lines that are not JSON, searched as plain text", "read"
    NOT_UTF8 = "documents with bytes that are not UTF-8", "read"
    HUGE = "documents over 2 MB, searched in overlapping pieces", "read"
    NO_TEXT = "rows with no text column", "skipped"
    MOSTLY_NO_TEXT = "rows with no text column, more than all that was read", "lost"
    BINARY = "binary files", "skipped"
    SPECIAL = "pipes, devices and links to nothing", "skipped"
    COMMITTED_DAMAGED = "files that were already damaged when they were committed", "skipped"
    FIXTURE = "test data and small committed files that cannot be read", "skipped"
    EMPTY = "empty files of JSON Lines", "skipped"
    DAMAGED = "files that are cut short or damaged", "lost"
    UNREADABLE = "files or folders that cannot be opened", "lost"
    UNSUPPORTED = "files in a format that is not read", "lost"
    POINTER = "Git LFS pointers in place of data", "lost"
    REPOSITORY = "bare git repositories, which are read only if --corpus names them", "lost"
    TOO_LARGE = "files past a limit of size or nesting", "lost"

    def __init__(self, kind: str, effect: Effect) -> None:
        self.kind, self.effect = kind, effect


class Reading:
    """The settings and the tally of one pass over a shard."""

    def __init__(self, columns: Iterable[str] = ()) -> None:
        self.columns = frozenset(name.strip().lower() for name in columns)
        self.rows = 0
        """Of the file that a later shard goes on with."""
        self.other_columns: dict[str, None] = {}
        """Those of the first rows that had no text."""
        self.troubles: dict[Trouble, tuple[int, str, int]] = {}
        """For each, its count, and the file and row of the first."""
        self.other_bytes = 0
        """The rough size of all rows that had no text."""
        self._damaged = self._fixture = ""

    def expect_fixture(self, file: str) -> None:
        """What cannot be read of this file, or of any that is packed in it, is no loss."""
        if not self._is_fixture(file):
            self._fixture = file

    def _is_fixture(self, file: str) -> bool:
        return bool(self._fixture) and f"{file}/".startswith(f"{self._fixture}/")

    def note(self, trouble: Trouble, file: str, row: int = 0) -> None:
        if trouble.effect == "lost" and trouble is not Trouble.UNREADABLE and self._is_fixture(file):
            trouble = Trouble.FIXTURE
        if trouble is Trouble.DAMAGED:
            # One cut ends the compression, the archive and the member that was being read.
            if self._damaged and (file.startswith(f"{self._damaged}/") or f"{self._damaged}/".startswith(f"{file}/")):
                return
            self._damaged = file
        count, file, row = self.troubles.get(trouble, (0, file, row))
        self.troubles[trouble] = count + 1, file, row


class Shard(NamedTuple):
    """What one worker reads at a time."""

    read: Callable[[Reading], Iterator[Document]]
    identity: object
    """It changes when the content may have. None if that cannot be told, and then no result is kept."""
    continues: bool = False
    """Whether its rows follow those of the shard before it."""
    is_at_hand: Callable[[], bool] | None = None
    """Asked on another machine: whether it has the same data. None if only this one can read it."""


class Source(NamedTuple):
    name: str
    shards: list[Shard]


def place(file: str, row: int) -> str:
    return storable(f"{file}:{row}" if row else file)


def pieces(chunks: Iterable[bytes], like: Document, reading: Reading) -> Iterator[Document]:
    """One document, however long. The cuts do not depend on the sizes of `chunks`."""
    held, piece, lines, step = b"", 0, 0, PIECE_BYTES - OVERLAP_BYTES
    for chunk in chunks:
        held, start = held + chunk, 0
        while len(held) - start > PIECE_BYTES:
            yield like._replace(text=held[start : start + PIECE_BYTES], piece=piece, lines_before=lines)
            lines += held.count(b"\n", start, start + step)
            start, piece = start + step, piece + 1
        held = held[start:]
    if piece:
        reading.note(Trouble.HUGE, like.file, like.row)
    if held and not held.isspace():
        yield like._replace(text=held, piece=piece, lines_before=lines)
