"""Finds leaks in a text: the code of the fix, the names of hidden tests, and references that identify the change."""

import re
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from freshbench.ecosystems.interface import ChangeTrees, InterfaceAnalysis
from freshbench.formats.fix_lines import OPERATORS, FixLineFinder, squeezed, tokens
from freshbench.formats.prose_cleanup import IsTestData, data_used_by, find_references, is_no_forge_reference
from freshbench.model.task import CandidateTask

_NGRAM_TOKENS = 6
"""As in `sorted(set(strings)`. Shorter code, such as `nargs > 1`, mostly describes behaviour."""
_PRIVATE_NAME = re.compile(r"(?<![\w*])_[A-Za-z]\w*[A-Za-z0-9](?![\w*])")
_DECLARATION = re.compile(r"(?:async )?def |class |import |from \S+ import ")
_NUMBER_OR_HASH = re.compile(r"(?<![\w.-])(?:[A-Z][A-Z0-9]+-\d+|[0-9a-f]+)(?!\w|[.,]\d)")


class LeakKind(StrEnum):
    REFERENCE = "an identifying reference"
    TEST_NAME = "the name of a hidden test"
    FIX_LINE = "a line of the fix"
    FIX_CODE = "code of the fix"
    PRIVATE_NAME = "a private name that only the fix has"


class StatementLeak(NamedTuple):
    kind: LeakKind
    text: str


class LeakFinder:
    def __init__(self, task: CandidateTask, trees: ChangeTrees, analysis: InterfaceAnalysis) -> None:
        fix = analysis.fix
        self.fix_lines = FixLineFinder(fix, trees.base_has_text)
        self._trees = trees
        self._is_data = data_used_by(task.candidate.test_patch)
        # In Rust a test often has the name of the function that it tests.
        needed = (re.findall(r"\w+", need.text) for need in analysis.needs if need.kind in ("name", "parameter"))
        self._test_names = sorted(analysis.new_test_names.difference(*needed))
        self._commits = task.change.commits
        tests = "\n".join(line for file in trees.tests for line in file.added)
        self._test_code = squeezed(tests)
        self._ngrams = {ngram for line in fix.logic if not _DECLARATION.match(line) for ngram in _code_ngrams(line)}
        known = "\n".join([*fix.removed, *(need.line for need in analysis.needs)])
        self._private_names = set(_PRIVATE_NAME.findall("\n".join(fix.logic)))
        self._private_names -= {*_PRIVATE_NAME.findall(known), *analysis.used_names}
        refs = [link.ref for link in task.tracking.links] + [missing.ref for missing in task.tracking.unread]
        changes = task.change, *(member.change for member in task.members)
        numbers = {*(change.pull_number or "" for change in changes), *(ref.key for ref in refs)}
        # A bare number does not identify the change if it is small, or if the tests use it as a value.
        self._own_numbers = {
            number for number in numbers if len(number) > 2 and not re.search(rf"[=(,\[] ?{re.escape(number)}\b", tests)
        }

    def leaks_in(self, text: str, is_example: bool = False) -> list[StatementLeak]:
        """An example is made from the tests' own data, so its addresses and digests are data too."""
        return [*self.identifying_leaks(text, is_no_forge_reference if is_example else None), *self.code_leaks(text)]

    def identifying_leaks(self, text: str, is_data: IsTestData | None = None) -> Iterator[StatementLeak]:
        """References and test names. No part of a statement may have them, not even the Interface section."""
        for reference in find_references(text, is_data or self._is_data):
            yield StatementLeak(LeakKind.REFERENCE, reference)
        for word in dict.fromkeys(_NUMBER_OR_HASH.findall(text)):
            is_own_commit = len(word) >= 7 and any(commit.startswith(word) for commit in self._commits)
            if is_own_commit or word in self._own_numbers:
                yield StatementLeak(LeakKind.REFERENCE, word)
        for name in self.test_names(text):
            yield StatementLeak(LeakKind.TEST_NAME, name)

    def code_leaks(self, text: str) -> Iterator[StatementLeak]:
        """Code of the fix. The Interface section is not checked for it, because that section gives signatures."""
        for line in self.fix_lines.lines_in(text):
            yield StatementLeak(LeakKind.FIX_LINE, line)
        for ngram in dict.fromkeys(_code_ngrams(text)):
            code = "".join(ngram)
            if ngram in self._ngrams and code not in self._test_code and not self._trees.base_has_text(code):
                yield StatementLeak(LeakKind.FIX_CODE, code)
                break
        for name in sorted(self._private_names.intersection(_PRIVATE_NAME.findall(text))):
            if not self._trees.base_has_word(name):
                yield StatementLeak(LeakKind.PRIVATE_NAME, name)

    def test_names(self, text: str) -> list[str]:
        named = (name for name in self._test_names if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))
        return [name for name in named if not self._trees.base_has_word(name)]


def _code_ngrams(text: str) -> Iterator[tuple[str, ...]]:
    """The token n-grams that have enough operators to be code."""
    parts = tokens(text)
    for ngram in zip(*(parts[start:] for start in range(_NGRAM_TOKENS)), strict=False):
        if sum(token in OPERATORS for token in ngram) >= 2:
            yield ngram
