"""Divides the edits of source files that hold tests into edits of the code and edits of the tests."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from freshbench.ecosystems.inline_tests import syntax
from freshbench.formats.diffs import as_text
from freshbench.git.repository import ABSENT, FileEdit, Repository, Span, renames
from freshbench.model.errors import Rejection
from freshbench.model.status import Reason


class Halves(NamedTuple):
    """One file with only the code changed, and with only the tests changed."""

    edit: FileEdit
    fix: bytes | None
    """None if the fix leaves the file alone."""
    tests: bytes
    changes_tests: bool
    """False if the tests only move with a renamed file."""
    carries_imports: bool = False
    """Whether the test modules have imports that they lack upstream."""


def split_files(repo: Repository, span: Span, edits: Sequence[FileEdit]) -> dict[str, Halves]:
    """The files of which the test patch needs a part. A deleted, binary or malformed file belongs wholly to the fix."""
    texts = {oid: text or b"" for oid, text in repo.blobs({oid for edit in edits for oid in edit.blobs})}
    before = {edit.path: texts[edit.old_oid] for edit in edits if edit.old_mode.startswith("100")}
    deleted = {edit.path for edit in edits if edit.new_mode == ABSENT}
    may_rename = deleted and any(edit.old_mode == ABSENT for edit in edits)
    old_paths = renames(repo, span) if may_rename else {}
    found = {}
    for edit in edits:
        if edit.new_mode.startswith("100") and (edit.path in before or edit.old_mode == ABSENT):
            other = os.fsdecode(syntax.other_module_file(os.fsencode(edit.path)))
            is_moved = edit.old_mode == ABSENT and other in deleted
            old = before.get(other if is_moved else old_paths.get(edit.path, edit.path), b"")
            new = texts[edit.new_oid]
            with suppress(syntax.Malformed):
                if as_text(old + new) and (halves := _halves(edit, old, new, is_moved)):
                    found[edit.path] = halves
    return found


def _halves(edit: FileEdit, old: bytes, new: bytes, is_moved: bool) -> Halves | None:
    """`old` is the file's text at the base, under whichever name."""
    is_new = edit.old_mode == ABSENT
    tests = syntax.tests_of(new)
    changes_tests = tests != syntax.tests_of(old)
    # The grader gives a module that has moved its old tests, unless the test patch has the new file.
    if not ((tests or (is_moved and changes_tests)) if is_new else changes_tests):
        return None
    code = _code(new)
    if (not code) if is_new else (code == _code(old) and edit.old_mode == edit.new_mode):
        return Halves(edit, None, new, changes_tests)
    fix = syntax.overlay(new, old) if changes_tests else new
    hidden = syntax.overlay(b"" if is_new else old, new)
    graded = syntax.overlay(fix, hidden)
    if _code(graded) != code or sorted(syntax.tests_of(graded)) != sorted(tests):
        raise Rejection(Reason.ENVIRONMENT, f"The tests inside {edit.path} cannot be separated from its code.")
    carrying = syntax.carrying_imports(hidden, new)
    return Halves(edit, fix, carrying, changes_tests, carrying != hidden)


def _code(text: bytes) -> list[bytes]:
    """Without blank lines, since one next to a test may belong to either."""
    return [line for line in syntax.code_of(text).split(b"\n") if line.strip()]
