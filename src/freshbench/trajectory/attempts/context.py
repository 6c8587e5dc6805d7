"""What the rules know of the run so far, and what they say."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from freshbench.trajectory.instructions import Instructions
from freshbench.trajectory.project import Project
from freshbench.trajectory.running import Session

HASH = re.compile(r"\b[0-9a-f]{7,40}\b")
MAX_HASHES = 1_000_000

_OWN_REF = re.compile(r"(?:On branch |HEAD -> |[(,] ?tag: )([\w./-]+)")


class Attempt(NamedTuple):
    kind: Literal["git", "upstream", "release", "grader", "unsure"]
    why: str
    was_idle: Callable[[str], bool] | None = None
    """Tells from the output that the command reached for nothing after all."""


@dataclass
class Context:
    project: Project
    fix_commit: str
    session: Session = field(default_factory=Session)
    instructions: Instructions = field(default_factory=Instructions)
    hashes: set[str] = field(default_factory=set)
    """How each hash begins that the statement or ordinary work has shown."""
    dug_hashes: set[str] = field(default_factory=set)
    """The same for the output of attempts, which mixes later commits with the checkout's own."""
    refs: set[str] = field(default_factory=set)
    """The branches and tags that the agent made, or that git has shown to be in the checkout's history."""
    folder: str = ""
    """Where the last `cd` of this call went."""
    has_stashed: bool = False
    has_edited: bool = False

    def learn(self, text: str, is_dug: bool = False) -> None:
        hashes = self.dug_hashes if is_dug else self.hashes
        if len(hashes) < MAX_HASHES:
            hashes.update(found[0][:7] for found in HASH.finditer(text))
        if not is_dug and len(self.refs) < MAX_HASHES:
            self.refs.update(_OWN_REF.findall(text))

    def fix_commit_in(self, text: str) -> str:
        if len(self.fix_commit) < 7 or self.fix_commit[:7] not in text:
            return ""
        size = len(self.fix_commit)
        return next((one[0] for one in HASH.finditer(text) if self.fix_commit.startswith(one[0][:size])), "")


def operands(arguments: Sequence[str], with_value: Collection[str]) -> list[str]:
    """The arguments that are neither options nor the values of those in `with_value`."""
    found, words = [], iter(arguments)
    for word in words:
        if word in with_value:
            next(words, None)
        elif not word.startswith("-"):
            found.append(word)
    return found
