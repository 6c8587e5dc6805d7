"""Writes a release's folder atomically, and refuses to give an existing version other content."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from freshbench.host.interruption import stop_if_interrupted
from freshbench.host.leftovers import scratch_in
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.record import Value
from freshbench.model.release import Retirement
from freshbench.model.task import Task
from freshbench.release.card import release_card
from freshbench.release.draft import PublishOptions, ReleaseDraft, draft_release
from freshbench.release.holdout import WaitingTask
from freshbench.release.integrity import file_entry, open_release
from freshbench.release.manifest import (
    CARD,
    MANIFEST,
    SOLVER_TABLE,
    TABLE,
    Manifest,
    Release,
    as_json,
    check_version,
    evidence_record,
)
from freshbench.release.parquet import SOLVER_COLUMNS, write_table
from freshbench.release.series import ReleaseSeries


class PublishResult(Value):
    path: Path
    version: str
    digest: str
    tasks: int
    created: bool
    """False if the same release was there already."""
    anchor: int = 0
    frontier: int = 0
    holdout: int = 0
    retired: tuple[Retirement, ...] = ()
    """Only the tasks that this release retired."""
    left_out: dict[str, str] = {}
    registry: str | None = None
    anchor_drawn_in: str | None = None
    holdout_share: float = 0
    waiting: tuple[WaitingTask, ...] = ()
    """Accepted tasks that stay out because they would leak a task of a holdout."""


class VersionExistsError(InputError):
    """The version exists with other content."""


def publish(
    tasks: Sequence[Task],
    version: str,
    releases: Path,
    options: PublishOptions | None = None,
    before_writing: Callable[[Release], None] = lambda _: None,
) -> PublishResult:
    """Writes the release that follows the latest one in `releases`. Tasks that are not accepted count in the funnel.

    `before_writing` is called after the release has passed every check, and before its folder appears.
    """
    check_version(version)
    options = options or PublishOptions()
    target = releases / version
    if os.path.lexists(target):
        draft = match_existing(tasks, version, releases, options)
        before_writing(draft.public)
        return _result(draft, target, created=False)
    series = ReleaseSeries(releases, before=version)
    if version in series.holdout_versions:
        raise VersionExistsError(
            f"An earlier release was called {version}, and its holdout would be replaced.",
            "Publish under a new version.",
        )
    draft = draft_release(tasks, version, series, options)
    stop_if_interrupted()
    before_writing(draft.public)
    try:
        created = _write_atomically(draft, target, series)
    except OSError as error:
        raise InfrastructureError(
            f"Cannot write the release {target}: {error}.", "Check the folder's permissions and free space."
        ) from error
    if not created:
        _require_same(open_release(target).manifest, draft.public.manifest)
    return _result(draft, target, created=created)


def match_existing(tasks: Sequence[Task], version: str, releases: Path, options: PublishOptions) -> ReleaseDraft:
    """Returns the existing release `version`, or raises VersionExistsError if publishing now would give another."""
    existing = open_release(releases / version)
    anchor = existing.manifest.anchor
    options = replace(
        options,
        policy={**dict(existing.manifest.policy), **options.policy},
        new_anchor=options.new_anchor or (anchor is not None and anchor.drawn_in == version),
    )
    draft = draft_release(tasks, version, ReleaseSeries(releases, before=version), options)
    _require_same(existing.manifest, draft.public.manifest)
    return draft._replace(public=existing)


def _write_atomically(draft: ReleaseDraft, target: Path, series: ReleaseSeries) -> bool:
    """Returns False if another publisher made `target` first."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # No version starts with a dot, so the scratch folder of a killed publisher is never taken for a release.
    with scratch_in(target.parent) as scratch:
        _write_folder(Path(scratch, "public"), draft.public)
        if draft.holdout:
            # The holdout appears first, so that no release lacks it. A killed publisher may leave one behind.
            _write_folder(Path(scratch, "private"), draft.holdout)
            series.holdouts_folder.mkdir(exist_ok=True)
            if not os.path.lexists(target):
                # A release of this name may have been revealed and then deleted.
                series.reveal_marker(target.name).unlink(missing_ok=True)
                shutil.rmtree(series.holdouts_folder / target.name, ignore_errors=True)
                Path(scratch, "private").rename(series.holdouts_folder / target.name)
        stop_if_interrupted()
        if os.path.lexists(target):
            return False
        try:
            # A rename onto a folder with content fails, so exactly one of two publishers wins.
            Path(scratch, "public").rename(target)
        except OSError:
            if os.path.lexists(target):
                return False
            raise
        return True


def _write_folder(folder: Path, release: Release) -> None:
    for name in ("data", "evidence", "solver"):
        (folder / name).mkdir(parents=True)
    for entry, task in zip(release.manifest.tasks, release.tasks, strict=True):
        (folder / entry.evidence).write_bytes(as_json(evidence_record(task, release.canary)))
    write_table(release.tasks, release, folder / TABLE)
    write_table(release.tasks, release, folder / SOLVER_TABLE, SOLVER_COLUMNS)
    (folder / CARD).write_bytes(release_card(release).encode())
    files = {path.relative_to(folder).as_posix(): file_entry(path) for path in folder.rglob("*") if path.is_file()}
    (folder / MANIFEST).write_bytes(as_json(release.manifest.model_copy(update={"files": files})))
    for path in [*folder.rglob("*"), folder]:
        # Folders stay writable, so that a workspace can be removed like any other folder.
        if path.is_file():
            path.chmod(path.stat().st_mode & 0o444)
        _fsync(path)


def _fsync(path: Path) -> None:
    """Without this, a power cut could leave a version's name on empty files, and it could never be published again."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _require_same(existing: Manifest, new: Manifest) -> None:
    if existing.digest != new.digest:
        raise VersionExistsError(
            f"Release {new.version} exists with other content: {_describe_difference(existing, new)}.",
            "A release never changes. Publish under a new version.",
        )


def _describe_difference(old: Manifest, new: Manifest) -> str:
    before = {entry.id: entry.stable for entry in old.tasks}
    after = {entry.id: entry.stable for entry in new.tasks}
    counts = {
        "added": len(after.keys() - before.keys()),
        "removed": len(before.keys() - after.keys()),
        "changed": sum(before[task_id] != after[task_id] for task_id in before.keys() & after.keys()),
    }
    if any(counts.values()):
        return ", ".join(f"{n} {'task' if n == 1 else 'tasks'} {how}" for how, n in counts.items() if n)
    differing = (name for name in ("funnel", "policy", "grader", "anchor") if getattr(old, name) != getattr(new, name))
    return f"the same tasks, but another {next(differing, 'manifest')}"


def _result(draft: ReleaseDraft, path: Path, *, created: bool) -> PublishResult:
    manifest = draft.public.manifest
    return PublishResult(
        path=path,
        version=manifest.version,
        digest=manifest.digest,
        tasks=len(manifest.tasks),
        created=created,
        anchor=len(manifest.members("anchor")),
        frontier=len(manifest.members("frontier")),
        holdout=len(manifest.holdout),
        retired=tuple(entry for entry in manifest.retired if entry.release == manifest.version),
        left_out=manifest.left_out,
        registry=manifest.registry,
        anchor_drawn_in=manifest.anchor.drawn_in if manifest.anchor else None,
        holdout_share=manifest.policy.holdout_share,
        waiting=draft.waiting,
    )
