"""Parses a shell script into simple commands. It expands and runs nothing, and continues after a syntax error."""

import re
from dataclasses import dataclass, field

MAX_NESTING = 40
MAX_SCRIPT_KB = 1024
UNKNOWN_SCRIPT = "unread-script"
"""The program name of a placeholder command, for code whose text is unknown."""

_BLANK = re.compile(r"(?:[ \t\r]|\\\r?\n)*(?:#[^\n]*)?")
_REDIRECTION = re.compile(r"(?:\d{1,3}|&)?(<<<|<<-|<<|>>|>\||[<>]&|<>|[<>](?!\())")
_SEPARATOR = re.compile(r"\|\||\|&?|[;&\n()]")
_PLAIN = re.compile(r"""[^ \t\r\n;&|()<>'"`$\\]+""")
_QUOTED = re.compile(r'[^"`$\\]+')
_ANSI_STRING = re.compile(r"\$'((?:[^'\\]|\\.)*+)'?", re.DOTALL)
_BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*+)`?", re.DOTALL)
_ARITHMETIC = re.compile(r"\$?\(\([^()`\n]*(?:\([^()`\n]*\)[^()`\n]*)*+\)\)")


class TooComplex(Exception):
    """A script is too long or too deeply nested to follow."""


@dataclass(eq=False)
class ShellCommand:
    words: list[str] = field(default_factory=list)
    """With quotes removed. Variables stay as they were written, and a substitution becomes `$()`."""
    stdin: str = ""
    """A here-document or here-string."""
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    appends: bool = False
    piped: "ShellCommand | None" = field(default=None, repr=False)
    """The command whose output this one reads."""
    label: str = ""
    """How a finding quotes the command, if it was translated from a tool call or from Python."""

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2] if self.words else ""


def parse(script: str, depth: int = 0) -> list[ShellCommand]:
    if len(script) > MAX_SCRIPT_KB * 1024:
        raise TooComplex
    parser = _ShellParser(script, depth)
    parser.sequence(inside=False)
    return parser.commands


class _ShellParser:
    def __init__(self, text: str, depth: int) -> None:
        self.text = text
        self.depth = depth
        self.at = 0
        self.commands: list[ShellCommand] = []
        self.awaited: list[tuple[ShellCommand, str, bool, bool]] = []
        """Here-documents that begin on the next line: delimiter, whether it was quoted, whether tabs are dropped."""

    def sequence(self, inside: bool) -> None:
        """Parses commands to the end of the text or, if `inside` a substitution, to its closing bracket."""
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise TooComplex
        command = ShellCommand()
        brackets = 0
        while self._take(_BLANK) and self.at < len(self.text):
            if self.text.startswith("((", self.at) and self._take(_ARITHMETIC):
                continue
            if redirection := self._take(_REDIRECTION):
                self._redirect(command, redirection[1])
            elif separator := self._take(_SEPARATOR):
                if command.words or command.reads or command.writes:
                    self.commands.append(command)
                    command = ShellCommand(piped=command if separator[0] in ("|", "|&") else None)
                if separator[0] == "\n":
                    self._here_documents()
                brackets += {"(": 1, ")": -1}.get(separator[0], 0)
                if inside and brackets < 0:
                    break
            else:
                command.words.append(self._word())
        if command.words or command.reads or command.writes:
            self.commands.append(command)
        self.depth -= 1

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.at)
        if match:
            self.at = match.end()
        return match

    def _redirect(self, command: ShellCommand, operator: str) -> None:
        self._take(_BLANK)
        start = self.at
        target = self._word()
        if operator == "<<<":
            command.stdin = target
        elif operator.startswith("<<"):
            self.awaited.append((command, target, self.text[start : self.at] != target, operator == "<<-"))
        elif not (operator.endswith("&") and (target.isdigit() or target == "-")):
            (command.reads if operator.startswith("<") else command.writes).append(target)
            command.appends |= operator == ">>"

    def _here_documents(self) -> None:
        awaited = self.awaited
        self.awaited = []
        for command, delimiter, is_quoted, drops_tabs in awaited:
            indent = r"\t*" if drops_tabs else ""
            last_line = re.compile(rf"^{indent}{re.escape(delimiter)}(?:\r?$|(?=\)))", re.MULTILINE)
            end = last_line.search(self.text, self.at)
            command.stdin = self.text[self.at : end.start() if end else None]
            self.at = end.end() if end else len(self.text)
            if not is_quoted:
                body = _ShellParser(command.stdin, self.depth)
                while body.at < len(body.text):
                    body._double_quoted()
                self.commands += body.commands

    def _word(self) -> str:
        parts = []
        while self.at < len(self.text):
            character = self.text[self.at]
            if plain := self._take(_PLAIN):
                parts.append(plain[0])
            elif ansi := self._take(_ANSI_STRING):
                parts.append(re.sub(r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), ansi[1]))
            elif character == "'":
                end = self.text.find("'", self.at + 1)
                end = len(self.text) if end < 0 else end
                parts.append(self.text[self.at + 1 : end])
                self.at = end + 1
            elif character == '"':
                self.at += 1
                parts.append(self._double_quoted())
            elif character == "\\":
                parts.append(self.text[self.at + 1 : self.at + 2].strip("\n"))
                self.at += 2
            elif character in "$`" or self.text.startswith(("<(", ">("), self.at):
                parts.append(self._expansion())
            else:
                break
        return "".join(parts)

    def _double_quoted(self) -> str:
        parts = []
        while self.at < len(self.text) and self.text[self.at] != '"':
            if plain := self._take(_QUOTED):
                parts.append(plain[0])
            elif self.text[self.at] == "\\":
                escaped = self.text[self.at + 1 : self.at + 2]
                parts.append(escaped.strip("\n") if escaped in '"`$\\\n' else f"\\{escaped}")
                self.at += 2
            else:
                parts.append(self._expansion())
        self.at += 1
        return "".join(parts)

    def _expansion(self) -> str:
        arithmetic = self._take(_ARITHMETIC)
        if arithmetic:
            return arithmetic[0]
        backticks = self._take(_BACKTICKS)
        if backticks:
            self.commands += parse(re.sub(r"\\([`\\$])", r"\1", backticks[1]), self.depth)
        elif self.text.startswith("(", self.at + 1):
            self.at += 2
            self.sequence(inside=True)
        else:
            self.at += 1
            return "$"
        return "$()"
