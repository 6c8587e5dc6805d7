"""Files and folders, cut into shards."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import NamedTuple

from freshbench.formats.compression import CHUNK_BYTES, chunks_of
from freshbench.screen.corpus.sources import streams
from freshbench.screen.corpus.sources.documents import SHARD_BYTES, Document, Reading, Shard, Trouble
from freshbench.screen.corpus.sources.fixtures import holds_fixtures
from freshbench.screen.corpus.sources.formats import HEAD_BYTES, is_data, is_json_lines, read_file
from freshbench.screen.corpus.sources.json_lines import read_lines, skip_to_line

_MOST_FILES = 2000
_TOKENISED = ".bin", ".npy", ".npz", ".pkl", ".pt", ".ds"
"""A large file of such a name may be a corpus in tokens."""
_NOT_CONTENT = {".git", ".hg", ".svn"}


class _File(NamedTuple):
    path: str
    size: int = 0
    state: tuple[int, ...] = ()
    trouble: Trouble | None = None
    place: str = ""
    """Its absolute path. `path` is as the user gave it."""
    is_fixture: bool = False


def is_workspace(folder: Path) -> bool:
    return (folder / "workspace.json").is_file() and (folder / ".create.lock").is_file()


def is_bare(folder: Path) -> bool:
    return all(os.path.exists(folder / name) for name in ("HEAD", "objects", "refs"))


def release_table(folder: Path) -> Path | None:
    tables = sorted(folder.glob("data/*.parquet"))
    return (
        tables[0]
        if len(tables) == 1 and (folder / "manifest.json").is_file() and (folder / "evidence").is_dir()
        else None
    )


def file_shards(paths: Iterable[Path]) -> list[Shard]:
    shards, small, size = list[Shard](), list[_File](), 0
    for file in (file for path in paths for file in _walk(path)):
        if file.size > SHARD_BYTES:
            shards += _split(file)
            continue
        small.append(file)
        if (size := size + file.size) >= SHARD_BYTES or len(small) == _MOST_FILES:
            shards.append(_together(small))
            small, size = [], 0
    return [*shards, _together(small)] if small else shards


def pipe_shard(path: Path) -> Shard:
    def read(reading: Reading) -> Iterator[Document]:
        with path.open("rb") as pipe:
            stream = streams.until_fault(chunks_of(pipe), lambda: reading.note(Trouble.DAMAGED, str(path)))
            yield from read_file(stream, str(path), reading)

    return Shard(read, None)


def _walk(top: Path) -> Iterator[_File]:
    """Links are followed, as a download cache consists of them. A folder is entered once."""
    entered, pending = set[tuple[int, int]](), [(top, list[str](), False)]
    while pending:
        path, siblings, among_tests = pending.pop()
        try:
            found = path.stat()
            if stat.S_ISREG(found.st_mode):
                state = found.st_ino, found.st_mtime_ns, found.st_ctime_ns
                is_fixture = among_tests and found.st_size <= SHARD_BYTES
                yield _File(str(path), found.st_size, state, None, str(path.absolute()), is_fixture)
            elif not stat.S_ISDIR(found.st_mode):
                yield _File(str(path), trouble=Trouble.SPECIAL)
            elif is_bare(path):
                yield _File(str(path), trouble=Trouble.FIXTURE if among_tests else Trouble.REPOSITORY)
            elif (found.st_dev, found.st_ino) not in entered and not is_workspace(path):
                entered.add((found.st_dev, found.st_ino))
                names = sorted(set(os.listdir(path)) - _NOT_CONTENT, reverse=True)
                among_tests = among_tests or holds_fixtures(path.name, names, siblings)
                entries = [table] if (table := release_table(path)) else [path / name for name in names]
                pending += [(entry, names, among_tests) for entry in entries]
        except OSError as error:
            is_dangling = not isinstance(error, PermissionError) and os.path.islink(path) and not is_data(path.name)
            yield _File(str(path), trouble=Trouble.SPECIAL if is_dangling else Trouble.UNREADABLE)


def _together(files: Sequence[_File]) -> Shard:
    def read(reading: Reading) -> Iterator[Document]:
        for file in files:
            yield from _opened(file, read_file, reading)

    identity = [(os.path.abspath(file.path), *file) for file in files]
    return Shard(read, ascii(identity), is_at_hand=partial(_are_the_same, files))


def _are_the_same(files: Sequence[_File]) -> bool:
    """By size and time, which a shared disk or a faithful copy keeps."""
    with suppress(OSError):
        states = ((file, os.stat(file.place)) for file in files if not file.trouble)
        return all((found.st_size, found.st_mtime_ns) == (file.size, file.state[1]) for file, found in states)
    return False


def _split(file: _File) -> list[Shard]:
    """Plain JSON Lines and Parquet can be read from the middle. Whoever reads any other file reports its faults."""
    from freshbench.screen.corpus.sources.tables import ARROW_FAULTS, read_parquet, row_groups

    if file.path.lower().endswith(_TOKENISED):
        return [_together([file._replace(trouble=Trouble.UNSUPPORTED)])]
    parts: list[partial[Iterator[Document]]] = []
    with suppress(*ARROW_FAULTS), open(file.path, "rb") as stream:
        head = stream.read(HEAD_BYTES)
        if head.startswith(b"PAR1"):
            parts = [partial(read_parquet, groups=groups) for groups in row_groups(stream)]
        elif is_json_lines(head, file.path):
            parts = [partial(_read_range, start=start) for start in range(0, file.size, SHARD_BYTES)]
    identity = ascii((os.path.abspath(file.path), *file))
    shards = [
        Shard(partial(_opened, file, part), (identity, part.keywords), number > 0, partial(_are_the_same, [file]))
        for number, part in enumerate(parts)
    ]
    return shards or [_together([file])]


def _read_range(stream: BufferedReader, file: str, reading: Reading, start: int) -> Iterator[Document]:
    if start:
        skip_to_line(stream, start, start + SHARD_BYTES)
    return read_lines(stream, file, reading, start + SHARD_BYTES - stream.tell())


def _opened(
    file: _File, read: Callable[[BufferedReader, str, Reading], Iterator[Document]], reading: Reading
) -> Iterator[Document]:
    if file.trouble:
        reading.note(file.trouble, file.path)
        return
    try:
        with open(file.place, "rb", buffering=CHUNK_BYTES) as stream:
            assert isinstance(stream, BufferedReader)
            if file.is_fixture:
                # Read first, so that a fault of the disk is not taken for the fixture's own.
                reading.expect_fixture(file.path)
                yield from read(BufferedReader(BytesIO(stream.read())), file.path, reading)
            else:
                yield from read(stream, file.path, reading)
    except OSError:
        reading.note(Trouble.UNREADABLE, file.path)
