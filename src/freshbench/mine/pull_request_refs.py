"""Finds a change's pull request among the refs (refs/pull/N/head), and the commits that a squash replaced."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from freshbench.git.history import Commit
from freshbench.git.repository import Span
from freshbench.mine import merge_markers
from freshbench.mine.changes import Landing
from freshbench.mine.other_refs import LONGEST_BRANCH, OtherRefs, PullRef, is_long_lived
from freshbench.mine.patch_similarity import Delta, DeltaCache, distinctive_lines

_RebaseKey = tuple[datetime, str]


def _rebase_key(commit: Commit) -> _RebaseKey:
    """The author date and the subject, which a rebase or a cherry-pick leaves unchanged."""
    return commit.author.at, merge_markers.without_number(commit.subject)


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
        owners = self._find_owners(everything)
        self._landed_by: dict[_RebaseKey, Landing] = {}
        seen: set[str] = set()
        for pull, landing in sorted(owners.items(), key=lambda item: item[1].last.position):
            for commit in other_refs.ancestors(pull.tip, seen):
                seen.add(commit.oid)
                self._landed_by.setdefault(_rebase_key(commit), landing)
        pulls = self._refs(other_refs.pulls)
        self._merged = {pull.tip for pull in pulls} - other_refs.tips
        self._unowned: dict[_RebaseKey | frozenset[str], list[PullRef]] = defaultdict(list)
        for pull in reversed(pulls):
            if pull not in owners and pull.tip in other_refs.tips:
                self._unowned[self._branch_names(pull.tip)].append(pull)
                self._unowned[_rebase_key(other_refs.commits[pull.tip])].append(pull)

    def prepare(self, landings: Sequence[Landing]) -> None:
        """Read in one call the deltas that `find` will need for the numbers in the commit messages."""
        self._deltas.load_deltas(
            span
            for landing in landings
            for pull in (*self._refs(_numbers(landing)), *self._unnamed_matches(landing))
            for span in self._spans_to_read(landing, pull.tip)
        )

    def find(self, landing: Landing, number: str | None = None) -> PullRef:
        """Empty if there is no such ref. `number` is only a hint, as it may be an issue's or another pull request's."""
        if (landing, number) not in self._found:
            self._found[landing, number] = self._search(landing, number)
        return self._found[landing, number]

    def _search(self, landing: Landing, given: str | None) -> PullRef:
        for pull in self._refs([given, *_numbers(landing)]):
            if any(commit.oid == pull.tip for commit in landing.commits):
                return pull
            own = self._own_commits(landing, pull.tip)
            if own and self._is_about(landing, pull.tip, own):
                return pull._replace(commits=own)
        for pull in self._unnamed_matches(landing):
            own = self._own_commits(landing, pull.tip)
            if own and self._is_all_of(landing, pull.tip, own):
                return pull._replace(commits=own)
        return PullRef()

    def _refs(self, numbers: Iterable[str | None]) -> list[PullRef]:
        return [pull for number in dict.fromkeys(numbers) if number for pull in self._other_refs.pulls.get(number, ())]

    def _branch_names(self, tip: str) -> frozenset[str]:
        return self._deltas.names(self._other_refs.branch_span(tip))

    def _find_owners(self, everything: Sequence[Landing]) -> dict[PullRef, Landing]:
        """For each ref that was squashed or rebased under its number, its landing. A number from a forge wins."""
        owners: dict[PullRef, Landing] = {}
        for landing in sorted(everything, key=lambda landing: (not landing.pull_number, landing.last.position)):
            for pull in self._refs(_numbers(landing)[:1]):
                if pull.tip in self._other_refs.tips and (
                    landing.pull_number or self._deltas.names(landing.span) & self._branch_names(pull.tip)
                ):
                    owners.setdefault(pull, landing)
        return owners

    def _unnamed_matches(self, landing: Landing) -> list[PullRef]:
        """Refs that no message names, and that end in the landing's commit or edit its files. Newest first."""
        if any(commit.oid in self._merged for commit in landing.commits):
            return []
        same_commit = [pull for commit in reversed(landing.commits) for pull in self._unowned[_rebase_key(commit)]]
        same_files = self._unowned[self._deltas.names(landing.span)]
        alike = [pull for pull in same_files if _has_same_author(landing, self._other_refs.commits[pull.tip])]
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
            or (is_long_lived(ref_of[commit.oid]) and not is_long_lived(ref_of[tip]))
        )

    def _landed_earlier(self, landing: Landing, commits: Sequence[Commit]) -> set[str]:
        """Commits whose content shows that they landed earlier. The clone may lack their pull request's ref."""
        merges = [commit.oid for commit in commits[:-1] if commit.is_merge]
        ends = [oid for oid in merges if not self._branch_names(oid)]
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
            return self._deltas.names(landing.span) <= self._branch_names(tip)
        if not set(map(_rebase_key, landing.commits)).isdisjoint(map(_rebase_key, own)):
            return True
        whole_branch = self._deltas.delta(self._other_refs.branch_span(tip))
        # If the branch is stacked on another pull request, its whole span covers both.
        own_part = Delta.total(self._deltas.delta(commit.span) for commit in self._touching(landing, own))
        return any(ours.mostly_in(theirs) or _is_part_of(theirs, ours) for theirs in (whole_branch, own_part))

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
    return list(dict.fromkeys(filter(None, [landing.pull_number, merge_markers.number(landing.last)])))


def _has_same_author(landing: Landing, commit: Commit) -> bool:
    author = commit.author
    return any(
        author.same_person(landed.author) or f"<{author.email}>".casefold() in landed.message.casefold()
        for landed in landing.commits
    )
