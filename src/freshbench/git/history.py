"""The commit graph, read whole in one call."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from freshbench.git.repository import Repository

_FIELDS = ("%H", "%P", "%an", "%ae", "%at", "%cn", "%ce", "%ct", "%B")
_LAST_SECOND = 253_402_300_799  # of the year 9999, where datetime ends


class Signature(NamedTuple):
    name: str
    email: str
    at: datetime

    def same_person(self, other: "Signature") -> bool:
        """People change one of the two far more often than both."""
        return any(a and a.casefold() == b.casefold() for a, b in zip(self[:2], other[:2], strict=True))


@dataclass(frozen=True, slots=True)
class Commit:
    oid: str
    parents: tuple[str, ...]
    author: Signature
    committer: Signature
    message: str
    position: int
    """Greater than that of every ancestor."""

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0].strip()

    @property
    def is_merge(self) -> bool:
        return len(self.parents) > 1


def read_history(repo: Repository, tip: str) -> dict[str, Commit]:
    """Every ancestor of `tip`, parents first and `tip` last.

    There is no date limit, because git's own stops at the first old commit and hides those behind it.
    """
    output = repo.run(
        *("log", "-z", "--date-order", "--reverse", "--encoding=UTF-8", "--no-show-signature", "--no-notes"),
        *(f"--format={'%x00'.join(_FIELDS)}", "--end-of-options", tip, "--"),
    )
    fields = output.decode(errors="replace").split("\0")[:-1]
    commits: dict[str, Commit] = {}
    for start in range(0, len(fields), len(_FIELDS)):
        oid, parents, *people, message = fields[start : start + len(_FIELDS)]
        author, committer = _signature(*people[:3]), _signature(*people[3:])
        commits[oid] = Commit(oid, tuple(parents.split()), author, committer, message.strip(), len(commits))
    return commits


def _signature(name: str, email: str, seconds: str) -> Signature:
    """A date that cannot be read counts as 1970, so it never passes for fresh."""
    readable = seconds.isdecimal() and int(seconds) <= _LAST_SECOND
    return Signature(name, email, datetime.fromtimestamp(int(seconds) if readable else 0, UTC))
