"""Unpacks a corpus file as a stream, and keeps the data that comes before any damage."""

import codecs
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO

from freshbench.formats.compression import chunks_of, compression_of, stream_of
from freshbench.formats.text import UNICODE, encoding_of, is_utf8, marked_encoding

FAULTS = OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile
CONTROL_BYTES = re.compile(rb"[\x01-\x08\x0e-\x1a]|\0\0\0")
"""Bytes that show that a file is not text. A single stray NUL does not."""
_START_BYTES = 32
_MARKED_OR_NOT = (*UNICODE, "utf-16-le", "utf-16-be")


def until_fault(chunks: Iterator[bytes], on_fault: Callable[[], None]) -> io.BufferedReader:
    def guarded() -> Iterator[bytes]:
        try:
            yield from chunks
        except FAULTS:
            on_fault()

    return stream_of(guarded())


def unpacked(head: bytes, stream: IO[bytes]) -> Iterator[bytes] | None:
    """Decompresses a stream, or converts it from UTF-16 or UTF-32. Returns None if it needs neither."""
    compression = compression_of(head)
    if compression:
        return compression.chunks(stream)
    if b"\0" not in head:  # The lexer reads any text without NULs as it is.
        return None
    # Many binary formats pass for UTF-16 without a byte-order mark.
    start = head[:_START_BYTES]
    encoding = marked_encoding(start) if CONTROL_BYTES.search(start) else encoding_of(start, _MARKED_OR_NOT)
    if is_utf8(encoding):
        return None
    return (text.encode() for text in codecs.iterdecode(chunks_of(stream), encoding, "replace"))
