"""Getting the snapshots of a release into a workspace: from a bundle or a registry, or by rebuilding them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from freshbench.git import Repository
from freshbench.git.source import open_source
from freshbench.grade import VERDICT_VERSION, bed_of, grader_digest, limits_of
from freshbench.model.errors import FreshbenchError, InfrastructureError, InputError, Rejection
from freshbench.model.lineage import Repetition
from freshbench.model.snapshot import Stack
from freshbench.model.task import Task, ValidTask
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.sandboxes import context_of
from freshbench.release.bundle import take_layers
from freshbench.release.edition import Release
from freshbench.sandbox import Layers, Runtime
from freshbench.sandbox.layers import CHUNK_BYTES
from freshbench.sandbox.oci import Blob, blobs_of
from freshbench.sandbox.registry import Registry
from freshbench.seal import rebuild
from freshbench.store import Workspace, cache_folder
from freshbench.validate import repeat

_WAYS = "Give --bundle FILE or --registry NAME, or --repo with a clone to rebuild it from the locks."


@dataclass(frozen=True)
class Places:
    """Where to look, besides the workspace and what the release itself names."""

    bundle: Path | None = None
    registry: str | None = None
    repos: Sequence[str] = ()


class Supplied(NamedTuple):
    task: Task
    """With the snapshot that is here."""
    differing: tuple[str, ...] = ()
    """The layers that came out otherwise when it was rebuilt."""
    is_rebuilt: bool = False


def fetch(
    workspace: Workspace, edition: Release, tasks: Sequence[ValidTask], places: Places, progress: Progress
) -> list[ValidTask]:
    """Get the published bytes wherever they are to be had, and return the tasks that still lack some.

    A damaged layer counts as a missing one.
    """
    layers = Layers(workspace.layers)
    for name, blob in edition.manifest.bases.items():
        layers.expect(name, blob.sha256)

    def missing(some: Iterable[ValidTask] = tasks) -> dict[str, Blob]:
        return {
            name: blob
            for proven in some
            for name, blob in _parts(proven.snapshot.stack, edition).items()
            if not layers.matches(name, blob.sha256)
        }

    nearby = [layers, Layers(cache_folder() / "layers")]
    if edition.path and edition.path.is_dir():
        # It may lie in the workspace that published it.
        nearby.append(Layers(Workspace(edition.path.absolute().parent.parent).layers))
    for theirs in nearby:
        for name, blob in missing().items():
            for source in (name, blob.sha256):
                if theirs.matches(source, blob.sha256):
                    with theirs.path(source).open("rb") as file:
                        layers.receive(name, blob.sha256, blob.size, iter(partial(file.read, CHUNK_BYTES), b""))
                    break
    for bundle in (places.bundle, edition.path if edition.path and edition.path.is_file() else None):
        if bundle and (wanted := missing()):
            progress.doing(f"Reading {bundle.name}")
            take_layers(bundle, wanted, layers)
    if (address := places.registry or edition.manifest.registry) and (wanted := missing()):
        progress.doing("Pulling layers", len(wanted))
        try:
            with Registry(address) as registry:
                for name, blob in wanted.items():
                    registry.pull(name, blob, layers)
                    progress.advance()
        except FreshbenchError as error:
            if places.registry or not places.repos:
                raise type(error)(error.cause, f"{error.remedy} {_WAYS}") from None
            progress.say(error.cause)
    return [proven for proven in tasks if missing([proven]) or not layers.can_start(proven.snapshot.stack.base)]


def require_here(
    workspace: Workspace, edition: Release, tasks: Sequence[ValidTask], places: Places, progress: Progress
) -> None:
    """For whoever passes the snapshots on, which must be the published ones."""
    if lacking := fetch(workspace, edition, tasks, places, progress):
        for proven in lacking:
            _refuse_damage(workspace, proven)
        raise InputError(
            f"The snapshots of {len(lacking)} tasks are not here; the first is {lacking[0].id}.",
            "Name the --workspace that built them, or one that has verified the release with --deep.",
        )


def supply(
    workspace: Workspace,
    edition: Release,
    tasks: Sequence[ValidTask],
    places: Places,
    runtime: Runtime,
    progress: Progress,
) -> list[Supplied]:
    layers = Layers(workspace.layers)
    lacking = [
        proven
        for proven in fetch(workspace, edition, tasks, places, progress)
        if not _starts_from_its_image(proven.snapshot.stack, layers, runtime)
    ]
    rebuilt = {made.task.id: made for made in _rebuilt(workspace, edition, lacking, places, runtime, progress)}
    return [rebuilt.get(proven.id) or Supplied(proven) for proven in tasks]


def _starts_from_its_image(stack: Stack, layers: Layers, runtime: Runtime) -> bool:
    """Whether it lacks only the files of a base image, and the engine supplies them."""
    if not layers.has(*stack.layers):
        return False
    with suppress(InfrastructureError):
        runtime.fetch_base(stack.base)
    return layers.can_start(stack.base)


def _parts(stack: Stack, edition: Release) -> dict[str, Blob]:
    return blobs_of(stack, edition.manifest.bases.get(stack.base.digest))


def _refuse_damage(workspace: Workspace, task: Task) -> None:
    """For when no sound copy is to be had. Damage is the machine's fault, and a missing layer is the caller's."""
    assert task.snapshot
    layers, stack = Layers(workspace.layers), task.snapshot.stack
    for name in (stack.base.digest, *(layer.digest for layer in stack.layers)):
        if layers.path(name).exists():
            layers.existing(name)


def _rebuilt(
    workspace: Workspace,
    edition: Release,
    tasks: Sequence[ValidTask],
    places: Places,
    runtime: Runtime,
    progress: Progress,
) -> Iterator[Supplied]:
    if not tasks:
        return
    clones = [open_source(source, workspace.repos).repo for source in places.repos]
    clones += [Repository(workspace.mirror(build)) for build in workspace.builds()]
    repos = [_holding(workspace, edition, proven, clones) for proven in tasks]
    progress.doing("Rebuilding snapshots from their locks", len(tasks))
    for task, repo in zip(tasks, repos, strict=True):
        candidate, published, validation = task.candidate, task.snapshot, task.validation
        context = context_of(workspace, runtime, limits_of(validation))
        try:
            made = rebuild(context, repo, task.change, candidate, published, progress.say)
        except Rejection as failure:
            cause = f"Cannot rebuild the snapshot of {task.id}. {failure.detail} {failure.log[-500:]}"
            raise InfrastructureError(cause.strip(), "Give --bundle FILE or --registry NAME.") from None
        known = {published.stack.base.digest, *(layer.digest for layer in published.stack.layers)}
        names = {made.stack.base.digest: "base", **{layer.digest: layer.name for layer in made.stack.layers}}
        differing = tuple(name for digest, name in names.items() if digest not in known)
        if made.stack.digest == published.stack.digest:
            yield Supplied(task, is_rebuilt=True)
        else:
            changed = task.updated(snapshot=made)
            _require_same_verdicts(workspace, changed, runtime)
            yield Supplied(changed, differing or ("settings",), is_rebuilt=True)
        progress.advance()


def _require_same_verdicts(workspace: Workspace, task: Task, runtime: Runtime) -> None:
    """A snapshot that differs from the published one may fail a correct patch, or pass the empty one."""

    def check() -> Repetition:
        assert task.validation
        found = repeat(bed_of(task, runtime), task.validation, runs=1)
        if found.result != "passed":
            raise InfrastructureError(
                f"The rebuilt snapshot of {task.id} differs from the published one, and does not grade alike. "
                f"{found.detail}",
                "Give --bundle FILE or --registry NAME.",
            )
        return found

    inputs = task.snapshot, task.candidate, task.validation, runtime.name, grader_digest(), VERDICT_VERSION
    workspace.steps.once("rebuilt", inputs, Repetition, check)


def _holding(workspace: Workspace, edition: Release, task: Task, clones: list[Repository]) -> Repository:
    def having() -> Repository | None:
        commits = task.change.base_commit, task.change.fix_commit
        return next((repo for repo in clones if all(map(repo.commit, commits))), None)

    address, cause = edition.manifest.sources.get(task.repo, ""), ""
    if not having() and address.startswith("https://"):
        try:
            clones.append(open_source(address, workspace.repos).repo)
        except FreshbenchError as error:
            cause = f" {error.cause}"
    if repo := having():
        return repo
    _refuse_damage(workspace, task)
    raise InputError(
        f"The snapshot of {task.id} is not here, nor is a clone of {task.repo} with its commits.{cause}", _WAYS
    )
