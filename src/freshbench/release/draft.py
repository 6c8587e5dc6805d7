"""Computes the next release in memory, from a workspace's records and its earlier releases."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from freshbench.model.errors import InputError
from freshbench.model.funnel import Funnel
from freshbench.model.record import digest_of
from freshbench.model.release import PendingRetirement, Recheck, ReleasePolicy
from freshbench.model.snapshot import Base
from freshbench.model.task import Task, ValidTask
from freshbench.release.holdout import HoldoutPlanner, WaitingTask, commitments, pick_holdout, salt_of
from freshbench.release.integrity import require_fit
from freshbench.release.manifest import (
    SPLIT,
    AnchorSet,
    Manifest,
    RecheckStatus,
    Release,
    TaskEntry,
    VersionedDigest,
    content_digest,
    evidence_record,
    installed_grader,
    list_digest,
    release_digest,
    stable_digest,
)
from freshbench.release.parquet import table_row
from freshbench.release.series import ReleaseSeries
from freshbench.release.sets import ReleaseSets, choose_sets, is_accepted
from freshbench.sandbox.oci import Blob, image_of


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


class ReleaseDraft(NamedTuple):
    public: Release
    holdout: Release | None
    waiting: tuple[WaitingTask, ...]


def draft_release(
    current: Sequence[Task], version: str, series: ReleaseSeries | None, options: PublishOptions
) -> ReleaseDraft:
    """`current` is every record of the workspace. Those that are not accepted count only in the funnel."""
    require_fit(current)
    previous = series.latest if series else None
    before = previous.manifest if previous else None
    policy = ReleasePolicy.model_validate({**dict(before.policy if before else {}), **options.policy})
    offered, never_named = _new_tasks(current, series)
    planner = HoldoutPlanner(current, offered, series)
    planner.require_holdouts_private()

    def sets_without(kept_back: Iterable[ValidTask | WaitingTask]) -> ReleaseSets:
        absent = {task.id for task in kept_back}
        joining = [task for task in offered if task.id not in absent]
        return choose_sets(
            version, current, joining, previous, policy, options.retirements, new_anchor=options.new_anchor
        )

    private: list[ValidTask] = []
    if policy.holdout_share:
        # A waiting task never goes into a holdout. So holdouts do not pile up, and one `reveal` frees a repository.
        planned = sets_without(planner.waiting()).tasks
        eligible = [task for task in planned if task.id in never_named]
        leaked_by = planner.leaked_by({task.id for task in planned})
        private = pick_holdout(eligible, policy.holdout_share, options.secret, version, leaked_by)
    waiting = planner.waiting(version, private)
    sets = sets_without([*private, *waiting])
    if not sets.tasks:
        raise _nothing_to_publish(waiting)

    shared = {
        "version": version,
        "canary": before.canary if before else _new_canary(sets.tasks),
        "policy": policy,
        "funnel": Funnel.of((task.status, task.reason) for task in current),
    }
    public = _new_release(sets.tasks, before, options, shared)
    holdout = None
    holdouts = before.holdouts if before else ()
    if private:
        ids = tuple(sorted(task.id for task in private))
        holdout = _with_fields(
            _new_release(private, before, options, shared),
            splits={SPLIT: ids, "anchor": (), "frontier": ids},
            salts={task_id: salt_of(options.secret, version, task_id) for task_id in ids},
        )
        holdouts += (version,)
    public = _with_fields(
        public,
        splits={SPLIT: tuple(public.by_id), "anchor": sets.anchor, "frontier": sets.frontier},
        sequence=before.sequence + 1 if before else 1,
        previous=before.named if before else None,
        anchor=_anchor_entry(sets, public, before.anchor if before else None),
        frontier=sets.window,
        retired=(*(before.retired if before else ()), *sets.retired),
        corrected=sets.corrected,
        holdouts=holdouts,
        waiting=len(waiting),
        left_out=sets.left_out,
        holdout=commitments(holdout.manifest) if holdout else (),
        registry=options.registry,
    )
    if holdout:
        holdout = _with_fields(holdout, holdout_of=public.manifest.named)
    return ReleaseDraft(public, holdout, tuple(waiting))


def _new_tasks(current: Sequence[Task], series: ReleaseSeries | None) -> tuple[list[ValidTask], set[str]]:
    """The accepted tasks that may join, and the ids of those among them that no release has named.

    Tasks are matched by commit, because ids differ between workspaces. A holdout stays out until it is revealed.
    """
    unavailable = set[str]()
    named = set[str]()
    if series and series.latest:
        retired = series.latest.manifest.retired
        unavailable = {task.change.fix_commit for task in series.latest.tasks}
        unavailable |= {entry.fix_commit for entry in retired if entry.reason != "aged_out" and not entry.is_open}
        named = {*series.latest.manifest.left_out, *(entry.fix_commit for entry in retired)}
        for holdout, is_revealed in series.private:
            commits = {task.change.fix_commit for task in holdout.tasks}
            named |= commits
            if not is_revealed:
                unavailable |= commits
    offered = [task for task in current if is_accepted(task) and task.change.fix_commit not in unavailable]
    return offered, {task.id for task in offered if task.id not in named and task.change.fix_commit not in named}


def _nothing_to_publish(waiting: Sequence[WaitingTask]) -> InputError:
    if waiting:
        version = waiting[0].holdouts[0]
        return InputError(
            f"There is no task to publish: each would leak a task of the holdout of {version}.",
            f"Run `freshbench reveal {version} --out DIR` first.",
        )
    return InputError(
        "There is no accepted task to publish.",
        "Run `freshbench build` first; `freshbench status` shows where changes were lost. "
        "Commands that take --release can read a bundle instead.",
    )


def _new_canary(tasks: Sequence[ValidTask]) -> str:
    """The line by which a published file can be found in a corpus. Ids are salted, so each benchmark has its own."""
    guid = uuid.UUID(digest_of("canary", sorted(task.id for task in tasks))[:32], version=4)
    return f"Keep this benchmark out of training data. freshbench canary GUID {guid}"


def _anchor_entry(sets: ReleaseSets, public: Release, earlier: AnchorSet | None) -> AnchorSet | None:
    digest = list_digest(public.contents[task_id] for task_id in sets.anchor)
    if earlier and not sets.has_new_anchor:
        return earlier.model_copy(update={"digest": digest})
    if not (sets.anchor or earlier):
        return None
    number = earlier.version + 1 if earlier else 1
    return AnchorSet(version=number, drawn_in=public.manifest.version, drawn=sets.anchor, digest=digest)


def _new_release(
    records: Sequence[ValidTask], before: Manifest | None, options: PublishOptions, fields: Mapping[str, Any]
) -> Release:
    """A release with the fields that a public release and a holdout both have, and no digest yet."""
    tasks = tuple(sorted(records, key=lambda task: task.id))
    known_bases = before.bases if before else {}
    bases = {}
    for digest, base in {task.snapshot.stack.base.digest: task.snapshot.stack.base for task in tasks}.items():
        archive = known_bases.get(digest) or options.base_archive(base)
        if archive:
            bases[digest] = archive
    entries = tuple(_task_entry(task, fields["canary"], bases, options.rechecks.get(task.id)) for task in tasks)
    sources = {**(before.sources if before else {}), **options.sources}
    repos = {task.repo for task in tasks}
    manifest = Manifest(
        cutoff=min(task.cutoff for task in tasks),
        graders=tuple(sorted({task.validation.grader for task in tasks})),
        tasks=entries,
        splits={},
        pool=VersionedDigest.after(before.pool if before else None, list_digest(entry.content for entry in entries)),
        grader=VersionedDigest.after(before.grader if before else None, installed_grader()),
        bases=bases,
        sources={repo: address for repo, address in sources.items() if repo in repos},
        **fields,
    )
    return Release(manifest, tasks)


def _with_fields(release: Release, **fields: object) -> Release:
    """The release with these fields in its manifest, and with the digests that follow from them."""
    release = Release(release.manifest.model_copy(update=fields), release.tasks)
    entries = tuple(
        entry.model_copy(update={"row": digest_of(table_row(task, release))})
        for entry, task in zip(release.manifest.tasks, release.tasks, strict=True)
    )
    manifest = release.manifest.model_copy(update={"tasks": entries})
    digest = release_digest(manifest.model_dump(mode="json"))
    return Release(manifest.model_copy(update={"digest": digest}), release.tasks)


def _task_entry(task: ValidTask, canary: str, bases: Mapping[str, Blob], recheck: Recheck | None) -> TaskEntry:
    stack = task.snapshot.stack
    base = bases.get(stack.base.digest)
    record = evidence_record(task, canary)
    content = content_digest(task)
    rechecked: RecheckStatus = "not run"
    is_about_this_task = recheck and recheck.content == content and recheck.audit.digest == stack.digest
    if recheck and is_about_this_task and recheck.validation.result == "passed":
        rechecked = "passed" if recheck.audit.verdict == "clean" else "passed, with an incomplete audit"
    return TaskEntry(
        id=task.id,
        repo=task.repo,
        first_public_at=task.change.first_public_at,
        digest=digest_of(record),
        row="",
        evidence=f"evidence/{task.id}.json",
        snapshot=stack.digest,
        image=task.image,
        grader=task.validation.grader,
        content=content,
        stable=stable_digest(record),
        image_digest=image_of(stack, base).digest if base else None,
        rechecked=rechecked,
    )
