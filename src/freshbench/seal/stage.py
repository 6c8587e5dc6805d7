"""From a candidate to a checked snapshot. Nothing of the fix is ever put into a sandbox here."""

import re
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from freshbench.git import Repository
from freshbench.model.change import Candidate, Change
from freshbench.model.config import History as HistoryMode
from freshbench.model.config import Recipe
from freshbench.model.errors import Rejection
from freshbench.model.snapshot import PROJECT, TESTBED, Environment, Layer, Snapshot
from freshbench.model.status import Reason
from freshbench.sandbox import Archive
from freshbench.sandbox.archive import UnsafePath
from freshbench.seal.checks import inspect
from freshbench.seal.command import detect_command
from freshbench.seal.context import Context, Reply
from freshbench.seal.editable import Editable
from freshbench.seal.history import GIT, add_checkout, ancestor_tags, plan_history
from freshbench.seal.installing import Installed, install
from freshbench.seal.interpreter import Toolchain, interpreter
from freshbench.seal.project import Project
from freshbench.seal.pythons import likely_pythons
from freshbench.seal.system import System, without_python

GRADING_PYTHON = "3.12"
"""For a project in another language."""


def environments(repo: Repository, change: Change, candidate: Candidate, recipe: Recipe) -> list[str]:
    """The versions to try, in order."""
    if recipe.python or recipe.junit:
        return [recipe.python or GRADING_PYTHON]
    return likely_pythons(Project(repo, change.base_commit, candidate.layout))


def toolchain(context: Context, system: System, environment: str, recipe: Recipe) -> Toolchain:
    return interpreter(context, system, environment, recipe.tools)


def seal_inputs(
    context: Context, system: System, repo: Repository, change: Change, recipe: Recipe, history: HistoryMode
) -> object:
    """What a snapshot, or the failure to make one, depends on besides the candidate and the Python version."""
    commits = (change.base_commit, change.fix_commit)
    return context.lock_version, system, context.own_limits, commits, ancestor_tags(repo, commits[0]), recipe, history


def seal(
    context: Context,
    system: System,
    repo: Repository,
    change: Change,
    candidate: Candidate,
    recipe: Recipe,
    *,
    environment: str,
    history: HistoryMode,
    locked: Environment | None = None,
    given: Toolchain | None = None,
) -> Snapshot:
    """With `locked`, nothing is resolved: those very packages are installed. `given` is that Python, already made."""
    chosen = given or interpreter(context, system, environment, recipe.tools, locked.conda_packages if locked else ())

    def make() -> Snapshot:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                return _seal(context, system, repo, change, candidate, recipe, chosen, history, locked, Path(scratch))
        except UnsafePath as path:
            raise Rejection(Reason.ENVIRONMENT, f"The path {str(path)!r} leads out of its folder.") from None

    inputs = seal_inputs(context, system, repo, change, recipe, history), candidate.layout, chosen, locked
    return context.steps.once("snapshot", inputs, Snapshot, make, lambda s: context.layers.has(*s.stack.layers))


def _seal(
    context: Context,
    system: System,
    repo: Repository,
    change: Change,
    candidate: Candidate,
    recipe: Recipe,
    python: Toolchain,
    mode: HistoryMode,
    locked: Environment | None,
    scratch: Path,
) -> Snapshot:
    project = Project(repo, change.base_commit, candidate.layout)
    history = plan_history(context, project, full=mode == "full")
    shared = [history.shared] if history.shared else []
    checkout = scratch / "checkout.tar"
    with Archive(checkout) as archive:
        add_checkout(archive, project, history)

    env = without_python(system.stack.env, recipe.env) if recipe.junit else {**system.stack.env, **recipe.env}
    stack = system.stack.plus(python.layer).model_copy(update={"env": env})
    archives = [*(context.layers.existing(layer.digest) for layer in shared), checkout]
    installed = (
        Installed() if recipe.junit else install(context, stack, python, project, recipe, locked, archives, scratch)
    )
    stack, editable = stack.plus(*installed.layers, *shared), installed.editable

    generated = list(editable.generated if editable else ())
    if recipe.build:
        with Archive(scratch / "unbuilt.tar") as archive:
            _fill(archive, checkout, editable, generated)
        orders, failure = {"command": recipe.build}, "The recipe's build step fails at the base commit."
        built = context.call("generated.py", orders, stack, failure=failure, archives=[scratch / "unbuilt.tar"])
        generated.insert(0, built)
    own: Layer = context.layers.write(
        "task",
        [TESTBED, PROJECT],
        lambda archive: _fill(archive, checkout, editable, generated),
        writable=True,
    )
    stack = stack.plus(own)

    return Snapshot(
        stack=stack,
        environment=Environment(
            python=python.version,
            conda_packages=python.packages,
            lock=installed.lock,
            as_of=project.date.isoformat(),
            sources=installed.sources,
            removed_copies=installed.removed_copies,
        ),
        tests=detect_command(Project(repo, change.fix_commit, candidate.layout), candidate, recipe),
        history=mode,
        checks=inspect(
            context,
            stack,
            project,
            editable.name if editable else None,
            history,
            candidate.source_files,
            change.fix_commit,
        ),
        notes=(*history.notes, *installed.notes),
    )


def _fill(archive: Archive, checkout: Path, editable: Editable | None, generated: Sequence[Reply]) -> None:
    """Files that a build wrote are hidden from git, so that they stay out of a solver's diff."""
    with tarfile.open(checkout) as source:
        for member in source:
            archive.add_member(f"/{member.name}", member, source)
    if editable:
        editable.add_to(archive)
    else:
        archive.add_folder(PROJECT)
    names = sorted({name for reply in generated for name in reply.names("files") if name.isprintable()})
    patterns = ["__pycache__/", *("/" + re.sub(r"([][*?\\ ])", r"\\\1", name) for name in names)]
    archive.add(f"{GIT}/info/exclude", "\n".join([*patterns, ""]).encode())
    for reply in generated:
        reply.copy_files(archive, TESTBED, lambda path: ".git" not in path.split("/"))
