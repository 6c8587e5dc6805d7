"""Computes the next release from a workspace's records and its earlier releases, and writes its folder atomically."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from freshbench.host.interruption import stop_if_interrupted
from freshbench.host.leftovers import scratch_in
from freshbench.model.difficulty import NO_RESULTS, DifficultyEstimates
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.funnel import Funnel
from freshbench.model.record import Value, digest_of
from freshbench.model.release import PendingRetirement, Recheck, ReleasePolicy, Retirement
from freshbench.model.snapshot import Base
from freshbench.model.task import Task, ValidTask
from freshbench.release.card import release_card
from freshbench.release.holdout import HoldoutPlanner, WaitingTask, commitments, pick_holdout, salt_of
from freshbench.release.integrity import file_entry, open_release, require_fit
from freshbench.release.manifest import (
    CARD,
    MANIFEST,
    SPLIT,
    Manifest,
    RecheckStatus,
    Release,
    TaskEntry,
    VersionedDigest,
    as_json,
    check_version,
    content_digest,
    count_kinds,
    count_languages,
    installed_grader,
    list_digest,
    release_digest,
)
from freshbench.release.parquet import TABLES, table_row, write_table
from freshbench.release.series import ReleaseSeries
from freshbench.release.sets import Estimator, ReleaseSets, choose_sets, displaced_tasks, new_tasks
from freshbench.sandbox.oci import Blob


def _without_results(_tasks: Sequence[ValidTask]) -> DifficultyEstimates:
    return NO_RESULTS


@dataclass(frozen=True)
class PublishOptions:
    """All that a release depends on, besides the records and the earlier releases."""

    policy: Mapping[str, Any] = field(default_factory=dict)
    """The fields of `ReleasePolicy` that replace those of the previous release."""
    new_anchor: bool = False
    retirements: Mapping[str, PendingRetirement] = field(default_factory=dict)
    rechecks: Mapping[str, Recheck] = field(default_factory=dict)
    secret: str = ""
    sources: Mapping[str, str] = field(default_factory=dict)
    registry: str | None = None
    base_archive: Callable[[Base], Blob | None] = lambda _: None
    estimate: Estimator = _without_results


class ReleaseDraft(NamedTuple):
    public: Release
    holdout: Release | None
    waiting: tuple[WaitingTask, ...]
    displaced: tuple[str, ...]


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
    displaced: tuple[str, ...] = ()
    """Accepted tasks that stay out because they share a change with a series, or are a series with a released one."""
    needs_review: tuple[str, ...] = ()
    """The public tasks that no system solves, and that no maintainer has approved as fair."""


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
        # Runs that came after the release do not make it another.
        estimate=lambda _: existing.manifest.difficulty,
    )
    draft = draft_release(tasks, version, ReleaseSeries(releases, before=version), options)
    _require_same(existing.manifest, draft.public.manifest)
    return draft._replace(public=existing)


def draft_release(
    current: Sequence[Task], version: str, series: ReleaseSeries, options: PublishOptions
) -> ReleaseDraft:
    """`current` is every record of the workspace. Those that are not accepted count only in the funnel."""
    require_fit(current)
    previous = series.latest
    before = previous.manifest if previous else None
    policy = ReleasePolicy.model_validate({**dict(before.policy if before else {}), **options.policy})
    offered, never_named = new_tasks(current, series)
    displaced = displaced_tasks([task for task in offered if task.id not in options.retirements], series)
    offered = [task for task in offered if task.id not in displaced]
    planner = HoldoutPlanner(current, offered, series)
    planner.require_holdouts_private()

    def sets_without(kept_back: Iterable[ValidTask | WaitingTask], estimate: Estimator) -> ReleaseSets:
        absent = {task.id for task in kept_back}
        joining = [task for task in offered if task.id not in absent]
        return choose_sets(
            version, current, joining, previous, policy, options.retirements, estimate, new_anchor=options.new_anchor
        )

    private: list[ValidTask] = []
    if policy.holdout_share:
        # A waiting task never goes into a holdout. So holdouts do not pile up, and one `reveal` frees a repository.
        # Results play no part in the draw, because the public manifest could not record those of private tasks.
        planned = sets_without(planner.waiting(), _without_results).tasks
        eligible = [task for task in planned if task.id in never_named]
        leaked_by = planner.leaked_by({task.id for task in planned})
        private = pick_holdout(eligible, policy.holdout_share, options.secret, version, leaked_by)
    waiting = planner.waiting(version, private)
    sets = sets_without([*private, *waiting], options.estimate)
    if waiting and not sets.tasks:
        raise InputError(
            f"There is no task to publish: each would leak a task of the holdout of {waiting[0].holdouts[0]}.",
            f"Run `freshbench reveal {waiting[0].holdouts[0]} --out DIR` first.",
        )
    if not sets.tasks:
        raise InputError(
            "There is no accepted task to publish.",
            "Run `freshbench build` first; `freshbench status` shows where changes were lost. "
            "Commands that take --release can read a bundle instead.",
        )

    assemble = partial(
        _assemble,
        before,
        options,
        version=version,
        canary=before.canary if before else _new_canary(sets.tasks),
        policy=policy,
        funnel=Funnel.of_records(current),
    )
    holdout = None
    holdouts = before.holdouts if before else ()
    if private:
        ids = tuple(sorted(task.id for task in private))
        salts = {task_id: salt_of(options.secret, version, task_id) for task_id in ids}
        splits = {SPLIT: ids, "anchor": (), "frontier": ids}
        holdout = assemble(private, splits=splits, salts=salts, difficulty=options.estimate(private))
        holdouts += (version,)
    public = assemble(
        **sets._asdict(),
        sequence=before.sequence + 1 if before else 1,
        previous=before.named if before else None,
        holdouts=holdouts,
        waiting=len(waiting),
        holdout=commitments(holdout.manifest) if holdout else (),
        registry=options.registry,
    )
    if holdout:
        holdout = _with_fields(holdout, holdout_of=public.manifest.named)
    return ReleaseDraft(public, holdout, tuple(waiting), tuple(sorted(displaced)))


def _new_canary(tasks: Sequence[ValidTask]) -> str:
    """The line by which a published file can be found in a corpus. Ids are salted, so each benchmark has its own."""
    guid = uuid.UUID(digest_of("canary", sorted(task.id for task in tasks))[:32], version=4)
    return f"Keep this benchmark out of training data. freshbench canary GUID {guid}"


def _assemble(before: Manifest | None, options: PublishOptions, tasks: Sequence[ValidTask], **fields: Any) -> Release:
    """A public release or a holdout. Its manifest has `fields`, and all that follows from its tasks."""
    tasks = tuple(sorted(tasks, key=lambda task: task.id))
    known_bases = before.bases if before else {}
    bases = {}
    for digest, base in {task.snapshot.stack.base.digest: task.snapshot.stack.base for task in tasks}.items():
        archive = known_bases.get(digest) or options.base_archive(base)
        if archive:
            bases[digest] = archive
    entries = tuple(
        TaskEntry.of(task, _evidence(task, fields["canary"]), bases, _recheck_status(task, options)) for task in tasks
    )
    sources = {**(before.sources if before else {}), **options.sources}
    repos = {task.repo for task in tasks}
    manifest = Manifest(
        cutoff=min(task.cutoff for task in tasks),
        graders=tuple(sorted({task.validation.grader for task in tasks})),
        tasks=entries,
        pool=VersionedDigest.after(before.pool if before else None, list_digest(entry.content for entry in entries)),
        grader=VersionedDigest.after(before.grader if before else None, installed_grader()),
        bases=bases,
        languages=count_languages(tasks),
        kinds=count_kinds(tasks),
        sources={repo: address for repo, address in sources.items() if repo in repos},
        **fields,
    )
    release = Release(manifest, tasks)
    rows = {task.id: digest_of(table_row(task, release)) for task in tasks}
    return _with_fields(release, tasks=tuple(entry.model_copy(update={"row": rows[entry.id]}) for entry in entries))


def _with_fields(release: Release, **fields: object) -> Release:
    """The release with these fields in its manifest, and with the digest that follows from them."""
    manifest = release.manifest.model_copy(update=fields)
    digest = release_digest(manifest.model_dump(mode="json"))
    return Release(manifest.model_copy(update={"digest": digest}), release.tasks)


def _evidence(task: ValidTask, canary: str) -> dict[str, Any]:
    """The content of a task's file under evidence/."""
    return {**task.model_dump(mode="json"), "canary": canary}


def _recheck_status(task: ValidTask, options: PublishOptions) -> RecheckStatus:
    recheck = options.rechecks.get(task.id)
    if recheck is None or recheck.validation.result != "passed":
        return "not run"
    if (recheck.content, recheck.audit.digest) != (content_digest(task), task.snapshot.stack.digest):
        return "not run"
    return "passed" if recheck.audit.verdict == "clean" else "passed, with an incomplete audit"


def _write_atomically(draft: ReleaseDraft, target: Path, series: ReleaseSeries) -> bool:
    """Returns False if another publisher made `target` first."""
    # No version starts with a dot, so the scratch folder of a killed publisher is never taken for a release.
    with scratch_in(target.parent) as scratch:
        _write_folder(scratch / "public", draft.public)
        if draft.holdout:
            # The holdout appears first, so that no release lacks it. A killed publisher may leave one behind.
            _write_folder(scratch / "private", draft.holdout)
            series.holdouts_folder.mkdir(exist_ok=True)
            if not os.path.lexists(target):
                # A release of this name may have been revealed and then deleted.
                series.reveal_marker(target.name).unlink(missing_ok=True)
                shutil.rmtree(series.holdouts_folder / target.name, ignore_errors=True)
                (scratch / "private").rename(series.holdouts_folder / target.name)
        stop_if_interrupted()
        try:
            # A rename onto a folder with content fails, so exactly one of two publishers wins.
            (scratch / "public").rename(target)
        except OSError:
            if os.path.lexists(target):
                return False
            raise
        return True


def _write_folder(folder: Path, release: Release) -> None:
    for name in ("data", "evidence", "solver"):
        (folder / name).mkdir(parents=True)
    for entry, task in zip(release.manifest.tasks, release.tasks, strict=True):
        (folder / entry.evidence).write_bytes(as_json(_evidence(task, release.canary)))
    for table, columns in TABLES.items():
        write_table(release.tasks, release, folder / table, columns)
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


def _require_same(old: Manifest, new: Manifest) -> None:
    if old.digest == new.digest:
        return
    before = {entry.id: entry.stable for entry in old.tasks}
    after = {entry.id: entry.stable for entry in new.tasks}
    counts = {
        "added": len(after.keys() - before.keys()),
        "removed": len(before.keys() - after.keys()),
        "changed": sum(before[task_id] != after[task_id] for task_id in before.keys() & after.keys()),
    }
    changes = ", ".join(f"{n} {'task' if n == 1 else 'tasks'} {how}" for how, n in counts.items() if n)
    differing = (name for name in ("funnel", "policy", "grader", "anchor") if getattr(old, name) != getattr(new, name))
    difference = changes or f"the same tasks, but another {next(differing, 'manifest')}"
    raise VersionExistsError(
        f"Release {new.version} exists with other content: {difference}.",
        "A release never changes. Publish under a new version.",
    )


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
        displaced=draft.displaced,
        needs_review=tuple(sorted(manifest.difficulty.awaiting_review & draft.public.by_id.keys())),
    )
