"""Finds the ref of a change's pull request (refs/pull/N/head), and which commits on it belong to the change."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from freshbench.git.diffs import Span
from freshbench.git.history import Commit
from freshbench.mine import commit_messages
from freshbench.mine.changes import Landing
from freshbench.mine.deltas import Delta, DeltaCache, distinctive_lines
from freshbench.mine.public_dates.other_refs import LONGEST_BRANCH, OtherRefs

_RebaseKey = tuple[datetime, str]


class PullRef(NamedTuple):
    number: str
    ref: str
    commits: list[Commit]


def _rebase_key(commit: Commit) -> _RebaseKey:
    """The author date and the subject, which a rebase or a cherry-pick leaves unchanged."""
    return commit.author.at, commit_messages.without_number(commit.subject)


class PullRefs:
    def __init__(self, other_refs: OtherRefs, deltas: DeltaCache, everything: Sequence[Landing]) -> None:
        self._other_refs = other_refs
        self._deltas = deltas
        self._found: dict[tuple[Landing, str | None], PullRef | None] = {}
        self._landed_keys = {_rebase_key(commit) for landing in everything for commit in landing.commits}
        self._landings_by_names: dict[frozenset[str], list[Landing]] = defaultdict(list)
        for landing in everything:
            if not landing.not_one_change:
                self._landings_by_names[deltas.names(landing.span)].append(landing)
        self._owners = self._find_owners(everything)
        self._landed_by: dict[_RebaseKey, Landing] = {}
        seen: set[str] = set()
        for ref, landing in sorted(self._owners.items(), key=lambda item: item[1].last.position):
            for commit in other_refs.ancestors(other_refs.refs[ref], seen):
                seen.add(commit.oid)
                self._landed_by.setdefault(_rebase_key(commit), landing)
        self._merged = {other_refs.refs[ref] for refs in other_refs.pulls.values() for ref in refs} - other_refs.tips
        self._unowned: dict[_RebaseKey | frozenset[str], list[tuple[str, str]]] = defaultdict(list)
        for number, ref in self._refs(list(other_refs.pulls)):
            tip = other_refs.refs[ref]
            if ref not in self._owners and tip in other_refs.tips:
                self._unowned[deltas.names(other_refs.branch_span(tip))].append((number, ref))
                self._unowned[_rebase_key(other_refs.commits[tip])].append((number, ref))

    def prepare(self, landings: Sequence[Landing]) -> None:
        """Read in one call the deltas that `find` will need for the numbers in the commit messages."""
        self._deltas.load_deltas(
            span
            for landing in landings
            for _, ref in (*self._refs(_numbers(landing)), *self._unnamed_matches(landing))
            for span in self._spans_to_read(landing, self._other_refs.refs[ref])
        )

    def find(self, landing: Landing, number: str | None) -> PullRef | None:
        """The landing's pull request. `number` is only a hint, as it may be an issue's or another pull request's."""
        if (landing, number) not in self._found:
            self._found[landing, number] = self._search(landing, number)
        return self._found[landing, number]

    def _search(self, landing: Landing, given: str | None) -> PullRef | None:
        for number, ref in self._refs([given, *_numbers(landing)]):
            tip = self._other_refs.refs[ref]
            if any(commit.oid == tip for commit in landing.commits):
                return PullRef(number, ref, [])
            own = self._own_commits(landing, tip)
            if own and self._is_about(landing, tip, own):
                return PullRef(number, ref, own)
        for number, ref in self._unnamed_matches(landing):
            tip = self._other_refs.refs[ref]
            own = self._own_commits(landing, tip)
            if own and self._is_all_of(landing, tip, own):
                return PullRef(number, ref, own)
        return None

    def _refs(self, numbers: Iterable[str | None]) -> list[tuple[str, str]]:
        pulls = self._other_refs.pulls
        return [(number, ref) for number in dict.fromkeys(numbers) if number for ref in pulls.get(number, ())]

    def _find_owners(self, everything: Sequence[Landing]) -> dict[str, Landing]:
        """For each ref that was squashed or rebased under its number, its landing. A number from a forge wins."""
        owners: dict[str, Landing] = {}
        for landing in sorted(everything, key=lambda landing: (not landing.pull_number, landing.last.position)):
            for _, ref in self._refs(_numbers(landing)[:1]):
                tip = self._other_refs.refs[ref]
                if tip not in self._other_refs.tips:
                    continue
                common_files = self._deltas.names(landing.span) & self._deltas.names(self._other_refs.branch_span(tip))
                if common_files or landing.pull_number:
                    owners.setdefault(ref, landing)
        return owners

    def _unnamed_matches(self, landing: Landing) -> list[tuple[str, str]]:
        """Refs that no message names, and that end in the landing's commit or edit its files. Newest first."""
        if landing.not_one_change or any(commit.oid in self._merged for commit in landing.commits):
            return []
        same_commit = [
            pull for commit in reversed(landing.commits) for pull in self._unowned.get(_rebase_key(commit), ())[::-1]
        ]
        alike = [
            (number, ref)
            for number, ref in self._unowned.get(self._deltas.names(landing.span), ())[::-1]
            if _has_same_author(landing, self._other_refs.commits[self._other_refs.refs[ref]])
        ]
        return list(dict.fromkeys([*same_commit, *alike]))

    def _spans_to_read(self, landing: Landing, tip: str) -> Iterator[Span]:
        commits = self._other_refs.ancestors(tip)
        if commits:
            yield from (landing.span, self._other_refs.branch_span(tip))
            yield from (commit.span for commit in self._touching(landing, commits))
            for span, peers in self._peers(landing, commits):
                yield from (span, *(peer.span for peer in peers))

    def _touching(self, landing: Landing, commits: Iterable[Commit]) -> list[Commit]:
        """The commits that edit a file which the landing edits too."""
        names = self._deltas.names(landing.span)
        return [commit for commit in commits if not commit.is_merge and names & self._deltas.names(commit.span)]

    def _own_commits(self, landing: Landing, tip: str) -> list[Commit]:
        """The ref's commits, except for commits that belong to other changes."""
        commits = self._other_refs.ancestors(tip)
        if not commits:
            return []
        self._deltas.load_deltas(self._spans_to_read(landing, tip))
        ours = self._deltas.delta(landing.span)
        keys = set(map(_rebase_key, landing.commits))
        # A commit whose edits landed with this change belongs to it, whatever the other signs say.
        certain = {
            commit.oid
            for commit in self._touching(landing, commits)
            if _is_part_of(self._deltas.delta(commit.span), ours)
        }
        earlier = self._landed_earlier(landing, commits)
        own: dict[str, Commit] = {}
        for commit in commits:
            foreign = commit.oid in earlier or self._is_foreign(landing, commit, tip)
            # A fork's main branch may have merged the trunk for years before the work began.
            idle = commit.is_merge and commit.oid != tip and not any(parent in own for parent in commit.parents)
            if commit.oid in certain or _rebase_key(commit) in keys or not (foreign or idle):
                own[commit.oid] = commit
        return list(own.values())

    def _is_foreign(self, landing: Landing, commit: Commit, tip: str) -> bool:
        """Whether the commit landed with another change, or belongs to a long-lived branch."""
        owner = self._landed_by.get(_rebase_key(commit))
        return (
            (owner is not None and owner.last.position < landing.last.position)
            or _rebase_key(commit) in self._landed_keys
            or (self._other_refs.on_long_lived(commit.oid) and not self._other_refs.on_long_lived(tip))
        )

    def _landed_earlier(self, landing: Landing, commits: Sequence[Commit]) -> set[str]:
        """Commits whose content shows that they landed earlier. The clone may lack their pull request's ref."""
        merges = [commit.oid for commit in commits[:-1] if commit.is_merge]
        ends = [oid for oid in merges if not self._deltas.edits(self._other_refs.branch_span(oid))]
        earlier: set[str] = set()
        for span, peers in self._peers(landing, commits):
            if any(self._deltas.delta(span).same_as(self._deltas.delta(peer.span)) for peer in peers):
                earlier.add(span[1])
                if span == self._other_refs.branch_span(span[1]):
                    ends.append(span[1])
        return earlier | {commit.oid for end in ends for commit in self._other_refs.ancestors(end)}

    def _peers(self, landing: Landing, commits: Sequence[Commit]) -> Iterator[tuple[Span, list[Landing]]]:
        """Spans of a ref, each with the changes to the same files that landed between it and `landing`."""
        for commit in commits[:-1][:LONGEST_BRANCH]:
            if commit.is_merge:
                continue
            for span in dict.fromkeys([commit.span, self._other_refs.branch_span(commit.oid)]):
                peers = [
                    peer
                    for peer in self._landings_by_names.get(self._deltas.names(span), ())
                    if peer.last.position < landing.last.position and peer.last.committer.at >= commit.author.at
                ]
                if peers:
                    yield span, peers

    def _is_about(self, landing: Landing, tip: str, own: Sequence[Commit]) -> bool:
        """Whether the ref has anything to do with the landing."""
        ours = self._deltas.delta(landing.span)
        if not ours.size:  # it changes only white space or modes
            return self._deltas.names(landing.span) <= self._deltas.names(self._other_refs.branch_span(tip))
        return not set(map(_rebase_key, landing.commits)).isdisjoint(map(_rebase_key, own)) or any(
            ours.mostly_in(theirs) or _is_part_of(theirs, ours) for theirs in self._offered_deltas(landing, tip, own)
        )

    def _is_all_of(self, landing: Landing, tip: str, own: Sequence[Commit]) -> bool:
        """Whether the landing is all that the ref offered, and not just one commit picked from it."""
        ours = self._deltas.delta(landing.span)
        keys = set(map(_rebase_key, landing.commits))
        if all(_rebase_key(commit) in keys for commit in own if not commit.is_merge) and _rebase_key(own[-1]) in keys:
            return True
        offered = self._deltas.delta(self._other_refs.branch_span(tip))
        return bool(distinctive_lines(ours)) and (ours.same_as(offered) or ours.resembles(offered))

    def _offered_deltas(self, landing: Landing, tip: str, own: Sequence[Commit]) -> Iterator[Delta]:
        yield self._deltas.delta(self._other_refs.branch_span(tip))
        # If the branch is stacked on another pull request, the span above covers both.
        yield Delta.total(self._deltas.delta(commit.span) for commit in self._touching(landing, own))


def _is_part_of(part: Delta, whole: Delta) -> bool:
    return part.mostly_in(whole) and distinctive_lines(part.common(whole)) > 0


def _numbers(landing: Landing) -> list[str]:
    """The number under which the pull request landed, and then a number that a person put after the subject."""
    return list(dict.fromkeys(filter(None, [landing.pull_number, commit_messages.number(landing.last)])))


def _has_same_author(landing: Landing, commit: Commit) -> bool:
    author = commit.author
    return any(
        author.same_person(landed.author) or f"<{author.email}>".casefold() in landed.message.casefold()
        for landed in landing.commits
    )
