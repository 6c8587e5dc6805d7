"""Variants of the reference fix: mutants that the tests should reject, and rewrites that they should accept.

`Reference` gives the fix as a list of changed files. In any language, a mutant can leave out one hunk. The rest needs
a parser, which an ecosystem supplies as its `Variants`.
"""

import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol, cast

from freshbench.ecosystems.inline_tests import tree_with
from freshbench.formats.diffs import hunks, split_lines, unified_diff
from freshbench.git.repository import ABSENT, Repository, TreeEntry, file_patches, patched_index
from freshbench.model.change import Candidate, Change
from freshbench.model.validation import HUNK_LEFT_OUT, Rewrite

MAX_FILE_BYTES = 1_000_000
"""A larger file gets no variants."""
MUTANT_SEED = 0
_MAX_JOINED_EDITS = 20
_PLAIN_DIFF = ("--no-ext-diff", "--no-textconv")
_SLASH_COMMENTS = re.compile(r".*\.([ch](pp|xx|h)?|cc|cu|rs|go|java|[cm]?[jt]sx?|s?css)")
"""Files in which `//` starts a comment and `#` starts code."""


class LineEdit(NamedTuple):
    """The lines of the old text, and the lines of the new text that replace them. Both count from 0."""

    old: slice
    new: slice


class Splice(NamedTuple):
    """Replaces the characters from `start` to `end`."""

    start: int
    end: int
    text: str


class Mutant(NamedTuple):
    """The reference with one hunk left out, or with one small fault."""

    file: "ChangedFile"
    line: int
    what: str
    edit: LineEdit | Splice

    @property
    def text(self) -> str:
        if isinstance(self.edit, LineEdit):
            return self.file.without(self.edit)
        return spliced(self.file.text, [self.edit])


@dataclass(frozen=True)
class ChangedFile:
    """A source file before and after the fix. A subclass that can parse the file knows more about it."""

    path: str
    old: str
    text: str
    edits: tuple[LineEdit, ...]

    def faults(self) -> Iterator[Mutant]:
        """Mutants with one small fault in the lines that the fix adds."""
        return iter(())

    def mistakes(self) -> Iterator[Mutant]:
        """Mutants that resemble what the author of another fix could get wrong. They may repeat other mutants."""
        return iter(())

    def behaves_differently(self, text: str) -> bool | None:
        """Whether `text` can behave differently from the fixed file. None if `text` is not valid code."""
        return without_comments(text, self.path) != without_comments(self.text, self.path)

    def can_leave_out(self, hunk: LineEdit) -> bool:
        """False if the code would not compile without the hunk, so that the mutant would show nothing."""
        return True

    @cached_property
    def sides(self) -> tuple[list[str], list[str]]:
        return split_lines(self.old), split_lines(self.text)

    def without(self, hunk: LineEdit) -> str:
        old, new = self.sides
        return "".join([*new[: hunk.new.start], *old[hunk.old], *new[hunk.new.stop :]])

    @cached_property
    def hunks(self) -> list[LineEdit]:
        """The edits that affect behaviour. An edit that cannot be left out alone is joined to its neighbours."""
        found: dict[int, LineEdit | None] = {}
        at = 0
        while at < len(self.edits):
            onwards = [(at, last) for last in range(at, len(self.edits))[:_MAX_JOINED_EDITS]]
            backwards = [(first, at) for first in [*reversed(found)][:_MAX_JOINED_EDITS]]
            for first, last in onwards + backwards:
                head, tail = self.edits[first], self.edits[last]
                hunk = LineEdit(slice(head.old.start, tail.old.stop), slice(head.new.start, tail.new.stop))
                differs = self.behaves_differently(self.without(hunk))
                if differs is not None:
                    found = {start: kept for start, kept in found.items() if start < first}
                    found[first] = hunk if differs else None
                    at = last
                    break
            at += 1
        return [hunk for hunk in found.values() if hunk]

    @cached_property
    def lines(self) -> frozenset[int]:
        """The numbers of the lines that the hunks add, from 1. A line that is only indented anew does not count."""
        old, new = self.sides
        added: set[int] = set()
        for hunk in self.hunks:
            known = {line.strip() for line in old[hunk.old]}
            added |= {number + 1 for number in range(len(new))[hunk.new] if new[number].strip() not in known}
        return frozenset(number for number in added if without_comments(new[number - 1], self.path))

    def diff(self, text: str) -> str:
        return unified_diff(f"a/{self.path}", f"b/{self.path}", self.text, text)


@dataclass
class CoverageProbes:
    """Statements that are inserted into the fix, so that one run shows which tests reach which changed lines."""

    count: int = 0
    texts: dict[str, str] = field(default_factory=dict)
    """The text of each file with its probes."""
    of_line: dict[tuple[str, int], int] = field(default_factory=dict)
    of_hunk: dict[tuple[str, int], int] = field(default_factory=dict)
    shared: set[int] = field(default_factory=set)
    """Probes on code that runs once for many tests: outside any function, or in a cached function."""

    def of(self, mutant: Mutant) -> int | None:
        """The probe that a test must reach to notice the mutant. None if any test might notice it."""
        if isinstance(mutant.edit, LineEdit):
            return self.of_hunk.get((mutant.file.path, mutant.edit.new.start))
        return self.of_line.get((mutant.file.path, mutant.line))


class Rewriter(Protocol):
    """Changes what another author of the same fix could have chosen differently: private names and messages."""

    @property
    def choices(self) -> int:
        """How many private names and messages the reference adds."""

    def rewrites(self, statement: str) -> list[Rewrite]:
        """A rewrite of each name and message that the problem statement does not give."""

    def patch(self, rewrites: Sequence[Rewrite]) -> str:
        """The reference with these rewrites."""


class Variants(Protocol):
    """The part of an ecosystem that parses source code. It leaves files of other languages alone."""

    def parsed(self, file: ChangedFile) -> ChangedFile:
        """The file as a subclass that knows its syntax, or unchanged."""

    def coverage_probes(self, files: Sequence[ChangedFile]) -> CoverageProbes: ...

    def rewriter(self, reference: "Reference") -> Rewriter: ...


@dataclass(frozen=True)
class Reference:
    """A candidate's fix in its repository. It makes patches that differ from the fix."""

    repo: Repository
    change: Change
    candidate: Candidate
    variants: Variants | None = None

    @cached_property
    def base_entries(self) -> dict[str, TreeEntry]:
        return {entry.path: entry for entry in self.repo.entries(self.change.base_commit)}

    @cached_property
    def fix_entries(self) -> dict[str, TreeEntry]:
        return {entry.path: entry for entry in self.repo.entries(self.change.fix_commit)}

    def read_base(self, path: str) -> bytes:
        """Empty for a file that the base commit lacks."""
        content = self.repo.read(self.change.base_commit, path) if path in self.base_entries else None
        return content or b""

    def read_fix(self, path: str) -> bytes:
        """Empty for a file that the fix commit lacks."""
        content = self.repo.read(self.change.fix_commit, path) if path in self.fix_entries else None
        return content or b""

    @cached_property
    def source_tree(self) -> str:
        return tree_with(self.repo, self.change, self.candidate, self.candidate.fix_patch)

    @cached_property
    def source_entries(self) -> dict[str, TreeEntry]:
        """The files as the fix patch leaves the source: with the inline tests of the base."""
        return self._entries(self.source_tree)

    @cached_property
    def hidden_entries(self) -> dict[str, TreeEntry]:
        """The files as the test patch leaves the tests. The offsets of a `TestEdit` refer to these."""
        return self._entries(tree_with(self.repo, self.change, self.candidate, self.candidate.test_patch))

    @cached_property
    def files(self) -> list[ChangedFile]:
        """The source files that the fix adds or edits, without type stubs, binary files and very large files."""
        files = []
        for paths in file_patches(self.repo, (self.change.base_commit, self.source_tree), renames=True):
            old_path, path = paths[0], paths[-1]
            entry = self.source_entries.get(path)
            if path not in self.candidate.source_files or entry is None or not entry.mode.startswith("100"):
                continue
            before = self.read_base(old_path)
            after = self.repo.run("cat-file", "blob", entry.oid)
            if b"\0" in before + after or max(len(before), len(after)) > MAX_FILE_BYTES:
                continue
            if path.isprintable() and not path.endswith(".pyi"):
                old_oid = self.base_entries[old_path].oid if old_path in self.base_entries else self.repo.store(b"")
                file = ChangedFile(path, _text(before), _text(after), self._edits(old_oid, entry.oid))
                files.append(self.variants.parsed(file) if self.variants else file)
        return files

    def changed_lines(self, path: str) -> list[int]:
        """The lines of a hidden test file at which it differs from the base, from 1. Empty for a new file."""
        old, new = self.base_entries.get(path), self.hidden_entries[path]
        if old is None or not old.mode == new.mode == "100644":
            return []
        edits = self._edits(old.oid, new.oid)
        return [line + 1 for edit in edits for line in range(edit.new.start, max(edit.new.stop, edit.new.start + 1))]

    def patch(self, texts: Mapping[str, str | None]) -> str:
        """The fix with these texts in place of its own. None removes a file."""
        files = []
        for path, text in texts.items():
            oid = self.repo.store((text or "").encode(errors="surrogateescape"))
            mode = self.fix_entries[path].mode if path in self.fix_entries else "100644"
            files.append(TreeEntry(ABSENT if text is None else mode, oid, path))
        base = self.change.base_commit
        with patched_index(self.repo, base, [self.candidate.fix_patch], files) as env:
            return _text(self.repo.run("diff-index", "--cached", "--patch", "--binary", *_PLAIN_DIFF, base, env=env))

    def patch_without_fix(self, texts: Mapping[str, str]) -> str:
        """A patch that only gives these files their texts."""
        old = {path: f"a/{path}" if path in self.base_entries else "/dev/null" for path in texts}
        return "".join(
            unified_diff(old[path], f"b/{path}", _text(self.read_base(path)), text) for path, text in texts.items()
        )

    def _edits(self, old_oid: str, new_oid: str) -> tuple[LineEdit, ...]:
        options = ("--text", *_PLAIN_DIFF, "--no-color", "-U0", "--inter-hunk-context=0", "--histogram")
        found = hunks(self.repo.run("diff", *options, old_oid, new_oid))
        return tuple(LineEdit(slice(old.start, old.stop), slice(new.start, new.stop)) for old, new in found)

    def _entries(self, tree: str) -> dict[str, TreeEntry]:
        if tree == self.change.fix_commit:
            return self.fix_entries
        return {entry.path: entry for entry in self.repo.entries(tree)}


def sample_mutants(files: Sequence[ChangedFile], size: int) -> tuple[list[Mutant], int]:
    """A seeded sample of the mutants, and their total number.

    Hunks fill half of it, and mistakes two thirds of the rest. Each kind takes the places that the others cannot fill.
    """
    left_out = [Mutant(file, hunk.new.start + 1, HUNK_LEFT_OUT, hunk) for file in files for hunk in file.hunks]
    faults = [mutant for file in files for mutant in file.faults()]
    mistakes = _not_among([mutant for file in files for mutant in file.mistakes()], left_out + faults)
    if len(left_out) == 1:
        left_out = []  # Without its only hunk the reference is the base, which is known to fail.
    left_out = [mutant for mutant in left_out if mutant.file.can_leave_out(cast(LineEdit, mutant.edit))]
    draw = random.Random(MUTANT_SEED)
    chosen = draw.sample(left_out, min(len(left_out), max(size - size // 2, size - len(faults) - len(mistakes))))
    rest = size - len(chosen)
    chosen += draw.sample(mistakes, min(len(mistakes), max(rest - rest // 3, rest - len(faults))))
    chosen += draw.sample(faults, min(len(faults), size - len(chosen)))
    possible = len(left_out) + len(mistakes) + len(faults)
    return sorted(chosen, key=lambda mutant: (mutant.file.path, mutant.line)), possible


def _not_among(mutants: Sequence[Mutant], others: Sequence[Mutant]) -> list[Mutant]:
    """One mutant for each text that none of the others has."""

    def key(mutant: Mutant) -> tuple[str, int]:
        return mutant.file.path, hash(mutant.text)  # The texts of a large file would not all fit in memory.

    taken = set(map(key, others)) if mutants else set()
    return [mutant for found, mutant in {key(mutant): mutant for mutant in mutants}.items() if found not in taken]


def spliced(text: str, splices: Iterable[Splice]) -> str:
    for start, end, new in sorted(splices, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def without_comments(text: str, path: str = "") -> str:
    mark = "//" if _SLASH_COMMENTS.fullmatch(path) else "#"
    return "\n".join(line.rstrip() for line in text.split("\n") if line.strip() and not line.lstrip().startswith(mark))


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")
