"""Splits a change into the fix patch and the test patch, and checks its size and that nothing was lost.

It also tells source files from the other files of a fix: documentation, changelogs and the settings of tools.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple

from freshbench.ecosystems.base import is_utf8_path
from freshbench.formats.diffs import as_text, changed_lines
from freshbench.git.repository import (
    ABSENT,
    FileEdit,
    GitError,
    Repository,
    Span,
    TreeEntry,
    blob_sizes,
    file_patches,
    patched_tree,
    patches_give,
    read_edits,
)
from freshbench.mine.inline_split import Halves, split_files
from freshbench.model.change import Candidate, Change, Layout
from freshbench.model.config import Sizes
from freshbench.model.errors import Rejection, some
from freshbench.model.status import Reason

Part = Literal["tests", "runner", "fix"]
LayoutOfChange = Callable[[Sequence[TreeEntry], Sequence[str]], Layout]
"""Takes the files of both trees, and the changed paths without the documentation."""
_MB = 1 << 20
_CONTEXT_LINES = 3
# A small edit to a large file is fine, but git holds both versions in memory to find that out.
_LARGEST_FILE_IN_PATCHES = 10

_FLAGS = re.IGNORECASE | re.DOTALL
_PROSE = r"\.(?:md|markdown|rst|txt|adoc)"
_NEWS = r"change[-_]?logs?|changes|(?:version|release)?[-_]?history|news|rel(?:ease)?[-_]?notes|releases?|whats[-_]?new"
_CHANGELOG = re.compile(
    rf"(?:.*/)?(?:{_NEWS})(?:[-_.]v?\d[^/]*)?{_PROSE}|(?:docs?/)?(?:{_NEWS})"
    rf"|(?:.*/)?(?:(?:{_NEWS})(?:\.d)?|news[-_]?fragments|upcoming_changes|\.changesets?)/"
    rf"(?:.*{_PROSE}|[^/]*\.(?:bug|bugfix|fix|fixed|feature|added|changed?|removal|misc|doc|breaking))"
    r"|(?:.*/)?(?:releasenotes/notes|changelogs/fragments)/[^/]*\.ya?ml",
    _FLAGS,
)
_SUPPORT = re.compile(
    "|".join(
        [
            r"(?:docs?|documentation|ci|debian|requirements|licen[cs]es|benchmarks?|\.[^/]*)/.*",
            rf"(?:.*/)?docs?/.*(?:{_PROSE}|\.png|\.svg|\.jpe?g|\.gif)",
            r"[^/]*\.(?:md|markdown|rst|adoc|cff|png|svg|jpe?g|gif)",
            r"(?:.*/)?(?:readme|licen[cs]e|copying|notice|authors|contributors|contributing|codeowners"
            rf"|thanks|todo|agents|security)(?:(?:[-_.][^/]*)?{_PROSE})?",
            r"(?:.*/)?\.(?:git\w+|editorconfig|coveragerc|flake8|pre-commit-config\.yaml)|\.[^/]*",
            r"(?:.*/)?(?:[^/]*\.lock|pylock[^/]*\.toml|[^/]*(?:requirements|constraints)[^/]*\.(?:txt|in))",
            r"(?:mkdocs|codecov|appveyor|azure-pipelines|readthedocs)\.ya?ml|(?:mypy\.ini|ruff\.toml)",
            r"noxfile\.py|makefile|justfile|manifest\.in",
        ]
    ),
    _FLAGS,
)


def is_changelog(path: str) -> bool:
    return _CHANGELOG.fullmatch(path) is not None


def is_source(edit: FileEdit, layout: Layout) -> bool:
    """Runner files and submodule pointers are not source, since no submission can change them."""
    path = edit.path
    return (
        bool(edit.blobs)
        and not layout.is_built(path)
        and not (layout.is_test(path) or layout.is_runner(path) or is_changelog(path) or _SUPPORT.fullmatch(path))
    )


class FilePatch(NamedTuple):
    paths: tuple[str, ...]
    """One path, or the two paths of a rename."""
    part: Part
    text: str

    def edits_any(self, source_files: Collection[str]) -> bool:
        """Whether it changes the code of one of these files, and not the tests in it."""
        return self.part != "tests" and any(path in source_files for path in self.paths)

    def lines(self, sign: str) -> list[str]:
        """The lines that the patch adds ("+") or removes ("-"). A binary patch has none."""
        return changed_lines(self.text, sign)


class ChangeSplitter:
    """Splits the changes of one repository. It is quickest when they come in the order of the history."""

    def __init__(self, repo: Repository, find_layout: LayoutOfChange, sizes: Sizes, needs_tests: bool = True) -> None:
        self._repo = repo
        self._needs_tests = needs_tests
        self._find_layout = find_layout
        self._sizes = sizes
        # The fix commit of one change is usually the base of the next, so its tree is kept.
        self._tree_commit = ""
        self._tree: dict[str, TreeEntry] = {}

    def split(self, span: Span, edits: Sequence[FileEdit]) -> tuple[Candidate, list[FilePatch]]:
        """The candidate, which has no statement yet, and the patch of each file.

        Raises a Rejection unless the change has both source and tests, is small enough and splits cleanly.
        """
        changed = [edit.path for edit in edits if not _SUPPORT.fullmatch(edit.path)]
        layout = self._find_layout(self._both_trees(span, edits), changed)
        halves = self._halves(span, edits, layout)
        tests = [edit for edit in edits if layout.is_test(edit.path)]
        not_fixed = {edit.path for edit in tests} | {path for path, file in halves.items() if file.fix is None}
        fixed = [edit for edit in edits if edit.path not in not_fixed]
        sources = {edit.path for edit in fixed if is_source(edit, layout)}
        _require_source(edits, sources)
        if self._needs_tests:
            _require_tests(tests + [file.edit for file in halves.values() if file.changes_tests], sources)
        _require_readable(self._repo, edits, self._sizes)
        outer_span = span[0], _without_inline_edits(self._repo, span[1], halves)
        outer = [_naming_upstream(file, halves) for file in _file_patches(self._repo, outer_span, _part_in(layout))]
        _require_size(outer, sources, self._sizes)
        _require_same_tree(self._repo, outer_span, _joined(outer, "fix", "runner"), _joined(outer, "tests"))
        files = outer + _inline_test_patches(self._repo, span, outer, halves)
        if halves:
            _require_size(files, sources, self._sizes)
        candidate = Candidate(
            layout=layout,
            fix_patch=_joined(files, "fix", "runner"),
            test_patch=_joined(files, "tests"),
            runner_patch=_joined(files, "runner"),
            fix_files=tuple(sorted(edit.path for edit in fixed)),
            source_files=tuple(sorted(sources)),
            test_files=tuple(sorted([*(edit.path for edit in tests), *halves])),
            statement="",
            statement_sources=(),
        )
        return candidate, files

    def _halves(self, span: Span, edits: Sequence[FileEdit], layout: Layout) -> dict[str, Halves]:
        mixed = [edit for edit in edits if layout.has_inline_tests(edit.path) and not layout.is_runner(edit.path)]
        if not mixed:
            return {}
        _require_readable(self._repo, mixed, self._sizes)
        return split_files(self._repo, span, mixed)

    def _both_trees(self, span: Span, edits: Sequence[FileEdit]) -> list[TreeEntry]:
        """The files of the base commit, followed by the files that the change writes."""
        base, commit = span
        tree = self._tree if self._tree_commit == base else {entry.path: entry for entry in self._repo.entries(base)}
        written = [TreeEntry(edit.new_mode, edit.new_oid, edit.path) for edit in edits if edit.new_mode != ABSENT]
        both = [*tree.values(), *written]
        for edit in edits:
            tree.pop(edit.path, None)
        self._tree_commit = commit
        self._tree = tree | {entry.path: entry for entry in written}
        return both


def split_again(repo: Repository, change: Change, layout: Layout, sizes: Sizes) -> tuple[Candidate, list[FilePatch]]:
    """Under a given layout, such as one that the change's tests have corrected when they ran."""
    span = change.base_commit, change.fix_commit
    splitter = ChangeSplitter(repo, lambda *_: layout, sizes, needs_tests=not change.is_speedup)
    return splitter.split(span, read_edits(repo, [span])[span])


def _joined(files: Iterable[FilePatch], *parts: Part) -> str:
    return "".join(file.text for file in files if file.part in parts)


def _require_source(edits: Sequence[FileEdit], sources: set[str]) -> None:
    if not edits:
        raise Rejection(Reason.NO_SOURCE, "It changes no file.")
    if not sources:
        changed = _listed(edit.path for edit in edits)
        raise Rejection(Reason.NO_SOURCE, f"It changes only tests, documentation or settings: {changed}.")


def _require_tests(tests: Sequence[FileEdit], sources: set[str]) -> None:
    if not tests:
        raise Rejection(Reason.NO_TESTS, f"It changes {_listed(sources)}, but no test.")
    if all(edit.new_mode == ABSENT for edit in tests):
        raise Rejection(Reason.NO_TESTS, "It removes tests, but adds or edits none.")


def _require_readable(repo: Repository, edits: Sequence[FileEdit], sizes: Sizes) -> None:
    not_utf8 = [edit.path for edit in edits if not is_utf8_path(edit.path)]
    if not_utf8:
        raise Rejection(Reason.ENVIRONMENT, f"A task cannot record a path that is not UTF-8: {_listed(not_utf8)}.")
    size = blob_sizes(repo, {oid for edit in edits for oid in edit.blobs})
    missing = [edit.path for edit in edits if not all(oid in size for oid in edit.blobs)]
    if missing:
        raise Rejection(Reason.ENVIRONMENT, f"The clone lacks the content of {_listed(missing)}. Use a full clone.")
    limit = sizes.patch_mb * _LARGEST_FILE_IN_PATCHES
    huge = [edit.path for edit in edits if any(size[oid] > limit * _MB for oid in edit.blobs)]
    if huge:
        raise Rejection(Reason.TOO_LARGE, f"It changes a file of more than {limit} MB: {_listed(huge)}.")


def _without_inline_edits(repo: Repository, commit: str, halves: Mapping[str, Halves]) -> str:
    """The tree of the fix commit, with the inline tests as they are at the base."""
    files = [
        TreeEntry(edit.old_mode, edit.old_oid, path) if fix is None else TreeEntry(edit.new_mode, repo.store(fix), path)
        for path, (edit, fix, *_) in halves.items()
    ]
    return patched_tree(repo, commit, files=files) if files else commit


def _naming_upstream(file: FilePatch, halves: Mapping[str, Halves]) -> FilePatch:
    """An audit searches for the blob that a patch names, and the one that can leak has both halves."""
    if file.paths[-1] not in halves:
        return file
    upstream = halves[file.paths[-1]].edit.new_oid[:7]
    return file._replace(text=re.sub(r"(?m)^(index \w+\.\.)\w+", rf"\g<1>{upstream}", file.text, count=1))


def _inline_test_patches(
    repo: Repository, span: Span, outer: Sequence[FilePatch], halves: Mapping[str, Halves]
) -> list[FilePatch]:
    """They apply to the base. They get less context if they then also apply after the fix, as users expect."""
    if not halves:
        return []
    base, commit = span
    files = [
        TreeEntry(edit.new_mode if edit.old_mode == ABSENT else edit.old_mode, repo.store(tests), path)
        for path, (edit, _, tests, *_) in halves.items()
    ]
    tree = patched_tree(repo, base, files=files)

    def patches(context: int) -> list[FilePatch]:
        return list(_file_patches(repo, (base, tree), lambda _: "tests", context))

    usual = patches(_CONTEXT_LINES)
    result = None if any(each.carries_imports for each in halves.values()) else commit
    for context in range(_CONTEXT_LINES, 0, -1):
        inline = usual if context == _CONTEXT_LINES else patches(context)
        with suppress(GitError):
            if patches_give(repo, base, [_joined(outer, "fix", "runner"), _joined([*outer, *inline], "tests")], result):
                return inline
    return usual


def _part_in(layout: Layout) -> Callable[[str], Part]:
    def part(path: str) -> Part:
        if layout.is_test(path):
            return "tests"
        return "runner" if layout.is_runner(path) else "fix"

    return part


def _file_patches(
    repo: Repository, span: Span, part: Callable[[str], Part], context: int = _CONTEXT_LINES
) -> Iterator[FilePatch]:
    """The patch of each file. A patch that is not UTF-8 text is written in git's binary form."""

    @cache
    def patches(*, renames: bool, binary: bool) -> dict[tuple[str, ...], bytes]:
        return file_patches(repo, span, renames=renames, binary=binary, context=context)

    for paths in patches(renames=True, binary=False):
        # A rename from one part to another becomes a removal in one and an addition in the other.
        whole = part(paths[0]) == part(paths[-1])
        for key in [paths] if whole else [(path,) for path in paths]:
            text = as_text(patches(renames=whole, binary=False)[key])
            if not text:
                text = patches(renames=whole, binary=True)[key].decode()
            yield FilePatch(key, part(key[0]), text)


def _require_size(files: Sequence[FilePatch], sources: set[str], sizes: Sizes) -> None:
    source = [file for file in files if file.edits_any(sources)]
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
