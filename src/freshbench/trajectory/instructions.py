"""What the agent was told before it first acted."""

import re
from contextlib import suppress

from freshbench.trajectory.running import Session
from freshbench.trajectory.shell import Command, TooComplex, parse

MAX_TEXT = 2**20

_SHELL_LABELS = {"", "bash", "sh", "shell", "console"}
_FORBIDS = re.compile(r"\b(?:no|not|never|avoid|forbid\w*|prohibit\w*|disallow\w*|banned)\b|n['\u2019]t\b", re.I)
_PROMPT = re.compile(r"^[ \t]*\$ ", re.MULTILINE)
_HASH = re.compile(r"[0-9a-f]{7,40}")


class Instructions:
    def __init__(self) -> None:
        self._text = ""
        self._commands: set[tuple[str, ...]] = set()

    def add(self, text: str) -> None:
        text = text[: MAX_TEXT - len(self._text)]
        self._text += f"{text}\n"[: MAX_TEXT - len(self._text)]
        parts = text.split("```")
        for prose, block in zip(parts[::2], parts[1:-1:2], strict=False):
            label, _, script = block.partition("\n")
            introduction = prose.rstrip().rpartition("\n\n")[2]
            if label.strip() in _SHELL_LABELS and not _FORBIDS.search(introduction):
                with suppress(TooComplex):
                    self._commands.update(tuple(one.words) for one in Session().started(parse(_PROMPT.sub("", script))))

    def mention(self, word: str) -> bool:
        """Whether they hold this version, address or hash, and not merely a longer one."""
        return bool(re.search(rf"(?<![\d.]){re.escape(word)}(?![\w/-]|\.\w)", self._text, re.IGNORECASE))

    def prescribe(self, command: Command) -> bool:
        """Whether a block of shell in them holds the command, perhaps without a commit that they name elsewhere."""
        if not (words := tuple(command.words)):
            return False
        if words[:-1] in self._commands and _HASH.fullmatch(words[-1]) and self.mention(words[-1]):
            return True
        return words in self._commands
