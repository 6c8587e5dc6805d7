"""Reads a text file in whichever encoding an editor saved it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from freshbench.formats.compression import DamagedCompression, open_input
from freshbench.model.errors import InputError

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-32")
"""The encodings for patches and code, where one stray byte must not change how the rest is read."""
SAVED = (*UNICODE, "cp1252")
"""The encodings that editors and spreadsheets write. With more code pages, short Western texts are misdetected."""
_NOT_WESTERN = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\xbf]{2}|[\x80-\xff]{4}")
"""Damaged UTF-8, or a word in another script. Both would pass for Windows-1252, and come out garbled."""


def encoding_of(data: bytes, encodings: Sequence[str] = UNICODE) -> str:
    """Returns UTF-8 unless another of `encodings` fits better."""
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=encodings, no_match_encoding=None, compat_names=False
    )
    return found["encoding"] or "utf-8-sig"


def marked_encoding(head: bytes) -> str:
    """Detects the encoding by the byte-order mark alone, for a file that is read as a stream."""
    return _encoding_of_mark(head[:4])


_encoding_of_mark = lru_cache(4096)(encoding_of)


def is_utf8(encoding: str) -> bool:
    return encoding in ("utf-8", "utf-8-sig")


def decode(data: bytes, errors: str = "strict", encodings: Sequence[str] = SAVED) -> str:
    """If `errors` tolerates stray bytes, they are never taken for Windows-1252."""
    encoding = encoding_of(data, encodings if errors == "strict" else UNICODE)
    return data.decode("utf-8" if encoding == "cp1252" and _NOT_WESTERN.search(data) else encoding, errors)


def read_text(path: Path, limit_mb: int, errors: str = "strict", encodings: Sequence[str] = SAVED) -> str:
    """The file may be compressed. The limit applies to the uncompressed bytes."""
    try:
        with open_input(path) as opened:
            too_large = path.stat().st_size > limit_mb * 2**20
            data = b"" if too_large else opened.content.read(limit_mb * 2**20 + 1)
    except OSError as error:
        remedy = "Download or compress it again." if isinstance(error, DamagedCompression) else "Check the path."
        raise InputError(f"Cannot read {path}: {error.strerror}.", remedy) from None
    if too_large or len(data) > limit_mb * 2**20:
        raise InputError(f"{path} is over the limit of {limit_mb} MB.", "Check that it is the right file, or split it.")
    try:
        return decode(data, errors, encodings)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the text is not UTF-8.", "Save the file as UTF-8.") from None
