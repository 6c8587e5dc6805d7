"""Resolves the name of a release or a slice to its tasks."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from freshbench.formats.compression import uncompressed_name
from freshbench.model.errors import InputError, some
from freshbench.model.task import ValidTask
from freshbench.pipeline.build.final_checks import without_near_duplicates
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.review import apply_new_decisions
from freshbench.release.bundle import open_bundle
from freshbench.release.diff import ReleaseDiff, diff_releases
from freshbench.release.integrity import open_release
from freshbench.release.manifest import MANIFEST, Release, is_version
from freshbench.release.publisher import PublishOptions, draft_release
from freshbench.release.retirement import reassess
from freshbench.release.series import ReleaseSeries
from freshbench.release.slices import Slice, in_languages, read_slice
from freshbench.store import Workspace

_EVERY_TASK = {"anchor_size": 0, "frontier_months": 1200, "frontier_cap": 10**6}


class Selection(NamedTuple):
    release: Release
    tasks: Sequence[ValidTask]
    left_out: Sequence[ValidTask] = ()
    """The tasks of the release or slice that have evidence against them."""

    @property
    def digest(self) -> str:
        return self.release.digest_of_tasks(self.tasks)


def find_release(workspace: Workspace, name: str | None) -> Release:
    """`name` is a version, a folder or a bundle. None means the latest release, or else the accepted tasks."""
    if name is None:
        return ReleaseSeries(workspace.releases).latest or _unpublished_release(workspace)
    path = workspace.releases / name if is_version(name) and (workspace.releases / name).exists() else Path(name)
    if not name or not path.exists():
        versions = sorted(folder.name for folder in workspace.releases.glob("*") if is_version(folder.name))
        alternative = f", or a version of this workspace: {', '.join(versions)}" if versions else ""
        raise InputError(f"There is no release {name!r}.", f"Give a release's folder or bundle{alternative}.")
    if path.name == MANIFEST and path.is_file():
        path = path.parent
    return open_release(path) if path.is_dir() else open_bundle(path)


def names_release(workspace: Workspace, path: Path) -> bool:
    """Whether an argument that may also be another kind of file refers to a release."""
    if not path.exists():
        return is_version(str(path)) and (workspace.releases / path).is_dir()
    return (path / MANIFEST).is_file() or path.name == MANIFEST or uncompressed_name(path).suffix.lower() == ".tar"


def diff_by_name(workspace: Workspace, old: str, new: str) -> ReleaseDiff:
    return diff_releases(find_release(workspace, old), find_release(workspace, new))


def select(
    workspace: Workspace,
    slice_name: str | None,
    release_name: str | None,
    progress: Progress | None = None,
    languages: Sequence[str] = (),
) -> Selection:
    """The tasks of a slice or release. Those with evidence against them are left out, unless the release is named."""
    saved = None if slice_name is None else _find_slice(workspace, slice_name)
    release = _release_of_slice(workspace, saved, release_name) if saved else find_release(workspace, release_name)
    tasks = in_languages(saved.tasks_in(release) if saved else release.tasks, languages)
    release, retirements = reassess(workspace, release)
    evidence = {}
    for task in tasks:
        if task.id in retirements:
            evidence[task.id] = retirements[task.id].detail
        elif saved and not saved.filters.is_fresh(release.dated(task)):
            evidence[task.id] = "It is now known to be older than the slice's cutoff."
    if not evidence:
        return Selection(release, tasks)
    first = next(iter(evidence))
    cause = f"There is evidence against the published tasks {some(evidence)}. {first}: {evidence[first]}"
    progress = progress or Progress()
    if release_name is not None:
        progress.say(f"{cause} They are used, since --release names their release.")
        return Selection(release, tasks)
    sound = [task for task in tasks if task.id not in evidence]
    if not sound:
        raise InputError(f"No task is left. {cause}", "Publish a new release, or name this one with --release.")
    progress.say(f"{cause} They are left out.")
    return Selection(release, sound, [task for task in tasks if task.id in evidence])


def _release_of_slice(workspace: Workspace, saved: Slice, release_name: str | None) -> Release:
    if release_name is not None or saved.release is None:
        # A slice that was made before the first release must not bypass that release's holdout and retirements.
        return find_release(workspace, release_name)
    for path in (saved.release_path, workspace.releases / saved.release.version):
        if path and path.exists():
            return find_release(workspace, str(path))
    raise InputError(
        f"The slice is of the release {saved.release.version}, which is not here.", "Name it with --release."
    )


def _find_slice(workspace: Workspace, name: str) -> Slice:
    prefix = name.strip().lower()
    files = list(workspace.slices.glob(f"{prefix[:16]}*.json")) if re.fullmatch("[0-9a-f]{4,64}", prefix) else []
    if len(files) == 1:
        saved = read_slice(files[0])
        if saved.digest.startswith(prefix):
            return saved
    if not Path(name).is_file():
        raise InputError(
            f"{name!r} fits {len(files)} slices." if len(files) > 1 else f"There is no slice {name!r}.",
            "Give the file or the digest that `freshbench slice` printed.",
        )
    return read_slice(Path(name))


def _unpublished_release(workspace: Workspace) -> Release:
    workspace = Workspace.open(workspace.root)
    apply_new_decisions(workspace)
    tasks = without_near_duplicates(workspace.tasks())
    return draft_release(
        tasks, "unpublished", ReleaseSeries(workspace.releases), PublishOptions(policy=_EVERY_TASK)
    ).public
