"""Translate the targets of make and just, and the scripts of Hatch, Poe and PDM, into scripts."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from freshbench.ecosystems.python.ci.files import MAX_DEPTH, UNKNOWN, Files, items, joined, scalars, text_of
from freshbench.ecosystems.python.ci.shell import Arguments, pip_install, substitute
from freshbench.ecosystems.python.ci.trace import Script, is_unwanted
from freshbench.ecosystems.python.project import strings, table
from freshbench.model.snapshot import TESTBED

_ASSIGNMENT = re.compile(r"(export +)?([\w.-]++) *+([:?+]*+)= *(.*)")
_RULE = re.compile(r"@?([^\s:#][^:#]*+)::?(?!=)([^#]*)")
_MAKE_VARIABLE = re.compile(r"\$\$|\$[({]((?:[^(){}]|[({][^(){}]*+[)}])*+)[)}]")
_JUST_VARIABLE = re.compile(r"\{\{([^{}]*+)\}\}")
_HATCH_FIELD = re.compile(r"(?<!\$)\{(\w++)(?::([^{}]*+))?\}")


def make(files: Files, at: Script, words: list[str], is_just: bool = False) -> Iterator[Script]:
    """Makefiles and justfiles have the same outline. Of two conditional assignments, the first counts."""
    args = Arguments(words, "-C --directory -f --file --justfile")
    cwd = files.find(at.cwd, *(args.values("-C --directory") or ["."])) or UNKNOWN
    usual = ["justfile", "Justfile", ".justfile"] if is_just else ["GNUmakefile", "Makefile", "makefile"]
    path = files.find(cwd, *(args.values("-f --file --justfile") or usual))
    given = dict(word.split("=", 1) for word in args.operands if "=" in word)
    values = {"MAKE": "make", "CURDIR": f"{TESTBED}/{cwd}", "PWD": f"{TESTBED}/{cwd}"}
    exported, rules = [], dict[str, list[str]]()
    current: list[str] = []
    files.spend(files.text(path))
    for line in re.sub(r"\\\n\s*", " ", files.text(path)).splitlines():
        if line.startswith(("\t", " ") if is_just else "\t"):
            for target in current:
                files.spend()
                rules[target].append(line.strip().lstrip("@-+"))
        elif assignment := _ASSIGNMENT.fullmatch(line.strip()):
            is_exported, name, operator, value = assignment.groups()
            value = value.partition(" #")[0].strip("\"' " if is_just else " ")
            if operator == "+":
                values[name] = joined([values.get(name, ""), value], " ")
            else:
                values.setdefault(name, at.value(name, value) if operator == "?" else value)
            exported += [name] if is_exported else []
        elif rule := _RULE.match(line):
            current = rule[1].split()
            if is_just:
                parameters = (parameter.lstrip("*+$").partition("=") for parameter in current[1:])
                values = {name: default.strip("\"'") for name, _, default in parameters} | values
                current = current[:1]
            before = [] if "=" in rule[2] else re.findall(r"[^\s|()]+" if is_just else r"[^\s|]+", rule[2])
            for target in current:
                files.spend(rule[2])
                rules.setdefault(target, []).extend(f"{'just' if is_just else 'make'} {name}" for name in before)
    values |= given

    def expand(text: str, depth: int = 0) -> str:
        def value_of(match: re.Match[str]) -> str:
            files.spend()
            name = (match[1] or "").strip()
            if name in values and depth < 8:
                return expand(values[name], depth + 1)
            return "$" if match[0] == "$$" else at.value(name) if name.isidentifier() else UNKNOWN

        return substitute(_JUST_VARIABLE if is_just else _MAKE_VARIABLE, value_of, text)

    targets = [word for word in args.operands if "=" not in word] or [name for name in rules if name[0] != "."][:1]
    lines = [line for target in targets if not is_unwanted(files, target) for line in rules.get(target, [])]
    # Each line has a shell of its own, unless a recipe of just is one script.
    form = "{}" if lines and lines[0].startswith("#!") else "(\n{}\n)"
    script = replace(at.then(joined((form.format(expand(line)) for line in lines), "\n"), path), cwd=cwd)
    yield script.setting({name: expand(values[name]) for name in exported}).setting(given, exported=False)


def just(files: Files, at: Script, words: list[str]) -> Iterator[Script]:
    return make(files, at, words, is_just=True)


def hatch_environments(files: Files, cwd: str) -> tuple[str, dict[str, Any]]:
    """The file that declares them, and their settings."""
    own = table(files.toml(files.find(cwd, "hatch.toml")), "envs")
    source = files.find(cwd, "hatch.toml" if own else "pyproject.toml")
    return source, own or files.pyproject(cwd, "tool", "hatch", "envs")


def hatch(files: Files, at: Script, words: list[str]) -> Iterator[Script]:
    args = Arguments([word for word in words if not word.startswith("+")], "-e --env", stop_at_operand=True)
    source, environments = hatch_environments(files, at.cwd)
    match args.operands:
        case ["test", *rest]:
            name, command = "hatch-test", ["pytest", *Arguments(rest, "-py --python -i -x").operands]
        case ["run", first, *rest]:
            name, _, program = first.rpartition(":")
            name, command = name or "".join(args.values("-e --env")) or at.value("HATCH_ENV"), [program, *rest]
        case _:
            return
    name = name if name in environments else name.partition(".")[0] or "default"
    settings: dict[str, Any] = {}
    parent = name
    for _ in range(MAX_DEPTH):
        own = table(environments, parent)
        settings = own | settings | {key: table(own, key) | table(settings, key) for key in ("scripts", "env-vars")}
        parent = str(own.get("template", parent if parent == "hatch-test" else "default"))

    def field(match: re.Match[str]) -> str:
        if match[1] == "env":
            variable, _, default = (match[2] or "").partition(":")
            return at.value(variable, default)
        known = {"args": shlex.join(command[1:]) or match[2] or "", "root": f"{TESTBED}/{at.cwd}"}
        return known.get(match[1], UNKNOWN)

    def lines(line: str, seen: tuple[str, ...] = ()) -> Iterator[str]:
        files.spend(line)
        first, _, rest = line.lstrip("- ").partition(" ")
        if first in settings["scripts"] and first not in seen:
            for inner in strings(settings["scripts"][first]):
                yield from lines(f"{inner} {rest}", (*seen, first))
        else:
            yield substitute(_HATCH_FIELD, field, f"{first} {rest}")

    listed = [*strings(settings.get("dependencies")), *strings(settings.get("extra-dependencies"))]
    listed = [substitute(_HATCH_FIELD, field, line) for line in listed]
    install = pip_install(listed, strings(settings.get("features")), strings(settings.get("dependency-groups")))
    script = at.then(joined([install, *lines(shlex.join(command))], "\n"), source, name, is_isolated=True)
    yield script.setting({key: substitute(_HATCH_FIELD, field, x) for key, x in scalars(settings["env-vars"]).items()})


def pyproject_task(files: Files, at: Script, words: list[str], tool: str) -> Iterator[Script]:
    """A task of `poe` or taskipy's `task`, or a script of `pdm`."""
    keys = {"poe": ("poe", "tasks"), "task": ("taskipy", "tasks"), "pdm": ("pdm", "scripts")}[tool]
    tasks = files.pyproject(at.cwd, "tool", *keys)
    name, *rest = Arguments(words, "", stop_at_operand=True).operands or [""]
    if name not in tasks:
        return
    task, call = tasks[name], "pdm run" if tool == "pdm" else tool

    def line(step: Any, is_reference: bool) -> str:
        if isinstance(step, str):
            return f"{call} {step}" if is_reference else step
        command = table(step).get("cmd") or table(step).get("shell")
        if "ref" in table(step):
            return f"{call} {step['ref']}"
        return shlex.join(strings(command)) if isinstance(command, list) else text_of(command)

    steps = task if isinstance(task, list) else items(table(task).get("sequence") or table(task).get("composite"))
    text = joined((line(step, True) for step in steps), "\n") or f"{line(task, False).strip()} {shlex.join(rest)}"
    text = re.sub(r"\{args(?::([^{}]*+))?\}", r"\1", text)
    shared = table(tasks, "_", "env") | files.pyproject(at.cwd, "tool", tool, "env")
    yield at.then(text, files.find(at.cwd, "pyproject.toml"), name).setting(scalars(shared | table(task, "env")))
