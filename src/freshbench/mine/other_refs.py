"""Reads the commits that are on other branches, tags and pull refs, and not in the mined history."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from freshbench.git.history import Commit, ancestors_of, read_beyond, read_refs
from freshbench.git.repository import Repository, Span
from freshbench.mine import merge_markers

_PULL = re.compile(r"refs/(?:remotes/(?:[^/]+/)?)?(?:pull|pr|mr|merge-requests)/(\d{1,9})(/head|/merge)?", re.ASCII)
_BRANCH = re.compile(r"refs/(?:heads|remotes/origin|remotes/upstream)/(.*)")
# Beyond this many commits, a branch is compared as a whole only at its tip.
LONGEST_BRANCH = 30


class PullRef(NamedTuple):
    number: str | None = None
    ref: str = ""
    tip: str = ""
    commits: Sequence[Commit] = ()
    """The ref's own commits that are not in the mined history, oldest first. `PullRefs` finds them."""


class OtherRefs:
    def __init__(self, repo: Repository, history: Mapping[str, Commit], former_tips: Sequence[str]) -> None:
        self.history = history
        self.pulls: dict[str, list[PullRef]] = defaultdict(list)
        """The refs of each pull request, by its number."""
        refs = {}
        for ref, oid in sorted(read_refs(repo).items(), key=lambda item: _rank(item[0])):
            pull = _PULL.fullmatch(ref)
            if pull and pull[2] == "/merge":
                continue  # the forge's test merge, which nobody wrote
            if pull:
                self.pulls[pull[1]].append(PullRef(pull[1], ref, oid))
            refs[ref] = oid
        refs |= {f"the branch as it was at {tip[:12]}": tip for tip in former_tips}
        self.tips = {oid for oid in refs.values() if oid not in history}
        self.commits = read_beyond(repo, self.tips, history)
        self.ref_of: dict[str, str] = {}
        """For each commit outside the history, a ref that reaches it."""
        for ref, oid in refs.items():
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
            if self._bases[oid] and (depth[oid] <= LONGEST_BRANCH or oid in self.tips):
                yield self.branch_span(oid)
            if start.get(oid) and oid in self.tips:
                yield start[oid], oid


def is_long_lived(ref: str) -> bool:
    branch = _BRANCH.fullmatch(ref)
    return bool(branch and merge_markers.is_long_lived(branch[1]))


def _rank(ref: str) -> tuple[bool, bool, int, str]:
    """The order of refs. A commit that several refs reach is reported under the first of them."""
    pull = _PULL.fullmatch(ref)
    return not is_long_lived(ref), not pull, int(pull[1]) if pull else 0, ref
