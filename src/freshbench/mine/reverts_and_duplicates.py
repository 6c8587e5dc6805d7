"""Rejects a change that reverts another, is reverted later, or duplicates an earlier change in the same history."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from freshbench.git.history import Commit
from freshbench.git.repository import FileEdit, Repository, read_edits
from freshbench.mine.changes import Landing
from freshbench.mine.commit_messages import CommitClaim, find_claims, is_revert
from freshbench.mine.deltas import file_name, read_deltas
from freshbench.mine.split import is_source
from freshbench.model.change import Layout
from freshbench.model.errors import Rejection
from freshbench.model.status import Reason


class RevertsAndDuplicates:
    """Judges each landing in `wanted`. A verdict does not depend on what else is wanted.

    Contents are compared with the `recent` landings. A commit message may name any landing in `everything`.
    """

    def __init__(
        self,
        repo: Repository,
        history: Mapping[str, Commit],
        layout: Layout,
        *,
        everything: Sequence[Landing],
        recent: Sequence[Landing],
        wanted: Sequence[Landing],
    ) -> None:
        self._landing_of = {commit.oid: landing for landing in everything for commit in landing.commits}
        self._claims = self._claims_about(set(wanted), find_claims(history))
        claims = chain.from_iterable(self._claims.values())
        named = {commit.span for claim in claims for commit in (claim.commit, claim.target)}
        edits = read_edits(repo, [*(landing.span for landing in (*recent, *wanted)), *named])
        source = {span: [edit for edit in edits[span] if is_source(edit, layout)] for span in edits}
        # Only changes to the same files can be equal, which spares reading nearly all of the others.
        by_files = defaultdict(list)
        for landing in recent:
            if source[landing.span]:
                by_files[_file_names(source[landing.span])].append(landing)
        self._peers = {
            landing: [peer for peer in by_files[_file_names(source[landing.span])] if peer is not landing]
            for landing in wanted
        }
        needed = named | {landing.span for landing in self._claims}
        for landing, peers in self._peers.items():
            if peers:
                needed.update(member.span for member in (landing, *peers))
        spans = [span for span in edits if span in needed]
        self._delta = dict(zip(spans, read_deltas(repo, [source[span] for span in spans]), strict=True))

    def reject_if_revert(self, landing: Landing) -> None:
        detail = next(self._reverts(landing), None)
        if detail:
            raise Rejection(Reason.REVERT, detail)

    def reject_if_duplicate(self, landing: Landing) -> None:
        copies = self._matching(landing, inverse=False)
        for claim in self._claims.get(landing, ()):
            other = claim.target if self._landing_of[claim.commit.oid] is landing else claim.commit
            if not claim.undoes and (
                self._delta[landing.span].mostly_in(self._delta[other.span]) or landing.commits == (claim.commit,)
            ):
                copies.append(self._landing_of[other.oid])
        first = min([landing, *copies], key=lambda copy: (copy.last.committer.at, copy.last.position))
        if first is not landing:
            raise Rejection(Reason.DUPLICATE, f"The same change to the source landed earlier, in {_label(first)}.")

    def _matching(self, landing: Landing, *, inverse: bool) -> list[Landing]:
        """The other landings that make the same edits, or the opposite ones."""
        peers = self._peers[landing]
        if not peers:
            return []
        ours = self._delta[landing.span].inverse() if inverse else self._delta[landing.span]
        theirs = ((peer, self._delta[peer.span]) for peer in peers)
        return [peer for peer, delta in theirs if ours.same_as(delta) or ours.resembles(delta)]

    def _claims_about(self, wanted: set[Landing], claims: Iterable[CommitClaim]) -> dict[Landing, list[CommitClaim]]:
        about = defaultdict(list)
        for claim in claims:
            ends = {self._landing_of[claim.commit.oid], self._landing_of[claim.target.oid]}
            # A branch that takes back one of its own commits undoes nothing that had landed.
            if len(ends) == 2:
                for landing in ends & wanted:
                    about[landing].append(claim)
        return dict(about)

    def _reverts(self, landing: Landing) -> Iterator[str]:
        """Sentences that say why the landing counts as a revert, the most specific first."""
        work = [commit for commit in landing.commits if not commit.is_merge]
        declared = (landing.last.is_merge and is_revert(landing.last)) or (bool(work) and all(map(is_revert, work)))
        for commit, target, undoes in self._claims.get(landing, ()):
            if not undoes:
                continue
            delta = self._delta[landing.span]
            by_commit = self._delta[commit.span]
            if self._landing_of[commit.oid] is landing:
                # A revert that met conflicts no longer mirrors its target, so its own edits count too.
                undoing = by_commit if is_revert(commit) else self._delta[target.span].inverse()
                if declared or delta.mostly_in(undoing):
                    yield _undoes(self._landing_of[target.oid])
            elif (is_revert(commit) and target.span == landing.span) or delta.mostly_in(by_commit.inverse()):
                yield _undone(self._landing_of[commit.oid])
        opposite = self._matching(landing, inverse=True)
        earlier = [peer for peer in opposite if peer.last.position < landing.last.position]
        yield from map(_undoes, reversed(earlier))
        yield from map(_undone, opposite)
        if declared:
            yield "Its message says that it reverts or re-lands an earlier change."


def _undoes(other: Landing) -> str:
    return f"It undoes {_label(other)}, so its answer is already in the history."


def _undone(other: Landing) -> str:
    return f"It was undone later, by {_label(other)}."


def _label(landing: Landing) -> str:
    return f"{landing.last.oid[:12]} ({landing.last.subject})"


def _file_names(edits: Iterable[FileEdit]) -> frozenset[str]:
    return frozenset(map(file_name, edits))
