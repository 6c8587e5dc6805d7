"""Finds equal patches: other commits, on any ref and of any age, that make a change's edit to the source."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from freshbench.git.history import Commit
from freshbench.git.repository import FileEdit, Span
from freshbench.mine.changes import Landing
from freshbench.mine.other_refs import OtherRefs
from freshbench.mine.patch_similarity import (
    SMALL,
    Delta,
    DeltaCache,
    distinctive_lines,
    file_name,
    is_distinctive_in_context,
    read_deltas,
)


@dataclass(frozen=True, eq=False)
class _Target:
    """An edit to search for: that of a whole change, or of one of its commits."""

    landing: Landing
    delta: Delta
    weights: Counter[str]
    """The number of edited lines for each file name."""
    exact: bool
    """No line is distinctive, so only the same edit in the same place is a copy."""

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
        """Whether the same lines end up adjacent. A rewrite of a file removes the same lines, but leaves others."""
        borders = self.delta.borders
        return 2 * len(borders & other.borders) >= len(borders) if borders else other.files >= 0


class EqualPatchSearch:
    def __init__(self, other_refs: OtherRefs, deltas: DeltaCache, everything: Sequence[Landing]) -> None:
        self._other_refs = other_refs
        self._deltas = deltas
        landings = [landing for landing in everything if not landing.not_one_change]
        self._landings = {landing.span: landing for landing in landings}
        commits = [*(commit for landing in landings for commit in landing.commits), *other_refs.commits.values()]
        own = (commit.span for commit in commits if not commit.is_merge)
        self.spans = list(dict.fromkeys([*self._landings, *own, *other_refs.branch_spans()]))
        """Every span that is searched for copies."""

    def find(self, work: Mapping[Landing, Sequence[Commit]]) -> dict[Landing, list[Commit]]:
        """The copies of each landing. `work` gives its commits, whether they landed or were squashed."""
        parts = {landing: [commit.span for commit in work[landing] if not commit.is_merge] for landing in work}
        self._deltas.load_deltas(span for landing in work for span in (landing.span, *parts[landing]))
        targets = [target for landing in work for target in self._targets(landing, parts[landing])]
        matches = [(target, span, self._commits_in(span, target)) for target, span in self._matches(targets)]
        self._deltas.load_deltas(commit.span for _, _, commits in matches for commit in commits)
        found: dict[Landing, dict[str, Commit]] = defaultdict(dict)
        for target, span, commits in matches:
            # An old branch may have gained the edit late, so only the commits that made a part of the edit count.
            makers = [
                commit for commit in commits if distinctive_lines(self._deltas.delta(commit.span).common(target.delta))
            ]
            for commit in makers or filter(None, [self._other_refs.commit(span[1])]):
                found[target.landing][commit.oid] = commit
        return {landing: list(commits.values()) for landing, commits in found.items()}

    def _targets(self, landing: Landing, parts: Sequence[Span]) -> Iterator[_Target]:
        whole = self._deltas.delta(landing.span)
        deltas = [whole] if distinctive_lines(whole) or is_distinctive_in_context(whole) else []
        for span in filter(self._deltas.has_source, parts):
            part = self._deltas.delta(span)
            substantial = distinctive_lines(part.common(whole)) >= SMALL or (
                distinctive_lines(part) and whole.mostly_in(part)
            )
            if substantial and part.mostly_in(whole) and part not in deltas:
                deltas.append(part)
        for delta in deltas:
            if not delta.borders and delta.files < 0:
                continue  # anyone who deletes a file, for any reason, deletes the same lines
            exact = not distinctive_lines(delta)
            weights: Counter[str] = Counter()
            for (name, _), count in (delta.neighbours if exact else delta.lines).items():
                weights[name] += abs(count)
            yield _Target(landing, delta, weights, exact)

    def _matches(self, targets: Sequence[_Target]) -> Iterator[tuple[_Target, Span]]:
        """The spans that hold each target. Only spans that edit the right files are read, and none is cached."""
        by_name = defaultdict(list)
        for target in targets:
            for name in target.weights:
                by_name[name].append(target)
        # The same blobs come up again and again, in rebased copies and in a branch's later commits.
        groups: dict[tuple[FileEdit, ...], tuple[list[_Target], list[Span]]] = {}
        for span in filter(self._deltas.has_source, self.spans):
            names = self._deltas.names(span) & by_name.keys()
            near = dict.fromkeys(target for name in sorted(names) for target in by_name[name])
            possible = [target for target in near if target.may_be_in(names)]
            if possible:
                needed = {name for target in possible for name in target.weights}
                edits = tuple(edit for edit in self._deltas.compared(span) if file_name(edit) in needed)
                groups.setdefault(edits, (possible, []))[1].append(span)
        deltas = read_deltas(self._deltas.repo, list(groups))
        for (possible, spans), delta in zip(groups.values(), deltas, strict=True):
            yield from ((target, span) for target in possible if target.is_in(delta) for span in spans)

    def _commits_in(self, span: Span, target: _Target) -> list[Commit]:
        """The span's commits that edit one of the target's files."""
        base, end = span
        last = self._other_refs.commit(end)
        if span in self._landings:
            commits: Iterable[Commit] = self._landings[span].commits
        elif last and last.span == span and not last.is_merge:
            commits = [last]
        else:
            commits = self._other_refs.ancestors(end, {commit.oid for commit in self._other_refs.ancestors(base)})
        return self._deltas.touching(commits, target.weights.keys())
