"""What is screened of a task: its fix, its hidden tests and its statement."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import xxhash

from freshbench.formats.diffs import Hunk, Line, loose_hunk_lines
from freshbench.git import Repository
from freshbench.model.errors import storable
from freshbench.model.task import Task
from freshbench.screen.edits import following_renames, read_edits, tree_of
from freshbench.screen.ngrams.views import Edit

NOT_CODE = re.compile(
    r"(?i).*(?<!cmakelists)\.(md|rst|txt|adoc|lock)|(.*/)?(changes|changelog|news|history|authors|readme)"
)


class Base(NamedTuple):
    repo: Repository
    commit: str


class Material(NamedTuple):
    id: str
    fix: tuple[Edit, ...]
    tests: tuple[Edit, ...] = ()
    statement: str = ""
    base: Base | None = None
    """Where all that the solver can read is to be found."""
    patch: str = ""
    """The fix as a diff, for MinHash."""

    @property
    def digest(self) -> str:
        base = self.base.commit if self.base else ""
        return xxhash.xxh3_128_hexdigest(ascii((self.fix, self.tests, self.statement, base, self.patch)).encode())


def of_task(repo: Repository, task: Task) -> Material:
    assert task.candidate
    base, fixed = tree_of(repo, task.change.base_commit), tree_of(repo, task.change.fix_commit)
    base = following_renames(repo, task.change, base, fixed)
    fix, unread = read_edits(repo, task.candidate.source_files, base, fixed)
    tests, unread_tests = read_edits(repo, task.candidate.test_files, base, fixed)
    # Of a file that is too large to read whole, the patch still has the changed lines.
    fix += [edit for edit in edits_of(task.candidate.fix_patch) if edit.path in unread] if unread else []
    tests += [edit for edit in edits_of(task.candidate.test_patch) if edit.path in unread_tests] if unread_tests else []
    start = Base(repo, task.change.base_commit) if task.change.base_commit else None
    return Material(task.id, tuple(fix), tuple(tests), task.candidate.statement, start, task.candidate.fix_patch)


def of_patches(name: str, fix: str, tests: str = "", statement: str = "") -> Material:
    """A changelog that a corpus lacks must not dilute the code that it holds."""
    edits = edits_of(fix)
    code = tuple(edit for edit in edits if not NOT_CODE.fullmatch(edit.path))
    return Material(name, code or edits, edits_of(tests), statement, patch=fix)


def edits_of(patch: str) -> tuple[Edit, ...]:
    """The hunks, with their context, stand in for the files."""
    files: dict[str, list[list[Line]]] = {}
    for path, lines in loose_hunk_lines(patch.encode(errors="replace").replace(b"\r\n", b"\n")):
        files.setdefault(storable(path), []).append(lines)
    return tuple(_edit(path, [line for lines in hunks for line in (*lines, _GAP)]) for path, hunks in files.items())


_GAP = Line(b" ", b"")


def _edit(path: str, lines: Sequence[Line]) -> Edit:
    before, after = (b"\n".join(line.text for line in lines if line.sign != other) for other in (b"+", b"-"))
    return Edit(path, before, after, tuple(_hunks(lines)))


def _hunks(lines: Sequence[Line]) -> Iterator[Hunk]:
    old = new = 0
    for is_context, run in groupby(lines, lambda line: line.sign == b" "):
        signs = [line.sign for line in run]
        old_end, new_end = old + len(signs) - signs.count(b"+"), new + len(signs) - signs.count(b"-")
        if not is_context:
            yield Hunk(range(old, old_end), range(new, new_end))
        old, new = old_end, new_end
