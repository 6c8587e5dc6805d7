"""Reads one corpus file. It detects the format from the content, unpacks archives, and notices a failed download."""

import codecs
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

from freshbench.formats.compression import chunks_of, compression_of, stream_of
from freshbench.formats.text import UNICODE, encoding_of, is_utf8, marked_encoding
from freshbench.screen.corpus.documents import CorpusDocument, FlawKind, ShardReading, documents_of_rows, pieces
from freshbench.screen.corpus.json_lines import BROKEN, HOLE, LONGEST_LINE, is_cut_json, parse_json, read_lines
from freshbench.screen.git_files import is_binary

HEAD_BYTES = 8000
_MAX_NESTING = 5
_LONGEST_SIGNATURE, _TAIL_BYTES = 10, 256
_MAX_BYTES_IN_MEMORY = 256 << 20
"""Parquet, Arrow and zip are read from their end, so inside another file they must fit into memory."""
_PACKED = r"(\.(gz|gzip|zst|zstd|bz2|xz))*$"
_LINES_NAME = re.compile(r"(?i)\.(jsonl|ndjson|jsonlines|jl)" + _PACKED)
_JSON_NAME = re.compile(r"(?i)(\.json|\.txt|\.dat|\.part|[-_.]\d+|(^|/)[^./]*)" + _PACKED)
_DATA_NAME = re.compile(r"(?i)\.(jsonl?|ndjson|parquet|arrow|feather|csv|txt|tar|tgz|zip|gz|zstd?|bz2|xz)$")
_OTHER_FORMAT = re.compile(
    r"(?i)\.(7z|rar|lz4|lz|lzma|br|snappy|avro|orc|tfrecords?|mds|sqlite3?|duckdb|h5|hdf5|lance|bundle)(-\d+-of-\d+)?"
    + _PACKED
)
_WRAPPED_DATA = re.compile(r"(?i)\.(jsonl?|csv|parquet|tar|tgz|zip|gz|zstd?|bz2|xz)\.([a-z]{2}|\d+|zstd?|bz2|gpg|enc)$")
"""A data file that is packed or encrypted, or a part of one that `split` made."""
_PICKLE_NAME = re.compile(r"(?i)\.(pkl|pickle)" + _PACKED)
_BINARY_NAME = re.compile(r"(?i)\.(parquet|arrow|feather|gz|tar|tgz|zstd?|bz2|xz|zip|7z|rar|lz4)$")
_ARRAY_NAME = re.compile(r"(?i)\.jsonl?" + _PACKED)
_CSV_NAME = re.compile(r"(?i)\.csv" + _PACKED)
_TEXT_DATA_NAME = re.compile(r"(?i)\.(jsonl?|csv|tsv|txt)" + _PACKED)
_START = rb"(\xef\xbb\xbf)?\s*"
_APPLE_DOUBLE = b"\0\5\x16\7"
"""The start of the `._NAME` that macOS writes beside each file of an archive."""

_FAULTS = OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile
_CONTROL_BYTES = re.compile(rb"[\x01-\x08\x0e-\x1a]|\0\0\0")
"""Bytes that show that a file is not text. A single stray NUL does not."""
_START_BYTES = 32
_MARKED_OR_NOT = (*UNICODE, "utf-16-le", "utf-16-be")

# Projects keep damaged archives and rare formats among their tests on purpose, so those are no loss.
_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|scala|c|cc|cpp|cs|php|swift)$")
_TESTS = "test", "tests", "testing", "__tests__"
"""A dataset may have a split of such a name, so the name alone proves nothing."""
_TEST_DATA = "testdata", "test_data", "test-data", "fixtures", "__fixtures__"


def is_data(file: str) -> bool:
    return bool(_DATA_NAME.search(file) or _OTHER_FORMAT.search(file))


def is_json_lines(head: bytes, file: str) -> bool:
    if _unpacked(head, io.BytesIO()) or _container(head) or is_pointer(head) or _is_web_page(head):
        return False
    if len(head) < _LONGEST_SIGNATURE and _BINARY_NAME.search(file):
        return False
    if _LINES_NAME.search(file):
        return not (re.match(_START + rb"[\[{]\s*\n", head) or is_binary(head[:64]) or _is_refusal(head))
    return bool(_JSON_NAME.search(file) and re.match(_START + rb'\{[ \t]*"', head))


def read_file(stream: io.BufferedReader, file: str, reading: ShardReading, depth: int = 0) -> Iterator[CorpusDocument]:
    head = stream.peek(HEAD_BYTES)[:HEAD_BYTES]
    chunks = _unpacked(head, stream)
    container = _container(head)
    if (chunks or container) and depth >= _MAX_NESTING:
        reading.note(FlawKind.TOO_LARGE, file)
    elif chunks:
        yield from read_file(until_fault(chunks, file, reading), file, reading, depth + 1)
    elif container:
        yield from _read_container(container, stream, file, reading, depth)
    elif head.strip() and is_json_lines(head, file):
        yield from read_lines(stream, file, reading)
    elif flaw := _flaw_of(head, file, is_unpacked=not stream.seekable()):
        reading.note(flaw, file)
    else:
        yield from _read_text(stream, head, file, reading)


def _container(head: bytes) -> str | None:
    if head[257:262] == b"ustar" and head[262:263] in b"\0 " and is_binary(head[:512]):
        return "tar"
    if head.startswith(b"\xff\xff\xff\xff") and head[6:12] == b"\0\0\x10\0\0\0":
        return "arrow stream"
    kinds = {b"PAR1\x15": "parquet", b"ARROW1\0": "arrow", b"PK\x03\x04": "zip", b"PK\x05\x06": "zip"}
    return next((kind for signature, kind in kinds.items() if head.startswith(signature)), None)


def is_pointer(head: bytes) -> bool:
    return head.startswith(b"version https://git-lfs.")


def _is_web_page(head: bytes) -> bool:
    return bool(re.match(rb"(?i)" + _START + rb"<(!doctype|html|\?xml)", head))


def _is_refusal(head: bytes) -> bool:
    """Say whether a server sent an error, such as "Entry not found", in place of JSON Lines."""
    return _is_web_page(head) or bool(re.fullmatch(rb'(\w[^\n{]{0,500}|\{\s*"error":\s*"[^"]*"\s*\})\s*', head))


def _flaw_of(head: bytes, file: str, *, is_unpacked: bool) -> FlawKind | None:
    """A file that is named like data and holds none may be a failed download."""
    if is_pointer(head):
        return FlawKind.POINTER if is_data(file) else FlawKind.BINARY
    if not is_binary(head):
        is_stub = _BINARY_NAME.search(file) and not is_unpacked and (len(head) < HEAD_BYTES or _is_web_page(head))
        is_page = _is_web_page(head) and (_ARRAY_NAME.search(file) or _CSV_NAME.search(file))
        if is_stub or is_page or (_LINES_NAME.search(file) and _is_refusal(head)):
            return FlawKind.DAMAGED
        return FlawKind.EMPTY if not head and _LINES_NAME.search(file) else None
    if head.startswith(_APPLE_DOUBLE):
        return FlawKind.BINARY
    if _OTHER_FORMAT.search(file) or head.startswith(b"SQLite format 3\0"):
        return FlawKind.UNSUPPORTED
    if _LINES_NAME.search(file) or _WRAPPED_DATA.search(file) or (is_data(file) and not is_unpacked):
        return FlawKind.DAMAGED
    # A pickle holds its strings as they are.
    is_text = _PICKLE_NAME.search(file) or not _CONTROL_BYTES.search(head)
    return None if is_text else FlawKind.BINARY


def _read_text(stream: io.BufferedReader, head: bytes, file: str, reading: ShardReading) -> Iterator[CorpusDocument]:
    first = stream.read(LONGEST_LINE)
    is_array = re.match(_START + rb"\[\s*\{", head)
    if is_array and len(first) < LONGEST_LINE and (_LINES_NAME.search(file) or _JSON_NAME.search(file)):
        rows, is_utf8 = parse_json(first)
        if rows is not BROKEN:
            if not is_utf8:
                reading.note(FlawKind.NOT_UTF8, file)
            yield from documents_of_rows(rows, file, reading)
            return
    try:
        codecs.utf_8_decode(b"" if first.isascii() else first)
    except UnicodeDecodeError:
        reading.note(FlawKind.NOT_UTF8, file)
    chunks: Iterator[bytes] = chain([first], chunks_of(stream))
    if _TEXT_DATA_NAME.search(file):
        chunks = _checked(chunks, first, file, reading)
    yield from pieces(chunks, CorpusDocument(b"", file), reading)


def _checked(chunks: Iterator[bytes], first: bytes, file: str, reading: ShardReading) -> Iterator[bytes]:
    """Pass on the chunks of a data file, and then note a hole or a cut in them."""
    is_csv = _CSV_NAME.search(file)
    last = b""
    quotes = 0
    has_hole = False
    for chunk in chunks:
        last = last[-_TAIL_BYTES:] + chunk[-_TAIL_BYTES:]
        quotes += chunk.count(b'"') if is_csv else 0
        has_hole = has_hole or (b"\0" in chunk and HOLE in chunk)
        yield chunk
    ends_in_a_cell = quotes % 2 and not last.endswith(b"\n")
    if has_hole or ends_in_a_cell or (_ARRAY_NAME.search(file) and _is_unfinished_json(first, last)):
        reading.note(FlawKind.DAMAGED, file)


def _is_unfinished_json(first: bytes, last: bytes) -> bool:
    """`first` is the whole file, unless that is too long to parse."""
    if not re.match(_START + rb"[\[{]", first):
        return False
    # In indented JSON only the outermost bracket closes at the margin, which saves parsing most files.
    if re.match(_START + rb"[\[{]\r?\n[ \t]", first) and last.rstrip().endswith((b"\n]", b"\n}")):
        return False
    if len(first) < LONGEST_LINE:
        return parse_json(first)[0] is BROKEN and is_cut_json(first)
    ending = rb"\}\s*\]\s*\Z" if re.match(_START + rb"\[\s*\{", first) else rb"[\]}]\s*\Z"
    return not re.search(ending, last)


def _read_container(
    kind: str, stream: io.BufferedReader, file: str, reading: ShardReading, depth: int
) -> Iterator[CorpusDocument]:
    from freshbench.screen.corpus.tables import read_arrow, read_parquet

    if kind not in ("tar", "arrow stream") and not stream.seekable():
        whole = stream.read(_MAX_BYTES_IN_MEMORY + 1)
        if len(whole) > _MAX_BYTES_IN_MEMORY:
            reading.note(FlawKind.TOO_LARGE, file)
            return
        stream = io.BufferedReader(io.BytesIO(whole))
    if kind == "parquet":
        yield from read_parquet(stream, file, reading)
    elif kind.startswith("arrow"):
        yield from read_arrow(stream, file, reading, has_footer=kind == "arrow")
    else:
        has_source = False
        try:
            for name, member in _tar_members(stream) if kind == "tar" else _zip_members(stream):
                has_source = has_source or bool(_SOURCE.search(name))
                if has_source and is_among_tests(name):
                    reading.expect_fixture(f"{file}/{name}")
                yield from read_file(until_fault(member, file, reading), f"{file}/{name}", reading, depth + 1)
        except (*_FAULTS, RuntimeError, ValueError):
            reading.note(FlawKind.DAMAGED, file)


def _tar_members(stream: io.BufferedReader) -> Iterator[tuple[str, Iterator[bytes]]]:
    with tarfile.open(fileobj=stream, mode="r|", bufsize=tarfile.BLOCKSIZE) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            if member.isfile():
                yield member.name, chunks_of(archive.extractfile(member))
    # tarfile takes a cut or a damaged header for the end. A true end has a second block of zeros, and nothing else.
    rest = stream.read(1 << 20)
    if not rest or any(rest):
        raise EOFError


def _zip_members(stream: io.BufferedReader) -> Iterator[tuple[str, Iterator[bytes]]]:
    with zipfile.ZipFile(stream) as archive:
        # In a cut archive, zipfile may find the directory of another archive that is stored inside it.
        if min((member.header_offset for member in archive.infolist()), default=0):
            raise EOFError
        for member in archive.infolist():
            if not member.is_dir():
                with archive.open(member) as content:
                    yield member.filename, chunks_of(content)


def holds_fixtures(folder: str, entries: Iterable[str], siblings: Iterable[str]) -> bool:
    if folder.lower() in _TESTS:
        return any(map(_SOURCE.search, entries))
    return folder.lower() in _TEST_DATA and any(map(_SOURCE.search, siblings))


def is_among_tests(path: str) -> bool:
    """Say whether a path, in what is known to be source code, is under a folder of tests or test data."""
    return any(folder in (*_TESTS, *_TEST_DATA) for folder in path.lower().split("/")[:-1])


def until_fault(chunks: Iterator[bytes], file: str, reading: ShardReading) -> io.BufferedReader:
    """Stream the data that comes before any damage, and note the damage against `file`."""

    def guarded() -> Iterator[bytes]:
        try:
            yield from chunks
        except _FAULTS:
            reading.note(FlawKind.DAMAGED, file)

    return stream_of(guarded())


def _unpacked(head: bytes, stream: IO[bytes]) -> Iterator[bytes] | None:
    """Decompress a stream, or convert it from UTF-16 or UTF-32. Return None if it needs neither."""
    compression = compression_of(head)
    if compression:
        return compression.chunks(stream)
    if b"\0" not in head:  # The lexer reads any text without NULs as it is.
        return None
    # Many binary formats pass for UTF-16 without a byte-order mark.
    start = head[:_START_BYTES]
    encoding = marked_encoding(start) if _CONTROL_BYTES.search(start) else encoding_of(start, _MARKED_OR_NOT)
    if is_utf8(encoding):
        return None
    return (text.encode() for text in codecs.iterdecode(chunks_of(stream), encoding, "replace"))
