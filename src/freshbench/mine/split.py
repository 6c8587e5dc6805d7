"""Splits a change into the fix and the tests, and proves that nothing was lost."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from freshbench.ecosystems.base import is_utf8_path
from freshbench.ecosystems.python.layout import LayoutDetector, detect_layout, paths_pattern
from freshbench.git import GitError, Repository
from freshbench.git.diffs import ABSENT, FileEdit, Span, blob_sizes, file_patches, patches_give
from freshbench.git.repository import TreeEntry
from freshbench.mine.changes import Landing
from freshbench.mine.file_roles import is_source
from freshbench.mine.passages import changelog_of
from freshbench.model.change import Candidate, Layout
from freshbench.model.config import Sizes
from freshbench.model.errors import Rejection
from freshbench.model.status import Reason
from freshbench.model.words import some

Part = Literal["tests", "runner", "fix"]
_MB = 1 << 20
# A small edit to a large file is fine, but git holds both versions in memory to find that out.
_LARGEST_FILE_IN_PATCHES = 10


class FilePatch(NamedTuple):
    paths: tuple[str, ...]
    """One path, or the two of a rename."""
    part: Part
    text: str

    def lines(self, sign: str) -> list[str]:
        """Those added ("+") or removed ("-"); none for a binary patch."""
        hunks = self.text.partition("\n@@ ")[2]
        return [line[1:] for line in hunks.split("\n")[1:] if line.startswith(sign)]


def joined(files: Iterable[FilePatch], *parts: Part) -> str:
    return "".join(file.text for file in files if file.part in parts)


def split(
    repo: Repository, span: Span, edits: Sequence[FileEdit], layout: Layout, sources: set[str], sizes: Sizes
) -> list[FilePatch]:
    """Raises a Rejection unless the change has both source and tests, fits `sizes` and splits cleanly."""
    _require_both(edits, layout, sources)
    _require_readable(repo, edits, sizes)
    files = list(_files(repo, span, layout))
    _require_size(files, sources, sizes)
    _require_same_tree(repo, span, joined(files, "fix", "runner"), joined(files, "tests"))
    return files


def _require_both(edits: Sequence[FileEdit], layout: Layout, sources: set[str]) -> None:
    tests = [edit for edit in edits if layout.is_test(edit.path)]
    if not edits:
        raise Rejection(Reason.NO_SOURCE, "It changes no file.")
    if not sources:
        changed = _listed(edit.path for edit in edits)
        raise Rejection(Reason.NO_SOURCE, f"It changes only tests, documentation or settings: {changed}.")
    if not tests:
        raise Rejection(Reason.NO_TESTS, f"It changes {_listed(sources)}, but no test.")
    if all(edit.new_mode == ABSENT for edit in tests):
        raise Rejection(Reason.NO_TESTS, "It removes tests, but adds or edits none.")


def _require_readable(repo: Repository, edits: Sequence[FileEdit], sizes: Sizes) -> None:
    if odd := [edit.path for edit in edits if not is_utf8_path(edit.path)]:
        raise Rejection(Reason.ENVIRONMENT, f"A task cannot record a path that is not UTF-8: {_listed(odd)}.")
    size = blob_sizes(repo, {oid for edit in edits for oid in edit.blobs})
    if missing := [edit.path for edit in edits if not all(oid in size for oid in edit.blobs)]:
        raise Rejection(Reason.ENVIRONMENT, f"The clone lacks the content of {_listed(missing)}. Use a full clone.")
    limit = sizes.patch_mb * _LARGEST_FILE_IN_PATCHES
    if huge := [edit.path for edit in edits if any(size[oid] > limit * _MB for oid in edit.blobs)]:
        raise Rejection(Reason.TOO_LARGE, f"It changes a file of more than {limit} MB: {_listed(huge)}.")


def _files(repo: Repository, span: Span, layout: Layout) -> Iterator[FilePatch]:
    @cache
    def patches(renames: bool, binary: bool) -> dict[tuple[str, ...], bytes]:
        return file_patches(repo, span, renames=renames, binary=binary)

    def part(path: str) -> Part:
        return "tests" if layout.is_test(path) else "runner" if layout.is_runner(path) else "fix"

    for paths in patches(True, False):
        # A rename from one part to another becomes a removal in one and an addition in the other.
        whole = part(paths[0]) == part(paths[-1])
        for key in [paths] if whole else [(path,) for path in paths]:
            text = _clean_text(patches(whole, False)[key]) or patches(whole, True)[key].decode()
            yield FilePatch(key, part(key[0]), text)


def _clean_text(patch: bytes) -> str | None:
    try:
        return None if b"\0" in patch else patch.decode()
    except UnicodeDecodeError:
        return None


def _require_size(files: Sequence[FilePatch], sources: set[str], sizes: Sizes) -> None:
    source = [file for file in files if not sources.isdisjoint(file.paths)]
    lines = sum(len(file.lines(sign)) for file in source for sign in "+-")
    megabytes = sum(len(file.text.encode()) for file in files) / _MB
    for found, limit, what, key in (
        (len(source), sizes.source_files, f"It changes {len(source)} source files", "source_files"),
        (lines, sizes.source_lines, f"It adds or removes {lines} lines of source", "source_lines"),
        (megabytes, sizes.patch_mb, f"Its patches take {megabytes:.1f} MB", "patch_mb"),
    ):
        if found > limit:
            raise Rejection(Reason.TOO_LARGE, f"{what}; the limit (sizes.{key}) is {limit}.")


def _require_same_tree(repo: Repository, span: Span, fix: str, tests: str) -> None:
    base, commit = span
    cause = "Its source and its tests cannot be applied as two separate patches."
    try:
        same = patches_give(repo, base, [tests]) and patches_give(repo, base, [fix, tests], commit)
    except GitError as error:
        raise Rejection(Reason.ENVIRONMENT, cause, error.cause) from None
    if not same:
        raise Rejection(Reason.ENVIRONMENT, cause, "The patches apply, but do not give the upstream tree.")


def _listed(paths: Iterable[str]) -> str:
    return some(sorted(path.encode(errors="surrogateescape").decode(errors="backslashreplace") for path in paths))


class ChangeSplitter:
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
        self._latest: tuple[str, dict[str, TreeEntry]] = ("", {})
        self._detect = lru_cache(maxsize=4)(detect_layout)

    def layout(self, commit: str) -> Layout:
        return self._layout(self._repo.entries(commit))

    def make(self, landing: Landing, edits: Sequence[FileEdit]) -> tuple[Candidate, dict[str, str]]:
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

    def _both_trees(self, span: Span, edits: Sequence[FileEdit]) -> list[TreeEntry]:
        base, commit = span
        known, tree = self._latest
        if known != base:
            tree = {entry.path: entry for entry in self._repo.entries(base)}
        new = [TreeEntry(edit.new_mode, edit.new_oid, edit.path) for edit in edits if edit.new_mode != ABSENT]
        both = [*tree.values(), *new]
        for edit in edits:
            tree.pop(edit.path, None)
        self._latest = commit, tree | {entry.path: entry for entry in new}
        return both

    def _layout(self, entries: Sequence[TreeEntry]) -> Layout:
        paths = frozenset(entry.path for entry in entries)
        layout = self._detect(paths, self._test_paths)
        shipped = self._shipped.among(entries, layout)
        layout = self._detect(paths, self._test_paths, frozenset(shipped)) if shipped else layout
        return layout.model_copy(update={"runner": self._runner}) if self._runner else layout
