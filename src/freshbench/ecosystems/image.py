"""The ecosystem for any language: the user's image has the tools, and the recipe's command writes JUnit reports."""

from freshbench.ecosystems.base import CommitTree, Context, Installation, InstallRequest, System
from freshbench.ecosystems.defaults import EcosystemDefaults
from freshbench.model.change import Candidate
from freshbench.model.config import Recipe
from freshbench.model.snapshot import PROJECT, PYTHON, VENV, TestCommand

GRADER_PYTHON = "3.12"
"""The version that runs the graders. The project does not use it."""


class ImageEcosystem(EcosystemDefaults):
    name = "image"
    tools_in_base_system = True

    def environments(self, tree: CommitTree, recipe: Recipe) -> list[str]:
        return [GRADER_PYTHON]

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
