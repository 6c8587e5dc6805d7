"""From what a user calls a release or a slice to its tasks."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from freshbench.model.errors import InputError
from freshbench.model.lineage import Notice
from freshbench.model.task import ValidTask
from freshbench.model.words import some
from freshbench.pipeline.build.final_checks import without_near_duplicates
from freshbench.pipeline.following import catch_up
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.standing import standing_of
from freshbench.release.bundle import open_bundle
from freshbench.release.checking import open_release
from freshbench.release.drafting import Orders, draft
from freshbench.release.edition import Release
from freshbench.release.identity import list_digest
from freshbench.release.lineage import Lineage
from freshbench.release.manifest import MANIFEST
from freshbench.release.slices import Slice, read_slice
from freshbench.release.version import is_version
from freshbench.store import Workspace

_EVERYTHING = {"anchor_size": 0, "frontier_months": 1200, "frontier_cap": 10**6}


class Selection(NamedTuple):
    edition: Release
    tasks: Sequence[ValidTask]
    left_out: Sequence[ValidTask] = ()
    """Tasks of the list that have evidence against them."""

    @property
    def digest(self) -> str:
        return list_digest(self.edition.contents[proven.id] for proven in self.tasks)


def find_release(workspace: Workspace, name: str | None) -> Release:
    """A version of the workspace, a folder or a bundle. With no name, the latest, or else the accepted tasks."""
    if name is None:
        return Lineage(workspace.releases).latest or _unpublished(workspace)
    path = workspace.releases / name if is_version(name) and (workspace.releases / name).exists() else Path(name)
    if not name or not path.exists():
        here = sorted(one.name for one in workspace.releases.glob("*") if is_version(one.name))
        raise InputError(
            f"There is no release {name!r}.",
            "Give a release's folder or bundle"
            + f", or a version of this workspace: {', '.join(here)}" * bool(here)
            + ".",
        )
    if path.name == MANIFEST and path.is_file():
        path = path.parent
    return open_release(path) if path.is_dir() else open_bundle(path)


def names_release(workspace: Workspace, path: Path) -> bool:
    if not path.exists():
        return is_version(str(path)) and (workspace.releases / path).is_dir()
    return (path / MANIFEST).is_file() or path.name == MANIFEST or path.suffix.lower() == ".tar"


def select(
    workspace: Workspace, slice_name: str | None, release: str | None, progress: Progress | None = None
) -> Selection:
    """Tasks with the earliest dates that are known. Unless a release is named, those known to be unsound stay out."""
    saved = None if slice_name is None else _find_slice(workspace, slice_name)
    edition = _release_of(workspace, saved, release) if saved else find_release(workspace, release)
    tasks = saved.of(edition) if saved else list(edition.tasks)
    edition, notices = standing_of(workspace, edition)
    for task in (edition.dated(proven) for proven in tasks):
        if saved and not saved.filters.is_fresh(task):
            detail = "It is now known to be older than the slice's cutoff."
            notices.setdefault(task.id, Notice(id=task.id, reason="leaked", detail=detail))
    unsound = [notices[proven.id] for proven in tasks if proven.id in notices]
    if not unsound:
        return Selection(edition, tasks)
    cause = f"There is evidence against the published tasks {some(notice.id for notice in unsound)}."
    cause += f" {unsound[0].id}: {unsound[0].detail}"
    progress = progress or Progress()
    if release is not None:
        progress.say(f"{cause} They are used, since --release names their release.")
        return Selection(edition, tasks)
    if len(unsound) == len(tasks):
        raise InputError(f"No task is left. {cause}", "Publish a new release, or name this one with --release.")
    progress.say(f"{cause} They are left out.")
    sound = [proven for proven in tasks if proven.id not in notices]
    return Selection(edition, sound, [proven for proven in tasks if proven.id in notices])


def _release_of(workspace: Workspace, saved: Slice, named: str | None) -> Release:
    if named is not None or saved.release is None:
        # A slice from before the first release must not get round its holdout and its retirements.
        return find_release(workspace, named)
    places = filter(None, [saved.release_path, workspace.releases / saved.release.version])
    if (place := next((path for path in places if path.exists()), None)) is None:
        raise InputError(
            f"The slice is of the release {saved.release.version}, which is not here.", "Name it with --release."
        )
    return find_release(workspace, str(place))


def _find_slice(workspace: Workspace, name: str) -> Slice:
    start = name.strip().lower()
    own = list(workspace.slices.glob(f"{start[:16]}*.json")) if re.fullmatch("[0-9a-f]{4,64}", start) else []
    if len(own) == 1 and (saved := read_slice(own[0])).digest.startswith(start):
        return saved
    if not Path(name).is_file():
        raise InputError(
            f"{name!r} fits {len(own)} slices." if len(own) > 1 else f"There is no slice {name!r}.",
            "Give the file or the digest that `freshbench slice` printed.",
        )
    return read_slice(Path(name))


def _unpublished(workspace: Workspace) -> Release:
    workspace = Workspace.open(workspace.root)
    catch_up(workspace)
    tasks = without_near_duplicates(workspace.tasks())
    return draft(tasks, "unpublished", None, Orders(policy=_EVERYTHING)).public
