"""From a workspace's records and its earlier releases to the next release, in memory."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from freshbench.model.errors import InputError
from freshbench.model.funnel import Funnel
from freshbench.model.lineage import Notice, Policy, Recheck
from freshbench.model.record import digest_of
from freshbench.model.snapshot import Base
from freshbench.model.task import Task, ValidTask
from freshbench.release import holdout
from freshbench.release.canary import new_canary
from freshbench.release.edition import Release, record_of
from freshbench.release.gates import require_fit
from freshbench.release.identity import content_digest, installed_grader, list_digest, stable_digest
from freshbench.release.lineage import Lineage
from freshbench.release.manifest import SPLIT, Anchor, Counted, Manifest, TaskEntry
from freshbench.release.sets import Sets, compose, newcomers
from freshbench.release.table import row
from freshbench.release.withholding import Waiting, Withholding
from freshbench.sandbox.oci import Blob, image_of


@dataclass(frozen=True)
class Orders:
    """All that a release depends on, besides the records and the earlier releases."""

    policy: Mapping[str, Any] = field(default_factory=dict)
    """The keys that differ from the previous release's."""
    new_anchor: bool = False
    notices: Mapping[str, Notice] = field(default_factory=dict)
    rechecks: Mapping[str, Recheck] = field(default_factory=dict)
    secret: str = ""
    sources: Mapping[str, str] = field(default_factory=dict)
    registry: str | None = None
    base_archive: Callable[[Base], Blob | None] = lambda _: None


class Draft(NamedTuple):
    public: Release
    private: Release | None
    waiting: tuple[Waiting, ...] = ()


def draft(current: Sequence[Task], version: str, lineage: Lineage | None, orders: Orders) -> Draft:
    require_fit(current)
    previous = lineage.latest if lineage else None
    before = previous.manifest if previous else None
    policy = Policy.model_validate({**dict(before.policy if before else {}), **orders.policy})
    offered, unseen = _offered(current, lineage)
    withholding = Withholding(current, offered, lineage)
    withholding.require_private()

    def composed(kept_back: Iterable[Task | Waiting]) -> Sets:
        absent = {task.id for task in kept_back}
        joining = [task for task in offered if task.id not in absent]
        return compose(version, current, joining, previous, policy, orders.notices, new_anchor=orders.new_anchor)

    held: list[Task] = []
    if policy.holdout_share:
        # A task that waits is never drawn. So holdouts do not pile up, and one `reveal` frees a repository.
        planned = composed(withholding.waiting()).tasks
        entering = [task for task in planned if task.id in unseen]
        held = withholding.pick(entering, {task.id for task in planned}, policy.holdout_share, orders.secret, version)
    waiting = withholding.waiting(version, held)
    sets = composed([*held, *waiting])
    if waiting and not sets.tasks:
        raise InputError(
            f"There is no task to publish: each would show a task of the holdout of {waiting[0].holdouts[0]}.",
            f"Run `freshbench reveal {waiting[0].holdouts[0]} --out DIR` first.",
        )
    if not sets.tasks:
        raise InputError(
            "There is no accepted task to publish.",
            "Run `freshbench build` first; `freshbench status` shows where changes were lost. "
            "Commands that take --release can read a bundle instead.",
        )
    canary = previous.canary if previous else new_canary(task.id for task in sets.tasks)
    funnel = Funnel.of((task.status, task.reason) for task in current)
    common = {"canary": canary, "policy": policy, "funnel": funnel}
    public = _described(sets.tasks, version, before, orders, common)
    private = None
    if held:
        ids = tuple(sorted(task.id for task in held))
        salts = {name: holdout.salt_of(orders.secret, version, name) for name in ids}
        private = _described(held, version, before, orders, {**common, "salts": salts})
        private = _with(private, splits={SPLIT: ids, "anchor": (), "frontier": ids})
    public = _with(
        public,
        splits={SPLIT: tuple(public.by_id), "anchor": sets.anchor, "frontier": sets.frontier},
        sequence=before.sequence + 1 if before else 1,
        previous=before and before.named,
        anchor=_anchor(sets, public, before),
        frontier=sets.window,
        retired=(*(before.retired if before else ()), *sets.retired),
        corrected=sets.corrected,
        holdouts=(*(before.holdouts if before else ()), *([version] if held else [])),
        waiting=len(waiting),
        left_out=sets.left_out,
        holdout=holdout.commitments(private.manifest) if private else (),
        registry=orders.registry,
    )
    return Draft(public, private and _with(private, holdout_of=public.manifest.named), tuple(waiting))


def _offered(current: Sequence[Task], lineage: Lineage | None) -> tuple[list[Task], set[str]]:
    """The tasks that may join, and the ids of those that no release has named. A holdout stays out until revealed."""
    previous = lineage.latest if lineage else None
    private = lineage.private if lineage else []
    is_revealed = {one.change.fix_commit: shown for edition, shown in private for one in edition.tasks}
    offered = [task for task in newcomers(current, previous) if is_revealed.get(task.change.fix_commit, True)]
    named = set(is_revealed)
    if previous:
        named |= {*previous.manifest.left_out, *(one.fix_commit for one in previous.manifest.retired)}
    return offered, {task.id for task in offered if named.isdisjoint((task.id, task.change.fix_commit))}


def _anchor(sets: Sets, public: Release, before: Manifest | None) -> Anchor | None:
    earlier, digest = before and before.anchor, list_digest(public.contents[name] for name in sets.anchor)
    if earlier and not sets.is_drawn:
        return earlier.model_copy(update={"digest": digest})
    if not (sets.anchor or earlier):
        return None
    number = earlier.version + 1 if earlier else 1
    return Anchor(version=number, drawn_in=public.manifest.version, drawn=sets.anchor, digest=digest)


def _described(
    records: Sequence[Task], version: str, before: Manifest | None, orders: Orders, fields: Mapping[str, Any]
) -> Release:
    tasks = tuple(task for task in sorted(records, key=lambda task: task.id))
    systems = {proven.snapshot.stack.base.digest: proven.snapshot.stack.base for proven in tasks}
    archives = {name: (before and before.bases.get(name)) or orders.base_archive(one) for name, one in systems.items()}
    bases = {name: archive for name, archive in archives.items() if archive}
    entries = tuple(_entry(proven, fields["canary"], bases, orders.rechecks.get(proven.id)) for proven in tasks)
    sources, repos = {**(before.sources if before else {}), **orders.sources}, {entry.repo for entry in entries}
    manifest = Manifest(
        version=version,
        cutoff=min(proven.cutoff for proven in tasks),
        graders=tuple(sorted({proven.validation.grader for proven in tasks})),
        tasks=entries,
        splits={},
        pool=Counted.after(before.pool if before else None, list_digest(entry.content for entry in entries)),
        grader=Counted.after(before.grader if before else None, installed_grader()),
        bases=bases,
        sources={repo: address for repo, address in sources.items() if repo in repos},
        **fields,
    )
    return Release(manifest, tasks)


def _with(edition: Release, **fields: object) -> Release:
    """With these fields in its manifest, and the digests that follow from them."""
    edition = Release(edition.manifest.model_copy(update=fields), edition.tasks)
    entries = tuple(
        entry.model_copy(update={"row": digest_of(row(proven, edition))})
        for entry, proven in zip(edition.manifest.tasks, edition.tasks, strict=True)
    )
    manifest = edition.manifest.model_copy(update={"tasks": entries})
    return Release(manifest.model_copy(update={"digest": manifest.content_digest()}), edition.tasks)


def _entry(proven: ValidTask, canary: str, bases: Mapping[str, Blob], recheck: Recheck | None) -> TaskEntry:
    task, stack, record = proven, proven.snapshot.stack, record_of(proven, canary)
    base = bases.get(stack.base.digest)
    entry = TaskEntry(
        id=task.id,
        repo=task.repo,
        first_public_at=task.change.first_public_at,
        digest=digest_of(record),
        row="",
        evidence=f"evidence/{task.id}.json",
        snapshot=stack.digest,
        image=task.image,
        grader=proven.validation.grader,
        content=content_digest(proven),
        stable=stable_digest(record),
        image_digest=image_of(stack, base).digest if base else None,
    )
    if (
        recheck
        and recheck.validation.result == "passed"
        and (recheck.content, recheck.audit.digest) == (entry.content, stack.digest)
    ):
        words = "passed" if recheck.audit.verdict == "clean" else "passed, with an incomplete audit"
        return entry.model_copy(update={"rechecked": words})
    return entry
