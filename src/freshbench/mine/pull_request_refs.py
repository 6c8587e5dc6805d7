"""Reads the commits on other refs, and finds those of a change's pull request (refs/pull/N/head)."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from freshbench.git.history import Commit, ancestors_of, read_beyond, read_refs
from freshbench.git.repository import Repository, Span
from freshbench.mine import commit_messages
from freshbench.mine.changes import Landing
from freshbench.mine.deltas import Delta, DeltaCache, distinctive_lines

_PULL = re.compile(r"refs/(?:remotes/(?:[^/]+/)?)?(?:pull|pr|mr|merge-requests)/(\d{1,9})(/head|/merge)?", re.ASCII)
_BRANCH = re.compile(r"refs/(?:heads|remotes/origin|remotes/upstream)/(.*)")
# Beyond this many commits, a branch is compared as a whole only at its tip.
_LONGEST_BRANCH = 30
_RebaseKey = tuple[datetime, str]


class OtherRefs:
    """The commits that are on branches and pull requests, and not in the mined history."""

    def __init__(self, repo: Repository, history: Mapping[str, Commit], former_tips: Sequence[str]) -> None:
        self.history = history
        self.pulls: dict[str, list[str]] = defaultdict(list)
        """The refs of each pull request, by its number."""
        self.refs: dict[str, str] = {}
        """The commit of each ref."""
        for ref, oid in sorted(read_refs(repo).items(), key=lambda item: _rank(item[0])):
            pull = _PULL.fullmatch(ref)
            if pull and pull[2] == "/merge":
                continue  # the forge's test merge, which nobody wrote
            if pull:
                self.pulls[pull[1]].append(ref)
            self.refs[ref] = oid
        self.refs |= {f"the branch as it was at {tip[:12]}": tip for tip in former_tips}
        self.tips = {oid for oid in self.refs.values() if oid not in history}
        self.commits = read_beyond(repo, self.tips, history)
        self.ref_of: dict[str, str] = {}
        """For each commit outside the history, a ref that reaches it."""
        for ref, oid in self.refs.items():
            self.ref_of.update((commit.oid, ref) for commit in self.ancestors(oid, self.ref_of))
        self._bases: dict[str, str] = {}
        for commit in self.commits.values():
            known = [self._bases.get(parent, parent) for parent in commit.parents]
            self._bases[commit.oid] = max(filter(None, known), key=lambda oid: history[oid].position, default="")

    def commit(self, oid: str) -> Commit | None:
        return self.history.get(oid) or self.commits.get(oid)

    def ancestors(self, tip: str, known: Container[str] = ()) -> list[Commit]:
        """`tip` and its ancestors outside the history, oldest first. The walk stops at `known` commits."""
        return ancestors_of(tip, self.commits, lambda oid: oid in self.commits and oid not in known)

    def branch_span(self, oid: str) -> Span:
        """The span from the commit's merge base with the history, or from its parent if there is no merge base."""
        return (self._bases[oid], oid) if self._bases[oid] else self.commits[oid].span

    def branch_spans(self) -> Iterator[Span]:
        """Spans that cover each branch up to each of its first commits, and up to its tip.

        A branch begins at its merge base. It also begins where it leaves another ref, as the branch of a backport does.
        """
        depth: dict[str, int] = {}
        start: dict[str, str] = {}
        for oid, commit in self.commits.items():
            parent = commit.span[0]
            depth[oid] = depth.get(parent, 0) + 1
            if parent in self.commits and not commit.is_merge:
                leaves = parent in self.tips or self.ref_of[parent] != self.ref_of[oid]
                start[oid] = parent if leaves else start.get(parent, "")
            if self._bases[oid] and (depth[oid] <= _LONGEST_BRANCH or oid in self.tips):
                yield self.branch_span(oid)
            if start.get(oid) and oid in self.tips:
                yield start[oid], oid


def _is_long_lived(ref: str) -> bool:
    branch = _BRANCH.fullmatch(ref)
    return bool(branch and commit_messages.is_long_lived(branch[1]))


def _rank(ref: str) -> tuple[bool, bool, int, str]:
    """The order of refs. A commit that several refs reach is reported under the first of them."""
    pull = _PULL.fullmatch(ref)
    return not _is_long_lived(ref), not pull, int(pull[1]) if pull else 0, ref


class PullRef(NamedTuple):
    number: str | None = None
    ref: str = ""
    commits: Sequence[Commit] = ()
    """The ref's own commits that are not in the mined history, oldest first."""


def _rebase_key(commit: Commit) -> _RebaseKey:
    """The author date and the subject, which a rebase or a cherry-pick leaves unchanged."""
    return commit.author.at, commit_messages.without_number(commit.subject)


class PullRefs:
    def __init__(self, other_refs: OtherRefs, deltas: DeltaCache, everything: Sequence[Landing]) -> None:
        self._other_refs = other_refs
        self._deltas = deltas
        self._found: dict[tuple[Landing, str | None], PullRef] = {}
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

    def find(self, landing: Landing, number: str | None = None) -> PullRef:
        """Empty if there is no such ref. `number` is only a hint, as it may be an issue's or another pull request's."""
        if (landing, number) not in self._found:
            self._found[landing, number] = self._search(landing, number)
        return self._found[landing, number]

    def _search(self, landing: Landing, given: str | None) -> PullRef:
        for number, ref in self._refs([given, *_numbers(landing)]):
            tip = self._other_refs.refs[ref]
            if any(commit.oid == tip for commit in landing.commits):
                return PullRef(number, ref)
            own = self._own_commits(landing, tip)
            if own and self._is_about(landing, tip, own):
                return PullRef(number, ref, own)
        for number, ref in self._unnamed_matches(landing):
            tip = self._other_refs.refs[ref]
            own = self._own_commits(landing, tip)
            if own and self._is_all_of(landing, tip, own):
                return PullRef(number, ref, own)
        return PullRef()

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
        if any(commit.oid in self._merged for commit in landing.commits):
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
        return self._deltas.touching(commits, self._deltas.names(landing.span))

    def _own_commits(self, landing: Landing, tip: str) -> list[Commit]:
        """The ref's commits, except for commits that belong to other changes."""
        commits = self._other_refs.ancestors(tip)
        if not commits:
            return []
        self._deltas.load_deltas(self._spans_to_read(landing, tip))
        ours = self._deltas.delta(landing.span)
        keys = set(map(_rebase_key, landing.commits))
        # A commit whose edits landed with this change belongs to it, whatever the other signs say.
        touching = self._touching(landing, commits)
        certain = {commit.oid for commit in touching if _is_part_of(self._deltas.delta(commit.span), ours)}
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
        ref_of = self._other_refs.ref_of
        owner = self._landed_by.get(_rebase_key(commit))
        return (
            (owner is not None and owner.last.position < landing.last.position)
            or _rebase_key(commit) in self._landed_keys
            or (_is_long_lived(ref_of[commit.oid]) and not _is_long_lived(ref_of[tip]))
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
        for commit in commits[:-1][:_LONGEST_BRANCH]:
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

    def _offered_deltas(self, landing: Landing, tip: str, own: Sequence[Commit]) -> Iterator[Delta]:
        yield self._deltas.delta(self._other_refs.branch_span(tip))
        # If the branch is stacked on another pull request, the span above covers both.
        yield Delta.total(self._deltas.delta(commit.span) for commit in self._touching(landing, own))

    def _is_all_of(self, landing: Landing, tip: str, own: Sequence[Commit]) -> bool:
        """Whether the landing is all that the ref offered, and not just one commit picked from it."""
        ours = self._deltas.delta(landing.span)
        keys = set(map(_rebase_key, landing.commits))
        if all(_rebase_key(commit) in keys for commit in own if not commit.is_merge) and _rebase_key(own[-1]) in keys:
            return True
        offered = self._deltas.delta(self._other_refs.branch_span(tip))
        return bool(distinctive_lines(ours)) and (ours.same_as(offered) or ours.resembles(offered))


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
