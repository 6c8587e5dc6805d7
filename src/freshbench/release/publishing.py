"""Putting a release in place once, whole or not at all."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from freshbench.host.interruption import stop_if_interrupted
from freshbench.host.leftovers import scratch_in
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.funnel import Funnel
from freshbench.model.lineage import Retirement
from freshbench.model.record import Value
from freshbench.model.status import Status
from freshbench.model.task import Task
from freshbench.release import folder
from freshbench.release.checking import open_release
from freshbench.release.drafting import Draft, Orders, draft
from freshbench.release.edition import Release
from freshbench.release.lineage import Lineage
from freshbench.release.manifest import Manifest
from freshbench.release.version import check_version
from freshbench.release.withholding import Waiting


class PublishResult(Value):
    path: Path
    version: str
    digest: str
    tasks: int
    created: bool
    """False where the same release was there already."""
    anchor: int = 0
    frontier: int = 0
    holdout: int = 0
    retired: tuple[Retirement, ...] = ()
    """By this release."""
    left_out: dict[str, str] = {}
    registry: str | None = None
    anchor_drawn_in: str | None = None
    holdout_share: float = 0
    waiting: tuple[Waiting, ...] = ()
    """Accepted tasks that stay out because they would show a task of a holdout."""


class Taken(InputError):
    """The version exists with other content."""


def publish(
    tasks: Sequence[Task],
    version: str,
    releases: Path,
    orders: Orders | None = None,
    first: Callable[[Release], None] = lambda _: None,
) -> PublishResult:
    """Write the release that follows the latest in `releases`. Tasks that are not accepted count in the funnel.

    `first` is called once nothing speaks against the release, and before it appears.
    """
    check_version(version)
    target, lineage = releases / version, Lineage(releases, before=version)
    if found := existing(tasks, version, releases, orders or Orders()):
        first(found.public)
        return _summary(found, target, created=False)
    if version in lineage.having_holdouts:
        raise Taken(
            f"An earlier release was called {version}, and its holdout would be replaced.",
            "Publish under a new version.",
        )
    drafted = draft(tasks, version, lineage, orders or Orders())
    stop_if_interrupted()
    first(drafted.public)
    try:
        created = _write(drafted, target, lineage)
    except OSError as error:
        raise InfrastructureError(
            f"Cannot write the release {target}: {error}.", "Check the folder's permissions and free space."
        ) from error
    if not created:
        _require_same(open_release(target).manifest, drafted.public.manifest)
    return _summary(drafted, target, created=created)


def existing(tasks: Sequence[Task], version: str, releases: Path, orders: Orders) -> Draft | None:
    """The release of that name, provided that it is what would be published now."""
    if not os.path.lexists(releases / version):
        return None
    found = open_release(releases / version)
    if found.manifest.format == 1:
        accepted = {task.id: task for task in tasks if task.status == Status.ACCEPTED}
        funnel = Funnel.of((task.status, task.reason) for task in tasks)
        if (accepted, funnel) == (dict(found.by_id.items()), found.manifest.funnel):
            return Draft(found, None)
    anchor = found.manifest.anchor
    is_drawn = bool(anchor and anchor.drawn_in == version)
    orders = replace(
        orders, policy={**dict(found.manifest.policy), **orders.policy}, new_anchor=orders.new_anchor or is_drawn
    )
    drafted = draft(tasks, version, Lineage(releases, before=version), orders)
    _require_same(found.manifest, drafted.public.manifest)
    return drafted._replace(public=found)


def _write(drafted: Draft, target: Path, lineage: Lineage) -> bool:
    private = lineage.holdouts / target.name
    target.parent.mkdir(parents=True, exist_ok=True)
    # No version starts with a dot, so what a killed publisher leaves is never taken for a release.
    with scratch_in(target.parent) as scratch:
        folder.write(Path(scratch, "public"), drafted.public)
        if drafted.private:
            # First, so that no release is without its holdout. One without a release is left from a killed publisher.
            folder.write(Path(scratch, "private"), drafted.private)
            private.parent.mkdir(exist_ok=True)
            if not os.path.lexists(target):
                # A release of this name may have been revealed and then deleted.
                lineage.revealed(target.name).unlink(missing_ok=True)
                shutil.rmtree(private, ignore_errors=True)
                Path(scratch, "private").rename(private)
        stop_if_interrupted()
        return _claim(Path(scratch, "public"), target)


def _claim(written: Path, target: Path) -> bool:
    """A rename fails on a folder that has content, so of two publishers exactly one wins."""
    if os.path.lexists(target):
        return False
    try:
        written.rename(target)
    except OSError:
        if os.path.lexists(target):
            return False
        raise
    return True


def _require_same(found: Manifest, wanted: Manifest) -> None:
    if found.digest != wanted.digest:
        raise Taken(
            f"Release {wanted.version} exists with other content: {_difference(found, wanted)}.",
            "A release never changes. Publish under a new version.",
        )


def _difference(old: Manifest, new: Manifest) -> str:
    before, after = ({entry.id: entry.stable for entry in manifest.tasks} for manifest in (old, new))
    counts = {
        "added": len(after.keys() - before.keys()),
        "removed": len(before.keys() - after.keys()),
        "changed": sum(before[name] != after[name] for name in before.keys() & after.keys()),
    }
    if not any(counts.values()):
        differing = (
            name for name in ("funnel", "policy", "grader", "anchor") if getattr(old, name) != getattr(new, name)
        )
        return f"the same tasks, but another {next(differing, 'manifest')}"
    return ", ".join(f"{n} {'task' if n == 1 else 'tasks'} {fate}" for fate, n in counts.items() if n)


def _summary(drafted: Draft, path: Path, *, created: bool) -> PublishResult:
    manifest = drafted.public.manifest
    return PublishResult(
        path=path,
        version=manifest.version,
        digest=manifest.digest,
        tasks=len(manifest.tasks),
        created=created,
        anchor=len(manifest.members("anchor")),
        frontier=len(manifest.members("frontier")),
        holdout=len(manifest.holdout),
        retired=tuple(one for one in manifest.retired if one.release == manifest.version),
        left_out=manifest.left_out,
        registry=manifest.registry,
        anchor_drawn_in=manifest.anchor.drawn_in if manifest.anchor else None,
        holdout_share=manifest.policy.holdout_share,
        waiting=drafted.waiting,
    )
