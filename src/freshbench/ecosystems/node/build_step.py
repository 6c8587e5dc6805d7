"""Decides whether a project must be built before its tests run. A build slows every run, so it needs evidence."""

import posixpath
import re
import shlex
from collections.abc import Collection, Sequence
from itertools import takewhile

from freshbench.ecosystems.base import ChangeSetup, Symptom
from freshbench.ecosystems.layouts import command_in
from freshbench.ecosystems.node.committed_output import BUILD_SCRIPT, BUILD_SETTINGS, writers
from freshbench.ecosystems.node.imports import entry_points, imports_of, resolve
from freshbench.ecosystems.node.project import MANIFEST, NodeProject
from freshbench.ecosystems.node.scripts import Step, scripts_of, steps_of
from freshbench.ecosystems.node.test_command import changed_tests, package_folders, runner_of_step
from freshbench.model.config import Recipe, RecipeAddition
from freshbench.model.errors import Rejection
from freshbench.model.snapshot import TESTBED
from freshbench.model.status import Reason

_COMPILERS = ("tsc", "tsup", "tshy", "tsdown", "rollup", "esbuild", "babel", "swc", "webpack", "unbuild", "microbundle")
_MISSING = re.compile(
    r"""(?:Cannot find (?:module|package)|Failed to (?:resolve (?:import|entry for package)|load url)"""
    r"""|ENOENT: no such file or directory, \w+|Could not find) ["']?([^\s"']+)"""
)
_OUTPUT_FOLDER = re.compile(r"(?:^|/)(?:dist|build|out|esm|cjs)(?:/|$)")


def build_for_committed_output(setup: ChangeSetup) -> list[RecipeAddition]:
    """Tests that load committed output would pass or fail whatever a submission does to the source."""
    project = NodeProject(setup.fixed, setup.changed_files)
    tests = changed_tests(setup.fixed, setup.changed_files)
    package = package_folders(project, tests or setup.changed_files)[0]
    tree, layout = setup.fixed, setup.fixed.layout
    settings = (path for path in tree.files if re.fullmatch(f"{re.escape(package)}(?:{BUILD_SETTINGS})", path))
    written = writers(package, {path: tree.text(path) for path in settings}) if layout.built else {}
    outputs = [path for path in layout.built if path in written]
    sources = [path for path in setup.changed_files if not layout.is_test(path) and not layout.is_built(path)]
    # The top of a package also holds the files that load its output.
    source_folders = tuple({f"{posixpath.dirname(path)}/" for path in sources} - {package})

    def loaded(folder: str, name: str) -> list[str]:
        path = posixpath.normpath(posixpath.join(folder, name))
        if path == posixpath.normpath(package):
            return list(entry_points(package, project.manifest(package), tree.files))
        return [resolve(folder, name, tree.files) or path]

    def imports_source(test: str) -> bool:
        relative = (name for name in imports_of(tree.text(test)) if name.startswith("."))
        paths = [path for name in relative for path in loaded(posixpath.dirname(test), name)]
        is_source = (path in sources or f"{path}/".startswith(source_folders) for path in paths)
        return any(is_source) and not any(map(layout.is_built, paths))

    if setup.recipe.build or not outputs:
        return []
    named = (word for step in steps_of(project, package, "npm run test") for word in step.arguments)
    runs_output = any(layout.is_built(posixpath.normpath(package + word)) for word in named)
    if tests and all(map(imports_source, tests)) and not runs_output:
        return []
    reason = f"the tests may load {outputs[0]}, which is built from the source"
    command = _running(project, package, {written[path] for path in outputs})
    return [RecipeAddition(reason=reason, recipe=Recipe(build=_in_folder(package, command)))]


def _running(project: NodeProject, package: str, scripts: Collection[str]) -> str:
    """A command that runs these scripts. `build` knows the order of those that it calls."""
    by_build = {name for step in steps_of(project, package, "npm run build") for name in step.scripts}
    others = [name for name in scripts_of(project, package) if name in scripts and name not in {*by_build, "build"}]
    names = ["build", *others] if len(others) < len(scripts) else others
    return " && ".join(shlex.join(["npm", "run", name]) for name in names)


def require_build_of_committed_output(setup: ChangeSetup) -> None:
    """A build that fails is taken out of the recipe again, and the reference would then pass by its own output."""
    for addition in build_for_committed_output(setup):
        raise Rejection(Reason.ENVIRONMENT, f"It needs a `build` in the recipe, because {addition.reason}.")


def build_for_symptoms(setup: ChangeSetup, recipe: Recipe, symptoms: Sequence[Symptom]) -> list[RecipeAddition]:
    if recipe.build:
        return []
    project = NodeProject(setup.base, setup.changed_files)
    folders = package_folders(project, changed_tests(setup.fixed, setup.changed_files) or setup.changed_files)
    missing = [name for symptom in symptoms for name in _missing_output(project, symptom)]
    before_tests = next(filter(None, (_build_before_tests(project, folder) for folder in folders)), None)
    own_name = str(project.manifest(folders[0]).get("name"))
    own = (".", f"{TESTBED}/{folders[0]}")
    is_elsewhere = any(
        own_name not in name and ("node_modules" in name or not name.startswith(own)) for name in missing
    )
    scripts = [_in_folder(folder, "npm run build") for folder in folders if "build" in scripts_of(project, folder)]
    # The top of a workspace knows in which order its packages are built.
    commands = [*scripts[::-1], before_tests] if is_elsewhere else [before_tests, *scripts]
    if missing and (command := next(filter(None, commands), None)):
        return [RecipeAddition(reason=f"the tests need {missing[0]}", recipe=Recipe(build=command))]
    if before_tests and any(symptom.is_blocking for symptom in symptoms):
        return [RecipeAddition(reason=f"{MANIFEST} builds before it tests", recipe=Recipe(build=before_tests))]
    return []


def _missing_output(project: NodeProject, symptom: Symptom) -> list[str]:
    """The files and packages of the repository that the tests could not load."""

    def is_output(name: str) -> bool:
        package = "/".join((parts := name.rpartition("node_modules/")[2].split("/"))[: 1 + parts[0].startswith("@")])
        is_path = name.startswith((".", f"{TESTBED}/")) and "node_modules/" not in name
        return package in project.folder_of or (is_path and (symptom.is_blocking or bool(_OUTPUT_FOLDER.search(name))))

    return list(filter(is_output, _MISSING.findall(symptom.text)))


def _build_before_tests(project: NodeProject, folder: str) -> str | None:
    """The steps of the test script that build, without those that lint or check types."""
    steps = steps_of(project, folder, "npm run test")
    before = list(takewhile(lambda step: not runner_of_step(step), steps))
    commands = dict.fromkeys(filter(None, map(_as_build, before))) if len(before) < len(steps) else {}
    return " && ".join(f"({command})" if command.startswith("cd ") else command for command in commands) or None


def _as_build(step: Step) -> str | None:
    script = next(filter(BUILD_SCRIPT.fullmatch, step.scripts), None)
    if script:
        return _in_folder(step.folder, shlex.join(["npm", "run", script]))
    if step.program in _COMPILERS and "--noEmit" not in step.arguments:
        return _in_folder(step.folder, shlex.join(["npx", step.program, *step.arguments]))
    return None


def _in_folder(folder: str, command: str) -> str:
    return command_in(folder, command)
