"""Finds other commits, on any ref and of any age, that make a change's edit to the source."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from freshbench.git import Repository
from freshbench.git.diffs import FileEdit, Span
from freshbench.git.history import Commit
from freshbench.mine.changes import Landing
from freshbench.mine.deltas import (
    SMALL,
    Delta,
    DeltaCache,
    distinctive_lines,
    file_name,
    is_distinctive_in_context,
    read_deltas,
)
from freshbench.mine.public_dates.other_refs import OtherRefs


@dataclass(frozen=True, eq=False)
class _Target:
    """The edit of a change, or of one of its commits."""

    landing: Landing
    delta: Delta
    weights: Counter[str]
    """Its lines in the files of each name."""
    exact: bool
    """Its lines tell nothing, so only the same edit in the same place is a copy."""

    def may_be_in(self, names: Iterable[str]) -> bool:
        return 2 * sum(self.weights[name] for name in names) > self.weights.total()

    def is_in(self, other: Delta) -> bool:
        if self.exact:
            return self.delta == other.only(self.weights)
        if self.delta.lines.keys().isdisjoint(other.lines.keys()):
            return False
        other = other.only(self.weights)
        if self.delta.same_as(other):
            return True
        return (self.delta.within(other) or self.delta.resembles(other)) and self._leaves_the_same(other)

    def _leaves_the_same(self, other: Delta) -> bool:
        """Whoever rewrites or deletes a file removes the same lines too, but leaves something else behind."""
        seams = self.delta.seams
        return 2 * len(seams & other.seams) >= len(seams) if seams else other.files >= 0


class EqualPatchSearch:
    def __init__(
        self, repo: Repository, outside: OtherRefs, contents: DeltaCache, everything: Sequence[Landing]
    ) -> None:
        self._repo = repo
        self._outside = outside
        self._contents = contents
        landings = [landing for landing in everything if not landing.not_one_change]
        self._landings = {landing.span: landing for landing in landings}
        commits = [*(commit for landing in landings for commit in landing.commits), *outside.commits.values()]
        own = (commit.span for commit in commits if not commit.is_merge)
        self.spans = list(dict.fromkeys([*self._landings, *own, *outside.stretches()]))
        """All that is searched."""

    def find(self, work: Mapping[Landing, Sequence[Commit]]) -> dict[Landing, list[Commit]]:
        """`work` gives the commits that each change was made of, whether they landed or were squashed."""
        self._contents.load_deltas(span for landing in work for span in (landing.span, *_parts(work[landing])))
        sought = [one for landing in work for one in self._sought(landing, work[landing])]
        matches = [(one, span, self._makers(span, one)) for one, span in self._matches(sought)]
        self._contents.load_deltas(commit.span for _, _, commits in matches for commit in commits)
        found: dict[Landing, dict[str, Commit]] = defaultdict(dict)
        for one, span, commits in matches:
            # An old branch can come by the edit late, so only the commits that had a hand in it count.
            makers = [
                commit for commit in commits if distinctive_lines(self._contents.delta(commit.span).common(one.delta))
            ]
            for commit in makers or filter(None, [self._outside.commit(span[1])]):
                found[one.landing][commit.oid] = commit
        return {landing: list(commits.values()) for landing, commits in found.items()}

    def _sought(self, landing: Landing, commits: Sequence[Commit]) -> Iterator[_Target]:
        whole = self._contents.delta(landing.span)
        deltas = [whole] if distinctive_lines(whole) or is_distinctive_in_context(whole) else []
        for span in filter(self._contents.has_source, _parts(commits)):
            part = self._contents.delta(span)
            substantial = distinctive_lines(part.common(whole)) >= SMALL or (
                distinctive_lines(part) and whole.mostly_in(part)
            )
            if substantial and part.mostly_in(whole) and part not in deltas:
                deltas.append(part)
        # Anyone who deletes a file, for any reason, deletes the same lines.
        for delta in (delta for delta in deltas if delta.seams or delta.files >= 0):
            exact = not distinctive_lines(delta)
            weights: Counter[str] = Counter()
            for (name, _), count in (delta.neighbours if exact else delta.lines).items():
                weights[name] += abs(count)
            yield _Target(landing, delta, weights, exact)

    def _matches(self, sought: Sequence[_Target]) -> Iterator[tuple[_Target, Span]]:
        """Only spans that touch the right files are read, and none is kept."""
        by_name = defaultdict(list)
        for one in sought:
            for name in one.weights:
                by_name[name].append(one)
        # The same blobs come up again and again, in rebased copies and in a branch's later commits.
        tasks: dict[tuple[FileEdit, ...], tuple[list[_Target], list[Span]]] = {}
        for span in filter(self._contents.has_source, self.spans):
            names = self._contents.names(span) & by_name.keys()
            near = dict.fromkeys(one for name in sorted(names) for one in by_name[name])
            if possible := [one for one in near if one.may_be_in(names)]:
                needed = {name for one in possible for name in one.weights}
                edits = tuple(edit for edit in self._contents.edits(span) if file_name(edit) in needed)
                tasks.setdefault(edits, (possible, []))[1].append(span)
        for (possible, spans), delta in zip(tasks.values(), read_deltas(self._repo, list(tasks)), strict=True):
            yield from ((one, span) for one in possible if one.is_in(delta) for span in spans)

    def _makers(self, span: Span, sought: _Target) -> list[Commit]:
        """The span's commits that touch the same files."""
        base, end = span
        if span in self._landings:
            commits: Iterable[Commit] = self._landings[span].commits
        elif (last := self._outside.commit(end)) and last.span == span and not last.is_merge:
            commits = [last]
        else:
            commits = self._outside.ancestors(end, {commit.oid for commit in self._outside.ancestors(base)})
        return [one for one in commits if not one.is_merge and self._contents.names(one.span) & sought.weights.keys()]


def _parts(commits: Iterable[Commit]) -> list[Span]:
    return [commit.span for commit in commits if not commit.is_merge]
