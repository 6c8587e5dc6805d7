"""The series of a benchmark's releases in a workspace, in order, with their holdouts."""

from functools import cached_property
from pathlib import Path

from freshbench.git.repository import Repository
from freshbench.model.errors import InputError
from freshbench.model.task import ValidTask
from freshbench.release.integrity import open_release, read_manifest
from freshbench.release.manifest import Manifest, Release, is_version
from freshbench.store import Workspace


class ReleaseSeries:
    def __init__(self, folder: Path, before: str | None = None) -> None:
        """If `before` names an existing release, the series holds only the releases that came before it."""
        self.folder = folder
        self.holdouts_folder = folder.parent / "holdouts"
        self._before = before

    @cached_property
    def manifests(self) -> list[Manifest]:
        """Oldest first. A manifest that cannot be read is an error, because its release may hold the anchor."""
        folders = [path for path in self.folder.glob("*") if is_version(path.name) and path.is_dir()]
        found = sorted(map(_read_named_manifest, folders), key=lambda manifest: (manifest.sequence, manifest.version))
        versions = [manifest.version for manifest in found]
        if self._before in versions:
            found = found[: versions.index(self._before)]
        if len(found) > 1 and found[-1].sequence == found[-2].sequence:
            raise InputError(
                f"Both {found[-2].version} and {found[-1].version} in {self.folder} are the latest release.",
                "They belong to different series. Move one of them away.",
            )
        return found

    @cached_property
    def latest(self) -> Release | None:
        return open_release(self.folder / self.manifests[-1].version) if self.manifests else None

    def check(self) -> None:
        """Raises now if damage would stop the next release."""
        _ = self.latest, self.private

    def releases(self) -> list[Release]:
        return [*self._older, self.latest] if self.latest else []

    @cached_property
    def _older(self) -> list[Release]:
        return [open_release(self.folder / manifest.version) for manifest in self.manifests[:-1]]

    def all_tasks(self) -> list[ValidTask]:
        """The tasks of every release and holdout, including those that were later retired."""
        releases = [*self.releases(), *(holdout for holdout, _ in self.private)]
        return [task for release in releases for task in release.tasks]

    def owners(self) -> dict[str, str]:
        """By commit, the `Change.key` of the task that has or had it. A retired task's release may be gone."""
        retired = self.manifests[-1].retired if self.manifests else ()
        owners = {commit: entry.fix_commit for entry in retired for commit in entry.combines or [entry.fix_commit]}
        return owners | {commit: task.change.key for task in self.all_tasks() for commit in task.change.commits}

    @property
    def holdout_versions(self) -> tuple[str, ...]:
        """The versions that have a holdout, including those whose release has been moved away."""
        return tuple(filter(is_version, self.manifests[-1].holdouts)) if self.manifests else ()

    @cached_property
    def private(self) -> list[tuple[Release, bool]]:
        """Each holdout, and whether it has been revealed. Only a revealed holdout may be missing."""
        found = []
        for version in self.holdout_versions:
            is_revealed = self.reveal_marker(version).exists()
            if not is_revealed or (self.holdouts_folder / version).exists():
                found.append((self.holdout(version), is_revealed))
        return found

    def holdout(self, version: str) -> Release:
        folder = self.holdouts_folder / version
        if not folder.is_dir():
            raise InputError(
                f"The holdout of {version} is not at {folder}, so its tasks cannot be kept private.",
                "Put that folder back.",
            )
        return open_release(folder)

    def reveal_marker(self, version: str) -> Path:
        """The file that exists once the holdout of `version` has been revealed."""
        return self.holdouts_folder / ".revealed" / f"{version}.json"

    def mirrors(self) -> list[Repository]:
        """The git mirrors of the workspace that holds the releases."""
        workspace = Workspace(self.folder.parent)
        return [Repository(workspace.mirror(build)) for build in workspace.builds()]


def _read_named_manifest(folder: Path) -> Manifest:
    manifest = read_manifest(folder)
    if manifest.version != folder.name:
        raise InputError(f"{folder} holds the release {manifest.version}.", "Give it that name, or move it away.")
    return manifest
