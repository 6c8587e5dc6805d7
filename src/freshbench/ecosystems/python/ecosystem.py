"""The ecosystem of Python projects: packages are locked with uv, and the tests run under pytest or their own runner."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial

from freshbench.ecosystems.base import (
    ChangeSetup,
    CommitTree,
    Context,
    Installation,
    InstallRequest,
    Symptom,
    System,
    Toolchain,
)
from freshbench.ecosystems.defaults import EcosystemDefaults
from freshbench.ecosystems.python.added_dependencies import added_dependencies
from freshbench.ecosystems.python.ci import read_test_setup
from freshbench.ecosystems.python.interface import PythonInterfaceAnalyzer
from freshbench.ecosystems.python.interpreter_version import likely_pythons
from freshbench.ecosystems.python.project import COMPILED_LANGUAGE, PythonProject
from freshbench.ecosystems.python.repairs import Repairer
from freshbench.ecosystems.python.test_discovery import TEST_FILE, pytest_commands
from freshbench.ecosystems.python.uv import index_gaps
from freshbench.ecosystems.python.variants import PythonVariants
from freshbench.ecosystems.toolchain import conda_toolchain
from freshbench.git.repository import Repository
from freshbench.model.change import Candidate, Layout
from freshbench.model.config import Recipe, RecipeAddition
from freshbench.model.snapshot import Environment, TestCommand

_DEFAULT_COMMANDS = {"unittest": "python -m unittest discover", "django": "python -m django test"}


@lru_cache(maxsize=256)
def _paths_in_ci(repo: Repository, commit: str, layout: Layout, folder: str) -> Sequence[str]:
    """A fix may move the tests, so its own CI is read. Each repair seals the change again, and gets the same answer."""
    return read_test_setup(PythonProject(repo, commit, layout), folder).test_paths


class PythonEcosystem(EcosystemDefaults):
    name = "python"
    variants = PythonVariants()
    interface = PythonInterfaceAnalyzer()
    suffixes = (".py", ".pyi", ".pyx")
    project_files = ("pyproject.toml", "setup.py")
    test_code = TEST_FILE.pattern
    runners = ("pytest", "unittest", "django")

    def environments(self, setup: ChangeSetup) -> list[str]:
        return [setup.recipe.python] if setup.recipe.python else likely_pythons(PythonProject.of(setup.base))

    def declared_additions(self, setup: ChangeSetup) -> list[RecipeAddition]:
        base, fixed = PythonProject.of(setup.base), PythonProject.of(setup.fixed)
        owners = base.owners(setup.changed_files)
        anyway = Recipe(subprojects=tuple(base.within(folder).place for folder in owners))
        from_ci = read_test_setup(base, owners[0], setup.environment).additions
        added = added_dependencies(base, fixed, setup.changed_files, setup.environment, setup.recipe)
        return [*added, *(addition for addition in from_ci if anyway.plus(addition.recipe) != anyway)]

    def repairs(
        self, setup: ChangeSetup, recipe: Recipe, installed: Environment | None, symptoms: Sequence[Symptom]
    ) -> list[RecipeAddition]:
        base, fixed = PythonProject.of(setup.base), PythonProject.of(setup.fixed)
        return list(Repairer(base, fixed, setup.changed_files, recipe, setup.environment, installed).repairs(symptoms))

    def needs_compiler(self, path: str) -> bool:
        return re.fullmatch(COMPILED_LANGUAGE, path, re.DOTALL) is not None

    def toolchain(
        self, context: Context, system: System, environment: str, tools: Sequence[str], locked: Sequence[str] = ()
    ) -> Toolchain:
        return conda_toolchain(context, system, environment, tools, locked)

    def variables(self, system: System, recipe: Recipe) -> dict[str, str]:
        return {**system.stack.env, **recipe.env}

    def index_revision(self, context: Context) -> int:
        return index_gaps(context).filled

    def install(self, request: InstallRequest) -> Installation:
        from freshbench.ecosystems.python.install import install  # It loads httpx, which only sealing needs.

        return install(request)

    def test_command(self, tree: CommitTree, candidate: Candidate, recipe: Recipe) -> TestCommand:
        runner = None if recipe.test_runner == "pytest" else recipe.test_runner
        command = recipe.test_command or _DEFAULT_COMMANDS.get(str(runner))
        if command is None:
            in_ci = partial(_paths_in_ci, tree.repo, tree.commit, tree.layout)
            commands = pytest_commands(PythonProject.of(tree), candidate, recipe.test_paths, in_ci)
            if len(commands) > 1:
                whole = "; ".join(f"({part})" for part in commands.values())
                return TestCommand(command=whole, package_commands=commands, build=recipe.build)
            (command,) = commands.values()
        return TestCommand(command=command, build=recipe.build, runner=runner)
