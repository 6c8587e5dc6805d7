"""The ecosystem of JavaScript and TypeScript projects: package.json names the dependencies and the test runner."""

from collections.abc import Sequence

from freshbench.ecosystems.base import ChangeSetup, CommitTree, Installation, InstallRequest, LayoutFinder, Symptom
from freshbench.ecosystems.defaults import EcosystemDefaults
from freshbench.ecosystems.node.build_step import (
    build_for_committed_output,
    build_for_symptoms,
    require_build_of_committed_output,
)
from freshbench.ecosystems.node.imports import CODE
from freshbench.ecosystems.node.install import install, node_versions
from freshbench.ecosystems.node.layout import TEST_FILE, NodeLayoutFinder
from freshbench.ecosystems.node.project import MANIFEST
from freshbench.ecosystems.node.test_command import find_test_command
from freshbench.git.repository import Repository
from freshbench.model.change import Candidate
from freshbench.model.config import Recipe, RecipeAddition
from freshbench.model.languages import SUFFIXES
from freshbench.model.snapshot import Environment, TestCommand


class NodeEcosystem(EcosystemDefaults):
    name = "node"
    suffixes = (*SUFFIXES["JavaScript"].split(), *SUFFIXES["TypeScript"].split())
    project_files = (MANIFEST,)
    test_code = rf"{TEST_FILE}|(?:.*/)?(?:(?:test|spec)/[^/]*|__tests__/.*){CODE}"
    runners = ("node:test", "jest", "vitest", "mocha", "tape")
    test_programs = ("node", "npm", "npx", "pnpm", "yarn", "jest", "vitest", "mocha", "tape")
    ignored_paths = (*EcosystemDefaults.ignored_paths, "node_modules")

    def layout_finder(
        self, repo: Repository, test_paths: Sequence[str] = (), runner_files: Sequence[str] = ()
    ) -> LayoutFinder:
        return NodeLayoutFinder(repo, test_paths, runner_files)

    def environments(self, setup: ChangeSetup) -> list[str]:
        return node_versions(setup)

    def declared_additions(self, setup: ChangeSetup) -> list[RecipeAddition]:
        return build_for_committed_output(setup)

    def repairs(
        self, setup: ChangeSetup, recipe: Recipe, installed: Environment | None, symptoms: Sequence[Symptom]
    ) -> list[RecipeAddition]:
        build = build_for_symptoms(setup, recipe, symptoms) if installed else []
        return [*build, *super().repairs(setup, recipe, installed, symptoms)]

    def install(self, request: InstallRequest) -> Installation:
        # A runner that the grader does not know is refused before anything is downloaded.
        find_test_command(request.fixed, request.changed_files, request.recipe)
        setup = ChangeSetup(request.tree, request.fixed, request.changed_files, request.environment, request.recipe)
        require_build_of_committed_output(setup)
        return install(request)

    def test_command(self, tree: CommitTree, candidate: Candidate, recipe: Recipe) -> TestCommand:
        return find_test_command(tree, candidate.changed_code, recipe)
