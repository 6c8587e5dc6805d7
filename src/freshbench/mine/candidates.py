"""Makes the candidate of one landing."""

from collections.abc import Sequence
from functools import lru_cache

from freshbench.ecosystems.python.layout import LayoutDetector, detect_layout, paths_pattern
from freshbench.git import Entry, Repository
from freshbench.git.diffs import ABSENT, Edit, Span
from freshbench.mine.graph import Landing
from freshbench.mine.passages import changelog_of
from freshbench.mine.roles import is_source
from freshbench.mine.split import joined, split
from freshbench.model.change import Candidate, Layout
from freshbench.model.config import Sizes


class Candidates:
    def __init__(
        self, repo: Repository, sizes: Sizes, test_paths: Sequence[str], runner_files: Sequence[str] = ()
    ) -> None:
        self._repo = repo
        self._sizes = sizes
        self._test_paths = tuple(test_paths)
        self._runner = (
            paths_pattern([name if "/" in name else f"**/{name}" for name in runner_files]) if runner_files else None
        )
        self._shipped = LayoutDetector(repo)
        # One change's fix is usually the next one's base, and has the same paths.
        self._latest: tuple[str, dict[str, Entry]] = ("", {})
        self._detect = lru_cache(maxsize=4)(detect_layout)

    def layout(self, commit: str) -> Layout:
        return self._layout(self._repo.entries(commit))

    def make(self, landing: Landing, edits: Sequence[Edit]) -> tuple[Candidate, dict[str, str]]:
        """With no statement yet, and with what it adds to changelogs. Raises a Rejection when it cannot be one."""
        layout = self._layout(self._both_trees(landing.span, edits))
        sources = {edit.path for edit in edits if is_source(edit, layout)}
        files = split(self._repo, landing.span, edits, layout, sources, self._sizes)
        candidate = Candidate(
            layout=layout,
            fix_patch=joined(files, "fix", "runner"),
            test_patch=joined(files, "tests"),
            runner_patch=joined(files, "runner"),
            fix_files=tuple(sorted(edit.path for edit in edits if not layout.is_test(edit.path))),
            source_files=tuple(sorted(sources)),
            test_files=tuple(sorted(edit.path for edit in edits if layout.is_test(edit.path))),
            statement="",
            statement_sources=(),
        )
        return candidate, changelog_of(files)

    def _both_trees(self, span: Span, edits: Sequence[Edit]) -> list[Entry]:
        base, commit = span
        known, tree = self._latest
        if known != base:
            tree = {entry.path: entry for entry in self._repo.entries(base)}
        new = [Entry(edit.new_mode, edit.new_oid, edit.path) for edit in edits if edit.new_mode != ABSENT]
        both = [*tree.values(), *new]
        for edit in edits:
            tree.pop(edit.path, None)
        self._latest = commit, tree | {entry.path: entry for entry in new}
        return both

    def _layout(self, entries: Sequence[Entry]) -> Layout:
        paths = frozenset(entry.path for entry in entries)
        layout = self._detect(paths, self._test_paths)
        shipped = self._shipped.among(entries, layout)
        layout = self._detect(paths, self._test_paths, frozenset(shipped)) if shipped else layout
        return layout.model_copy(update={"runner": self._runner}) if self._runner else layout
