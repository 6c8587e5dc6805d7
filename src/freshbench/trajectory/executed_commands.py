"""Finds what a command really executes: behind `sudo` or `xargs`, in `bash -c`, in a script or in Python code."""

import ast
import posixpath
import re
import shlex
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from freshbench.trajectory.shell import MAX_SCRIPT_KB, UNKNOWN_SCRIPT, ShellCommand, TooComplex, parse

MAX_SCRIPT_DEPTH = 8
MAX_COMMANDS = 20_000
"""The limit for one tool call. Scripts that start each other could otherwise multiply without end."""
MAX_VALUE = 1000
MAX_WRITTEN_MB = 64

_KEYWORDS = {"!", "{", "}", "if", "then", "elif", "else", "while", "until", "do"}
# Programs that run another command, each with its options that take a value.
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

URL = re.compile(r"\b(?:https?|ftp|git|ssh)://[^\s'\"<>`\\)]+")

_WORTH_PARSING = re.compile(r"subprocess|os\.(?:system|popen)|://|load_dataset|open\(|Path\(")
_REACHES_OUT = re.compile(r"subprocess|os\.(?:system|popen)|urlopen|urlretrieve|requests\.get|load_dataset")
_STARTS = re.compile(r"(?:\w+\.)?(?:check_output|check_call|Popen|getoutput|system|popen)|(?:subprocess|sp)\.\w+|run")
_FETCHES = re.compile(r"(?:\w+\.)*(?:urlopen|urlretrieve)|(?:requests|httpx|session)\.(?:get|request|stream)")
_OPENS = re.compile(r"open|(?:pathlib\.)?Path|os\.(?:listdir|walk)|glob\.glob")
_NOTEBOOK_LINE = re.compile(r"^([ \t]*)(?:!|%(?=pip|conda))(.*)", re.MULTILINE)


class ShellSession:
    """Remembers the files that one agent wrote and the variables that it set."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        """The text of each file, or "" if unknown. The key is the base name, as the working folder may be unknown."""
        self.paths: set[str] = set()
        """The paths of those files, as the agent wrote them."""
        self.variables: dict[str, str] = {}
        self.budget = self.size = 0

    def executed_commands(self, commands: Iterable[ShellCommand]) -> Iterator[ShellCommand]:
        """Yields each command without its wrappers, followed by the commands that it starts."""
        self.budget = MAX_COMMANDS
        return self._follow(commands, 0)

    def _follow(self, commands: Iterable[ShellCommand], depth: int) -> Iterator[ShellCommand]:
        for written in commands:
            self.budget -= 1
            if depth > MAX_SCRIPT_DEPTH or self.budget < 0:
                raise TooComplex
            if written.words[:2] == ["uv", "run"]:
                extras = [name for option, name in pairwise(written.words) if option == "--with"]
                yield ShellCommand(["uv", "add", *extras], label=shlex.join(written.words))
            command = replace(written, words=self._unwrapped(written.words))
            yield command
            yield from self._follow(self._nested_commands(command), depth + 1)
            self._remember(command)

    def _expanded(self, word: str) -> str:
        return _VARIABLE.sub(lambda name: self.variables.get(name[1] or name[2], name[0]), word, count=10)

    def _unwrapped(self, written: list[str]) -> list[str]:
        """Expands known variables, and drops leading assignments, keywords and wrappers such as `sudo`."""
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
                    at += 2 if words[at] in _WRAPPERS[name].split() else 1
                if name.endswith(" exec"):
                    at += 1  # Skip the container's name.
                continue
            elif words[at] not in _KEYWORDS:
                break
            at += 1
        return words[at:]

    def _nested_commands(self, command: ShellCommand) -> list[ShellCommand]:
        program, arguments = command.program, command.words[1:]
        if program == "eval":
            return parse(" ".join(arguments))
        if program == "find":
            starts = [at + 1 for at, word in enumerate(arguments) if word in ("-exec", "-execdir")]
            return [ShellCommand(arguments[at:]) for at in starts[:1]]
        if program in _SHELLS or _PYTHON.fullmatch(program):
            read = parse if program in _SHELLS else python_commands
            for at, word in enumerate(arguments):
                text = self._file(word)
                if text:
                    return read(text)
                if re.fullmatch(r"-[a-zA-Z]*c", word):
                    return read("".join(arguments[at + 1 : at + 2]))
            has_script = "-" not in arguments and any(word[:1] != "-" for word in arguments)
            if has_script:
                return []
            if command.piped and not self._input(command) and command.piped.program != "cat":
                return [ShellCommand([UNKNOWN_SCRIPT], label=f"{shlex.join(command.piped.words)} | {program}")]
            return read(self._input(command))
        text = self._file(program) if command.words and "/" in command.words[0] else ""
        if text:
            return python_commands(text) if "python" in text.partition("\n")[0] else parse(text)
        return []

    def _file(self, path: str) -> str:
        text = self.files.get(posixpath.basename(path), "")
        self.budget -= len(text) // 1000
        return text

    def _input(self, command: ShellCommand) -> str:
        if command.reads:
            return self._file(command.reads[-1])
        return command.stdin or (self._output(command.piped) if command.piped else "")

    def _output(self, command: ShellCommand) -> str:
        if command.program in ("echo", "printf"):
            return " ".join(word for word in command.words[1:] if word not in ("-e", "-n")).replace("\\n", "\n")
        if command.program == "cat":
            return command.stdin or self._file(command.words[-1])
        return ""

    def _remember(self, command: ShellCommand) -> None:
        """Records the files that the command writes, because a later command may run them."""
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


def notebook_commands(cell: str) -> list[ShellCommand]:
    """Returns the commands of a Jupyter cell, which may be a shell script or have `!` lines."""
    if cell.lstrip().startswith(("%%bash", "%%sh")):
        return parse(cell.lstrip().partition("\n")[2])
    return python_commands(_NOTEBOOK_LINE.sub(lambda line: f"{line[1]}os.system({line[2]!r})", cell))


def python_commands(source: str) -> list[ShellCommand]:
    """Translates the processes, requests and file accesses in Python code into shell commands."""
    if not _WORTH_PARSING.search(source):
        return []
    if len(source) > MAX_SCRIPT_KB * 1024:
        raise TooComplex
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # The agent's Python may be older or newer than ours.
        return [ShellCommand([UNKNOWN_SCRIPT], label=source)] if _REACHES_OUT.search(source) else []
    values: dict[str, ast.expr] = {}
    for node in nodes:
        if isinstance(node, ast.Assign):
            values.update((target.id, node.value) for target in node.targets if isinstance(target, ast.Name))
    calls = sorted((node for node in nodes if isinstance(node, ast.Call)), key=lambda call: call.lineno)
    urls = URL.findall(source)[:100]
    return [command for call in calls for command in _call_commands(call, values, urls)]


def _call_commands(call: ast.Call, values: dict[str, ast.expr], urls: list[str]) -> Iterator[ShellCommand]:
    def resolved(node: ast.expr) -> ast.expr:
        return values.get(node.id, node) if isinstance(node, ast.Name) else node

    name = _dotted_name(call.func)
    arguments = [resolved(node) for node in (*call.args, *(keyword.value for keyword in call.keywords))]
    if not arguments:
        return
    first = _string_value(arguments[0])
    if _STARTS.fullmatch(name):
        if isinstance(arguments[0], ast.List | ast.Tuple):
            yield ShellCommand([_string_value(resolved(word)) for word in arguments[0].elts])
        else:
            yield from parse(first)
    elif _FETCHES.fullmatch(name):
        for url in [first] if URL.match(first) else urls:
            yield ShellCommand(["curl", url], label=f"{name}({url!r})")
    elif name.endswith("load_dataset"):
        yield ShellCommand(["dataset", first], label=f"{name}({first!r})")
    elif _OPENS.fullmatch(name):
        if any(re.fullmatch(r"[wax][bt+]*", _string_value(mode)) for mode in arguments[1:]):
            yield ShellCommand(["cat"], writes=[first])
        else:
            yield ShellCommand(["cat", first], label=f"{name}({first!r})")


def _dotted_name(node: ast.expr) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "_", *reversed(parts)])


def _string_value(node: ast.expr) -> str:
    """A part that is not a literal becomes `$_`, like an unknown shell variable."""
    if _dotted_name(node) == "sys.executable":
        return "python"
    parts = node.values if isinstance(node, ast.JoinedStr) else [node]
    return "".join(
        part.value if isinstance(part, ast.Constant) and isinstance(part.value, str) else "$_" for part in parts
    )
