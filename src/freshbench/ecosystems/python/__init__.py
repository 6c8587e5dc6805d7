"""The ecosystem of Python projects: packages are locked with uv, and the tests run under pytest."""

from collections.abc import Sequence

from freshbench.ecosystems.base import (
    CommitTree,
    Context,
    Installation,
    InstallRequest,
    LayoutFinder,
    System,
    Toolchain,
)
from freshbench.ecosystems.interface import InterfaceAnalyzer
from freshbench.ecosystems.python.interface import PythonInterfaceAnalyzer
from freshbench.ecosystems.python.project import PythonProject
from freshbench.ecosystems.python.test_discovery import LayoutDetector, pytest_command
from freshbench.ecosystems.python.uv import index_gaps
from freshbench.ecosystems.python.variants import PythonVariants
from freshbench.ecosystems.python.versions import likely_pythons
from freshbench.ecosystems.toolchain import conda_toolchain
from freshbench.ecosystems.variants import Variants
from freshbench.git.repository import Repository
from freshbench.model.change import Candidate
from freshbench.model.config import Recipe
from freshbench.model.snapshot import TestCommand


class PythonEcosystem:
    name = "python"
    tools_in_base_system = False
    ignored_paths: tuple[str, ...] = ("__pycache__/",)
    variants: Variants | None = PythonVariants()
    interface: InterfaceAnalyzer | None = PythonInterfaceAnalyzer()

    def layout_finder(
        self, repo: Repository, test_paths: Sequence[str] = (), runner_files: Sequence[str] = ()
    ) -> LayoutFinder:
        return LayoutDetector(repo, test_paths, runner_files).detect

    def environments(self, tree: CommitTree, recipe: Recipe) -> list[str]:
        return [recipe.python] if recipe.python else likely_pythons(PythonProject.of(tree))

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
        command = recipe.test_command or pytest_command(PythonProject.of(tree), candidate, recipe.test_paths)
        return TestCommand(command=command, build=recipe.build)
