"""Decompresses gzip, zstd, bzip2, xz and lzma. The first bytes of a file tell the format, whatever its name is."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import zstandard

CHUNK_BYTES = 256 << 10
SUFFIXES = ".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz"
_SIGNATURE_BYTES = 10
_ZSTD_FEED = 2 << 10
"""Four bytes of zstd can stand for 128 KB, so this much input gives at most 64 MB."""


class DamagedCompression(OSError):
    """Raised after the data before the damage has been delivered."""

    def __str__(self) -> str:
        return str(self.strerror)


class Compression(NamedTuple):
    program: str
    """The command that unpacks this format with `-dc`."""
    signature: bytes
    """A regular expression for the first bytes."""
    unpack: Callable[[IO[bytes]], Iterator[bytes]]

    def chunks(self, stream: IO[bytes]) -> Iterator[bytes]:
        try:
            yield from self.unpack(stream)
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
            if isinstance(error, OSError) and error.errno:  # The disk failed, and not the data.
                raise
            raise DamagedCompression(None, "the compressed data is cut short or damaged") from error

    def open(self, stream: IO[bytes]) -> IO[bytes]:
        """The result is not buffered, so `read` gives all the data before any damage, and only then raises."""
        return cast(IO[bytes], _ChunkStream(self.chunks(stream)))


class OpenedInput(NamedTuple):
    content: io.BufferedReader
    compression: Compression | None


@contextmanager
def open_input(path: Path) -> Iterator[OpenedInput]:
    """The content is decompressed as it is read, so a caller's limit on its size applies to the real bytes."""
    with path.open("rb") as file:
        stream = stream_of(chunks_of(file))
        compression = compression_of(stream.peek(_SIGNATURE_BYTES))
        yield OpenedInput(stream_of(compression.chunks(stream)) if compression else stream, compression)


def compression_of(head: bytes, among: Iterable[Compression] = ()) -> Compression | None:
    """By default it looks for every format but lzma, whose signature is weak."""
    return next((known for known in among or (GZIP, ZSTD, BZIP2, XZ) if re.match(known.signature, head)), None)


def uncompressed_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in SUFFIXES else path


def chunks_of(stream: Any) -> Iterator[bytes]:
    """Uses `read1`, because `read` drops the data that it has gathered when it meets an error."""
    return iter(lambda: stream.read1(CHUNK_BYTES), b"")


def stream_of(chunks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_ChunkStream(chunks), CHUNK_BYTES)


class _ChunkStream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._left = memoryview(b"")
        self._fault: OSError | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """Fills the buffer, so that `peek` sees a whole signature. An error waits until earlier data is delivered."""
        filled = 0
        while filled < len(buffer) and not self._fault:
            try:
                self._left = self._left or memoryview(next(self._chunks))
            except StopIteration:
                break
            except OSError as fault:
                self._fault = fault
            count = min(len(self._left), len(buffer) - filled)
            buffer[filled : filled + count] = self._left[:count]
            self._left = self._left[count:]
            filled += count
        if self._fault and not filled:
            raise self._fault
        return filled


def _joined_streams(
    decompressor: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor], stream: IO[bytes]
) -> Iterator[bytes]:
    """Parallel compressors write many streams. `BZ2File` and `LZMAFile` take a damaged later one for the file's end."""
    current = None
    for data in chunks_of(stream):
        while data:
            if not current and data.startswith(b"\0"):  # Padding between two streams.
                data = data.lstrip(b"\0")
                continue
            current = current or decompressor()
            yield current.decompress(data, CHUNK_BYTES)
            while not current.eof and not current.needs_input:
                yield current.decompress(b"", CHUNK_BYTES)
            data, current = (current.unused_data, None) if current.eof else (b"", current)
    if current:
        raise EOFError


def _zstd_frames(stream: IO[bytes]) -> Iterator[bytes]:
    """The library's own reader does not notice a frame that is cut short."""
    decoder = zstandard.ZstdDecompressor(max_window_size=2**31)
    frame = None
    while data := stream.read(_ZSTD_FEED):
        while data:
            frame = frame or decoder.decompressobj()
            yield frame.decompress(data)
            data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise EOFError


GZIP = Compression("gzip", rb"\x1f\x8b", lambda stream: chunks_of(gzip.GzipFile(fileobj=stream, mode="rb")))
ZSTD = Compression("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _zstd_frames)
BZIP2 = Compression("bzip2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", partial(_joined_streams, bz2.BZ2Decompressor))
XZ = Compression("xz", rb"\xfd7zXZ\0", partial(_joined_streams, lzma.LZMADecompressor))
LZMA = XZ._replace(program="lzma", signature=rb"(?s)\x5d\0\0..\xff{8}")
