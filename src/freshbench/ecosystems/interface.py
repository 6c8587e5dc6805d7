"""The protocol for finding the interface of a change: what the hidden tests use and only the fix introduces."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, cast

from freshbench.ecosystems import ecosystem_named, ecosystem_of
from freshbench.ecosystems.inline_tests import tree_with
from freshbench.formats.diffs import blocks
from freshbench.formats.fix_lines import FixCode
from freshbench.git.repository import Repository, TreeEntry
from freshbench.model.change import Candidate, Change
from freshbench.model.snapshot import TestCommand
from freshbench.model.statement import Need

_LARGEST_FILE = 2 << 20
"""A larger file is data that no solver reads, so it is not searched."""
_SPACE = b" \t\r\n"
_ChangedLines = defaultdict[tuple[str, bool], list[str]]
"""By the path, and by whether they are added."""


class InterfaceAnalyzer(Protocol):
    """Reads the code of a change in one language, without running it."""

    def fix_code(self, trees: "ChangeTrees") -> FixCode:
        """Sorts the lines of the fix into code and comments. This is quicker than `analyze`."""

    def analyze(self, trees: "ChangeTrees", fail_to_pass: Sequence[str]) -> "InterfaceAnalysis":
        """Finds what these tests use, directly or through their helpers and fixtures."""


def interface_analyzer(tests: TestCommand | None = None) -> InterfaceAnalyzer:
    """The analyzer of a sealed task's ecosystem.

    Before sealing, or if the ecosystem has none, it is that of `image`, which reads unknown languages as plain words.
    """
    analyzer = ecosystem_of(tests).interface if tests else None
    return analyzer or cast(InterfaceAnalyzer, ecosystem_named("image").interface)


class InterfaceAnalysis(NamedTuple):
    fix: FixCode
    needs: list[Need]
    test_text: str
    """The names and strings that the tests use, and the tests' own names and paths."""
    used_names: set[str]
    docstrings: dict[str, str]
    """By name, for each public definition in the changed files that the tests use."""
    new_test_names: set[str]
    """The test functions, classes and files that the change adds."""
    unparsed_files: list[str]
    """The files whose new code could not be parsed. If there are any, `needs` may be incomplete."""


@dataclass(frozen=True)
class FileVersions:
    path: str
    is_new: bool
    before: str
    after: str
    added: tuple[str, ...]
    removed: tuple[str, ...]


def _changed_lines(patch: str) -> _ChangedLines:
    lines: _ChangedLines = defaultdict(list)
    for block in blocks(patch.encode()):
        lines[block.path, block.added] += block.text.decode().split("\n")
    return lines


class ChangeTrees:
    """The files that a change edits, and a search of the base commit, which is all that a solver can read."""

    def __init__(self, repo: Repository, change: Change, candidate: Candidate) -> None:
        self._repo = repo
        self._base = {entry.path: entry for entry in repo.entries(change.base_commit)}
        self.fix_entries = {entry.path: entry for entry in repo.entries(change.fix_commit)}
        self.layout = candidate.layout
        self._lines = _changed_lines(candidate.fix_patch + candidate.test_patch)

        def versions(paths: Sequence[str], patch: str) -> list[FileVersions]:
            if not candidate.shared_files:
                return [self.file(path) for path in paths]
            entries = {entry.path: entry for entry in repo.entries(tree_with(repo, change, candidate, patch))}
            lines = _changed_lines(patch)
            return [self._versions(path, entries.get(path), lines) for path in paths]

        # A file with inline tests may be in both lists. Each version of it then has only the edits of one patch.
        self.source = versions(candidate.source_files, candidate.fix_patch)
        self.tests = versions(candidate.test_files, candidate.test_patch)

    def file(self, path: str) -> FileVersions:
        """The file with the edits of both patches."""
        return self._versions(path, self.fix_entries.get(path), self._lines)

    def _versions(self, path: str, entry: TreeEntry | None, lines: _ChangedLines) -> FileVersions:
        before = self._text(self._base.get(path))
        after = self._text(entry)
        added, removed = lines[path, True], lines[path, False]
        if before != after and not (added or removed):  # The file is not UTF-8, so its patch is binary.
            old_lines = set(before.split("\n"))
            added = [line for line in after.split("\n") if line not in old_lines]
        return FileVersions(path, path not in self._base, before, after, tuple(added), tuple(removed))

    def base_has_word(self, word: str) -> bool:
        """Whether any file or path of the base commit has this whole word."""
        wanted = re.escape(word.encode(errors="replace"))
        # With the literal first, `re` can skip through the text.
        return re.search(rb"%s(?<!\w%s)(?!\w)" % (wanted, wanted), self._base_text) is not None

    def base_has_text(self, text: str) -> bool:
        """Whether the base commit has this text, however it is spaced or wrapped."""
        return text.encode(errors="replace").translate(None, _SPACE) in self._base_text_without_spaces

    @cached_property
    def _base_text(self) -> bytes:
        files = (content for _, content in self._repo.blobs({entry.oid for entry in self._base.values()}))
        texts = [content for content in files if content and len(content) <= _LARGEST_FILE and b"\0" not in content]
        return b"\n\0\n".join([*texts, *(path.encode(errors="replace") for path in self._base)])

    @cached_property
    def _base_text_without_spaces(self) -> bytes:
        return self._base_text.translate(None, _SPACE)

    def _text(self, entry: TreeEntry | None) -> str:
        """Empty for a missing or binary file."""
        if entry is None:
            return ""
        [(_, content)] = self._repo.blobs([entry.oid])
        return content.decode(errors="replace") if content and b"\0" not in content else ""
