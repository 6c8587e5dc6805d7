"""Finds whole lines of a fix in a text, however they are spaced, wrapped or quoted."""

import re
from collections.abc import Iterator, Sequence

from freshbench.git import Repository
from freshbench.model.change import Candidate, Change
from freshbench.model.freshness import PublicDate
from freshbench.model.tracker import Post
from freshbench.statement.trees import Trees

OPERATORS = frozenset("()[]{}=<>+*/\\|%^&~?")
_TOKEN = re.compile(r"\w+|[^\w\s`]")
_SHORTEST = 12
_STATEMENTS = ("return", "raise", "yield", "import", "from", "if", "elif", "for", "while", "del", "except")
_IMPORT = re.compile(r"import |from \S+ import ")
_TRACEBACK = re.compile(r'File "[^"\n]+", line \d+')
_ONLY_TEXT = re.compile(r'"[^"]*",?')


class FixLines:
    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        moved = {"".join(tokens(line)) for file in trees.source for line in file.removed}
        lines = [(tokens(line), line) for file in trees.source for line in (*file.added_work, *file.added_comments)]
        lines = [(parts, line) for parts, line in lines if "".join(parts) not in moved]
        self._lines = {"".join(parts): line for parts, line in lines if _is_telling(parts)}
        self._short = {"".join(parts): line for parts, line in lines if len(parts) > 2 and OPERATORS & set(parts)}
        code = {"".join(tokens(line)) for file in trees.source for line in file.added_code}
        prose = (tokens(line) for file in trees.source for line in file.added)
        self._documented = {"".join(parts) for parts in prose if _is_telling(parts)} - code - moved

    def documents(self, text: str) -> bool:
        """Whether it holds a line of a new docstring. That says what is wanted, so it is a lesser matter."""
        squeezed = "".join(tokens(text))
        return any(key in squeezed for key in self._documented)

    def within(self, text: str) -> list[str]:
        """The base tree's own line counts too, as to copy it may be the fix. Not so an import, or in a traceback."""
        quotes = _TRACEBACK.search(text)
        found = self._found(text)
        return [line for line in found if not ((quotes or _IMPORT.match(line)) and self._trees.base_has_text(line))]

    def new_within(self, text: str) -> list[str]:
        return [line for line in self._found(text) if not self._trees.base_has_text(line)]

    def _found(self, text: str) -> list[str]:
        squeezed = "".join(tokens(text))
        alone = {"".join(tokens(line.lstrip("+ "))) for line in text.split("\n")}
        found = [line for key, line in self._lines.items() if key in squeezed]
        return list(dict.fromkeys([*found, *(line for key, line in self._short.items() if key in alone)]))


def solutions_in(
    issues: Sequence[Post], repo: Repository, change: Change, candidate: Candidate
) -> Iterator[PublicDate]:
    """A reporter who posts the fix makes the solution public, whenever it is committed."""
    lines = FixLines(Trees(repo, change, candidate))
    for issue in issues:
        if found := next((body for body in issue.bodies if lines.new_within(body.text or "")), None):
            yield PublicDate(at=found.at, kind="issue", what=f"text of issue {issue.ref} with a line of the fix")


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.replace("'", '"'))


def _is_telling(parts: list[str]) -> bool:
    """A name or a message on a line of its own is what any description may need to say."""
    words = sum(part[0].isalnum() or part[0] == "_" for part in parts)
    if len(line := "".join(parts)) < _SHORTEST:
        return False
    if OPERATORS.isdisjoint(parts) and parts[0] not in _STATEMENTS:
        return words >= 5 and not _ONLY_TEXT.fullmatch(line)
    return words >= 2
