"""The ecosystem of Python projects: packages are locked with uv, and the tests run under pytest."""

from freshbench.ecosystems.base import CommitTree, Context, Installation, InstallRequest, System
from freshbench.ecosystems.defaults import EcosystemDefaults
from freshbench.ecosystems.python.interpreter_version import likely_pythons
from freshbench.ecosystems.python.project import PythonProject
from freshbench.ecosystems.python.test_discovery import pytest_command
from freshbench.ecosystems.python.uv import index_gaps
from freshbench.model.change import Candidate
from freshbench.model.config import Recipe
from freshbench.model.snapshot import TestCommand


class PythonEcosystem(EcosystemDefaults):
    name = "python"
    tools_in_base_system = False

    def environments(self, tree: CommitTree, recipe: Recipe) -> list[str]:
        return [recipe.python] if recipe.python else likely_pythons(PythonProject.of(tree))

    def variables(self, system: System, recipe: Recipe) -> dict[str, str]:
        return {**system.stack.env, **recipe.env}

    def index_revision(self, context: Context) -> int:
        return index_gaps(context).filled

    def install(self, request: InstallRequest) -> Installation:
        from freshbench.ecosystems.python.install import install  # It loads httpx, which only sealing needs.

        return install(request)

    def test_command(self, tree: CommitTree, candidate: Candidate, recipe: Recipe) -> TestCommand:
        command = recipe.test_command or pytest_command(PythonProject.of(tree), candidate, recipe.test_paths)
        return TestCommand(command=command, build=recipe.build, runner=recipe.test_runner)
