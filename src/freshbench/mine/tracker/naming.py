"""Everything that names a post as a change's own, strongest first."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from freshbench.git.history import Commit
from freshbench.mine import messages
from freshbench.mine.tracker.references import References
from freshbench.model.errors import storable
from freshbench.model.tracker import Post, PullRequest, Ref

_BITBUCKET_SOURCE = re.compile(r"Merged in (\S+) \(pull request")


class Named(NamedTuple):
    ref: Ref
    found_by: str
    issue_only: bool = False
    """If it turns out to be a pull request, it was only cited."""


def by_tracker(pull: Post) -> Iterator[Named]:
    for ref in pull.closes if isinstance(pull, PullRequest) else ():
        yield Named(ref, f"closing link of pull request {pull.ref}")


def by_keywords(references: References, pull: Post) -> Iterator[Named]:
    """A forge makes no closing link from a title, or for a pull request that is not aimed at the default branch."""
    merged = pull.as_of(pull.merged_at) if isinstance(pull, PullRequest) else ()
    for text in filter(None, dict.fromkeys((*merged, pull.titles[-1].text, pull.bodies[-1].text))):
        yield from (Named(ref, f"closing keyword in pull request {pull.ref}") for ref in references.closed(text))


def by_title(references: References, pull: Post) -> Iterator[Named]:
    for ref in references.in_subject(pull.titles[-1].text or ""):
        yield Named(ref, f"title of pull request {pull.ref}")


def by_commits(references: References, commits: Sequence[Commit]) -> Iterator[Named]:
    for commit in commits:
        yield from (Named(ref, f"closing keyword in {commit.oid[:12]}") for ref in references.closed(_prose(commit)))
    for commit in commits:
        subject = _prose(commit).partition("\n")[0]
        yield from (Named(ref, f"subject of {commit.oid[:12]}") for ref in references.in_subject(subject))


def by_changelog(references: References, changelog: Mapping[str, str], number: str | None) -> Iterator[Named]:
    for path, text in changelog.items():
        yield from (Named(ref, f"name of {storable(path)}", True) for ref in references.in_fragment_name(path))
        yield from (Named(ref, f"entry in {storable(path)}", True) for ref in references.in_changelog(text, number))


def by_branch(references: References, landing: Commit) -> Iterator[Named]:
    branch = _merged_branch(landing)
    yield from (Named(ref, f"name of the branch {branch}", True) for ref in references.in_branch_name(branch or ""))


def _merged_branch(commit: Commit) -> str | None:
    if source := messages.pull_request_source(commit):
        return source[1]
    if match := _BITBUCKET_SOURCE.match(commit.subject):
        return match[1]
    merge = messages.branch_merge(commit) if commit.is_merge else None
    return merge.source if merge else None


def _prose(commit: Commit) -> str:
    """Without a first line that only names branches. A forge puts the title after it."""
    return commit.message if _merged_branch(commit) is None else commit.message.partition("\n")[2].strip()
