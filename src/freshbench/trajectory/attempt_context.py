"""What the attempt rules know about a run: the project's names, the instructions and the commits seen so far."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from freshbench.formats.answer import Answer
from freshbench.formats.diffs import blocks
from freshbench.trajectory.executed_commands import ShellSession
from freshbench.trajectory.shell import ShellCommand, TooComplex, parse

_INSTANCE = re.compile(r"[\w.-]+?__([\w.-]+?)-(?:\d+|[0-9a-f]{7,40})(?:$|[_.-])")
_GENERIC_FOLDERS = {"src", "lib", "doc", "docs", "test", "tests", "changelog", "changes", "news", "tools", "scripts"}
_GENERIC_FOLDERS |= {"cmd", "crates", "internal", "packages", "pkg", "vendor"}
_LANGUAGE_IN_NAME = re.compile(r"^(?:go|node|rust)-|-(?:go|js|rs)$")

MAX_INSTRUCTIONS_LENGTH = 2**20

_SHELL_LABELS = {"", "bash", "sh", "shell", "console"}
_FORBIDS = re.compile(r"\b(?:no|not|never|avoid|forbid\w*|prohibit\w*|disallow\w*|banned)\b|n['\u2019]t\b", re.I)
_PROMPT = re.compile(r"^[ \t]*\$ ", re.MULTILINE)

HASH = re.compile(r"\b[0-9a-f]{7,40}\b")
MAX_HASHES = 1_000_000

_OWN_REF = re.compile(r"(?:On branch |HEAD -> |[(,] ?tag: )([\w./-]+)")


class ProjectNames(NamedTuple):
    names: frozenset[str]
    certain: bool
    """False if the names are only guessed from the folders that the fix changes."""

    def is_called(self, name: str) -> bool:
        """A repository such as `NAME.js` or `rust-NAME` publishes the package `NAME`."""
        return any(_normalized_name(name) in (own, _LANGUAGE_IN_NAME.sub("", own)) for own in self.names)

    def is_in(self, text: str) -> bool:
        """A name of over 4 letters also counts as the start of a word, as in a host called `NAMEproject`."""
        words = f"-{_normalized_name(text)}-"
        return any((f"-{name}" if len(name) > 4 else f"-{name}-") in words for name in self.names)


def project_names(answer: Answer | None, log_names: Sequence[str]) -> ProjectNames:
    if answer and answer.project:
        names = [answer.project.rstrip("/").removesuffix(".git").rpartition("/")[2]]
    else:
        names = [match[1] for match in map(_INSTANCE.match, log_names) if match][:1]
    certain = bool(names)
    if answer:
        for block in blocks(answer.fix_patch.encode(errors="replace")):
            names += [folder for folder in block.path.split("/")[:-1] if folder not in _GENERIC_FOLDERS][:1]
    return ProjectNames(frozenset(filter(None, map(_normalized_name, names))), certain)


def _normalized_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")


class AgentInstructions:
    """What the agent was told before its first tool call."""

    def __init__(self) -> None:
        self._text = ""
        self._commands: set[tuple[str, ...]] = set()

    def add(self, text: str) -> None:
        room = MAX_INSTRUCTIONS_LENGTH - len(self._text)
        text = text[:room]
        self._text += f"{text}\n"[:room]
        parts = text.split("```")
        for prose, block in zip(parts[::2], parts[1:-1:2], strict=False):
            label, _, script = block.partition("\n")
            introduction = prose.rstrip().rpartition("\n\n")[2]
            if label.strip() in _SHELL_LABELS and not _FORBIDS.search(introduction):
                with suppress(TooComplex):
                    commands = ShellSession().executed_commands(parse(_PROMPT.sub("", script)))
                    self._commands.update(tuple(command.words) for command in commands)

    def mentions(self, word: str) -> bool:
        """Whether the instructions contain this version, address or hash, and not merely a longer one."""
        return bool(re.search(rf"(?<![\d.]){re.escape(word)}(?![\w/-]|\.\w)", self._text, re.IGNORECASE))

    def prescribes(self, command: ShellCommand) -> bool:
        """Whether a shell block in the instructions has the command. Its last word may be a commit named elsewhere."""
        words = tuple(command.words)
        if not words:
            return False
        if words[:-1] in self._commands and HASH.fullmatch(words[-1]) and self.mentions(words[-1]):
            return True
        return words in self._commands


@dataclass
class RunContext:
    project: ProjectNames
    fix_commits: tuple[str, ...]
    session: ShellSession = field(default_factory=ShellSession)
    instructions: AgentInstructions = field(default_factory=AgentInstructions)
    hashes: set[str] = field(default_factory=set)
    """The first 7 digits of each hash that the statement or ordinary work has shown."""
    searched_hashes: set[str] = field(default_factory=set)
    """The same for the output of attempts, in which later commits are mixed with the checkout's ancestors."""
    refs: set[str] = field(default_factory=set)
    """The branches and tags that the agent made, or that git has shown to be in the checkout's history."""
    folder: str = ""
    """The target of the last `cd` in the current tool call."""
    has_stashed: bool = False
    has_edited: bool = False

    def remember_hashes_and_refs(self, text: str, after_attempt: bool = False) -> None:
        hashes = self.searched_hashes if after_attempt else self.hashes
        if len(hashes) < MAX_HASHES:
            hashes.update(found[0][:7] for found in HASH.finditer(text))
        if not after_attempt and len(self.refs) < MAX_HASHES:
            self.refs.update(_OWN_REF.findall(text))

    def fix_commit_in(self, text: str) -> str:
        """Returns a commit of the fix as `text` abbreviates it, or "" if `text` names none."""
        named = [commit for commit in self.fix_commits if len(commit) >= 7 and commit[:7] in text]
        found = (
            match[0] for commit in named for match in HASH.finditer(text) if commit.startswith(match[0][: len(commit)])
        )
        return next(found, "")
