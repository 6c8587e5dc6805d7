"""Sending the snapshots of a release to a registry, or into a bundle."""

from pathlib import Path

from freshbench.model.errors import InputError
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.fetch_snapshots import Places, require_here
from freshbench.release.bundle import write_bundle
from freshbench.release.edition import Release
from freshbench.release.images import images_of
from freshbench.sandbox import Layers
from freshbench.sandbox.registry import Registry
from freshbench.store import Workspace
from freshbench.store.places import require_outside_releases


def push(workspace: Workspace, edition: Release, address: str, progress: Progress) -> dict[str, str]:
    """Returns each task's image, by digest. The registry checks every layer against its own."""
    with Registry(address) as registry:
        images = images_of(edition)
        require_here(workspace, edition, edition.tasks, Places(), progress)
        progress.doing(f"Pushing to {registry.name}", len(images))
        for image in images.values():
            registry.push(image, Layers(workspace.layers))
            progress.advance()
        return {name: f"{registry.name}@{image.digest}" for name, image in images.items()}


def check_bundle_path(path: Path) -> None:
    require_outside_releases(path)
    if path.exists() or not path.absolute().parent.is_dir():
        cause = "exists already" if path.exists() else "is in no folder"
        raise InputError(f"{path} {cause}.", "Name a new file in a folder that exists.")


def bundle(workspace: Workspace, edition: Release, path: Path, progress: Progress) -> None:
    check_bundle_path(path)
    if not (edition.path and edition.path.is_dir()):
        raise InputError(f"{edition.path} is a bundle already.", "Copy it.")
    images_of(edition)  # Refuses a release that does not name its base system's archive.
    require_here(workspace, edition, edition.tasks, Places(), progress)
    progress.doing(f"Writing {path.name}")
    write_bundle(edition, Layers(workspace.layers), path)
