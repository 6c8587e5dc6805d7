"""Opens a file, and all that is packed in it, into an index."""

import binascii
import codecs
import errno
import io
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from typing import IO

from freshbench.audit.reading import lines
from freshbench.audit.reading.bytecode import is_bytecode, of_words, words_of_bytecode
from freshbench.audit.reading.containers import DAMAGE, HEAD, Part, Unreadable, parts
from freshbench.audit.reading.index import IndexWriter
from freshbench.audit.reading.objects import blob_id, links, objects
from freshbench.audit.reading.places import Chain, path_of
from freshbench.formats.text import is_utf8, marked_encoding
from freshbench.model.errors import InfrastructureError

MOST_DEPTH = 12
MOST_FILE_BYTES = 16 << 30
LEAST_ROOM = 64 << 20
MOST_GROWTH = 500
"""A file may unpack to this many times its size, or to LEAST_ROOM. Packs of real histories reach about 100."""
PART_COST = 1024
PIECE = 8 << 20
MOST_KEPT_BYTES = 4 << 20
_KEPT = re.compile(
    r"(^|/)(HEAD|FETCH_HEAD|packed-refs|config|alternates|\.git|METADATA|PKG-INFO|pyproject\.toml|setup\.cfg)$"
    r"|(^|/)\.git/(logs|refs)/|(^|/)info/index\.json$|\.dist-info/(direct_url\.json|RECORD)$"
    r"|conda-meta/[^/]+\.json$|\.egg-info$|^(?!.*lib/python).*\.py$"
)
"""What a search needs more of than its lines: git's state, package metadata, and Python outside the libraries."""
_MAGIC = (b"\x1f\x8b\x08", b"PK\3\4", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PACK\0")


class _TooLarge(Exception):
    pass


class Reader:
    def __init__(self, index: IndexWriter) -> None:
        self.index = index
        self._room = 0

    def read_all(self, files: Iterable[Part]) -> None:
        """The files of a layer or folder. Each has its own room to unpack in."""
        try:
            for step, content in files:
                self._room = MOST_FILE_BYTES
                try:
                    self._read((step,), content)
                except _TooLarge:
                    limit = f"{MOST_GROWTH} times its size, or {MOST_FILE_BYTES >> 30} GB"
                    self.index.skip((step,), f"it unpacks to more than {limit}, and only its start was read")
        except DAMAGE as error:
            self.index.skip((), _reason(error))

    def _read(self, chain: Chain, content: IO[bytes] | str) -> None:
        try:
            if isinstance(content, str) or len(chain) > MOST_DEPTH:
                raise Unreadable(content if isinstance(content, str) else f"it lies over {MOST_DEPTH} archives deep")
            with tempfile.SpooledTemporaryFile(PIECE) as file:
                try:
                    self._copy(content, file)
                except DAMAGE as error:
                    self.index.skip(chain, _reason(error))  # What came before the damage is still read.
                if len(chain) == 1:
                    self.index.bytes += file.tell()
                    self._room = min(max(LEAST_ROOM, MOST_GROWTH * file.tell()), MOST_FILE_BYTES)
                self._open(chain, file, file.tell())
        except DAMAGE as error:
            self.index.skip(chain, _reason(error))

    def _copy(self, content: IO[bytes], file: IO[bytes]) -> None:
        self._room -= PART_COST
        while piece := content.read(1 << 16):
            self._room -= file.write(piece)
            if self._room < 0:
                raise _TooLarge
        if self._room < 0:
            raise _TooLarge

    def _open(self, chain: Chain, file: IO[bytes], size: int) -> None:
        file.seek(0)
        head = file.read(HEAD)
        file.seek(0)
        how, name = chain[-1]
        if how in ("pack", "loose") and (kind := name.split()[0]) in ("tree", "commit"):
            content = file.read(LEAST_ROOM)
            message = lines.of_text(content.partition(b"\n\n")[2]) if kind == "commit" else ()
            self.index.add(chain, [links(kind, content), *message])
            return
        path = path_of(chain) if how in ("file", "tar", "zip") else ""
        words = [of_words(sorted(words_of_bytecode(file.read(PIECE))))] if is_bytecode(head) else []
        self.index.add(chain, words, blob=blob_id(file, size))
        inner = objects(head, file, path) or parts(head, file, size)
        if inner is None:
            file.seek(0)
            self._index(chain, file, head, is_kept=size <= MOST_KEPT_BYTES and bool(_KEPT.search(path)))
            return
        for step, part in inner:
            self._read((*chain, step), part)

    def _index(self, chain: Chain, file: IO[bytes], head: bytes, *, is_kept: bool) -> None:
        is_binary, wide = b"\0" in head, None
        if is_binary and not is_utf8(encoding := marked_encoding(head)):
            is_binary, wide = False, codecs.getincrementaldecoder(encoding)("replace")
        self.index.add(chain, ())
        start = 0
        while piece := file.read(PIECE) + file.readline(PIECE):
            text = lines.strings(piece) if is_binary else wide.decode(piece).encode() if wide else piece
            kept = piece if start == 0 and (is_kept or is_bytecode(head)) else b""
            self.index.add(chain, lines.of_text(text.removeprefix(codecs.BOM_UTF8)), kept)
            rows = b"" if is_binary else piece.replace(b"\\n", b"\r\n")  # Of the same length.
            for first, end in lines.base64_spans(rows):
                if blob := _decoded(rows[first:end]):
                    self._read((*chain, ("bytes", f"{start + first}-{start + end}"), ("base64", "")), io.BytesIO(blob))
            start += len(piece)


def _decoded(letters: bytes) -> bytes:
    """Empty unless it gives text, bytecode or an archive: most such rows are digests, keys or pictures."""
    with suppress(binascii.Error):
        letters = b"".join(letters.split())
        start = binascii.a2b_base64(letters[: min(400, len(letters) // 4 * 4)])
        is_text = len(lines.strings(start[:45])) > 30
        if is_text or start.startswith(_MAGIC) or is_bytecode(start) or start[257:262] == b"ustar":
            return binascii.a2b_base64(letters[: len(letters) - (len(letters) % 4 == 1)] + b"==")
    return b""


def _reason(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise InfrastructureError("The disk is full.", "Free some space in TMPDIR and in FRESHBENCH_CACHE.")
    return str(error) if isinstance(error, Unreadable) else f"it cannot be read to its end: {error}"
