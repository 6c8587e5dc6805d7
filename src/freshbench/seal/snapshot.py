"""Build a candidate's snapshot, or rebuild a published one.

No part of the fix enters a sandbox here.
"""

import re
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from freshbench.ecosystems import ecosystem_for, ecosystem_of
from freshbench.ecosystems.base import (
    ChangeSetup,
    CommitTree,
    Context,
    Installation,
    InstallRequest,
    ScriptOutput,
    System,
    Toolchain,
    lock_version,
)
from freshbench.git.repository import Repository
from freshbench.host.shipped_files import scripts_digest
from freshbench.model.change import Candidate, Change, Layout
from freshbench.model.config import History, Recipe, RecipeAddition
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.snapshot import PROJECT, TESTBED, Environment, Snapshot
from freshbench.model.status import Reason
from freshbench.sandbox.layers import Archive, UnsafePath
from freshbench.seal.base_system import system_stack, with_user
from freshbench.seal.checks import check_snapshot
from freshbench.seal.git_history import GIT, add_checkout, ancestor_tags, plan_history
from freshbench.seal.ignored_files import add_listing
from freshbench.seal.linked_layer import LinkedFiles, linked_files, notes_on_change, require_editable
from freshbench.seal.services import service_layers
from freshbench.seal.valgrind import valgrind_layer


def environments(repo: Repository, change: Change, candidate: Candidate, recipe: Recipe) -> list[str]:
    """Return the toolchain versions to try, in order."""
    base, fixed = (CommitTree(repo, commit, candidate.layout) for commit in (change.base_commit, change.fix_commit))
    setup = ChangeSetup(base, fixed, candidate.changed_code, "", recipe)
    return ecosystem_for(recipe, candidate.layout).environments(setup)


def toolchain(context: Context, system: System, environment: str, recipe: Recipe, layout: Layout) -> Toolchain:
    return ecosystem_for(recipe, layout).toolchain(context, system, environment, recipe.tools)


def seal_inputs(
    context: Context, system: System, repo: Repository, change: Change, recipe: Recipe, layout: Layout, history: History
) -> object:
    """Return all that the result of sealing depends on, besides the candidate and the toolchain."""
    version = lock_version(ecosystem_for(recipe, layout).index_revision(context)), scripts_digest("services")
    commits = (change.base_commit, change.key)
    return version, system, context.install_limits, commits, ancestor_tags(repo, change.base_commit), recipe, history


def seal(
    context: Context,
    system: System,
    repo: Repository,
    change: Change,
    candidate: Candidate,
    recipe: Recipe,
    *,
    environment: str,
    history: History,
    locked: Environment | None = None,
    given: Toolchain | None = None,
    additions: Sequence[RecipeAddition] = (),
    linked: LinkedFiles | None = None,
) -> Snapshot:
    """Return the snapshot of the base commit, from the cache if it is there.

    With `locked`, exactly those packages are installed. `given` is the toolchain of `environment`, if already made.
    A worker must be given `linked`, because it has neither the user's clone nor the repository's address.
    """
    recipe = recipe.with_additions(additions)
    ecosystem = ecosystem_for(recipe, candidate.layout)
    locked_tools = locked.conda_packages if locked else ()
    tools = given or ecosystem.toolchain(context, system, environment, recipe.tools, locked_tools)
    linked = linked or linked_files(context, repo, change.base_commit)

    def build(scratch: Path) -> Snapshot:
        base = CommitTree(repo, change.base_commit, candidate.layout)
        require_editable(base.entries, candidate.source_files)
        fixed = CommitTree(repo, change.fix_commit, candidate.layout)
        # A dependency that the fix adds may have been released after the base commit.
        as_of = max(base.date, fixed.date) if any(addition.is_from_fix for addition in additions) else base.date
        as_of = datetime.fromisoformat(locked.as_of) if locked else as_of
        git_history = plan_history(context, base, full=history == "full")
        shared = [*([git_history.shared] if git_history.shared else []), *linked.layers]
        checkout = scratch / "checkout.tar"
        with Archive(checkout) as archive:
            add_checkout(archive, base, git_history, linked.lfs_paths)

        stack = system.stack.plus(tools.layer)
        # They come before the installation, because a client may be compiled against libpq.
        services = service_layers(context, stack, recipe.services, locked)
        counters = [valgrind_layer(context, stack, locked)] if change.is_speedup else []
        stack = stack.plus(*services.layers).model_copy(update={"env": ecosystem.variables(system, recipe)})
        stack = services.on_path(stack)
        archives = [*(context.layers.existing(layer.digest) for layer in shared), checkout]
        changed = candidate.changed_code
        request = InstallRequest(
            context, stack, tools, environment, base, fixed, changed, as_of, archives, recipe, locked, scratch
        )
        installed = ecosystem.install(request)
        stack = stack.plus(*installed.layers, *(counter.layer for counter in counters), *shared)
        stack = stack.model_copy(update={"env": {**stack.env, **installed.variables}})
        stack = services.on_path(stack)
        generated = list(installed.generated)

        def fill(archive: Archive) -> None:
            _fill_task_layer(archive, checkout, installed, generated, ecosystem.ignored_paths)

        if recipe.build:
            unbuilt = scratch / "unbuilt.tar"
            with Archive(unbuilt) as archive:
                fill(archive)
            failure = "The recipe's build step fails at the base commit."
            options = {"command": recipe.build}
            generated.insert(0, context.run_script("generated.py", options, stack, failure=failure, archives=[unbuilt]))
        stack = stack.plus(context.layers.write("task", [TESTBED, PROJECT], fill, writable=True))
        services.require_start(context, stack)

        tests = ecosystem.test_command(fixed, candidate, recipe)
        more = {"compiled_sources": installed.compiled_sources, "services": services.names, **installed.test_settings}
        conda_layers = (*services.servers, *installed.conda_layers, *counters)
        return Snapshot(
            stack=stack,
            environment=Environment(
                python=tools.version,
                conda_packages=tools.packages,
                lock=installed.lock,
                as_of=(installed.as_of or as_of).isoformat(),
                sources=installed.sources,
                removed_copies=installed.removed_copies,
                subprojects=installed.subprojects,
                other_conda_packages={conda.layer.name: conda.packages for conda in conda_layers},
                build_locks=dict(installed.build_locks),
                added_to_build=installed.added_to_build,
                removed_from_build=installed.removed_from_build,
                toolchain=installed.toolchain,
            ),
            tests=tests.model_copy(update={**more, "ecosystem": candidate.layout.ecosystem}),
            history=history,
            checks=check_snapshot(context, stack, installed, git_history, candidate.source_files, change.fix_commit),
            notes=(*git_history.notes, *linked.notes, *notes_on_change(repo, change), *installed.notes),
            recipe_additions=tuple(additions),
        )

    def make() -> Snapshot:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                return build(Path(scratch))
        except UnsafePath as path:
            raise Rejection(Reason.ENVIRONMENT, f"The path {str(path)!r} leads out of its folder.") from None

    general = seal_inputs(context, system, repo, change, recipe, candidate.layout, history)
    inputs = general, candidate.layout, environment, tools, locked, additions
    return context.steps.once(
        "snapshot", (inputs, linked), Snapshot, make, lambda made: context.layers.has(*made.stack.layers)
    )


def _fill_task_layer(
    archive: Archive,
    checkout: Path,
    installed: Installation,
    generated: Sequence[ScriptOutput],
    ignored_paths: Sequence[str],
) -> None:
    """Files that a build wrote are hidden from git, so that they stay out of a solver's diff."""
    with tarfile.open(checkout) as source:
        for member in source:
            archive.add_member(f"/{member.name}", member, source)
        checked_out = set(source.getnames())
    names = sorted({name for output in generated for name in output.names("files") if name.isprintable()})
    patterns = [*ignored_paths, *("/" + re.sub(r"([][*?\\ ])", r"\\\1", name) for name in names)]
    archive.add(f"{GIT}/info/exclude", "\n".join([*patterns, ""]).encode())
    additions = checkout.with_name("additions.tar")
    with Archive(additions) as listed:
        for each in (archive, listed):
            installed.add_project(each)
            for output in generated:
                output.copy_files(each, TESTBED, lambda path: ".git" not in path.split("/"))
    add_listing(archive, additions, checked_out)


def rebuild(
    context: Context,
    repo: Repository,
    change: Change,
    candidate: Candidate,
    published: Snapshot,
    say: Callable[[str], None],
) -> Snapshot:
    """Build a published snapshot again from its locks. The base system and git's packs may differ in bytes."""
    system = _system_for_rebuild(context, published, say)
    tests = published.tests
    env = {key: value for key, value in published.stack.env.items() if system.stack.env.get(key) != value}
    rebuilt = seal(
        context,
        system,
        repo,
        change,
        candidate,
        Recipe(build=tests.build, test_command=tests.command, junit=tests.junit, services=tests.services, env=env),
        environment=published.environment.python,
        history=published.history,
        locked=published.environment,
        linked=None if any(layer.name == "linked" for layer in published.stack.layers) else LinkedFiles(),
    )
    return rebuilt.model_copy(update={"tests": tests, "recipe_additions": published.recipe_additions})


def _system_for_rebuild(context: Context, published: Snapshot, say: Callable[[str], None]) -> System:
    """Use the published base system if it is available, or else the default where that can replace it."""
    base = published.stack.base
    is_replaceable = not ecosystem_of(published.tests).tools_in_base_system
    if base.origin == "registry" and is_replaceable:
        try:
            context.runtime.fetch_base(base)
        except InfrastructureError as error:
            say(f"{error.cause.rstrip('.')}. Rebuilding on the default base system.")
            return system_stack(context, None, say)
    if base.origin == "registry" or context.layers.can_start(base):
        return with_user(context, base)
    if not is_replaceable and base.origin != "debian":
        raise Rejection(Reason.ENVIRONMENT, f"The task's tools are in the maintainer's own image, {base.reference}.")
    return system_stack(context, None, say)
