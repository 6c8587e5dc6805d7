"""The ecosystem for any language: the user's image has the tools, and the recipe's command writes JUnit reports."""

from freshbench.ecosystems.base import CommitTree, Installation, InstallRequest
from freshbench.ecosystems.defaults import EcosystemDefaults
from freshbench.model.change import Candidate
from freshbench.model.config import Recipe
from freshbench.model.snapshot import TestCommand


class ImageEcosystem(EcosystemDefaults):
    name = "image"
    tools_in_base_system = True

    def install(self, request: InstallRequest) -> Installation:
        return Installation()

    def test_command(self, tree: CommitTree, candidate: Candidate, recipe: Recipe) -> TestCommand:
        """`Recipe` refuses `junit` without a `test_command`."""
        return TestCommand(command=str(recipe.test_command), build=recipe.build, junit=recipe.junit)
