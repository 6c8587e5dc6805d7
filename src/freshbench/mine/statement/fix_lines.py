"""Finds whole lines of a fix in a text, however they are spaced, wrapped or quoted."""

import re
from collections.abc import Iterator, Sequence

from freshbench.git import Repository
from freshbench.mine.statement.trees import Trees
from freshbench.model.change import Candidate, Change
from freshbench.model.freshness import Sighting
from freshbench.model.tracker import Post

OPERATORS = frozenset("()[]{}=<>+*/\\|%^&~?")
_TOKEN = re.compile(r"\w+|[^\w\s`]")
_SHORTEST = 12
_STATEMENTS = ("return", "raise", "yield", "import", "from", "if", "elif", "for", "while", "del", "except")
_ONLY_TEXT = re.compile(r'"[^"]*",?')


class FixLines:
    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        lines = ((tokens(line), line.strip()) for file in trees.source for line in file.added)
        self._lines = {"".join(parts): line for parts, line in lines if _is_telling(parts)}

    def within(self, text: str) -> list[str]:
        """A line that the base tree has already gives nothing away."""
        squeezed = "".join(tokens(text))
        return [line for key, line in self._lines.items() if key in squeezed and not self._trees.base_has_text(line)]


def solutions_in(issues: Sequence[Post], repo: Repository, change: Change, candidate: Candidate) -> Iterator[Sighting]:
    """A reporter who posts the fix makes the solution public, whenever it is committed."""
    lines = FixLines(Trees(repo, change, candidate))
    for issue in issues:
        if found := next((body for body in issue.bodies if lines.within(body.text or "")), None):
            yield Sighting(at=found.at, kind="issue", what=f"text of issue {issue.ref} with a line of the fix")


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
