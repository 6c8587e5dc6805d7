"""The ecosystem for any language: the user's image has the tools, and the recipe's command writes JUnit reports."""

from collections.abc import Sequence

from freshbench.ecosystems.base import CommitTree, Installation, InstallRequest, LayoutFinder
from freshbench.ecosystems.context import Context, System
from freshbench.ecosystems.interface import InterfaceAnalyzer
from freshbench.ecosystems.python.interface import PythonInterfaceAnalyzer
from freshbench.ecosystems.python.layout import LayoutDetector
from freshbench.ecosystems.python.variants import PythonVariants
from freshbench.ecosystems.toolchain import Toolchain, conda_toolchain
from freshbench.ecosystems.variants import Variants
from freshbench.git import Repository
from freshbench.model.change import Candidate
from freshbench.model.config import Recipe
from freshbench.model.snapshot import PROJECT, PYTHON, VENV, TestCommand

GRADER_PYTHON = "3.12"
"""The version that runs the graders. The project does not use it."""


class ImageEcosystem:
    """The image may hold a Python project too, so Python's rules apply to the files that have Python's names."""

    name = "image"
    tools_in_base_system = True
    ignored_paths: tuple[str, ...] = ("__pycache__/",)
    variants: Variants | None = PythonVariants()
    interface: InterfaceAnalyzer | None = PythonInterfaceAnalyzer()

    def layout_finder(
        self, repo: Repository, test_paths: Sequence[str] = (), runner_files: Sequence[str] = ()
    ) -> LayoutFinder:
        return LayoutDetector(repo, test_paths, runner_files).detect

    def environments(self, tree: CommitTree, recipe: Recipe) -> list[str]:
        return [GRADER_PYTHON]

    def toolchain(
        self, context: Context, system: System, environment: str, tools: Sequence[str], locked: Sequence[str] = ()
    ) -> Toolchain:
        return conda_toolchain(context, system, environment, tools, locked)

    def variables(self, system: System, recipe: Recipe) -> dict[str, str]:
        """There is no virtual environment, and the image's programs come before the toolchain's on the PATH."""
        env = {**system.stack.env, **recipe.env}
        if env.get("VIRTUAL_ENV") == VENV:
            del env["VIRTUAL_ENV"]
        added_folders = (f"{PROJECT}/bin", f"{VENV}/bin", f"{PYTHON}/bin")
        image_folders = [folder for folder in env["PATH"].split(":") if folder not in added_folders]
        return {**env, "PATH": ":".join([*image_folders, f"{PYTHON}/bin"])}

    def index_revision(self, context: Context) -> int:
        return 0

    def install(self, request: InstallRequest) -> Installation:
        return Installation()

    def test_command(self, tree: CommitTree, candidate: Candidate, recipe: Recipe) -> TestCommand:
        """`Recipe` refuses `junit` without a `test_command`."""
        return TestCommand(command=str(recipe.test_command), build=recipe.build, junit=recipe.junit)
