"""Split shell text into the simple commands that it would probably run."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from freshbench.ecosystems.python.ci.files import MAX_DEPTH, MAX_TEXT, UNKNOWN, TooLarge, joined
from freshbench.ecosystems.python.ci.trace import Script
from freshbench.ecosystems.python.project import matches
from freshbench.model.snapshot import TESTBED

_TOKEN = re.compile(
    r"""#.*|;;|&&|\|\||\d?[<>]+&?|[\n;&|()]|(?:'[^']*+'|"(?:\\.|[^"\\])*+"|\\.|\$\{[^{}\n]*+\}|[^\s;&|()<>'"\\])++"""
)
_PART = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)|((?:\$\{[^{}]*\}|[^'"\\])+)""")
_VARIABLE = re.compile(r"\$\{(\w+|[@*])(?::?[-=]([^{}]*)|([^{}\w][^{}]*))?\}|\$([A-Za-z_]\w*|[\d@*])")
_KEYWORDS = {"then", "do", "done", "{", "}", "!", "while", "until", "time", "local", "readonly"}


def substitute(pattern: re.Pattern[str], value_of: Callable[[re.Match[str]], str], text: str) -> str:
    """Like `pattern.sub`, with a limit on the size of the result."""

    def parts() -> Iterator[str]:
        end = 0
        for match in pattern.finditer(text):
            yield text[end : match.start()] + value_of(match)
            end = match.end()
        yield text[end:]

    return joined(parts())


def expand(tokens: Sequence[str], at: Script) -> list[str]:
    """Replace variables, remove quotes and split words."""

    def value_of(match: re.Match[str]) -> str:
        name = match[1] or match[4]
        if name in ("PWD", "GITHUB_WORKSPACE"):
            return f"{TESTBED}/{at.cwd}" if name == "PWD" else TESTBED
        if match[2] is not None:
            return at.value(name) or match[2].strip("\"'")
        return UNKNOWN if match[3] else at.value(name, "" if name in "@*" else UNKNOWN)

    def parts(token: str) -> Iterator[str]:
        for single, double, escaped, bare in _PART.findall(token):
            value = substitute(_VARIABLE, value_of, double or bare).replace('\\"', '"')
            splits = (bare and not re.match(r"\w+=", token)) or double in ("$@", "${@}")
            yield single + escaped + ("\0".join(re.split(r"\s+", value)) if splits else value)

    def words(token: str) -> list[str]:
        may_be_empty = token[0] in "'\"" and "@" not in token
        return [word for word in joined(parts(token)).split("\0") if word or may_be_empty]

    found = joined(f"\0{word}" for token in tokens for word in words(token))
    return found.split("\0")[1:]


def _tokens(text: str) -> list[str]:
    if len(text) > MAX_TEXT:
        raise TooLarge
    lines, terminator = [], None
    for line in text.replace("\\\n", " ").splitlines():
        if terminator:
            terminator = None if line.strip() == terminator else terminator
        elif not line.lstrip().startswith("#"):
            lines.append(line)
            here_document = re.search(r"(?<!<)<<-? ?['\"]?([A-Za-z_]+)['\"]?(\s|$)", line)
            terminator = here_document[1] if here_document else None
    text = re.sub(r"\$\(pwd\)|`pwd`", "${PWD}", "\n".join(lines))
    for _ in range(4):
        text = re.sub(r"\$\([^()]*+\)|`[^`]*+`", UNKNOWN, text)
    return [token for token in _TOKEN.findall(text) if not token.startswith("#")]


def _holds(words: list[str]) -> bool | None:
    """The result of a test, where it compares text. A variable that nothing sets counts as empty."""
    match [word.replace(UNKNOWN, "") for word in words if word not in ("[", "[[", "]", "]]", "test")]:
        case [left, "=" | "==" | "!=" as operator, right]:
            return matches(left, right) == (operator != "!=")
        case ["-n" | "-z" as operator, *rest]:
            return any(rest) == (operator == "-n")
    return None


def commands(text: str, state: Callable[[], Script]) -> Iterator[list[str]]:
    """Yield the words of each command, and "(" and ")" for subshells. Where a test is unclear, every branch runs.

    `state` gives the variables, which the caller changes between commands. A redirection is kept as two words.
    """
    active: list[bool] = []
    taken: list[bool] = []
    subjects: list[str] = []
    pending: list[str] = []
    in_pattern = skip = False
    for token in [*_tokens(text), "\n"]:
        if token not in ("\n", ";", ";;", "&", "&&", "|", "||", "(", ")"):
            if pending or token not in _KEYWORDS:
                pending.append(token)
            if pending[:1] == ["case"] and token == "in":
                subjects.append("".join(expand(pending[1:-1], state())))
                active, taken, pending, in_pattern = [*active, False], [*taken, False], [], True
            continue
        if in_pattern and pending != ["esac"]:
            if token == ")" and active:
                patterns = expand(pending, state())
                active[-1] = not taken[-1] and any(matches(subjects[-1], pattern) for pattern in patterns)
                taken[-1] |= active[-1]
                pending, in_pattern = [], False
            continue
        words, pending = expand(pending, state()), []
        keyword = words[0] if words else ""
        if keyword == "if":
            active, taken = [*active, True], [*taken, False]
        if len(active) > MAX_DEPTH:
            raise TooLarge
        if keyword in ("if", "elif", "else") and active:
            holds = None if keyword == "else" else _holds(words[1:])
            words = words[2:] if words[1:2] == ["!"] else words[1:]
            active[-1] = not taken[-1] and holds is not False
            taken[-1] |= bool(holds)
        elif keyword in ("fi", "esac"):
            subjects = subjects[:-1] if keyword == "esac" else subjects
            active, taken, words, in_pattern = active[:-1], taken[:-1], [], False
        if words and all(active) and not skip:
            yield words
        if token in ("(", ")"):
            yield [token]
        skip = keyword in ("[", "[[", "test") and (token, _holds(words)) in (("&&", False), ("||", True))
        in_pattern = token == ";;" and bool(subjects)


class Arguments:
    """A command's options and operands. `valued` names the options that take a value."""

    def __init__(self, words: Sequence[str], valued: str, stop_at_operand: bool = False) -> None:
        self.options: list[tuple[str, str]] = []
        self.operands: list[str] = []
        self.rest: list[str] = []
        """What follows `--`."""
        takes_value, remaining = valued.split(), list(reversed(words))
        while remaining:
            word = remaining.pop()
            if word == "--":
                self.rest = remaining[::-1]
                break
            if not word.startswith("-"):
                self.operands.append(word)
                if stop_at_operand:
                    self.operands += remaining[::-1]
                    break
            elif word in takes_value and remaining and not remaining[-1].startswith("-"):
                self.options.append((word, remaining.pop()))
            elif word[:2] in takes_value:
                self.options.append((word[:2], word[2:].lstrip("= ")))
            else:
                self.options.append((word.partition("=")[0], word.partition("=")[2]))

    def has(self, names: str) -> bool:
        return any(name in names.split() for name, _ in self.options)

    def values(self, names: str) -> list[str]:
        return [value for name, value in self.options if name in names.split() and value]

    def names(self, options: str) -> list[str]:
        """The values, split at commas and spaces."""
        return " ".join(self.values(options)).replace(",", " ").split()


def pip_install(requirements: Sequence[str], extras: Sequence[str] = (), groups: Sequence[str] = ()) -> str:
    """The command that installs what a task runner's settings list."""
    words = [f"--group={group}" for group in groups] + ([f".[{','.join(extras)}]"] if extras else [])
    for line in requirements:
        words += line.split() if line.startswith("-") else [line]
    return shlex.join(["pip", "install", *words])
