"""Reads commits, refs and the commit graph."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from freshbench.git.repository import Repository, Span, input_lines

_FIELDS = ("%H", "%P", "%an", "%ae", "%at", "%cn", "%ce", "%ct", "%B")
_LAST_SECOND = 253_402_300_799  # of the year 9999, where datetime ends


class Signature(NamedTuple):
    name: str
    email: str
    at: datetime

    def same_person(self, other: "Signature") -> bool:
        """Whether the name or the address is the same. People rarely change both."""
        pairs = ((self.name, other.name), (self.email, other.email))
        return any(ours and ours.casefold() == theirs.casefold() for ours, theirs in pairs)


@dataclass(frozen=True, slots=True)
class Commit:
    oid: str
    parents: tuple[str, ...]
    author: Signature
    committer: Signature
    message: str
    position: int
    """Its place in the order of reading, which is after all of its ancestors."""

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0].strip()

    @property
    def body(self) -> str:
        return self.message.partition("\n")[2].strip()

    @property
    def is_merge(self) -> bool:
        return len(self.parents) > 1

    @property
    def span(self) -> Span:
        """The span from the first parent to this commit."""
        return (self.parents[0] if self.parents else ""), self.oid


def read_history(repo: Repository, tip: str) -> dict[str, Commit]:
    """Every ancestor of `tip`, parents first and `tip` last.

    There is no date limit, because git's own stops at the first old commit and hides those behind it.
    """
    return _log(repo, "--date-order", "--reverse", "--end-of-options", tip)


def read_beyond(repo: Repository, tips: Collection[str], history: Mapping[str, Commit]) -> dict[str, Commit]:
    """The ancestors of `tips` that `history` lacks, parents first. Their positions compare only among themselves."""
    if not tips:
        return {}
    revisions = [*sorted(tips), f"^{list(history)[-1]}"]
    found = _log(repo, "--date-order", "--reverse", "--stdin", stdin=input_lines(revisions))
    # Git's exclusion trusts the dates, and lets commits through where they are out of order.
    return {oid: commit for oid, commit in found.items() if oid not in history}


def read_refs(repo: Repository) -> dict[str, str]:
    """The commit of each ref that leads to one."""
    rows = repo.run("for-each-ref", "--format=%(objectname) %(refname)").splitlines()
    refs = {name.decode(errors="replace"): oid.decode() for oid, _, name in (row.partition(b" ") for row in rows)}
    commits = resolve(repo, refs.values())
    return {name: commits[oid] for name, oid in refs.items() if oid in commits}


def resolve(repo: Repository, hashes: Iterable[str]) -> dict[str, str]:
    """The commit that each whole or shortened hash means. Unknown and ambiguous hashes are left out."""
    names = list(dict.fromkeys(hashes))
    if not names:
        return {}
    asked = input_lines(f"{name}^{{commit}}" for name in names)
    answers = repo.text("cat-file", "--batch-check=%(objectname)", stdin=asked).splitlines()
    return {name: answer for name, answer in zip(names, answers, strict=True) if " " not in answer}


def read_commits(repo: Repository, oids: Collection[str]) -> dict[str, Commit]:
    """Just these commits, even if no ref reaches them. Their positions mean nothing."""
    return _log(repo, "--no-walk=unsorted", "--stdin", stdin=input_lines(oids)) if oids else {}


def _log(repo: Repository, *selection: str, stdin: bytes = b"") -> dict[str, Commit]:
    output = repo.run(
        *("log", "-z", "--encoding=UTF-8", "--no-show-signature", "--no-notes"),
        *(f"--format={'%x00'.join(_FIELDS)}", *selection, "--"),
        stdin=stdin,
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


def ancestors_of(tip: str, commits: Mapping[str, Commit], is_wanted: Callable[[str], bool]) -> list[Commit]:
    """`tip` and its ancestors, oldest first. The walk stops at each commit that is not wanted."""
    oids = reachable(tip, lambda oid: filter(is_wanted, commits[oid].parents)) if is_wanted(tip) else ()
    return sorted((commits[oid] for oid in oids), key=lambda commit: commit.position)


def reachable(start: str, neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found = {start}
    stack = [start]
    while stack:
        for commit in neighbours(stack.pop()):
            if commit not in found:
                found.add(commit)
                stack.append(commit)
    return found
