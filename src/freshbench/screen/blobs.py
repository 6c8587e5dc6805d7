"""Git blobs as documents, one in memory at a time."""

from collections.abc import Iterator, Sequence

from freshbench.git import Repository
from freshbench.git.diffs import blob_sizes

MAX_DOCUMENT_BYTES = 8 * 1024 * 1024


def is_binary(content: bytes) -> bool:
    """Git's own rule."""
    return b"\0" in content[:8000]


class Blobs:
    """Numbered in the order given."""

    def __init__(self, repo: Repository, oids: Sequence[str]) -> None:
        self._repo = repo
        self._oids = oids
        # Sizes come first, so that a huge blob is never loaded.
        sizes = blob_sizes(repo, oids)
        self.missing = {number for number, oid in enumerate(oids) if oid not in sizes}
        self.too_large = {number for number, oid in enumerate(oids) if sizes.get(oid, 0) > MAX_DOCUMENT_BYTES}
        self.binary: set[int] = set()
        """Complete once `texts` has been read to its end."""

    def texts(self) -> Iterator[tuple[int, bytes]]:
        unread = self.missing | self.too_large
        numbers = [number for number in range(len(self._oids)) if number not in unread]
        contents = self._repo.blobs(self._oids[number] for number in numbers)
        for number, (_, content) in zip(numbers, contents, strict=True):
            if content is None:
                self.missing.add(number)
            elif is_binary(content):
                self.binary.add(number)
            else:
                yield number, content
