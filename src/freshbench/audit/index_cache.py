"""Caches the index of each layer under the layer's digest, and evicts old indexes when the cache is too large."""

import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from freshbench.audit.archives import DAMAGE, HEAD, Part, decompressed, tar_parts
from freshbench.audit.index import INDEX_FORMAT, IndexOrigin, LineIndex, LineIndexWriter
from freshbench.audit.indexer import Indexer
from freshbench.host.leftovers import scratch_in
from freshbench.model.record import digest_of
from freshbench.store.files import locked

MAX_LAYER_BYTES = 128 << 30
MAX_CACHE_BYTES = 4 << 30


class IndexCache:
    """`folder` holds the cached indexes. `scratch` holds the files that only one audit needs."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder = folder / f"format-{INDEX_FORMAT}"
        self._scratch = scratch
        self.used: set[str] = set()
        """The digests of the layers whose indexes were requested."""
        self.has_grown = False

    def scratch_file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self._scratch)

    def index_layer_file(self, origin: IndexOrigin, path: Path, expected_digest: str | None) -> LineIndex:
        """Indexes a tar file. Its digest is computed again whenever its inode, size or change time differs."""
        status = path.stat()
        note = self._folder / "seen" / digest_of(status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
        with suppress(OSError):
            digest = note.read_text()
            index = self._cached(origin, digest) if expected_digest in (None, digest) else None
            if index:
                return index
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            index = self._index_layer(origin, file, digest)
        note.parent.mkdir(exist_ok=True)
        note.write_text(digest)
        if expected_digest not in (None, digest):
            index.skipped.append(((), f"it is not the layer that the snapshot names: its digest is {digest}"))
        return index

    def index_image_layer(self, origin: IndexOrigin, file: IO[bytes], expected_digest: str) -> LineIndex:
        """Indexes a layer of a saved image, which may be compressed."""
        head = file.read(HEAD)
        file.seek(0)
        compression, content = decompressed(head, file) or ("", file)
        if compression:
            origin = origin._replace(command=f"{origin.command} | {compression} -dc")
        digest = hashlib.sha256()
        size = 0
        fault = None
        with self.scratch_file() as copy:
            try:
                while size < MAX_LAYER_BYTES and (chunk := content.read(1 << 20)):
                    digest.update(chunk)
                    size += len(chunk)
                    if chunk == bytes(len(chunk)):
                        copy.seek(len(chunk), io.SEEK_CUR)  # A run of zeros takes no space in a sparse file.
                    else:
                        copy.write(chunk)
            except DAMAGE as error:
                fault = f"it cannot be read to its end: {error}"
            copy.truncate(size)
            index = self._index_layer(origin, copy, digest.hexdigest())
        if digest.hexdigest() != expected_digest and not fault:
            cause = f"it is damaged, or has over {MAX_LAYER_BYTES >> 30} GB"
            fault = f"{cause}: its digest is not the one that the image names"
        if fault:
            index.skipped.append(((), fault))
        return index

    def index_uncached(self, origin: IndexOrigin, files: Iterable[Part]) -> LineIndex:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        _write_index(folder, files)
        return LineIndex(folder, origin)

    def _cached(self, origin: IndexOrigin, digest: str) -> LineIndex | None:
        self.used.add(digest)
        with suppress(OSError):
            os.utime(self._folder / digest)  # Eviction goes by this time.
        try:
            return LineIndex(self._folder / digest, origin)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def _index_layer(self, origin: IndexOrigin, file: IO[bytes], digest: str) -> LineIndex:
        """`digest` must be computed from the uncompressed archive, and never taken from what an image claims."""
        with locked(self._folder / f"{digest}.lock"):
            index = self._cached(origin, digest)
            if index:
                return index
            self.has_grown = True
            partial = self._folder / f"{digest}.partial"
            try:
                file.seek(0)
                _write_index(partial, tar_parts(file))
                shutil.rmtree(self._folder / digest, ignore_errors=True)
                partial.rename(self._folder / digest)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
            return LineIndex(self._folder / digest, origin)


def _write_index(folder: Path, files: Iterable[Part]) -> None:
    with LineIndexWriter(folder) as writer:
        Indexer(writer).add_files(files)


@contextmanager
def open_cache(folder: Path, *, evicts: bool = False) -> Iterator[IndexCache]:
    """With `evicts`, a cache that has grown is cut back to MAX_CACHE_BYTES on exit."""
    with scratch_in(folder) as scratch:
        cache = IndexCache(folder, scratch)
        try:
            yield cache
        finally:
            if evicts and cache.has_grown:
                evict(folder, cache.used)


def evict(cache: Path, in_use: Set[str]) -> None:
    """Removes the least recently used indexes of any format, except those whose digests are `in_use`.

    This is safe while another audit runs: an open index stays mapped, and a missing index is built again.
    """
    entries = []
    # This includes the half-written indexes that a killed audit leaves.
    for folder in cache.glob("format-*/*/"):
        if folder.name != "seen":
            with suppress(OSError):
                size = sum(file.stat().st_size for file in folder.iterdir())
                entries.append((folder.stat().st_mtime_ns, size, folder))
    excess = sum(size for _, size, _ in entries) - MAX_CACHE_BYTES
    for _, size, folder in sorted(entries):
        if excess > 0 and folder.name not in in_use:
            # A locked index is being written. The lock file stays, because a new one would admit a second writer.
            with suppress(OSError), locked(folder.with_suffix(".lock"), wait=False):
                shutil.rmtree(folder)
                excess -= size
    for note in cache.glob("format-*/seen/*"):
        with suppress(OSError, ValueError):
            if not (note.parent.parent / note.read_text()).exists():
                note.unlink()
