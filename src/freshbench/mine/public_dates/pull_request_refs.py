"""Finds the ref of a change's pull request, and which of that ref's commits are the change's own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from freshbench.git.diffs import Span
from freshbench.git.history import Commit
from freshbench.mine import commit_messages
from freshbench.mine.changes import Landing, pull_number
from freshbench.mine.deltas import Delta, DeltaCache, distinctive_lines
from freshbench.mine.public_dates.other_refs import LONGEST_BRANCH, OtherRefs

_RebaseKey = tuple[datetime, str]


class PullRef(NamedTuple):
    number: str
    ref: str
    commits: list[Commit]


def _rebase_key(commit: Commit) -> _RebaseKey:
    """What a rebase or a cherry-pick leaves as it was."""
    return commit.author.at, commit_messages.without_number(commit.subject)


class PullRefs:
    def __init__(self, outside: OtherRefs, contents: DeltaCache, everything: Sequence[Landing]) -> None:
        self._outside = outside
        self._contents = contents
        self._found: dict[tuple[Landing, str | None], PullRef | None] = {}
        self._landed_marks = {_rebase_key(commit) for landing in everything for commit in landing.commits}
        self._landings_by_names: dict[frozenset[str], list[Landing]] = defaultdict(list)
        for landing in everything:
            if not landing.not_one_change:
                self._landings_by_names[contents.names(landing.span)].append(landing)
        self._owners = self._find_owners(everything)
        self._landed_by: dict[_RebaseKey, Landing] = {}
        seen: set[str] = set()
        for ref, landing in sorted(self._owners.items(), key=lambda item: item[1].last.position):
            for commit in outside.ancestors(outside.refs[ref], seen):
                seen.add(commit.oid)
                self._landed_by.setdefault(_rebase_key(commit), landing)
        self._merged = {outside.refs[ref] for refs in outside.pulls.values() for ref in refs} - outside.tips
        self._unowned: dict[_RebaseKey | frozenset[str], list[tuple[str, str]]] = defaultdict(list)
        for number, ref in self._refs(list(outside.pulls)):
            if ref not in self._owners and (tip := outside.refs[ref]) in outside.tips:
                self._unowned[contents.names(outside.whole(tip))].append((number, ref))
                self._unowned[_rebase_key(outside.commits[tip])].append((number, ref))

    def prepare(self, landings: Sequence[Landing]) -> None:
        """Read in one call what `find` will ask for, given the numbers that the messages give."""
        self._contents.load_deltas(
            span
            for landing in landings
            for _, ref in (*self._refs(_numbers(landing)), *self._likely(landing))
            for span in self._needed(landing, self._outside.refs[ref])
        )

    def find(self, landing: Landing, number: str | None) -> PullRef | None:
        """A number is only a lead: it may be an issue's, or that of a pull request that the message speaks of."""
        if (landing, number) not in self._found:
            self._found[landing, number] = self._search(landing, number)
        return self._found[landing, number]

    def _search(self, landing: Landing, given: str | None) -> PullRef | None:
        for number, ref in self._refs([given, *_numbers(landing)]):
            tip = self._outside.refs[ref]
            if any(commit.oid == tip for commit in landing.commits):
                return PullRef(number, ref, [])
            if (own := self._own(landing, tip)) and self._holds(landing, tip, own):
                return PullRef(number, ref, own)
        for number, ref in self._likely(landing):
            tip = self._outside.refs[ref]
            if (own := self._own(landing, tip)) and self._is_all_of(landing, tip, own):
                return PullRef(number, ref, own)
        return None

    def _refs(self, numbers: Iterable[str | None]) -> list[tuple[str, str]]:
        pulls = self._outside.pulls
        return [(number, ref) for number in dict.fromkeys(numbers) if number for ref in pulls.get(number, ())]

    def _find_owners(self, everything: Sequence[Landing]) -> dict[str, Landing]:
        """The landing of each ref that was squashed or rebased under its number. A forge's word goes first."""
        owners: dict[str, Landing] = {}
        for landing in sorted(everything, key=lambda one: (not pull_number(one), one.last.position)):
            for _, ref in self._refs(_numbers(landing)[:1]):
                if (tip := self._outside.refs[ref]) in self._outside.tips:
                    landed, offered = self._contents.names(landing.span), self._contents.names(self._outside.whole(tip))
                    if landed & offered or pull_number(landing):
                        owners.setdefault(ref, landing)
        return owners

    def _likely(self, landing: Landing) -> list[tuple[str, str]]:
        """Refs that no message names, and that end in one of its commits or edit the same files. Newest first."""
        if landing.not_one_change or any(commit.oid in self._merged for commit in landing.commits):
            return []
        twins = [
            pull for commit in reversed(landing.commits) for pull in self._unowned.get(_rebase_key(commit), ())[::-1]
        ]
        alike = [
            (number, ref)
            for number, ref in self._unowned.get(self._contents.names(landing.span), ())[::-1]
            if _credits(landing, self._outside.commits[self._outside.refs[ref]])
        ]
        return list(dict.fromkeys([*twins, *alike]))

    def _needed(self, landing: Landing, tip: str) -> Iterator[Span]:
        if commits := self._outside.ancestors(tip):
            yield from (landing.span, self._outside.whole(tip))
            yield from (commit.span for commit in self._touching(landing, commits))
            for span, peers in self._peers(landing, commits):
                yield from (span, *(peer.span for peer in peers))

    def _touching(self, landing: Landing, commits: Iterable[Commit]) -> list[Commit]:
        names = self._contents.names(landing.span)
        return [one for one in commits if not one.is_merge and names & self._contents.names(one.span)]

    def _own(self, landing: Landing, tip: str) -> list[Commit]:
        """The ref's commits, without those that it only carries for other changes."""
        if not (commits := self._outside.ancestors(tip)):
            return []
        self._contents.load_deltas(self._needed(landing, tip))
        ours = self._contents.delta(landing.span)
        marks = set(map(_rebase_key, landing.commits))
        # Whatever else is said of a commit, it is this change's if its edits landed here.
        certain = {
            commit.oid
            for commit in self._touching(landing, commits)
            if (delta := self._contents.delta(commit.span)).mostly_in(ours) and distinctive_lines(delta.common(ours))
        }
        spent = self._spent(landing, commits)
        own: dict[str, Commit] = {}
        for commit in commits:
            foreign = commit.oid in spent or self._is_foreign(landing, commit, tip)
            # A fork's master has merged the trunk for years before the work begins.
            idle = commit.is_merge and commit.oid != tip and not any(parent in own for parent in commit.parents)
            if commit.oid in certain or _rebase_key(commit) in marks or not (foreign or idle):
                own[commit.oid] = commit
        return list(own.values())

    def _is_foreign(self, landing: Landing, commit: Commit, tip: str) -> bool:
        other = self._landed_by.get(_rebase_key(commit))
        return (
            (other is not None and other.last.position < landing.last.position)
            or _rebase_key(commit) in self._landed_marks
            or (self._outside.on_long_lived(commit.oid) and not self._outside.on_long_lived(tip))
        )

    def _spent(self, landing: Landing, commits: Sequence[Commit]) -> set[str]:
        """Commits whose content shows that they landed earlier, for when the clone lacks that pull request's ref."""
        ends = [
            one.oid for one in commits[:-1] if one.is_merge and not self._contents.edits(self._outside.whole(one.oid))
        ]
        spent: set[str] = set()
        for span, peers in self._peers(landing, commits):
            if any(self._contents.delta(span).same_as(self._contents.delta(peer.span)) for peer in peers):
                spent.add(span[1])
                if span == self._outside.whole(span[1]):
                    ends.append(span[1])
        return spent | {commit.oid for end in ends for commit in self._outside.ancestors(end)}

    def _peers(self, landing: Landing, commits: Sequence[Commit]) -> Iterator[tuple[Span, list[Landing]]]:
        """Parts of a ref, each with the changes to the same files that landed after it and before `landing`."""
        for commit in commits[:-1][:LONGEST_BRANCH]:
            for span in dict.fromkeys([] if commit.is_merge else [commit.span, self._outside.whole(commit.oid)]):
                if peers := [
                    peer
                    for peer in self._landings_by_names.get(self._contents.names(span), ())
                    if peer.last.position < landing.last.position and peer.last.committer.at >= commit.author.at
                ]:
                    yield span, peers

    def _holds(self, landing: Landing, tip: str, own: Sequence[Commit]) -> bool:
        """Whether the ref is about this change at all."""
        ours = self._contents.delta(landing.span)
        if not ours.size:  # it changes only white space or modes
            return self._contents.names(landing.span) <= self._contents.names(self._outside.whole(tip))
        return not set(map(_rebase_key, landing.commits)).isdisjoint(map(_rebase_key, own)) or any(
            ours.mostly_in(theirs) or (theirs.mostly_in(ours) and distinctive_lines(theirs.common(ours)))
            for theirs in self._offered(landing, tip, own)
        )

    def _is_all_of(self, landing: Landing, tip: str, own: Sequence[Commit]) -> bool:
        """Whether the change is what the ref offered, and not one commit picked from it."""
        ours, marks = self._contents.delta(landing.span), set(map(_rebase_key, landing.commits))
        if all(_rebase_key(commit) in marks for commit in own if not commit.is_merge) and _rebase_key(own[-1]) in marks:
            return True
        whole = self._contents.delta(self._outside.whole(tip))
        return bool(distinctive_lines(ours)) and (ours.same_as(whole) or ours.resembles(whole))

    def _offered(self, landing: Landing, tip: str, own: Sequence[Commit]) -> Iterator[Delta]:
        yield self._contents.delta(self._outside.whole(tip))
        # On top of another pull request, the whole is the sum of both.
        yield Delta.total(self._contents.delta(commit.span) for commit in self._touching(landing, own))


def _numbers(landing: Landing) -> list[str]:
    """The number that it landed under, and then any that a person ended the subject with."""
    return list(dict.fromkeys(filter(None, [pull_number(landing), commit_messages.number(landing.last)])))


def _credits(landing: Landing, commit: Commit) -> bool:
    author = commit.author
    return any(
        author.same_person(one.author) or f"<{author.email}>".casefold() in one.message.casefold()
        for one in landing.commits
    )
