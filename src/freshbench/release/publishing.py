"""Putting a release in place once, whole or not at all."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.funnel import Funnel
from freshbench.model.record import Value
from freshbench.model.task import Task
from freshbench.release import folder
from freshbench.release.gates import publishable
from freshbench.release.manifest import TABLE, Manifest, describe
from freshbench.release.table import same_rows
from freshbench.release.version import check_version


class Release(Value):
    path: Path
    version: str
    digest: str
    tasks: int
    created: bool
    """False where the same release was there already."""


def publish(tasks: Sequence[Task], version: str, releases: Path) -> Release:
    """Write the accepted tasks to `releases/version`. The others count in the funnel."""
    check_version(version)
    proven = publishable(tasks)
    manifest = describe(proven, version, Funnel.of((task.status, task.reason) for task in tasks))
    target = releases / version
    try:
        releases.mkdir(parents=True, exist_ok=True)
        # No version starts with a dot, so what a killed publisher leaves is never taken for a release.
        with tempfile.TemporaryDirectory(prefix=".publishing-", dir=releases) as scratch:
            draft = Path(scratch, version)
            manifest = folder.write(draft, manifest, proven)
            created = _claim(draft, target)
            if not created:
                _require_same(target, draft, manifest)
    except OSError as error:
        raise InfrastructureError(
            f"Cannot write the release {target}: {error}.", "Check the folder's permissions and free space."
        ) from error
    return Release(path=target, version=version, digest=manifest.digest, tasks=len(proven), created=created)


def _claim(draft: Path, target: Path) -> bool:
    """A rename fails on a folder that has content, so of two publishers exactly one wins."""
    if os.path.lexists(target):
        return False
    try:
        draft.rename(target)
    except OSError:
        if os.path.lexists(target):
            return False
        raise
    return True


def _require_same(target: Path, draft: Path, wanted: Manifest) -> None:
    try:
        found = folder.read_intact(target)
        if found.digest != wanted.digest:
            raise InputError(
                f"Release {wanted.version} exists with other content: {_difference(found, wanted)}.",
                "A release never changes. Publish under a new version.",
            )
        # The manifest's list of files can be edited along with a file, so the draft is the witness.
        for name in sorted(found.files.keys() | wanted.files.keys()):
            if found.files.get(name) == wanted.files.get(name):
                continue
            if not (name == TABLE and name in found.files and same_rows(target / name, draft / name)):
                raise folder.Damaged(f"{name} is not what this freshbench writes for these tasks")
    except folder.Damaged as damage:
        raise InputError(
            f"{target} exists, but is not an intact release: {damage}.",
            "Publish under a new version, or move that folder away and publish again.",
        ) from None


def _difference(old: Manifest, new: Manifest) -> str:
    before, after = ({entry.id: entry for entry in manifest.tasks} for manifest in (old, new))
    counts = {
        "added": len(after.keys() - before.keys()),
        "removed": len(before.keys() - after.keys()),
        "changed": sum(before[name] != after[name] for name in before.keys() & after.keys()),
    }
    if not any(counts.values()):
        return f"the same tasks, but another {'funnel' if old.funnel != new.funnel else 'version'}"
    return ", ".join(f"{n} {'task' if n == 1 else 'tasks'} {fate}" for fate, n in counts.items() if n)
