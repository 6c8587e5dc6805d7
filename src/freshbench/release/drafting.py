"""From a workspace's records and its earlier releases to the next release, in memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from freshbench.model.errors import InputError
from freshbench.model.funnel import Funnel
from freshbench.model.lineage import Notice, Policy, Recheck
from freshbench.model.record import digest_of
from freshbench.model.snapshot import Base
from freshbench.model.task import Task
from freshbench.release import holdout
from freshbench.release.canary import new_canary
from freshbench.release.edition import Edition, record_of
from freshbench.release.gates import Proven, proven_of, require_fit
from freshbench.release.identity import content_digest, installed_grader, list_digest, stable_digest
from freshbench.release.lineage import Lineage
from freshbench.release.manifest import SPLIT, Anchor, Counted, Manifest, TaskEntry
from freshbench.release.sets import Sets, compose, newcomers
from freshbench.release.table import row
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
    public: Edition
    private: Edition | None


def draft(current: Sequence[Task], version: str, lineage: Lineage | None, orders: Orders) -> Draft:
    require_fit(current)
    previous = lineage.latest if lineage else None
    before = previous.manifest if previous else None
    policy = Policy.model_validate({**dict(before.policy if before else {}), **orders.policy})
    joining, held = _divided(newcomers(current, previous), version, lineage, policy, orders)
    sets = compose(version, current, joining, previous, policy, orders.notices, new_anchor=orders.new_anchor)
    if not sets.tasks:
        raise InputError(
            "There is no accepted task to publish.",
            "Run `freshbench build` first; `freshbench status` shows where changes were lost.",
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
        left_out=sets.left_out,
        holdout=holdout.commitments(private.manifest) if private else (),
        registry=orders.registry,
    )
    return Draft(public, private and _with(private, holdout_of=public.manifest.named))


def _divided(
    offered: Sequence[Task], version: str, lineage: Lineage | None, policy: Policy, orders: Orders
) -> tuple[list[Task], list[Task]]:
    """Those that may be published, and this release's holdout. An earlier one stays out until it is revealed."""
    is_revealed: dict[str, bool] = {}
    met = set[str]()
    if lineage and lineage.latest:
        is_revealed = {one.task.change.fix_commit: shown for edition, shown in lineage.private for one in edition.tasks}
        met = {*lineage.latest.manifest.left_out, *(one.id for one in lineage.latest.manifest.retired)}
    offered = [task for task in offered if is_revealed.get(task.change.fix_commit, True)]
    unseen = [task for task in offered if task.change.fix_commit not in is_revealed and task.id not in met]
    held = holdout.pick(unseen, policy.holdout_share, orders.secret, version)
    private = {task.id for task in held}
    return [task for task in offered if task.id not in private], held


def _anchor(sets: Sets, public: Edition, before: Manifest | None) -> Anchor | None:
    earlier, digest = before and before.anchor, list_digest(public.contents[name] for name in sets.anchor)
    if earlier and not sets.is_drawn:
        return earlier.model_copy(update={"digest": digest})
    if not (sets.anchor or earlier):
        return None
    number = earlier.version + 1 if earlier else 1
    return Anchor(version=number, drawn_in=public.manifest.version, drawn=sets.anchor, digest=digest)


def _described(
    records: Sequence[Task], version: str, before: Manifest | None, orders: Orders, fields: Mapping[str, Any]
) -> Edition:
    tasks = tuple(proven_of(task) for task in sorted(records, key=lambda task: task.id))
    systems = {proven.snapshot.stack.base.digest: proven.snapshot.stack.base for proven in tasks}
    archives = {name: (before and before.bases.get(name)) or orders.base_archive(one) for name, one in systems.items()}
    bases = {name: archive for name, archive in archives.items() if archive}
    entries = tuple(_entry(proven, fields["canary"], bases, orders.rechecks.get(proven.task.id)) for proven in tasks)
    sources, repos = {**(before.sources if before else {}), **orders.sources}, {entry.repo for entry in entries}
    manifest = Manifest(
        version=version,
        cutoff=min(proven.task.cutoff for proven in tasks),
        graders=tuple(sorted({proven.validation.grader for proven in tasks})),
        tasks=entries,
        splits={},
        pool=Counted.after(before.pool if before else None, list_digest(entry.content for entry in entries)),
        grader=Counted.after(before.grader if before else None, installed_grader()),
        bases=bases,
        sources={repo: address for repo, address in sources.items() if repo in repos},
        **fields,
    )
    return Edition(manifest, tasks)


def _with(edition: Edition, **fields: object) -> Edition:
    """With these fields in its manifest, and the digests that follow from them."""
    edition = Edition(edition.manifest.model_copy(update=fields), edition.tasks)
    entries = tuple(
        entry.model_copy(update={"row": digest_of(row(proven, edition))})
        for entry, proven in zip(edition.manifest.tasks, edition.tasks, strict=True)
    )
    manifest = edition.manifest.model_copy(update={"tasks": entries})
    return Edition(manifest.model_copy(update={"digest": manifest.content_digest()}), edition.tasks)


def _entry(proven: Proven, canary: str, bases: Mapping[str, Blob], recheck: Recheck | None) -> TaskEntry:
    task, stack, record = proven.task, proven.snapshot.stack, record_of(proven.task, canary)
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
