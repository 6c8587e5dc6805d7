"""What a command really starts: behind `sudo` or `xargs`, in `bash -c`, or in a script that the agent wrote."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from freshbench.trajectory.python import python_commands
from freshbench.trajectory.shell import UNREAD, Command, TooComplex, parse

MAX_SCRIPT_DEPTH = 8
MAX_COMMANDS = 20_000
"""For one call of a tool. Scripts that start each other could otherwise multiply without end."""
MAX_VALUE = 1000
MAX_WRITTEN_MB = 64

_KEYWORDS = {"!", "{", "}", "if", "then", "elif", "else", "while", "until", "do"}
# Each with those of its options that take a value.
_WRAPPERS = {
    "sudo": "-u -g",
    "env": "-u -C",
    "timeout": "-s -k",
    "xargs": "-I -n -P -d -L",
    "nice": "-n",
    **dict.fromkeys(["conda run", "mamba run", "micromamba run"], "-n --name -p --prefix"),
    **dict.fromkeys(["docker exec", "podman exec"], "-u --user -w --workdir -e --env"),
    "uv run": "--with --python -p",
    **dict.fromkeys(["time", "nohup", "exec", "command", "stdbuf", "setsid", "poetry run", "xvfb-run"], ""),
    **dict.fromkeys(["export", "local", "declare"], ""),
}
_SHELLS = {"bash", "sh", "zsh", "dash", "su", "source", "."}
_PYTHON = re.compile(r"python[\d.]*")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")


class Session:
    """Remembers the files that one agent wrote and the variables that it set."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        """By base name, as the working folder is not always known. Empty if the text is not."""
        self.paths: set[str] = set()
        """Of those files, as the agent spelt them."""
        self.variables: dict[str, str] = {}
        self.budget = self.size = 0

    def started(self, commands: Iterable[Command]) -> Iterator[Command]:
        self.budget = MAX_COMMANDS
        return self._started(commands, 0)

    def _started(self, commands: Iterable[Command], depth: int) -> Iterator[Command]:
        for written in commands:
            self.budget -= 1
            if depth > MAX_SCRIPT_DEPTH or self.budget < 0:
                raise TooComplex
            if written.words[:2] == ["uv", "run"]:
                extras = [name for option, name in pairwise(written.words) if option == "--with"]
                yield Command(["uv", "add", *extras], shown=shlex.join(written.words))
            command = replace(written, words=self._unwrapped(written.words))
            yield command
            yield from self._started(self._inner(command), depth + 1)
            self._remember(command)

    def _expanded(self, word: str) -> str:
        return _VARIABLE.sub(lambda name: self.variables.get(name[1] or name[2], name[0]), word, count=10)

    def _unwrapped(self, written: list[str]) -> list[str]:
        words = [*map(self._expanded, written[:100]), *written[100:]]
        at = 0
        while at < len(words):
            if assignment := _ASSIGNMENT.fullmatch(words[at]):
                self.variables[assignment[1]] = assignment[2][:MAX_VALUE]
            elif words[at] == "for" and words[at + 2 : at + 3] == ["in"]:
                self.variables[words[at + 1]] = " ".join(words[at + 3 :])[:MAX_VALUE]
                return []
            elif _PYTHON.fullmatch(posixpath.basename(words[at])) and words[at + 1 : at + 2] == ["-m"]:
                at += 1
            elif (name := _wrapper(words[at : at + 2])) and words[at : at + 2] != ["command", "-v"]:
                at += len(name.split())
                while at < len(words) and re.match(r"-|[\d.]+[smh]?$", words[at]):
                    at += 1 + (words[at] in _WRAPPERS[name].split())
                at += name.endswith(" exec")  # The container's name.
                continue
            elif words[at] not in _KEYWORDS:
                break
            at += 1
        return words[at:]

    def _inner(self, command: Command) -> list[Command]:
        program, arguments = command.program, command.words[1:]
        if program == "eval":
            return parse(" ".join(arguments))
        if program == "find":
            starts = [at + 1 for at, word in enumerate(arguments) if word in ("-exec", "-execdir")]
            return [Command(arguments[at:]) for at in starts[:1]]
        if program in _SHELLS or _PYTHON.fullmatch(program):
            read = parse if program in _SHELLS else python_commands
            for at, word in enumerate(arguments):
                if text := self._file(word):
                    return read(text)
                if re.fullmatch(r"-[a-zA-Z]*c", word):
                    return read("".join(arguments[at + 1 : at + 2]))
            has_script = "-" not in arguments and any(word[:1] != "-" for word in arguments)
            if has_script:
                return []
            if command.piped and not self._input(command) and command.piped.program != "cat":
                return [Command([UNREAD], shown=f"{shlex.join(command.piped.words)} | {program}")]
            return read(self._input(command))
        if command.words and "/" in command.words[0] and (text := self._file(program)):
            return python_commands(text) if "python" in text.partition("\n")[0] else parse(text)
        return []

    def _file(self, path: str) -> str:
        text = self.files.get(posixpath.basename(path), "")
        self.budget -= len(text) // 1000
        return text

    def _input(self, command: Command) -> str:
        if command.reads:
            return self._file(command.reads[-1])
        return command.stdin or (self._output(command.piped) if command.piped else "")

    def _output(self, command: Command) -> str:
        if command.program in ("echo", "printf"):
            return " ".join(word for word in command.words[1:] if word not in ("-e", "-n")).replace("\\n", "\n")
        if command.program == "cat":
            return command.stdin or self._file(command.words[-1])
        return ""

    def _remember(self, command: Command) -> None:
        for path in command.writes:
            self._write(path, self._output(command), command.appends)
        match command.program, command.words[1:]:
            case "tee", [*options, path]:
                self._write(path, self._input(command), "-a" in options)
            case (("touch" | "create"), [*_, path]):
                self._write(path, "", appends=True)
            case "str_replace_editor", ["create", path, "--file_text", text]:
                self._write(path, text, appends=False)
            case _, ["str_replace", path, "--old_str", old, "--new_str", new] if text := self._file(path):
                self._write(path, text.replace(old, new, 1), appends=False)

    def _write(self, path: str, text: str, appends: bool) -> None:
        text = f"{self._file(path)}\n{text}".strip() if appends else text
        self.size += len(path) + len(text)
        if self.size > MAX_WRITTEN_MB * 2**20:
            raise TooComplex
        self.files[posixpath.basename(path)] = text
        self.paths.add(path)


def _wrapper(words: list[str]) -> str:
    return next((name for name in (" ".join(words), posixpath.basename(words[0])) if name in _WRAPPERS), "")
