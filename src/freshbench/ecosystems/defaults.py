"""The parts of an `Ecosystem` that suit a project in any language."""

from collections.abc import Sequence

from freshbench.ecosystems.base import ChangeSetup, Context, LayoutFinder, Symptom, System, Toolchain
from freshbench.ecosystems.examples import ExampleScripts
from freshbench.ecosystems.interface import InterfaceAnalyzer
from freshbench.ecosystems.python.examples import PythonExampleScripts
from freshbench.ecosystems.python.failures import read_failures
from freshbench.ecosystems.python.test_discovery import LayoutDetector
from freshbench.ecosystems.python.workloads import PythonWorkloads
from freshbench.ecosystems.syntax.interface import SyntaxInterfaceAnalyzer
from freshbench.ecosystems.syntax.variants import SyntaxVariants
from freshbench.ecosystems.toolchain import conda_toolchain
from freshbench.ecosystems.variants import Variants
from freshbench.ecosystems.workloads import WorkloadSupport
from freshbench.git.repository import Repository
from freshbench.model.config import Recipe, RecipeAddition
from freshbench.model.snapshot import PROJECT, PYTHON, VENV, Environment

GRADER_PYTHON = "3.12"
"""The version that runs the graders in a project of another language."""


class EcosystemDefaults:
    """A project may mix languages, so each file is read by the parser that its name calls for."""

    suffixes: tuple[str, ...] = ()
    project_files: tuple[str, ...] = ()
    test_code = r"(?:.*/)?tests?/.*"
    runners: tuple[str, ...] = ()
    test_programs: tuple[str, ...] = ()
    tools_in_base_system = False
    ignored_paths: tuple[str, ...] = ("__pycache__/",)
    variants: Variants | None = SyntaxVariants()
    interface: InterfaceAnalyzer | None = SyntaxInterfaceAnalyzer()
    examples: ExampleScripts | None = PythonExampleScripts()
    workloads: WorkloadSupport | None = PythonWorkloads()

    def layout_finder(
        self, repo: Repository, test_paths: Sequence[str] = (), runner_files: Sequence[str] = ()
    ) -> LayoutFinder:
        return LayoutDetector(repo, test_paths, runner_files).detect

    def environments(self, setup: ChangeSetup) -> list[str]:
        return [GRADER_PYTHON]

    def declared_additions(self, setup: ChangeSetup) -> list[RecipeAddition]:
        return []

    def repairs(
        self, setup: ChangeSetup, recipe: Recipe, installed: Environment | None, symptoms: Sequence[Symptom]
    ) -> list[RecipeAddition]:
        """A missing server or program reads much the same in every language. A user's image is left as it is."""
        failures = [] if recipe.junit else [found for symptom in symptoms for found in read_failures(symptom.text)]
        remedies = ((failure.cause, failure.trusted_remedy) for failure in failures)
        return [
            RecipeAddition(reason=cause, recipe=remedy)
            for cause, remedy in remedies
            if remedy and not remedy.packages and recipe.plus(remedy) != recipe
        ]

    def needs_compiler(self, path: str) -> bool:
        return False

    def toolchain(
        self, context: Context, system: System, environment: str, tools: Sequence[str], locked: Sequence[str] = ()
    ) -> Toolchain:
        return conda_toolchain(context, system, GRADER_PYTHON, tools, locked)

    def variables(self, system: System, recipe: Recipe) -> dict[str, str]:
        """There is no virtual environment, and the base system's programs come before the toolchain's on the PATH."""
        env = {**system.stack.env, **recipe.env}
        if env.get("VIRTUAL_ENV") == VENV:
            del env["VIRTUAL_ENV"]
        added_folders = (f"{PROJECT}/bin", f"{VENV}/bin", f"{PYTHON}/bin")
        own_folders = [folder for folder in env["PATH"].split(":") if folder not in added_folders]
        return {**env, "PATH": ":".join([*own_folders, f"{PYTHON}/bin"])}

    def index_revision(self, context: Context) -> int:
        return 0
