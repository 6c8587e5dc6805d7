"""Parses commit messages: pull request numbers, merged branches, reverts and cherry-picks."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from freshbench.git.history import Commit

_FORGE = re.compile(r"no-?reply@(?:.*\.)?(?:github|gitlab|codeberg|bitbucket|gitea)\..*", re.IGNORECASE)
_NUMBER_SUFFIX = re.compile(r"\s*\((?:#|!|GH-)(\d+)\)\.?$", re.IGNORECASE)
_PULL_REQUEST = re.compile(
    r"\A(?:Merge (?:pull request|PR) [#'\d]|Merged (?:PR \d|in \S+ \(pull request)|Auto merge of #"
    r"|Merge commit from fork|Merge #\d)|^See merge request \S*!\d",
    re.MULTILINE,
)
_PULL_NUMBER = re.compile(
    r"\A(?:Merge (?:pull request |PR )?#|Merge PR |Merge pull request '.*' \(#|Merged PR |Pull request #"
    r"|Merged in \S+ \(pull request #|Auto merge of #|Rollup merge of #)(\d{1,9})\b"
    r"|^(?:See merge request \S*!|(?:PR-URL|Pull[- ]Request(?: resolved)?|Reviewed-on|Part-of): "
    r"<?(?:#|\S+/(?:pulls?|merge_requests)/))(\d{1,9})\b",
    re.MULTILINE,
)
_PULL_REQUEST_SOURCE = re.compile(r"Merge pull request #\d+ from ([^/\s]+)/(\S+)")
_BITBUCKET_SOURCE = re.compile(r"Merged in (\S+) \(pull request")
_BRANCH_MERGE = re.compile(
    r"(?:\w+: )?(?:back-?)?merged? (?:(?:remote(?:-tracking)? )?branch(?:es)? |tag |in |from )?"
    r"(?P<source>\S+)(?: branch)?(?: of (?P<remote>\S+))?"
    r"(?: (?:back )?(?:in)?to (?P<target>\S+)(?: .*)?)?",
    re.IGNORECASE,
)
_MERGE_LINE = re.compile(r"Merged? (?:pull request|PR|commit|in \S+ \(|(?:remote-tracking )?branch|tag|#)")
_REMOTE_PREFIX = re.compile(r"^(?:refs/)?(?:heads/|remotes/)?(?:origin/|upstream/)?")
_TRUNK = re.compile(r"main|master|trunk|default|dev|devel|develop|development")
_LONG_LIVED = re.compile(
    rf"{_TRUNK.pattern}|next|staging|(?:stable|maint|maintenance|releases?|support)(?:[-/_]v?[\d.x]+)?"
    r"|v?\d+(?:\.\d+)*(?:\.x)?(?:[-_](?:stable|maint|maintenance|branch))?"
)

_HASH = r"([0-9a-f]{7,64})\b"
_UNDOES = re.compile(rf"\b(?:revert(?:s|ed|ing)?|backs? out)\s+(?:commit\s+|changeset\s+)?{_HASH}", re.IGNORECASE)
_COPIES = re.compile(rf"\b(?:cherry[- ]picked from|backport(?:ed)? (?:of|from))\s+(?:commit\s+)?{_HASH}", re.IGNORECASE)
_VERB = r"(?:\[[^\]]*\] ?|\w+: )?(?:revert|re-?apply|re-?land)"
_QUOTED = re.compile(rf'{_VERB}:? "(.+)"', re.IGNORECASE)
# "Revert the transaction on failure" is a feature, so the verb alone is not enough.
_REVERT_SUBJECT = re.compile(rf'{_VERB}(?::? ["“]|:? (?:PR |commit )?(?:#\d|{_HASH})|(?:\(.*\))?!?: )', re.IGNORECASE)


class BranchMerge(NamedTuple):
    """The names in a subject such as "Merge branch 'a' of URL into b". A name that is not given is empty."""

    source: str
    target: str
    remote: str


def branch_merge(commit: Commit) -> BranchMerge | None:
    match = _BRANCH_MERGE.fullmatch(without_number(commit.subject))
    if not match:
        return None
    names = {part: _REMOTE_PREFIX.sub("", name.strip("'\"`.,")) for part, name in match.groupdict("").items()}
    return BranchMerge(**names)


def pull_request_source(commit: Commit) -> tuple[str, str] | None:
    """The owner and the branch that a pull request came from."""
    match = _PULL_REQUEST_SOURCE.match(commit.subject)
    return (match[1], match[2]) if match else None


def merged_branch(commit: Commit) -> str | None:
    source = pull_request_source(commit)
    if source:
        return source[1]
    match = _BITBUCKET_SOURCE.match(commit.subject)
    if match:
        return match[1]
    merge = branch_merge(commit) if commit.is_merge else None
    return merge.source if merge else None


def has_generated_subject(commit: Commit) -> bool:
    """Whether the subject only says what was merged. A forge puts the title on the next line."""
    return commit.is_merge and bool(_MERGE_LINE.match(commit.subject) or branch_merge(commit))


def is_trunk(branch: str) -> bool:
    return _TRUNK.fullmatch(branch) is not None


def is_long_lived(branch: str) -> bool:
    return _LONG_LIVED.fullmatch(branch) is not None


def without_number(subject: str) -> str:
    return _NUMBER_SUFFIX.sub("", subject)


def number(commit: Commit) -> str | None:
    """The number that a forge puts at the end of a subject."""
    match = _NUMBER_SUFFIX.search(commit.subject)
    return match[1] if match else None


def pull_number(commit: Commit, *, alone: bool = True) -> str | None:
    """The number of the pull request that the commit landed, according to its message.

    A suffix such as "(#12)" counts only on a merge or on a forge's squash. The last commit of a rebased series is not
    `alone`, and its suffix is whatever its author wrote.
    """
    # A squash quotes the messages of its branch, so the subject goes first, and then the last trailer.
    stated = [(match.start() == 0, match[1] or match[2]) for match in _PULL_NUMBER.finditer(commit.message)]
    suffix = number(commit) if commit.is_merge or (alone and by_forge(commit)) else None
    if commit.is_merge and stated and stated[0][0]:
        return stated[0][1]
    return suffix or (stated[-1][1] if stated else None)


def by_github(commit: Commit) -> bool:
    return commit.committer.name in ("GitHub", "GitHub Enterprise") or commit.committer.email == "noreply@github.com"


def by_forge(commit: Commit) -> bool:
    """Whether a code hosting site such as GitHub or GitLab made the commit."""
    return by_github(commit) or _FORGE.fullmatch(commit.committer.email) is not None


def lands_pull_request(commit: Commit) -> bool:
    """Whether the commit is the merge or the squash of a pull request.

    People also end their subjects with an issue's number, so a squash counts only if a forge made it.
    """
    if commit.is_merge:
        return bool(number(commit)) or _PULL_REQUEST.search(commit.message) is not None
    return bool(number(commit)) and by_forge(commit)


class CommitClaim(NamedTuple):
    """A commit's message says that it reverts or copies another commit."""

    commit: Commit
    target: Commit
    undoes: bool
    """True for a revert, and False for a copy."""


def is_revert(commit: Commit) -> bool:
    """Whether the message presents the whole commit as a revert or a re-land."""
    return _REVERT_SUBJECT.match(commit.subject) is not None


def copied_from(commit: Commit) -> list[str]:
    """The hashes, perhaps shortened, from which the message says the commit was cherry-picked or backported."""
    return [prefix.lower() for prefix in _COPIES.findall(commit.message)]


def find_claims(history: Mapping[str, Commit]) -> Iterator[CommitClaim]:
    oids = sorted(history)
    by_subject: dict[str, Commit] = {}

    def named(pattern: re.Pattern[str], commit: Commit) -> list[Commit]:
        prefixes = pattern.findall(commit.message)
        nearest = [(oids[bisect_left(oids, prefix) % len(oids)], prefix) for prefix in prefixes]
        return [history[oid] for oid, prefix in nearest if oid.startswith(prefix)]

    for commit in history.values():
        undone = named(_UNDOES, commit)
        # A squashed revert often loses the hash, and a rebase makes it stale.
        quoted = _QUOTED.match(commit.subject)
        if quoted and not undone:
            earlier = by_subject.get(without_number(quoted[1]))
            undone = [earlier] if earlier else []
        yield from (CommitClaim(commit, target, undoes=True) for target in undone)
        yield from (CommitClaim(commit, target, undoes=False) for target in named(_COPIES, commit))
        by_subject[without_number(commit.subject)] = commit
