"""Unpacks archives, Parquet files, and git's packs and loose objects. The content tells the kind, and never the name.

Only files are read. No setting, hook or ref of an audited repository takes effect.
"""

import hashlib
import io
import lzma
import os
import re
import resource
import shutil
import stat
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import pyarrow

from freshbench.audit.fingerprints import Hashes
from freshbench.audit.index import Step
from freshbench.formats.compression import BZIP2, GZIP, LZMA, XZ, ZSTD, compression_of
from freshbench.model.errors import InfrastructureError

Part = tuple[Step, IO[bytes] | str]
"""A member of an archive, with its content or the reason why the content cannot be read."""

HEAD = 4096
MOST_HEADER_BYTES = 1 << 20
MOST_ZIP_LISTING_BYTES = 64 << 20
_ZIP_END = b"PK\x05\x06"
_APPENDED = re.compile(rb"\n(\x1f\x8b\x08|BZh[1-9]1AY&SY|\xfd7zXZ\0|\x28\xb5\x2f\xfd)")
_UNSUPPORTED = {
    b"7z\xbc\xaf\x27\x1c": "7z",
    b"Rar!\x1a\x07": "RAR",
    b"hsqs": "squashfs",
    b"\x04\x22\x4d\x18": "LZ4",
    b"\xed\xab\xee\xdb": "RPM",
    b"LZIP": "lzip",
    b"\x1f\x9d\x90": "compress",
    b"Salted__": "OpenSSL's encrypted",
}
_COMPRESSIONS = GZIP._replace(signature=rb"\x1f\x8b\x08"), BZIP2, XZ, LZMA, ZSTD
"""A file that has only the first two bytes of gzip's signature is searched as it is."""


class Unreadable(Exception):
    """The message is the reason that the audit reports."""


DAMAGE = (
    *(Unreadable, OSError, EOFError, ValueError, RuntimeError, OverflowError, IndexError),
    *(zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, pyarrow.ArrowException),
)


class StreamSlice(io.RawIOBase):
    """The next `size` bytes of a stream."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        self.stream = stream
        self.left = size

    def read(self, size: int = -1, /) -> bytes:
        size = self.left if size < 0 else min(size, self.left)
        data = self.stream.read(size)
        if len(data) < size:
            raise Unreadable("it is cut short")
        self.left -= size
        return data


def decompressed(head: bytes, file: IO[bytes]) -> tuple[str, IO[bytes]] | None:
    """The name of the compression and the content, or None if the file is not compressed."""
    compression = compression_of(head, _COMPRESSIONS)
    return (compression.program, compression.open(file)) if compression else None


def parts(head: bytes, file: IO[bytes], size: int) -> Iterator[Part] | None:
    """The members of an archive, or None if the file is not an archive."""
    compression = compression_of(head, _COMPRESSIONS)
    if compression:
        return iter([((compression.program, ""), compression.open(file))])
    if head[257:262] == b"ustar":
        return tar_parts(file)
    if head.startswith(b"!<arch>\ndebian-binary"):
        return _deb_parts(file)
    if head.startswith(b"PAR1\x15"):
        return ((("parquet", ""), content) for content in _parquet_cells(file))
    for magic, kind in _UNSUPPORTED.items():
        if head.startswith(magic) and b"\0" in head:
            raise Unreadable(f"the {kind} format is not read")
    # A git bundle, or a response in pip's HTTP cache, has a short header before its content.
    if head.startswith((b"# v2 git bundle", b"# v3 git bundle", b"cc=")):
        inner = re.search(b"PACK\0\0\0[\2\3]|\x1f\x8b\x08|PK\3\4", file.read(MOST_HEADER_BYTES))
        if inner:
            file.seek(inner.start())
            return iter([(("bytes", f"{inner.start()}-{size}"), file)])
        if head.startswith(b"#"):
            raise Unreadable("no pack was found in this bundle")
    # A self-extracting script has an archive appended to it.
    inner = _APPENDED.search(file.read(MOST_HEADER_BYTES)) if head.startswith(b"#!") else None
    if inner:
        file.seek(0)
        start = inner.start() + 1
        script = io.BytesIO(file.read(start))
        return iter([(("bytes", f"0-{start}"), script), (("bytes", f"{start}-{size}"), file)])
    # A zip file is read from its end, so it may follow a script or a program.
    if head.startswith(b"PK\3\4") or (head.startswith((b"#!", b"MZ", b"\x7fELF")) and _ends_as_zip(file, size)):
        return _zip_parts(file, size)
    return None


class _StrictTarInfo(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        """tarfile takes a damaged header for the end of the archive."""
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ in ("EOFHeaderError", "EmptyHeaderError"):
                raise
            raise Unreadable(f"it is damaged at byte {archive.offset}: {error}") from None

    def _proc_member(self, archive: Any) -> Any:
        if self.type in b"LKxXg" and self.size > MOST_HEADER_BYTES:
            raise Unreadable(f"a header has over {MOST_HEADER_BYTES:,} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


def tar_parts(file: IO[bytes]) -> Iterator[Part]:
    with tarfile.open(fileobj=file, mode="r|", tarinfo=_StrictTarInfo, ignore_zeros=True, bufsize=1 << 16) as archive:
        while member := archive.next():
            archive.members = []  # type: ignore[attr-defined]
            content = archive.extractfile(member) if member.isreg() else None
            if content:
                yield ("tar", member.name), content
        # `git archive` puts the commit here.
        comment = (archive.pax_headers or {}).get("comment")
        if comment:
            yield ("comment", ""), io.BytesIO(comment.encode(errors="replace"))


def _zip_end(file: IO[bytes], size: int) -> bytes:
    file.seek(max(0, size - 66_000))
    _, found, record = file.read().rpartition(_ZIP_END)
    return record if found else b""


def _ends_as_zip(file: IO[bytes], size: int) -> bool:
    record = _zip_end(file, size)
    return len(record) == 18 + int.from_bytes(record[16:18], "little")


def _zip_parts(file: IO[bytes], size: int) -> Iterator[Part]:
    if int.from_bytes(_zip_end(file, size)[8:12], "little") > MOST_ZIP_LISTING_BYTES:
        raise Unreadable(f"its listing has over {MOST_ZIP_LISTING_BYTES >> 20} MB")
    with zipfile.ZipFile(file) as archive:
        for member in (member for member in archive.infolist() if not member.is_dir()):
            try:
                content: IO[bytes] | str = "it is encrypted" if member.flag_bits & 1 else archive.open(member)
            except DAMAGE as error:
                content = f"it is damaged: {error}"
            yield ("zip", member.filename), content


def _deb_parts(file: IO[bytes]) -> Iterator[Part]:
    start = 8
    while file.seek(start) and (header := file.read(60)):
        size = abs(int(header[48:58]))
        yield ("bytes", f"{start + 60}-{start + 60 + size}"), StreamSlice(file, size)  # type: ignore[misc]
        start += 60 + size + size % 2


MAX_GROUP_BYTES = 512 << 20
MAX_GROUP_VALUES = 10_000_000
_ROWS_AT_ONCE = 64


def _parquet_cells(file: IO[bytes]) -> Iterator[IO[bytes] | str]:
    """Yields the text of a few rows at a time, and each binary cell alone. A string says why a part is unreadable."""
    from pyarrow import parquet  # It is slow to import, and few audits meet a Parquet file.

    table = parquet.ParquetFile(file)
    names = {column.path.partition(".")[0] for column in table.schema if column.physical_type.endswith("BYTE_ARRAY")}
    # The path of a nested column has dots, and so may a plain name.
    columns = [name for name in table.schema_arrow.names if name.partition(".")[0] in names]
    for number in range(table.num_row_groups if columns else 0):
        group = table.metadata.row_group(number)
        longest = max(group.column(column).num_values for column in range(group.num_columns))
        if group.total_byte_size > MAX_GROUP_BYTES or longest > MAX_GROUP_VALUES:
            yield f"a row group has over {MAX_GROUP_BYTES >> 20} MB or {MAX_GROUP_VALUES:,} values in a column"
            continue
        for batch in table.iter_batches(_ROWS_AT_ONCE, [number], columns, use_threads=False):
            values = list(_leaves(batch.to_pylist()))
            yield io.BytesIO("\n".join(value for value in values if isinstance(value, str)).encode())
            yield from (io.BytesIO(value) for value in values if isinstance(value, bytes))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    else:
        yield value


MAX_OBJECT_BYTES = 256 << 20
MAX_POINTER_BYTES = 1 << 16
GIT_MEMORY_BYTES = 4 << 30
_LOOSE = re.compile(rb"(blob|tree|commit|tag) \d+\0")
_IN_TREE = re.compile(rb"[0-7]+ [^\0]+\0(.{8}).{12}", re.DOTALL)
_IN_COMMIT = re.compile(rb"^(?:tree|parent) ([0-9a-f]{16})", re.MULTILINE)


def git_objects(head: bytes, file: IO[bytes], path: str) -> Iterator[Part] | None:
    """Returns the objects in the file, or None if the file is neither a pack nor a loose object."""
    if head.startswith((b"PACK\0\0\0\2", b"PACK\0\0\0\3")):
        return _packed_objects(file)
    with suppress(zlib.error):
        header = _LOOSE.match(zlib.decompressobj().decompress(head, 32)) if head[:1] == b"x" else None
        if header:
            return _loose_object(file, header)
    if re.search(r"(^|/)objects/([0-9a-f]{2}/[0-9a-f]{38}|pack/pack-\w+\.pack)$", path):
        raise Unreadable("it is damaged: it is named like a git object or pack, but has other content")
    return None


def blob_id(file: IO[bytes], size: int) -> str:
    """Returns the id that git would give the file, and rewinds the file."""
    digest = hashlib.sha1(b"blob %d\0" % size)
    file.seek(0)
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()


def linked_objects(kind: str, content: bytes) -> Hashes:
    """Returns the first 8 bytes of the id of each object that a tree or commit points to."""
    if kind == "tree":
        found = b"".join(_IN_TREE.findall(content))
    else:
        found = bytes.fromhex(b"".join(_IN_COMMIT.findall(content.partition(b"\n\n")[0])).decode())
    return np.frombuffer(found, ">u8").astype(np.uint64)


def _loose_object(file: IO[bytes], header: re.Match[bytes]) -> Iterator[Part]:
    unpacker = zlib.decompressobj()
    whole = unpacker.decompress(file.read(MAX_OBJECT_BYTES), MAX_OBJECT_BYTES)
    if not unpacker.eof:
        raise Unreadable(f"the git object is cut short, or has over {MAX_OBJECT_BYTES >> 20} MB")
    content = io.BytesIO(whole)
    content.seek(header.end())
    yield ("loose", f"{header[1].decode()} {hashlib.sha1(whole).hexdigest()}"), content


def _packed_objects(file: IO[bytes]) -> Iterator[Part]:
    """Indexes the pack in an empty temporary repository, so that git computes every id from the content."""
    with tempfile.TemporaryDirectory() as folder:
        with _git(folder, "init", "--bare", "--template="):
            pass
        with open(f"{folder}/in.pack", "wb") as copy:
            shutil.copyfileobj(file, copy)
        with _git(folder, "index-pack", "--threads=1", "-o", "objects/pack/pack-in.idx", "in.pack"):
            pass
        shutil.move(f"{folder}/in.pack", f"{folder}/objects/pack/pack-in.pack")
        with _git(folder, "cat-file", "--batch-all-objects", "--batch", "--unordered", "--buffer") as output:
            while header := output.readline().decode().split():
                content = StreamSlice(output, int(header[2]))
                yield ("pack", f"{header[1]} {header[0]}"), content  # type: ignore[misc]
                while content.read(1 << 20):
                    pass
                output.read(1)


@contextmanager
def _git(folder: str, *args: str) -> Iterator[IO[bytes]]:
    git = shutil.which("git")
    if git is None:
        raise InfrastructureError("git is not installed.", "Install it: apt-get install git")
    env = {"GIT_DIR": folder, "GIT_CONFIG_NOSYSTEM": "1", "HOME": folder}
    with tempfile.TemporaryFile() as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": errors}
        with subprocess.Popen([git, *args], cwd=folder, env=env, **streams) as process:  # type: ignore[call-overload]
            with suppress(OSError, ValueError):
                resource.prlimit(process.pid, resource.RLIMIT_DATA, (GIT_MEMORY_BYTES, GIT_MEMORY_BYTES))
            try:
                yield process.stdout
                process.stdout.read()
            except BaseException:
                process.kill()
                raise
        if process.returncode:
            errors.seek(0)
            raise Unreadable(f"git cannot read this pack: {errors.read(300).decode(errors='replace').strip()}")


def external_object_stores(root: Path) -> list[Path]:
    """Returns the object folders outside a checkout that its repository uses.

    These are its alternates and, for a linked work tree, the objects of the main repository.
    """
    git_dir = root / ".git"
    pointer = _paths_in(git_dir)
    if pointer:
        git_dir = root / pointer[0].removeprefix("gitdir: ")
        git_dir /= next(iter(_paths_in(git_dir / "commondir")), "")
    stores = [Path(os.path.realpath(git_dir / "objects"))]
    for store in stores:
        for line in _paths_in(store / "info/alternates"):
            alternate = Path(os.path.realpath(store / line))
            if alternate not in stores:
                stores.append(alternate)
    return [store for store in stores if not store.is_relative_to(root) and os.path.isdir(store / "pack")]


def _paths_in(file: Path) -> list[str]:
    """Reads one of the small files with which git points to other folders."""
    with suppress(OSError):
        if stat.S_ISREG(file.lstat().st_mode):
            with file.open("rb") as content:
                lines = os.fsdecode(content.read(MAX_POINTER_BYTES)).splitlines()
            return [line.strip() for line in lines if line.strip() and line[0] != "#" and "\0" not in line]
    return []
