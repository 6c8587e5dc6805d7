"""The releases of one benchmark, in their order, and their holdouts."""

import re
from functools import cached_property
from pathlib import Path

from freshbench.git import Repository
from freshbench.model.errors import InputError
from freshbench.release.checking import open_release, require_manifest
from freshbench.release.edition import Release
from freshbench.release.manifest import Manifest
from freshbench.release.version import is_version
from freshbench.store import Workspace


class Lineage:
    def __init__(self, releases: Path, before: str | None = None) -> None:
        """With the name of a release that exists, it is the lineage as that one found it."""
        self.releases, self.holdouts = releases, releases.parent / "holdouts"
        self._before = before

    @cached_property
    def manifests(self) -> list[Manifest]:
        """Oldest first. One that cannot be read is not passed over: it may hold the anchor."""
        folders = [path for path in self.releases.glob("*") if is_version(path.name) and path.is_dir()]
        found = sorted((_under_its_name(folder) for folder in folders), key=_order)
        names = [manifest.version for manifest in found]
        found = found[: names.index(self._before)] if self._before in names else found
        if len(found) > 1 and found[-1].sequence == found[-2].sequence > 0:
            raise InputError(
                f"Both {found[-2].version} and {found[-1].version} in {self.releases} are the latest release.",
                "They belong to different series. Move one of them away.",
            )
        return found

    @cached_property
    def latest(self) -> Release | None:
        return open_release(self.releases / self.manifests[-1].version) if self.manifests else None

    def check(self) -> None:
        """Raise now if no release could follow."""
        _ = self.latest, self.private

    def editions(self) -> list[Release]:
        """Every release that is here."""
        older = [open_release(self.releases / manifest.version) for manifest in self.manifests[:-1]]
        return [*older, *filter(None, [self.latest])]

    @cached_property
    def private(self) -> list[tuple[Release, bool]]:
        """Each holdout, and whether it has been revealed. Its release may have been moved away."""
        shown = {name: self.revealed(name).exists() for name in self.having_holdouts}
        return [
            (self.holdout(name), shown[name]) for name in shown if not shown[name] or (self.holdouts / name).exists()
        ]

    @property
    def unrevealed(self) -> list[Release]:
        return [edition for edition, is_revealed in self.private if not is_revealed]

    def mirrors(self) -> list[Repository]:
        """Those of the workspace that the releases lie in."""
        workspace = Workspace(self.releases.parent)
        return [Repository(workspace.mirror(build)) for build in workspace.builds()]

    @property
    def having_holdouts(self) -> tuple[str, ...]:
        return tuple(filter(is_version, self.manifests[-1].holdouts)) if self.manifests else ()

    def holdout(self, version: str) -> Release:
        if not (folder := self.holdouts / version).is_dir():
            raise InputError(
                f"The holdout of {version} is not at {folder}, so its tasks cannot be kept private.",
                "Put that folder back.",
            )
        return open_release(folder)

    def revealed(self, version: str) -> Path:
        return self.holdouts / ".revealed" / f"{version}.json"


def _under_its_name(folder: Path) -> Manifest:
    manifest = require_manifest(folder)
    if manifest.version != folder.name:
        raise InputError(f"{folder} holds the release {manifest.version}.", "Give it that name, or move it away.")
    return manifest


def _order(manifest: Manifest) -> tuple[object, ...]:
    """Format 1 has no sequence, so its versions decide: 2026.9 comes before 2026.10."""
    return manifest.sequence, re.sub(r"\d+", lambda number: number[0].zfill(64), manifest.version)
