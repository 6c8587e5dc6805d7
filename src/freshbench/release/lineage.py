"""The releases of one benchmark, in their order, and their holdouts."""

from functools import cached_property
from pathlib import Path

from freshbench.model.errors import InputError
from freshbench.release.checking import open_release, require_manifest
from freshbench.release.edition import Edition
from freshbench.release.manifest import Manifest
from freshbench.release.version import is_version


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
    def latest(self) -> Edition | None:
        return open_release(self.releases / self.manifests[-1].version) if self.manifests else None

    def editions(self) -> list[Edition]:
        """Every release, and every holdout that is here."""
        older = [open_release(self.releases / manifest.version) for manifest in self.manifests[:-1]]
        return [*older, *filter(None, [self.latest]), *(private for private, _ in self.private)]

    @cached_property
    def private(self) -> list[tuple[Edition, bool]]:
        """Each holdout, and whether it has been revealed."""
        return [(self.holdout(one), self.revealed(one.version).exists()) for one in self.manifests if one.holdout]

    def holdout(self, public: Manifest) -> Edition:
        if not (folder := self.holdouts / public.version).is_dir():
            raise InputError(
                f"The holdout of {public.version} is not at {folder}, so its tasks cannot be kept private.",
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
    """Format 1 has no sequence."""
    return manifest.sequence, max(entry.first_public_at for entry in manifest.tasks), manifest.version
