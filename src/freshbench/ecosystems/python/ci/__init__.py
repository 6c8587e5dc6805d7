"""Read how a project tests itself, from its workflows, task runners and scripts. They are parsed and never run."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from freshbench.ecosystems.python.ci.files import Files
from freshbench.ecosystems.python.ci.follow import Follower
from freshbench.ecosystems.python.ci.newest import best_of
from freshbench.ecosystems.python.ci.shell import Arguments
from freshbench.ecosystems.python.ci.task_runners import hatch_environments
from freshbench.ecosystems.python.ci.test_commands import SETTINGS
from freshbench.ecosystems.python.ci.trace import Need, Run, Script, Trace, Variable, main_runs, rank
from freshbench.ecosystems.python.ci.variables import needed_variables
from freshbench.ecosystems.python.ci.workflows import workflow_traces
from freshbench.ecosystems.python.project import UNREADABLE, PythonProject, strings
from freshbench.model.config import Recipe, RecipeAddition
from freshbench.model.errors import storable

_USUAL_COMMANDS = (
    "tox",
    "nox",
    *(f"{runner} {name}" for runner in ("make", "just", "poe", "pdm run", "task", "inv") for name in ("test", "tests")),
    *(f"sh {path}" for path in ("scripts/test.sh", "scripts/test", "runtests.sh", "run_tests.sh", "run-tests.sh")),
)
_USUAL_SCRIPTS = ("runtests.py", "run_tests.py", "tests/runtests.py", "manage.py test", "tests/manage.py test")


class TestSetup(NamedTuple):
    additions: list[RecipeAddition]
    """One for each file and kind of thing. The reason is the file's path."""
    test_paths: list[str]
    """The existing folders and files that the pytest command names, from the repository's top."""


TestSetup.__test__ = False  # type: ignore[attr-defined]


def read_test_setup(project: PythonProject, folder: str = "", python: str = "3.12") -> TestSetup:
    """`folder` is the subproject whose tests are wanted, with a final slash, or "" for the top."""
    files = Files(project, folder, python)
    ranked = [(rank(files, trace), trace) for trace in workflow_traces(files)]
    usual = list(_usual_traces(files))
    ranked += [(rank(files, trace, is_fallback=True), trace) for trace in usual]
    trace = ranked[best_of(files, ranked)][1]
    runs = main_runs(files, trace)
    if not runs:
        # tox's lists still tell what the tests need when its commands are not understood.
        trace = next((trace for trace in usual[:1] if not trace.runs), Trace())
    events = trace.events[: trace.events.index(runs[-1])] if runs else trace.events
    needs = [event for event in events if isinstance(event, Need)]
    paths = (
        [path for run in runs for path in run.paths] if all(run.paths and not run.is_partial for run in runs) else []
    )
    return TestSetup(_additions(files, needs, runs[0] if runs else Run(Script("", ""))), list(dict.fromkeys(paths)))


def _usual_traces(files: Files) -> Iterator[Trace]:
    """Follow the commands that a contributor would try."""
    for cwd in dict.fromkeys([files.folder, "."]):
        environments = hatch_environments(files, cwd)[1]
        hatch = ["hatch test"] if "hatch-test" in environments else []
        for name in (name for name in ("test", "tests", "default") if name in environments):
            hatch += [f"hatch run {name}:{script}" for script in ("test", "run", "pytest")]
        uses_pytest = files.project.pytest_settings or files.find(cwd, "conftest.py", "tests/conftest.py")
        scripts = [f"python {script}" for script in _USUAL_SCRIPTS if files.find(cwd, script.split()[0])]
        for command in (*_USUAL_COMMANDS, *hatch, *scripts):
            files.work = 0
            follower = Follower(files)
            with suppress(*UNREADABLE):
                follower.follow(Script(command, files.find(cwd, *command.split()[1:2]), cwd))
            trace = follower.trace
            if uses_pytest and command in scripts and "manage.py" in command:
                # Every Django site has this script, whatever runs its tests.
                trace.events = [Run(run.at) for run in trace.runs]
            yield trace


def _additions(files: Files, needs: list[Need], run: Run) -> list[RecipeAddition]:
    found: dict[tuple[str, str], dict[str, Any]] = {}
    seen: set[tuple[str, str]] = set()
    env = dict(run.at.env)
    for source, key, value in needs:
        if key == "env":
            name, _, text = value.partition("=")
            env[name] = Variable(text, source)
        elif (key, value) not in seen and _is_valid(key, value):
            seen.add((key, value))
            found.setdefault((source, key), {key: []})[key].append(value)
    settings = files.project.pytest_settings
    options = Arguments(" ".join(strings(settings.get("addopts"))).split(), "--ds").values("--ds")
    if not run.runner and options:
        env[SETTINGS] = Variable(options[0], "pytest's settings")
    elif not run.runner and SETTINGS in map(str.upper, settings) and run.at.source.endswith("manage.py"):
        env.pop(SETTINGS, None)  # It would override the settings that are meant for tests.
    services = [value for key, value in seen if key == "services"]
    at = Script("", "", run.at.cwd, env)
    for name, (value, source) in needed_variables(files, at, services).items():
        found.setdefault((source, "env"), {"env": {}})["env"][name] = value
    if run.command and run.command.isprintable():
        found[run.at.source, "test_command"] = {"test_runner": run.runner, "test_command": run.command}
    return [RecipeAddition(reason=storable(source), recipe=Recipe(**fields)) for (source, _), fields in found.items()]


def _is_valid(key: str, value: str) -> bool:
    try:
        Recipe.model_validate({key: [value]})
    except ValidationError:
        return False
    return True
