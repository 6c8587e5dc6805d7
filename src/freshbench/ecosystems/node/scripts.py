"""Follows the scripts of a package.json to the programs that they call. Nothing is run."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import groupby, islice
from typing import NamedTuple

from freshbench.ecosystems.node.project import NodeProject, table

MAX_STEPS = 200
MAX_DEPTH = 8
_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_RUNS_SCRIPTS = ("run-s", "run-p", "npm-run-all", "npm-run-all2")
# Each starts the command that follows its own options. The pattern matches the options that take the next word.
_WRAPPERS = {
    **dict.fromkeys(("cross-env", "env", "exec", "time", "xvfb-run"), ""),
    "npx": "-p|--package",
    **dict.fromkeys(
        ("c8", "nyc"),
        "-[rxnoeic]|--(?:reporter|exclude|include|extension|require|config|src|temp-dir(?:ectory)?|reports?-dir"
        "|lines|branches|functions|statements|nycrc-path)",
    ),
    **dict.fromkeys(("dotenv", "dotenvx", "env-cmd"), "-[efvc]|--file|run"),
}
_FIND = re.compile(r"\$\(find ((?:\\.|[^()\\])*)\)|`find ([^`]*)`")
_SUBSTITUTION = re.compile(r"\$\((?:\\.|[^()\\])*\)|`[^`]*`")
_WITH_DEFAULT = re.compile(r"\$\{\w+:?-([^}]*)\}")
_REDIRECTION = re.compile(r"(?<!\S)[12&]?>>?(?:&[12]|\s*[^\s;&|]+)")
_PROGRAM_FILE = re.compile(r"(?:.*/)?node_modules/(?:\.bin/)?(?:@[^/]+/)?_?([^/]+?)(?:-cli)?(?:/.*)?")


class Step(NamedTuple):
    """One call of a program."""

    folder: str
    """As `NodeProject` writes folders."""
    variables: Mapping[str, str]
    program: str
    arguments: Sequence[str]
    scripts: Sequence[str]
    """The names of the scripts that lead to it."""
    line: str
    """The command line that it is a part of."""


def scripts_of(project: NodeProject, folder: str) -> dict[str, str]:
    return {name: text for name, text in table(project.manifest(folder), "scripts").items() if isinstance(text, str)}


def steps_of(project: NodeProject, folder: str, line: str) -> list[Step]:
    """The programs that a command line calls, in order."""
    return list(islice(_steps(project, Step(folder, {}, "", (), (), line)), MAX_STEPS))


def _steps(project: NodeProject, caller: Step) -> Iterator[Step]:
    """The arguments of `caller` are added to the last command of its line."""
    commands = _commands(caller.line)
    for words in commands:
        step = _unwrapped(caller, [*words, *caller.arguments] if words is commands[-1] else words)
        if step.program == "cd" and step.arguments:
            path = posixpath.normpath(posixpath.join(caller.folder, step.arguments[0]))
            caller = caller._replace(folder="" if path == "." else f"{path}/")
        elif step.program == "export":
            caller = caller._replace(variables=_unwrapped(caller, step.arguments).variables)
        elif len(step.scripts) < MAX_DEPTH and (called := list(_called_lines(project, step))):
            for each in called:
                yield from _steps(project, each)
        elif step.program:
            yield step


def _commands(line: str) -> list[list[str]]:
    line = _FIND.sub(lambda call: _as_globs(call[1] or call[2] or ""), line)
    line = _REDIRECTION.sub("", _SUBSTITUTION.sub("", _WITH_DEFAULT.sub(r"\1", line)))
    lexer = shlex.shlex(line.replace("\n", ";"), posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = [word for word in lexer if not re.fullmatch(r"\$(?:[@*]|\w+|\{\w+\})", word)]
    except ValueError:
        return []
    groups = groupby(words, key=lambda word: re.fullmatch(r"[;&|()]+", word) is not None)
    return [list(group) for is_operator, group in groups if not is_operator]


def _as_globs(arguments: str) -> str:
    """What `find FOLDERS -name PATTERN...` prints."""
    folders = re.split(r"(?:^|\s)[-\\!'\"]", arguments)[0].split()
    names = re.findall(r"""(?<!! )(?<!-not )-i?name\s+["']?([^\s"']+)""", arguments) or ["*"]
    return shlex.join(f"{folder.rstrip('/')}/**/{name}" for folder in folders for name in names)


def _unwrapped(caller: Step, words: Sequence[str]) -> Step:
    variables, rest = dict(caller.variables), list(words)
    while rest:
        word = rest.pop(0)
        program = match[1] if (match := _PROGRAM_FILE.fullmatch(word)) else word.removeprefix("_")
        if re.match(r"[A-Za-z_]\w*=", word):
            name, _, value = word.partition("=")
            variables[name] = re.sub(rf"\$\{{?{name}\b\}}?", "", value).strip()
        elif program in _MANAGERS and rest[:1] == ["exec"]:
            rest[0] = "npx"
        elif program in _WRAPPERS:
            while rest and (rest[0].startswith("-") or (program, rest[0]) == ("dotenvx", "run")):
                option = rest.pop(0)
                del rest[: option != "run" and re.fullmatch(_WRAPPERS[program], option) is not None]
        elif program == "node" and (at := _installed_program(rest)) is not None:
            variables |= (
                {"NODE_OPTIONS": " ".join([variables.get("NODE_OPTIONS", ""), *rest[:at]]).strip()} if at else {}
            )
            del rest[:at]
        else:
            return caller._replace(variables=variables, program=program, arguments=rest)
    return caller._replace(variables=variables, program="", arguments=())


def _installed_program(arguments: Sequence[str]) -> int | None:
    """The place of the program in `node OPTIONS node_modules/jest/bin/jest.js`."""
    found = (at for at, word in enumerate(arguments) if _PROGRAM_FILE.fullmatch(word) and "bin/" in word)
    return next(found, None)


def _called_lines(project: NodeProject, step: Step) -> Iterator[Step]:
    """Each script that a step runs, as the caller of its line."""
    scripts = scripts_of(project, step.folder)
    words = [word for word in step.arguments if not word.startswith("-")]

    def script(name: str, arguments: Sequence[str] = ()) -> Iterator[Step]:
        for each in (f"pre{name}", name):
            if each in scripts and each not in step.scripts:
                passed = arguments if each == name else ()
                yield step._replace(arguments=passed, scripts=(*step.scripts, each), line=scripts[each])

    if step.program in _RUNS_SCRIPTS:
        for name in (name for pattern in words for name in scripts if fnmatchcase(name, pattern)):
            yield from script(name)
    elif step.program == "concurrently":
        for word in words:
            yield step._replace(
                arguments=(), line=re.sub(r"^(?:npm|pnpm|yarn):", "run-s ", word), scripts=(*step.scripts, "")
            )
    elif step.program == "node" and step.arguments[:1] == ["--run"] and words:
        yield from script(words[0])
    elif step.program in _MANAGERS and words:
        name = words[1] if words[0] in ("run", "run-script") and words[1:] else words[0]
        after = step.arguments[step.arguments.index(name) + 1 :]
        if step.program == "npm":
            after = after[after.index("--") :] if "--" in after else []
        after = [word for word in after if word != "--"]
        if name in scripts:
            yield from script(name, after)
        elif step.program != "npm":
            yield step._replace(arguments=after, line=shlex.quote(name), scripts=(*step.scripts, ""))
