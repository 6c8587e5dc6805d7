"""Git blobs as documents, one in memory at a time."""

from collections.abc import Iterator, Sequence

from freshbench.git import Repository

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
        asked = "".join(f"{oid}\n" for oid in oids).encode()
        answers = repo.run("cat-file", "--batch-check=%(objectsize)", "--buffer", stdin=asked).splitlines()
        self.missing = {number for number, size in enumerate(answers) if not size.isdigit()}
        self.too_large = {
            number for number, size in enumerate(answers) if size.isdigit() and int(size) > MAX_DOCUMENT_BYTES
        }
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
