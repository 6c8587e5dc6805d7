"""What commit messages say about undoing or copying other commits."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from freshbench.git.history import Commit
from freshbench.mine.messages import without_number

_HASH = r"([0-9a-f]{7,64})\b"
_UNDOES = re.compile(rf"\b(?:revert(?:s|ed|ing)?|backs? out)\s+(?:commit\s+|changeset\s+)?{_HASH}", re.IGNORECASE)
_COPIES = re.compile(rf"\b(?:cherry[- ]picked from|backport(?:ed)? (?:of|from))\s+(?:commit\s+)?{_HASH}", re.IGNORECASE)
_VERB = r"(?:\[[^\]]*\] ?|\w+: )?(?:revert|re-?apply|re-?land)"
_QUOTED = re.compile(rf'{_VERB}:? "(.+)"', re.IGNORECASE)
# "Revert the transaction on failure" is a feature, so the verb alone is not enough.
_REVERT_SUBJECT = re.compile(rf'{_VERB}(?::? ["“]|:? (?:PR |commit )?(?:#\d|{_HASH})|(?:\(.*\))?!?: )', re.IGNORECASE)


class Claim(NamedTuple):
    commit: Commit
    target: Commit
    undoes: bool
    """Otherwise it copies the target."""


def is_revert(commit: Commit) -> bool:
    """Whether the message presents the whole commit as a revert or a re-land."""
    return _REVERT_SUBJECT.match(commit.subject) is not None


def copied_from(commit: Commit) -> list[str]:
    """The hashes, perhaps shortened, that the message gives as its origin."""
    return [prefix.lower() for prefix in _COPIES.findall(commit.message)]


def find_claims(history: Mapping[str, Commit]) -> Iterator[Claim]:
    oids = sorted(history)
    by_subject: dict[str, Commit] = {}

    def named(pattern: re.Pattern[str], commit: Commit) -> list[Commit]:
        prefixes = pattern.findall(commit.message)
        nearest = [(oids[bisect_left(oids, prefix) % len(oids)], prefix) for prefix in prefixes]
        return [history[oid] for oid, prefix in nearest if oid.startswith(prefix)]

    for commit in history.values():
        undone = named(_UNDOES, commit)
        # A squashed revert often loses the hash, and a rebase makes it stale.
        if not undone and (quoted := _QUOTED.match(commit.subject)):
            earlier = by_subject.get(without_number(quoted[1]))
            undone = [earlier] if earlier else []
        yield from (Claim(commit, target, True) for target in undone)
        yield from (Claim(commit, target, False) for target in named(_COPIES, commit))
        by_subject[without_number(commit.subject)] = commit
