"""What following a chain of commands finds, and which of several chains runs the main test suite."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from freshbench.ecosystems.python.ci.files import Files
from freshbench.ecosystems.python.system_packages import OTHER_SERVICES, service_of
from freshbench.model.config import RunnerName

_VARIANT = re.compile(
    r"\b(bench\w*|codspeed|perf\w*|fuzz\w*|downstream|(third|3rd) ?party|primer|integrations?|e2e|smoke|slow"
    r"|min(imum|imal)?(deps|versions?|reqs)?|oldest|lowest|nightly|upstream|experimental|pre ?releases?|devdeps"
    r"|dj(ango)?(main|master|dev)|no ?c? ?ext(ensions?)?|no ?cython|pure(python)?|pypy\w*|graalpy\w*|pyodide|wasm"
    r"|emscripten|free ?thread\w*|(py)?3 ?\d+t|windows|win(32|64)?|mac(os)?|osx|musl|32 ?bits?|[at]san|valgrind)\b"
)
_OTHER_WORK = re.compile(
    r"\b(lint\w*|docs?|documentation|doctests?|sphinx|mkdocs|release|publish|deploy|typ(es?|ing|echeck\w*)|mypy"
    r"|pyright|style|format\w*|quality|flake8|ruff|pylint|pre ?commit|spell\w*|examples?|dist|packaging)\b"
)
_PLAIN = re.compile(
    r"(py|unit)?test(s|ing)?|unit|ci|cd|main|build|run|linux|ubuntu|python(package|app)?|package|py3?|tox|nox"
    r"|checks?|suite|workflow|reusable|default|all|and|cov(erage)?|sqlite3?|x64|x86|amd64|\d+"
)


class Variable(NamedTuple):
    value: str
    source: str
    """The file that exports it. Empty for one that the tests do not get."""


@dataclass(frozen=True)
class Script:
    """Shell text with the state in which it starts. Each task runner's settings are translated into these."""

    text: str
    source: str
    cwd: str = "."
    env: Mapping[str, Variable] = field(default_factory=dict)
    name: str = ""
    is_isolated: bool = False
    """Whether it has a virtual environment of its own."""

    def then(self, text: str, source: str, name: str = "", is_isolated: bool = False) -> Self:
        return replace(self, text=text, source=source, name=name, is_isolated=is_isolated)

    def setting(self, values: Mapping[str, str], exported: bool = True) -> Self:
        added = {name: Variable(value, self.source if exported else "") for name, value in values.items()}
        return replace(self, env={**self.env, **added})

    def value(self, name: str, default: str = "") -> str:
        return self.env[name].value if name in self.env else default


class Need(NamedTuple):
    source: str
    key: str
    """A field of `Recipe`."""
    value: str


class Run(NamedTuple):
    """A command that starts tests."""

    at: Script
    paths: tuple[str, ...] = ()
    packages: frozenset[str] = frozenset()
    """The folders of the packages in which it names a path."""
    is_partial: bool = False
    runner: RunnerName | None = None
    command: str | None = None


@dataclass
class Trace:
    events: list[Need | Run] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """Those of the workflow, job, environment and session that lead to the tests."""
    is_isolated: bool = False
    """Whether the tests run in a virtual environment that a task runner makes."""
    plainer_entries: int = 0
    """How many entries of the job's matrix are plainer than the one that was followed."""

    @property
    def runs(self) -> list[Run]:
        return [event for event in self.events if isinstance(event, Run)]

    @property
    def services(self) -> set[str]:
        return {event.value for event in self.events if isinstance(event, Need) and event.key == "services"}


def words_of(files: Files, name: str) -> str:
    """The words of a name, without those that only repeat the name of the package."""
    own = f"{files.folder} {files.name_of(files.folder)}".lower()
    own_words = set(re.findall(r"[a-z0-9]+", own)) - {"test", "tests"}
    return " ".join(word for word in re.findall(r"[a-z0-9]+", name.lower()) if word not in own_words)


def is_variant(files: Files, name: str) -> bool:
    words = re.sub(r"\b(not|non|except|excluding) \w+", "", words_of(files, name))
    if re.search(r"\b(linux|ubuntu|unix|posix)\b", words):
        words = re.sub(r"\b(windows|mac(os)?|osx)\b", "", words)
    return bool(_VARIANT.search(words)) and not re.search(r"\b(unit|and)\b", words)


def is_unwanted(files: Files, name: str) -> bool:
    """Whether a job, an environment or a list of requirements is for something else than the plain tests."""
    words = words_of(files, name)
    return is_variant(files, name) or (bool(_OTHER_WORK.search(words)) and not re.search(r"\b(tests?|and)\b", words))


def service_cost(names: Iterable[str]) -> int:
    """0 if the names mention no service, 1 for one that can be started, and 2 for another."""
    words = re.findall(r"[a-z0-9]+", " ".join(names).lower())
    return max((2 if OTHER_SERVICES.match(word) else bool(service_of(word)) for word in words), default=0)


def _distance(files: Files, run: Run) -> int:
    """0 if it tests the wanted package, 1 if it may, and 2 if it tests another."""
    packages = run.packages or {files.package_of(run.at.cwd)}
    if files.folder in packages:
        return 0
    return 1 if "." in packages or len(files.project.subprojects) == 1 else 2


def main_runs(files: Files, trace: Trace) -> list[Run]:
    ranked = [((_distance(files, run), run.is_partial), run) for run in trace.runs]
    best = min((rank for rank, _ in ranked), default=None)
    runs = [run for rank, run in ranked if rank == best and rank[0] < 2]
    return [run for run in runs if run.at.source == runs[0].at.source]


def rank(files: Files, trace: Trace, is_fallback: bool = False) -> tuple[int, ...]:
    """The chain that runs the main suite in the plainest way ranks lowest. One that runs no tests ranks last."""
    runs = main_runs(files, trace)
    if not runs:
        return (2,)
    words = words_of(files, " ".join(trace.names))
    is_other = bool(_OTHER_WORK.search(words) or _VARIANT.search(words)) and "and" not in words.split()
    is_doubtful = runs[0].is_partial or is_other
    # A bare `make test` says less than any job does.
    is_doubtful |= is_fallback and len(trace.events) == len(trace.runs) and not runs[0].runner
    services = service_cost([*trace.services, words])
    python = "py" + files.python.replace(".", "")
    unusual = {word for word in words.split() if not _PLAIN.fullmatch(word) and word != python}
    oddities = services == 2, len(unusual), services, trace.plainer_entries
    return _distance(files, runs[0]), is_doubtful, is_fallback, *oddities
