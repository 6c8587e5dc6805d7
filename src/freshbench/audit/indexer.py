"""Walks a folder, and unpacks each file and its nested archives into an index, within limits on size and depth."""

import binascii
import codecs
import errno
import io
import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from freshbench.audit.archives import DAMAGE, HEAD, Part, Unreadable, blob_id, git_objects, linked_objects, parts
from freshbench.audit.fingerprints import base64_spans, hash_text, printable_strings
from freshbench.audit.index import Chain, LineIndexWriter, path_of
from freshbench.audit.python_bytecode import PROJECT_SOURCES, hash_words, is_bytecode, words_of_bytecode
from freshbench.audit.python_versions import PACKAGE_METADATA
from freshbench.formats.text import is_utf8, marked_encoding
from freshbench.model.errors import InfrastructureError

MAX_DEPTH = 12
MAX_FILE_BYTES = 16 << 30
MIN_UNPACK_BUDGET = 64 << 20
MAX_GROWTH = 500
"""A file may unpack to this many times its size, or to MIN_UNPACK_BUDGET. Packs of real histories reach about 100."""
PART_COST = 1024
"""What each member of an archive takes from the budget, so that empty members cannot go on without end."""
CHUNK_BYTES = 8 << 20
MAX_STORED_BYTES = 4 << 20
_GIT_STATE = r"(^|/)(HEAD|FETCH_HEAD|packed-refs|config|alternates|\.git)$|(^|/)\.git/(logs|refs)/"
_STORED_FILES = re.compile("|".join([_GIT_STATE, PACKAGE_METADATA, PROJECT_SOURCES]))
"""The paths of the files that a search must parse. The index stores their whole content."""
_ARCHIVE_MAGIC = (b"\x1f\x8b\x08", b"PK\3\4", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PACK\0")


class _UnpackBudgetExceeded(Exception):
    pass


class Indexer:
    def __init__(self, index: LineIndexWriter) -> None:
        self.index = index
        self._budget = 0

    def add_files(self, files: Iterable[Part]) -> None:
        """Adds the files of a layer or folder. Each file has its own budget of unpacked bytes."""
        try:
            for step, content in files:
                self._budget = MAX_FILE_BYTES
                try:
                    self._add((step,), content)
                except _UnpackBudgetExceeded:
                    limit = f"{MAX_GROWTH} times its size, or {MAX_FILE_BYTES >> 30} GB"
                    self.index.skip((step,), f"it unpacks to more than {limit}, and only its start was read")
        except DAMAGE as error:
            self.index.skip((), _skip_reason(error))

    def _add(self, chain: Chain, content: IO[bytes] | str) -> None:
        try:
            if isinstance(content, str):
                raise Unreadable(content)
            if len(chain) > MAX_DEPTH:
                raise Unreadable(f"it is nested over {MAX_DEPTH} archives deep")
            with tempfile.SpooledTemporaryFile(CHUNK_BYTES) as file:
                try:
                    self._copy(content, file)
                except DAMAGE as error:
                    self.index.skip(chain, _skip_reason(error))  # What came before the damage is still read.
                if len(chain) == 1:
                    self.index.bytes += file.tell()
                    self._budget = min(max(MIN_UNPACK_BUDGET, MAX_GROWTH * file.tell()), MAX_FILE_BYTES)
                self._unpack(chain, file, file.tell())
        except DAMAGE as error:
            self.index.skip(chain, _skip_reason(error))

    def _copy(self, content: IO[bytes], file: IO[bytes]) -> None:
        self._budget -= PART_COST
        while chunk := content.read(1 << 16):
            self._budget -= file.write(chunk)
            if self._budget < 0:
                raise _UnpackBudgetExceeded
        if self._budget < 0:
            raise _UnpackBudgetExceeded

    def _unpack(self, chain: Chain, file: IO[bytes], size: int) -> None:
        file.seek(0)
        head = file.read(HEAD)
        file.seek(0)
        how, name = chain[-1]
        kind = name.split()[0] if how in ("pack", "loose") else None
        if kind in ("tree", "commit"):
            content = file.read(MIN_UNPACK_BUDGET)
            message = hash_text(content.partition(b"\n\n")[2]) if kind == "commit" else ()
            self.index.add(chain, [linked_objects(kind, content), *message])
            return
        path = path_of(chain) if how in ("file", "tar", "zip") else ""
        words = [hash_words(sorted(words_of_bytecode(file.read(CHUNK_BYTES))))] if is_bytecode(head) else []
        self.index.add(chain, words, blob=blob_id(file, size))
        inner = git_objects(head, file, path) or parts(head, file, size)
        if inner is None:
            file.seek(0)
            self._add_lines(
                chain, file, head, store_content=size <= MAX_STORED_BYTES and bool(_STORED_FILES.search(path))
            )
            return
        for step, part in inner:
            self._add((*chain, step), part)

    def _add_lines(self, chain: Chain, file: IO[bytes], head: bytes, *, store_content: bool) -> None:
        """Adds a file that is no archive, and anything that is embedded in it as base64."""
        is_binary = b"\0" in head
        decoder = None
        if is_binary and not is_utf8(marked_encoding(head)):
            is_binary = False
            decoder = codecs.getincrementaldecoder(marked_encoding(head))("replace")
        self.index.add(chain, ())
        start = 0
        while chunk := file.read(CHUNK_BYTES) + file.readline(CHUNK_BYTES):
            if is_binary:
                text = printable_strings(chunk)
            elif decoder:
                text = decoder.decode(chunk).encode()
            else:
                text = chunk
            stored = chunk if start == 0 and (store_content or is_bytecode(head)) else b""
            self.index.add(chain, hash_text(text.removeprefix(codecs.BOM_UTF8)), stored)
            if not is_binary:
                self._add_base64(chain, chunk, start)
            start += len(chunk)

    def _add_base64(self, chain: Chain, chunk: bytes, offset: int) -> None:
        text = chunk.replace(b"\\n", b"\r\n")  # The replacement has the same length, so offsets stay valid.
        for start, end in base64_spans(text):
            decoded = _decode_base64(text[start:end])
            if decoded:
                self._add((*chain, ("bytes", f"{offset + start}-{offset + end}"), ("base64", "")), io.BytesIO(decoded))


def _decode_base64(letters: bytes) -> bytes:
    """Returns nothing unless the result is text, bytecode or an archive. Most base64 is a digest, key or picture."""
    with suppress(binascii.Error):
        letters = b"".join(letters.split())
        start = binascii.a2b_base64(letters[: min(400, len(letters) // 4 * 4)])
        is_text = len(printable_strings(start[:45])) > 30
        if is_text or start.startswith(_ARCHIVE_MAGIC) or is_bytecode(start) or start[257:262] == b"ustar":
            return binascii.a2b_base64(letters[: len(letters) - (len(letters) % 4 == 1)] + b"==")
    return b""


def _skip_reason(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise InfrastructureError("The disk is full.", "Free some space in TMPDIR and in FRESHBENCH_CACHE.")
    return str(error) if isinstance(error, Unreadable) else f"it cannot be read to its end: {error}"


def folder_files(root: Path, scratch: Path | None = None) -> Iterator[Part]:
    """Yields the files of a checkout or a root file system. Follows no link, and skips the audit's `scratch` folder."""
    # A live root file system has the kernel's virtual folders, whose files may be endless.
    virtual = [name for name in ("proc", "sys", "dev") if os.path.ismount(root / name)]
    pending = [""]
    while pending:
        path = pending.pop()
        try:
            mode = (root / path).lstat().st_mode
            if stat.S_ISDIR(mode) and path not in virtual and root / path != scratch:
                pending += [os.path.join(path, name) for name in sorted(os.listdir(root / path), reverse=True)]
            elif stat.S_ISREG(mode):
                with open(os.open(root / path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                    yield ("file", path), file
            elif stat.S_ISLNK(mode):
                target = os.readlink(root / path)
                if _link_leaves_folder(root, path, target):
                    yield ("file", path), f"it is a link to {target}, outside the folder"
        except OSError as error:
            yield ("file", path), f"it cannot be read: {error.strerror}"


def object_store_files(store: Path) -> Iterator[Part]:
    """Yields only the packs and loose objects of a git object folder, with paths relative to its parent."""
    for folder in sorted(name for name in os.listdir(store) if re.fullmatch("pack|[0-9a-f]{2}", name)):
        for (how, path), content in folder_files(store / folder):
            yield (how, f"{store.name}/{folder}/{path}"), content


def _link_leaves_folder(root: Path, path: str, target: str) -> bool:
    if Path(os.path.normpath(root / os.path.dirname(path) / target)).is_relative_to(root):
        return False
    # In a root file system, an absolute link refers to a file of that file system.
    is_system = os.path.isabs(target) and (root / "etc").is_dir() and (root / "usr").is_dir()
    return not is_system
