"""Rejects a change that reverts another, is reverted later, or duplicates an earlier change in the same history."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from freshbench.git.history import Commit
from freshbench.git.repository import Span
from freshbench.mine.changes import Landing
from freshbench.mine.merge_markers import CommitClaim, find_claims, is_revert
from freshbench.mine.patch_similarity import Delta, DeltaCache
from freshbench.model.dates import Window
from freshbench.model.errors import Rejection
from freshbench.model.status import Reason


class RevertsAndDuplicates:
    """Contents are compared with the recent landings. A commit message may name a landing of any age."""

    def __init__(
        self, history: Mapping[str, Commit], everything: Sequence[Landing], deltas: DeltaCache, window: Window
    ) -> None:
        self._deltas = deltas
        self._landing_of = {commit.oid: landing for landing in everything for commit in landing.commits}
        self._claims: dict[Landing, list[CommitClaim]] = defaultdict(list)
        for claim in find_claims(history):
            ends = {self._landing_of[claim.commit.oid], self._landing_of[claim.target.oid]}
            # A branch that takes back one of its own commits undoes nothing that had landed.
            if len(ends) == 2:
                for landing in ends:
                    self._claims[landing].append(claim)
        # Only changes to the same files can be equal, which spares reading nearly all of the others.
        self._by_names: dict[frozenset[str], list[Landing]] = defaultdict(list)
        for landing in everything:
            if landing.is_recent_change(window) and deltas.has_source(landing.span):
                self._by_names[deltas.names(landing.span)].append(landing)

    def spans_to_read(self, landing: Landing) -> Iterator[Span]:
        """The spans whose deltas are needed to judge the landing, so that they can be loaded in one call."""
        named = [commit.span for claim in self._claims[landing] for commit in (claim.commit, claim.target)]
        return filter(self._deltas.has_source, [landing.span, *named, *(peer.span for peer in self._peers(landing))])

    def reject_if_revert(self, landing: Landing) -> None:
        detail = next(self._reverts(landing), None)
        if detail:
            raise Rejection(Reason.REVERT, detail)

    def reject_if_duplicate(self, landing: Landing) -> None:
        delta = self._delta(landing.span)
        copies = self._matching(landing, delta)
        for claim in self._claims[landing]:
            other = claim.target if self._landing_of[claim.commit.oid] is landing else claim.commit
            if not claim.undoes and (delta.mostly_in(self._delta(other.span)) or landing.commits == (claim.commit,)):
                copies.append(self._landing_of[other.oid])
        first = min([landing, *copies], key=lambda copy: (copy.last.committer.at, copy.last.position))
        if first is not landing:
            raise Rejection(Reason.DUPLICATE, f"The same change to the source landed earlier, in {_label(first)}.")

    def _delta(self, span: Span) -> Delta:
        return self._deltas.delta(span) if self._deltas.has_source(span) else Delta({}, {})

    def _peers(self, landing: Landing) -> list[Landing]:
        peers = self._by_names[self._deltas.names(landing.span)] if self._deltas.has_source(landing.span) else []
        return [peer for peer in peers if peer is not landing]

    def _matching(self, landing: Landing, delta: Delta) -> list[Landing]:
        """The other landings that edit the same files as `landing`, in the way that `delta` does."""
        theirs = ((peer, self._delta(peer.span)) for peer in self._peers(landing))
        return [peer for peer, other in theirs if delta.same_as(other) or delta.resembles(other)]

    def _reverts(self, landing: Landing) -> Iterator[str]:
        """Sentences that say why the landing counts as a revert, the most specific first."""
        work = [commit for commit in landing.commits if not commit.is_merge]
        declared = (landing.last.is_merge and is_revert(landing.last)) or (bool(work) and all(map(is_revert, work)))
        delta = self._delta(landing.span)
        for commit, target, undoes in self._claims[landing]:
            if not undoes:
                continue
            by_commit = self._delta(commit.span)
            if self._landing_of[commit.oid] is landing:
                # A revert that met conflicts no longer mirrors its target, so its own edits count too.
                undoing = by_commit if is_revert(commit) else self._delta(target.span).inverse()
                if declared or delta.mostly_in(undoing):
                    yield _undoes(self._landing_of[target.oid])
            elif (is_revert(commit) and target.span == landing.span) or delta.mostly_in(by_commit.inverse()):
                yield _undone(self._landing_of[commit.oid])
        opposite = self._matching(landing, delta.inverse())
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
