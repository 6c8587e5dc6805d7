"""Writing a selection of tasks in another tool's format."""

from collections.abc import Callable
from pathlib import Path

from freshbench.host.leftovers import scratch_in
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.record import Value
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.fetch_snapshots import Places, fetch
from freshbench.pipeline.release.select import Selection
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.release.exports import EXPORTERS, Cargo
from freshbench.release.images import images_of
from freshbench.sandbox.images import image_name
from freshbench.sandbox.registry import repository_name
from freshbench.store import Workspace
from freshbench.store.places import require_outside_releases


class Exported(Value):
    format: str
    path: Path
    digest: str
    tasks: int
    images: dict[str, str]
    not_kept: tuple[str, ...]


def export(
    root: Path,
    selection: Selection,
    kind: str,
    out: Path,
    places: Places,
    progress: Progress,
    first: Callable[[Path], None] = lambda _: None,
) -> Exported:
    """`first` gets the finished folder before it appears, so that the same command can be run again if it fails."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists, and is not an empty folder.", "Give --out a new one.")
    require_outside_releases(out)
    write, not_kept = EXPORTERS[kind]
    cargo = Cargo(
        selection.edition,
        list(map(selection.edition.dated, selection.tasks)),
        _images(root, selection, places, kind != "hf", progress),
    )
    target = out.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with scratch_in(target.parent) as scratch:
        (folder := Path(scratch, "export")).mkdir()
        write(cargo, folder)
        first(folder)
        if target.exists():  # It may be the working directory.
            for child in list(folder.iterdir()):
                child.rename(target / child.name)
        else:
            folder.rename(target)
    return Exported(
        format=kind,
        path=target,
        digest=cargo.digest,
        tasks=len(cargo.tasks),
        images=dict(cargo.images),
        not_kept=not_kept,
    )


def _images(root: Path, selection: Selection, places: Places, to_run: bool, progress: Progress) -> dict[str, str]:
    """By digest in a registry if there is one, and else in the Docker engine."""
    edition, tasks = selection.edition, selection.tasks
    if address := places.registry or (None if places.bundle else edition.manifest.registry):
        images, name = images_of(edition), repository_name(address)
        return {proven.id: f"{name}@{images[proven.id].digest}" for proven in tasks}
    if not to_run:
        return {}
    workspace = Workspace.create(root)
    with workspace.sandboxes():
        if lacking := fetch(workspace, edition, tasks, places, progress):
            raise InputError(f"The snapshot of {lacking[0].id} is not here.", "Give --bundle FILE or --registry NAME.")
        try:
            runtime = runtime_of(workspace, "docker")
        except InfrastructureError as error:
            progress.say(
                f"{error.cause} So the images are named, but not made: export again with one, or with --registry."
            )
        else:
            progress.doing("Making the images", len(tasks))
            for proven in tasks:
                runtime.image(proven.snapshot.stack)
                progress.advance()
    return {proven.id: image_name(workspace.label, proven.snapshot.stack) for proven in tasks}
