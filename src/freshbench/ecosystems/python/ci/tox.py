"""Translate tox environments into scripts."""

import re
import shlex
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from freshbench.ecosystems.python.ci.files import MAX_DEPTH, UNKNOWN, Files, TooLarge, joined, scalars
from freshbench.ecosystems.python.ci.shell import Arguments, pip_install, substitute
from freshbench.ecosystems.python.ci.trace import Script, is_unwanted
from freshbench.ecosystems.python.project import matches, parse_ini, strings, table
from freshbench.model.snapshot import TESTBED

MAX_NAMES = 5000
MAX_ENVIRONMENTS = 200
_PYTHON = re.compile(r"(?:py(?:thon)?)?3\.?(\d+)")
_CONDITION = re.compile(r"((?:[\w!.{}-]|, ?)++):(?:\s+(.*)|$)")
_SUBSTITUTION = re.compile(r"(?<!\\)\{((?:[^{}]|\{[^{}]*+\})*+)\}")


@lru_cache(maxsize=2000)
def _names(text: str) -> tuple[str, ...]:
    """Expand `py{311,312}-a, 3.1{0-2}`."""

    def expand(name: str) -> Iterator[str]:
        group = re.search(r"\{([^{}]*+)\}", name)
        if not group:
            yield name
            return
        for choice in group[1].split(","):
            span = re.fullmatch(r"(\d{1,3})-(\d{1,3})", choice)
            ends = sorted(map(int, span.groups())) if span else []
            for value in range(ends[0], ends[1] + 1) if ends else [choice]:
                yield from expand(f"{name[: group.start()]}{value}{name[group.end() :]}")

    patterns = re.findall(r"(?:\{[^{}]*+\}|[^,\n{}])++", re.sub(r"#.*| ", "", text))
    return tuple(islice((name for pattern in patterns for name in expand(pattern[:300])), MAX_NAMES))


class _Config:
    """The settings in any of tox's formats, with the sections named as in tox.ini."""

    def __init__(self, files: Files, cwd: str, given: list[str]) -> None:
        self.files, self.source = files, ""
        self.sections: dict[str, Any] = {}
        for path in (files.find(cwd, name) for name in given or ["tox.ini", "setup.cfg", "pyproject.toml", "tox.toml"]):
            self.source, self.sections = path, self._read(path)
            if any(name.startswith("testenv") for name in self.sections):
                break
        self.folder = self.source.rpartition("/")[0] or "."
        self.named: dict[str, str] = {}
        for section in self.sections:
            if section.startswith("testenv:"):
                self.named |= dict.fromkeys(self.names(section.removeprefix("testenv:")), section)

    def _read(self, path: str) -> dict[str, Any]:
        if not path.endswith(".toml"):
            return {name.replace("tox:tox", "tox"): section for name, section in self.files.ini(path).items()}
        data = self.files.toml(path)
        data = table(data, "tool", "tox") if path.endswith("pyproject.toml") else data
        if "legacy_tox_ini" in data:
            return parse_ini(str(data["legacy_tox_ini"]))
        sections = {f"testenv:{name}": section for name, section in table(data, "env").items()}
        return {"tox": data, **sections, **({"testenv": data["env_run_base"]} if "env_run_base" in data else {})}

    def names(self, text: str) -> tuple[str, ...]:
        names = _names(text)
        self.files.spend("".join(names) * 10)
        return names

    def raw(self, section: str, key: str) -> Any:
        found = table(self.sections, section)
        return found.get(key, found.get(key.replace("_", "")))


class _Environment:
    def __init__(self, config: _Config, name: str, at: Script, posargs: list[str]) -> None:
        self.config, self.name, self.at, self.posargs = config, name, at, posargs
        self.factors = {*name.split("-"), "linux"}
        if not any(map(_PYTHON.fullmatch, self.factors)):
            self.factors |= {config.files.python, "py" + config.files.python.replace(".", "")}

    def get(self, key: str) -> list[str]:
        own = self.config.raw(self.config.named.get(self.name, ""), key)
        return list(self._lines(self.config.raw("testenv", key) if own is None else own, 0))

    def _applies(self, condition: str) -> bool:
        choices = (name.split("-") for name in self.config.names(condition))
        return any(all((part.lstrip("!") in self.factors) != part.startswith("!") for part in c) for c in choices)

    def _lines(self, value: Any, depth: int) -> Iterator[str]:
        if depth > MAX_DEPTH:
            raise TooLarge
        if isinstance(value, str):
            for line in strings(re.sub(r"\\\n\s*", " ", value)):
                self.config.files.spend(line)
                condition = _CONDITION.fullmatch(line)
                if not condition or self._applies(condition[1]):
                    text = re.sub(r"(^|\s)#.*", "", (condition[2] or "") if condition else line)
                    yield from strings(self._substitute(text, depth))
        elif isinstance(value, dict) and "replace" not in value:
            yield from (f"{name}={self._substitute(text, depth)}" for name, text in scalars(value).items())
        elif isinstance(value, dict) and value["replace"] == "ref":
            path = strings(value.get("of")) or ["env", str(value.get("env")), str(value.get("key"))]
            section = "testenv" if "env_run_base" in path else f"testenv:{''.join(path[-2:-1])}"
            yield from self._lines(self.config.raw(section, path[-1]), depth + 1)
        elif isinstance(value, dict):
            yield from self._lines(value.get("default"), depth + 1)
        elif isinstance(value, list):
            for item in value:
                lines = self._lines(item, depth + 1)
                yield from [joined(map(shlex.quote, lines), " ")] if isinstance(item, list) else lines

    def _substitute(self, text: str, depth: int) -> str:
        def value_of(match: re.Match[str]) -> str:
            kind, _, rest = match[1].partition(":")
            reference = re.fullmatch(r"\[([^\]]+)\](\w+)", match[1])
            if reference:
                return joined(self._lines(self.config.raw(reference[1], reference[2]), depth + 1), "\n")
            if kind == "posargs":
                return shlex.join(self.posargs) or self._substitute(rest, depth + 1)
            if kind == "env":
                name, has_default, default = rest.partition(":")
                return self.at.value(name, self._substitute(default, depth + 1) if has_default else UNKNOWN)
            top = f"{TESTBED}/{self.config.folder}".removesuffix("/.")
            known = {"toxinidir": top, "toxroot": top, "/": "/", ":": ":", "envpython": "python", "envbindir": "bin"}
            return known.get(match[1].replace("_", ""), UNKNOWN)

        return substitute(_SUBSTITUTION, value_of, text)

    def script(self) -> Script:
        def names(key: str) -> list[str]:
            return " ".join(self.get(key)).replace(",", " ").split()

        passed = names("pass_env")
        env = {name: found for name, found in self.at.env.items() if any(matches(name, p) for p in passed)}
        variables = {name.strip(): value.strip() for name, _, value in (x.partition("=") for x in self.get("set_env"))}
        self.at = self.at.setting(variables)
        lines = [pip_install(self.get("deps"), names("extras"), names("dependency_groups"))]
        lines += [shlex.join(["cd", folder]) for folder in self.get("change_dir")]
        lines += [line.lstrip("-! ") for line in (*self.get("commands_pre"), *self.get("commands"))]
        script = Script(joined(lines, "\n"), self.config.source, self.config.folder, env, self.name, is_isolated=True)
        return script.setting({name: value.strip("\"'") for name, value in variables.items()})


def tox(files: Files, at: Script, words: list[str]) -> Iterator[Script]:
    """The environments that the command selects, for the Python that is nearest to the wanted one."""
    args = Arguments(words, "-e -f -m -c --conf -x --override --installpkg --workdir --result-json")
    config = _Config(files, at.cwd, args.values("-c --conf"))
    if args.has("--notest --version -l -a --listenvs --help") or not config.sections:
        return iter(())
    asked = config.names(",".join(args.values("-e")) or at.value("TOXENV") or at.value("TOX_ENV"))
    patterns = [name.replace(UNKNOWN, "*") for name in asked if UNKNOWN in name]
    names = [name for name in asked if UNKNOWN not in name and name != "ALL"]
    if not names:
        listed = config.names("\n".join(strings(config.raw("tox", "env_list"))))
        names = [name for name in listed if any(matches(name, p) for p in patterns)] or list(listed)
    factors = {factor for value in args.values("-f") if UNKNOWN not in value for factor in value.split("-")}
    for variable, lines in table(config.sections, "gh-actions:env").items():
        mapping = dict(line.replace(" ", "").partition(":")[::2] for line in strings(lines))
        factors.update(strings(mapping.get(at.value(variable.upper()))))
    names = [name for name in names if factors <= set(name.split("-"))] or names
    names = [name for name in names if not is_unwanted(files, name)]
    minor = files.python.partition(".")[2]

    def distance(name: str) -> int:
        versions = [found[1] for found in map(_PYTHON.fullmatch, name.split("-")) if found]
        return abs(int(versions[0][:3]) - int(minor)) if versions else 0

    nearest = min((distance(name) for name in names if any(map(_PYTHON.fullmatch, name.split("-")))), default=0)
    names = [name for name in names if distance(name) <= nearest]
    # Where none is listed, take the factors that a plain run is likely to have.
    names = names[:MAX_ENVIRONMENTS] or ([] if asked and not patterns else ["py-test-tests-latest"])
    environments = [_Environment(config, name, at, args.rest) for name in names]
    released = [found for found in environments if not any("://" in line for line in found.get("deps"))]
    return (environment.script() for environment in released or environments)
