"""The parts of an `Ecosystem` that suit a project in any language."""

from collections.abc import Sequence

from freshbench.ecosystems.base import ChangeSetup, Context, LayoutFinder, Symptom, System, Toolchain
from freshbench.ecosystems.examples import ExampleScripts
from freshbench.ecosystems.interface import InterfaceAnalyzer
from freshbench.ecosystems.python.examples import PythonExampleScripts
from freshbench.ecosystems.python.interface import PythonInterfaceAnalyzer
from freshbench.ecosystems.python.test_discovery import LayoutDetector
from freshbench.ecosystems.python.variants import PythonVariants
from freshbench.ecosystems.toolchain import conda_toolchain
from freshbench.ecosystems.variants import Variants
from freshbench.git.repository import Repository
from freshbench.model.config import Recipe, RecipeAddition
from freshbench.model.snapshot import Environment


class EcosystemDefaults:
    """Any project may hold some Python, so Python's rules apply to the files that have Python's names."""

    ignored_paths: tuple[str, ...] = ("__pycache__/",)
    variants: Variants | None = PythonVariants()
    interface: InterfaceAnalyzer | None = PythonInterfaceAnalyzer()
    examples: ExampleScripts | None = PythonExampleScripts()

    def layout_finder(
        self, repo: Repository, test_paths: Sequence[str] = (), runner_files: Sequence[str] = ()
    ) -> LayoutFinder:
        return LayoutDetector(repo, test_paths, runner_files).detect

    def declared_additions(self, setup: ChangeSetup) -> list[RecipeAddition]:
        return []

    def repairs(
        self, setup: ChangeSetup, recipe: Recipe, installed: Environment | None, symptoms: Sequence[Symptom]
    ) -> list[RecipeAddition]:
        return []

    def needs_compiler(self, path: str) -> bool:
        return False

    def toolchain(
        self, context: Context, system: System, environment: str, tools: Sequence[str], locked: Sequence[str] = ()
    ) -> Toolchain:
        return conda_toolchain(context, system, environment, tools, locked)
