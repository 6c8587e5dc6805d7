"""Finds, in any text, the fix's own code, the hidden tests' names and ways to look the change up."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from freshbench.formats.lookup_keys import data_of, keys_in
from freshbench.model.statement import Need
from freshbench.model.task import Task
from freshbench.statement.fix_lines import OPERATORS, FixLines, tokens
from freshbench.statement.hidden import Hidden
from freshbench.statement.trees import Trees

_FRAGMENT = 6
"""Tokens, as in `sorted(set(strings)`. Shorter code, such as `nargs > 1`, mostly describes behaviour."""
_NAME = re.compile(r"(?<![\w*])_[A-Za-z]\w*[A-Za-z0-9](?![\w*])")
_HEADER = re.compile(r"(?:async )?def |class |import |from \S+ import ")


class Leak(NamedTuple):
    what: str
    text: str


class Leaks:
    def __init__(self, task: Task, trees: Trees, hidden: Hidden, needs: Sequence[Need]) -> None:
        assert task.candidate
        self._trees = trees
        self._is_data = data_of(task.candidate.test_patch)
        tests = "\n".join(line for file in trees.tests for line in file.added)
        self._tested = "".join(tokens(tests))
        self.lines = FixLines(trees)
        code = [line for file in trees.source for line in file.added_work]
        self._fragments = {gram for line in code if not _HEADER.match(line) for gram in _fragments(tokens(line))}
        removed = "\n".join(line for file in trees.source for line in file.removed)
        needed = "\n".join(need.line for need in needs)
        self._private = set(_NAME.findall("\n".join(code))) - set(_NAME.findall(f"{removed}\n{needed}")) - hidden.names
        self._tests = set(re.findall(r"^\s*(?:async )?(?:def (?=test)|class (?=Test|\w+Tests?\b))(\w+)", tests, re.M))
        self._tests |= {file.path.rpartition("/")[2] for file in trees.tests if trees.is_new(file) and "_" in file.path}
        refs = [link.ref for link in task.tracking.links] + [missing.ref for missing in task.tracking.unread]
        numbers = {task.change.pull_number or "", *(ref.key for ref in refs)}
        # A small number is everywhere, and finds nothing without the sign in front of it.
        self._own = {key for key in numbers if len(key) > 2 and not re.search(rf"[=(,\[] ?{re.escape(key)}\b", tests)}
        self._commits = task.change.commits

    def everywhere(self, text: str) -> Iterator[Leak]:
        """What no part of a statement may hold, not even the Interface section."""
        yield from (Leak("a look-up key", key) for key in keys_in(text, self._is_data))
        for word in dict.fromkeys(re.findall(r"(?<![\w.-])(?:[A-Z][A-Z0-9]+-\d+|[0-9a-f]+)(?!\w|[.,]\d)", text)):
            if word in self._own or (len(word) >= 7 and any(commit.startswith(word) for commit in self._commits)):
                yield Leak("a look-up key", word)
        yield from (Leak("the name of a hidden test", name) for name in self.test_names(text))

    def in_body(self, text: str) -> Iterator[Leak]:
        yield from (Leak("a line of the fix", line) for line in self.lines.within(text))
        for gram in dict.fromkeys(_fragments(tokens(text))):
            code = "".join(gram)
            if gram in self._fragments and code not in self._tested and not self._trees.base_has_text(code):
                yield Leak("code of the fix", code)
                break
        for name in self.newly_used(text):
            if not self._trees.base_has(name):
                yield Leak("a private name that only the fix has", name)

    def test_names(self, text: str) -> list[str]:
        named = (name for name in sorted(self._tests) if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))
        return [name for name in named if not self._trees.base_has(name)]

    def newly_used(self, text: str) -> list[str]:
        """Private names that the fix starts to use where it did not before."""
        return sorted(self._private.intersection(_NAME.findall(text)))


def _fragments(parts: list[str]) -> Iterator[tuple[str, ...]]:
    for gram in zip(*(parts[start:] for start in range(_FRAGMENT)), strict=False):
        if sum(token in OPERATORS for token in gram) >= 2:
            yield gram
