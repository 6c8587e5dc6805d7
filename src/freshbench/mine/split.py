"""Splits a change into the fix and the tests, and proves that nothing was lost."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

from freshbench.ecosystems.base import is_utf8_path
from freshbench.git import GitError, Repository
from freshbench.git.diffs import ABSENT, Edit, Span, blob_sizes, file_patches, patches_give
from freshbench.model.change import Layout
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
    repo: Repository, span: Span, edits: Sequence[Edit], layout: Layout, sources: set[str], sizes: Sizes
) -> list[FilePatch]:
    """Raises a Rejection unless the change has both source and tests, fits `sizes` and splits cleanly."""
    _require_both(edits, layout, sources)
    _require_readable(repo, edits, sizes)
    files = list(_files(repo, span, layout))
    _require_size(files, sources, sizes)
    _require_same_tree(repo, span, joined(files, "fix", "runner"), joined(files, "tests"))
    return files


def _require_both(edits: Sequence[Edit], layout: Layout, sources: set[str]) -> None:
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


def _require_readable(repo: Repository, edits: Sequence[Edit], sizes: Sizes) -> None:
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
