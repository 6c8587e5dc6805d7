"""The source files that a reference changes, and patches that differ from it."""

import difflib
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from freshbench.formats.diffs import hunks
from freshbench.git import Repository
from freshbench.git.diffs import file_patches
from freshbench.model.change import Candidate, Change
from freshbench.validate.varying.behaviour import essence, without_comments
from freshbench.validate.varying.tree import Tree, is_python

MOST_BYTES = 1_000_000
"""A larger file is not varied."""
_MOST_JOINED = 20
_PLAIN = ("--text", "--no-ext-diff", "--no-textconv")


class Hunk(NamedTuple):
    """Lines of each side, counted from 0."""

    old: slice
    new: slice


@dataclass(frozen=True)
class File:
    path: str
    old: str
    text: str
    edits: tuple[Hunk, ...]

    @cached_property
    def tree(self) -> Tree | None:
        return Tree.of(self.text) if self.path.endswith(".py") else None

    @cached_property
    def sides(self) -> tuple[list[str], list[str]]:
        return split_lines(self.old), split_lines(self.text)

    def without(self, hunk: Hunk) -> str:
        old, new = self.sides
        return "".join([*new[: hunk.new.start], *old[hunk.old], *new[hunk.new.stop :]])

    @cached_property
    def hunks(self) -> list[Hunk]:
        """The edits that have behaviour. One that cannot be left out alone is joined to the next, or to the last."""
        found: dict[int, Hunk | None] = {}
        at = 0
        while at < len(self.edits):
            onwards = [(at, last) for last in range(at, len(self.edits))[:_MOST_JOINED]]
            backwards = [(first, at) for first in [*reversed(found)][:_MOST_JOINED]]
            for first, last in onwards + backwards:
                one, other = self.edits[first], self.edits[last]
                hunk = Hunk(slice(one.old.start, other.old.stop), slice(one.new.start, other.new.stop))
                if (differs := self._differs(self.without(hunk))) is not None:
                    found = {start: kept for start, kept in found.items() if start < first}
                    found[first], at = hunk if differs else None, last
                    break
            at += 1
        return [hunk for hunk in found.values() if hunk]

    @cached_property
    def _essence(self) -> str | None:
        return essence(self.path, self.text)

    def _differs(self, text: str) -> bool | None:
        """None if it is not valid."""
        if self._essence is not None:
            other = essence(self.path, text)
            return None if other is None else other != self._essence
        is_valid = self.tree is None or is_python(text)
        return without_comments(text) != without_comments(self.text) if is_valid else None

    @cached_property
    def lines(self) -> frozenset[int]:
        """Those that the hunks add, counted from 1. A line that is only indented anew is not among them."""
        old, new = self.sides
        added: set[int] = set()
        for hunk in self.hunks:
            known = {line.strip() for line in old[hunk.old]}
            added |= {number + 1 for number in range(len(new))[hunk.new] if new[number].strip() not in known}
        return frozenset(number for number in added if without_comments(new[number - 1], self.path))

    def diff(self, text: str) -> str:
        return diff(f"a/{self.path}", f"b/{self.path}", self.text, text)


class Reference:
    def __init__(self, repo: Repository, change: Change, candidate: Candidate) -> None:
        self.repo, self.change, self.candidate = repo, change, candidate
        self._new = {entry.path: entry for entry in repo.entries(change.fix_commit)}

    @cached_property
    def files(self) -> list[File]:
        """The text files that it adds or edits, but for stubs and those that the grader owns."""
        span = self.change.base_commit, self.change.fix_commit
        old = {entry.path: entry.oid for entry in self.repo.entries(span[0])}
        found = []
        for paths in file_patches(self.repo, span, renames=True):
            path, entry = paths[-1], self._new.get(paths[-1])
            if path not in self.candidate.source_files or entry is None or not entry.mode.startswith("100"):
                continue
            before, after = (self.repo.read(*at) or b"" for at in zip(span, (paths[0], path), strict=True))
            unfit = b"\0" in before + after or max(len(before), len(after)) > MOST_BYTES or not path.isprintable()
            if not (unfit or path.endswith(".pyi")):
                edits = self._edits(old.get(paths[0]) or self._stored(b""), entry.oid)
                found.append(File(path, _text(before), _text(after), edits))
        return found

    def _edits(self, old: str, new: str) -> tuple[Hunk, ...]:
        output = self.repo.run("diff", *_PLAIN, "--no-color", "-U0", "--inter-hunk-context=0", "--histogram", old, new)
        return tuple(Hunk(*(slice(side.start, side.stop) for side in hunk)) for hunk in hunks(output))

    def _stored(self, content: bytes) -> str:
        return self.repo.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)

    def patch(self, texts: Mapping[str, str | None]) -> str:
        """The reference with these files in place of its own. None removes one."""
        rows = []
        for path, text in texts.items():
            oid = self._stored((text or "").encode(errors="surrogateescape"))
            mode = "0" if text is None else self._new[path].mode if path in self._new else "100644"
            rows.append(f"{mode} {oid}\t{path}\0")
        base = self.change.base_commit
        with tempfile.TemporaryDirectory(prefix="freshbench-index-") as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            self.repo.run("read-tree", base, env=env)
            self.repo.run("apply", "--cached", "--whitespace=nowarn", stdin=self.candidate.fix_patch.encode(), env=env)
            self.repo.run("update-index", "-z", "--index-info", stdin="".join(rows).encode(), env=env)
            return _text(self.repo.run("diff-index", "--cached", "--patch", "--binary", *_PLAIN[1:], base, env=env))


def split_lines(text: str) -> list[str]:
    """As git splits them, at line feeds alone."""
    *whole, rest = text.split("\n")
    return [*(f"{line}\n" for line in whole), *[rest] * bool(rest)]


def diff(old_name: str, new_name: str, old: str, new: str) -> str:
    lines = difflib.unified_diff(split_lines(old), split_lines(new), old_name, new_name)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")
