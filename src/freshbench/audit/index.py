"""The on-disk index of a layer or folder, and the queries that a search runs on it.

A document is a file, an archive member or a git object. The index holds the location and the line hashes of every
document, and the whole content of the few that a search must parse. Its folder has three files: `table` (JSON),
`lines` (the hashes) and `kept` (the stored contents).
"""

import json
import mmap
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from shlex import quote
from typing import NamedTuple, Self

import numpy as np

from freshbench.audit.fingerprints import Hashes, trigrams
from freshbench.model.audit import Finding
from freshbench.model.errors import InputError, storable

Step = tuple[str, str]
"""How a container is opened, such as `tar` or `gzip`, and the name or byte range of the part inside it."""
Chain = tuple[Step, ...]
"""The steps from a layer or folder down to a document."""

_PYTHON = "python3 -c 'import io,sys,{0};sys.stdout.buffer.write({0}.{1})'"
_INPUT = "sys.stdin.buffer.read()"
_COMMANDS = {
    "tar": "tar -xOi --no-wildcards -- {}",
    "zip": _PYTHON.format("zipfile", f"ZipFile(io.BytesIO({_INPUT})).read(sys.argv[1])") + " {}",
    "loose": _PYTHON.format("zlib", f"decompress({_INPUT})"),
    "pack": '(cd "$(mktemp -d)" && git init -q --bare && git index-pack --stdin >/dev/null && git cat-file -p {})',
    "parquet": "python3 -c 'import io,sys,pyarrow.parquet as p;"
    f"print(p.ParquetFile(io.BytesIO({_INPUT})).read().to_pylist())'",
    "base64": r"sed 's/\\n//g' | base64 -di",
    **{name: f"{name} -dc" for name in ("gzip", "bzip2", "xz", "lzma", "zstd")},
}

INDEX_FORMAT = 6
"""Increase this when the same input would give a different index."""
MAX_DOCUMENTS = 2_000_000
BLOB_DIGITS = 16
_BATCH_LINES = 1 << 18
_FILTER_MASK = np.uint64((1 << 18) - 1)

MAX_LINES_SHOWN = 6
MAX_CHARACTERS_SHOWN = 300


class IndexOrigin(NamedTuple):
    """The layer, folder or text that an index was made from."""

    name: str
    command: str
    """A shell command that prints the layer or text. For a folder, its path."""

    def location(self, chain: Chain) -> str:
        steps = (_describe_step(*step) for step in chain)
        return " > ".join([self.name, *filter(None, steps)])

    def show_command(self, chain: Chain) -> str:
        """Returns a shell command that prints the document at `chain`."""
        commands = [self.command]
        for how, name in chain:
            if how == "file":
                commands = [f"cat -- {quote(f'{self.command}/{name}')}"]
            elif how == "bytes" and chain[0][0] == "setting":
                commands.append("grep -aoE '[A-Za-z0-9+/]{60,}=*'")
            elif how == "bytes":
                start, end = map(int, name.split("-"))
                commands += [f"tail -c +{start + 1}", f"head -c {end - start}"]
            elif how in _COMMANDS:
                commands.append(_COMMANDS[how].format(quote(name.split()[-1] if how == "pack" else name)))
        return " | ".join(commands)


def path_of(chain: Chain) -> str:
    """Returns the path of a document within its innermost archive or folder."""
    name = next((name for how, name in reversed(chain) if how in ("file", "tar", "zip")), "")
    return name.removeprefix("./").lstrip("/")


def git_object_of(chain: Chain) -> tuple[str, str] | None:
    """Returns the type and id of the git object that is, or contains, the document."""
    name = next((name for how, name in chain if how in ("pack", "loose")), None)
    return (name.split()[0], name.split()[1]) if name else None


def _describe_step(how: str, name: str) -> str:
    if how in ("pack", "loose"):
        return f"git {name}"
    return name if how in ("file", "tar", "zip", "setting") else f"{how} {name}".strip()


class LineIndexWriter:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._lines = (folder / "lines").open("wb")
        self._contents = (folder / "kept").open("wb")
        self._chains: list[Chain] = []
        self._ends: list[int] = []
        self._blobs: list[str] = []
        self._content_spans: list[tuple[int, int, int]] = []
        self._skipped: list[tuple[Chain, str]] = []
        self.bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        table = {
            "format": INDEX_FORMAT,
            "bytes": self.bytes,
            "chains": self._chains,
            "ends": self._ends,
            "kept": self._content_spans,
            "skipped": self._skipped,
            "blobs": self._blobs,
        }
        with self._lines, self._contents:
            (self._folder / "table").write_text(json.dumps(table))

    def add(self, chain: Chain, parts: Iterable[Hashes], stored_content: bytes = b"", blob: str = "") -> None:
        """Appends to the last document if it has the same chain. Giving `blob` always starts a new document."""
        if blob or self._chains[-1:] != [chain]:
            if len(self._chains) == MAX_DOCUMENTS:
                raise InputError(f"One layer or folder holds over {MAX_DOCUMENTS:,} documents.", "Audit it in parts.")
            self._chains.append(chain)
            self._ends.append(0)
            self._blobs.append(blob[:BLOB_DIGITS])
        for part in parts:
            self._lines.write(part.tobytes() + bytes(8))
        self._ends[-1] = self._lines.tell() // 8
        if stored_content:
            start = self._contents.tell()
            self._content_spans.append((len(self._chains) - 1, start, start + len(stored_content)))
            self._contents.write(stored_content)

    def skip(self, chain: Chain, reason: str) -> None:
        self._skipped.append((chain, reason))


class LineIndex:
    def __init__(self, folder: Path, origin: IndexOrigin) -> None:
        """Raises OSError or ValueError if the index is missing or damaged."""
        table = json.loads((folder / "table").read_bytes())
        self.origin = origin
        self.bytes = int(table["bytes"])
        self.chains: list[Chain] = table["chains"]
        self.skipped: list[tuple[Chain, str]] = table["skipped"]
        """What could not be read, and why."""
        self.blobs: list[str] = table["blobs"]
        """For each document, the first digits of the blob id that git would give it."""
        self.ends = np.array(table["ends"], np.int64)
        """For each document, where its hashes end in `lines`."""
        self.content_spans = {document: (start, end) for document, start, end in table["kept"]}
        self.lines = np.frombuffer(_mapped(folder / "lines"), np.uint64)
        self.contents = _mapped(folder / "kept")
        content_size = max((end for _, end in self.content_spans.values()), default=0)
        if len(self.lines) != max(table["ends"], default=0) or len(self.contents) != content_size:
            raise ValueError("The index is truncated.")

    @cached_property
    def paths(self) -> list[str]:
        return [path_of(chain) for chain in self.chains]

    def enclosing_blobs(self, chain: Chain) -> list[str]:
        """Returns the blob ids of the document at `chain` and of each archive that contains it."""
        steps = tuple(map(tuple, chain))
        return [self._blobs_at.get(steps[: depth + 1], "") for depth in range(len(steps))]

    @cached_property
    def _blobs_at(self) -> dict[tuple[tuple[str, ...], ...], str]:
        """If an archive has two different members with one name, that name gets no blob id."""
        found: dict[tuple[tuple[str, ...], ...], str] = {}
        for chain, blob in zip(self.chains, self.blobs, strict=True):
            steps = tuple(map(tuple, chain))
            found[steps] = blob if found.get(steps, blob) == blob else ""
        return found

    def documents_with(self, wanted: Hashes) -> dict[int, set[int]]:
        """Maps each document to the wanted line hashes and trigrams that it contains."""
        is_wanted = np.zeros(int(_FILTER_MASK) + 1, np.bool_)
        is_wanted[(wanted & _FILTER_MASK).view(np.int64)] = True
        found: dict[int, set[int]] = {}
        for start in range(0, len(self.lines), _BATCH_LINES):
            lines = self.lines[start : start + _BATCH_LINES + 2]
            for values in (lines, trigrams(lines)):
                positions = np.flatnonzero(is_wanted[(values & _FILTER_MASK).view(np.int64)])
                positions = positions[np.isin(values[positions], wanted)]
                documents = np.searchsorted(self.ends, positions + start, side="right")
                for document, value in zip(documents.tolist(), values[positions].tolist(), strict=True):
                    found.setdefault(document, set()).add(value)
        return found


def _mapped(path: Path) -> bytes | mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""


class IndexedDocument(NamedTuple):
    source: LineIndex
    number: int

    @property
    def chain(self) -> Chain:
        return self.source.chains[self.number]

    @property
    def path(self) -> str:
        return self.source.paths[self.number]

    @property
    def location(self) -> str:
        return storable(self.source.origin.location(self.chain))

    @property
    def hashes(self) -> Hashes:
        ends = self.source.ends
        return self.source.lines[ends[self.number - 1] if self.number else 0 : ends[self.number]]

    @property
    def blob(self) -> str:
        return self.source.blobs[self.number]

    @property
    def stored_content(self) -> bytes:
        start, end = self.source.content_spans.get(self.number, (0, 0))
        return self.source.contents[start:end]

    @property
    def text(self) -> str:
        return self.stored_content.decode(errors="replace")

    def matching_hashes(self, wanted: set[int]) -> set[int]:
        return wanted & {*self.hashes.tolist(), *trigrams(self.hashes).tolist()}

    def finding(self, kind: str, lines: list[bytes], note: str = "") -> Finding:
        """Reports `lines` as evidence. Without lines, the finding's command prints the whole document."""
        shown = [line.decode(errors="replace").strip()[:MAX_CHARACTERS_SHOWN] for line in dict.fromkeys(lines)]
        more = f"and {len(shown) - MAX_LINES_SHOWN} more lines" if len(shown) > MAX_LINES_SHOWN else ""
        command = self.source.origin.show_command(self.chain)
        # The copy may differ in spaces, quotes or escapes, so grep gets only the longest word of each line.
        words = [max(re.split(r"""[\s'"\\]""", line), key=len) for line in shown[:MAX_LINES_SHOWN] if line]
        if words:
            command += " | grep -anF " + " ".join(f"-e {quote(word)}" for word in dict.fromkeys(words))
        evidence = "\n".join(filter(None, [note, *shown[:MAX_LINES_SHOWN], more]))
        return Finding(kind=kind, location=self.location, evidence=storable(evidence), command=storable(command))


Matches = dict[IndexedDocument, set[int]]
"""For each document, the searched hashes that it contains."""


class IndexSet(NamedTuple):
    """The indexes of everything that an audit has read, queried as one collection."""

    layers: Sequence[LineIndex]

    def documents_with(self, wanted: Iterable[int]) -> Matches:
        hashes = np.fromiter(wanted, np.uint64)
        return {
            IndexedDocument(index, number): found
            for index in self.layers
            for number, found in index.documents_with(hashes).items()
        }

    def stored_files(self, pattern: str) -> Iterator[IndexedDocument]:
        """Yields the documents whose content is stored and whose path matches the pattern."""
        search = re.compile(pattern).search
        for index in self.layers:
            yield from (IndexedDocument(index, number) for number in index.content_spans if search(index.paths[number]))

    def stored_files_containing(self, text: bytes) -> Iterator[IndexedDocument]:
        for index in self.layers:
            for number, span in index.content_spans.items():
                if index.contents.find(text, *span) >= 0:
                    yield IndexedDocument(index, number)

    def with_blob(self, blob_id: str) -> Iterator[IndexedDocument]:
        start = blob_id[:BLOB_DIGITS]
        for index in self.layers:
            for number, blob in enumerate(index.blobs):
                if blob.startswith(start):
                    yield IndexedDocument(index, number)

    def with_path(self, pattern: str) -> Iterator[IndexedDocument]:
        search = re.compile(pattern).search
        for index in self.layers:
            yield from (IndexedDocument(index, number) for number, path in enumerate(index.paths) if search(path))
