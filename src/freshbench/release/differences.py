"""What came, went and changed between two releases, and why."""

from collections.abc import Callable, Iterator

from freshbench.model.dates import show
from freshbench.model.lineage import SetName
from freshbench.model.record import Value
from freshbench.model.task import ValidTask
from freshbench.release.edition import Release
from freshbench.release.identity import stable_digest
from freshbench.release.manifest import Counted, Named

_PARTS: dict[str, Callable[[ValidTask], object]] = {
    "statement": lambda p: p.candidate.statement,
    "snapshot": lambda p: (p.snapshot.stack.digest, p.snapshot.tests),
    "reference": lambda p: p.candidate.fix_patch,
    "hidden tests": lambda p: (p.candidate.test_patch, p.candidate.runner_patch, p.candidate.layout.pattern),
    "FAIL_TO_PASS": lambda p: p.validation.fail_to_pass,
    "PASS_TO_PASS": lambda p: p.validation.pass_to_pass,
    "how its tests run": lambda p: (p.validation.plan, p.validation.tripwires, p.validation.isolation),
    "date": lambda p: p.change.first_public_at,
}


class Move(Value):
    id: str
    repo: str
    sets: tuple[SetName, ...]
    """Those that it joined, or left."""
    reason: str
    detail: str


class Changed(Value):
    id: str
    repo: str
    parts: tuple[str, ...]
    affects_scores: bool


class Differences(Value):
    old: Named
    new: Named
    added: tuple[Move, ...]
    removed: tuple[Move, ...]
    changed: tuple[Changed, ...]
    unchanged: int
    same_anchor: bool
    shared_anchor: int
    """The tasks that both anchors have, with the same content."""
    pool: tuple[Counted | None, Counted | None]
    grader: tuple[Counted | None, Counted | None]


def differences(old: Release, new: Release) -> Differences:
    changed = tuple(_changed(old, new))
    added, removed = tuple(_moves(new, old, _why_it_came)), tuple(_moves(old, new, _why_it_went))
    touched = {one.id for group in (added, removed, changed) for one in group}
    before, after = ({one.contents[name] for name in one.manifest.members("anchor")} for one in (old, new))
    return Differences(
        old=old.manifest.named,
        new=new.manifest.named,
        added=added,
        removed=removed,
        changed=changed,
        unchanged=len(old.by_id.keys() - touched),
        same_anchor=bool(before) and before == after,
        shared_anchor=len(before & after),
        pool=(old.manifest.pool, new.manifest.pool),
        grader=(old.manifest.grader, new.manifest.grader),
    )


Why = Callable[[ValidTask, tuple[SetName, ...], Release, Release], tuple[str, str]]


def _moves(having: Release, lacking: Release, why: Why) -> Iterator[Move]:
    for name, proven in having.by_id.items():
        if sets := tuple(one for one in having.sets[name] if one not in lacking.sets.get(name, ())):
            reason, detail = why(proven, sets, having, lacking)
            yield Move(id=name, repo=proven.repo, sets=sets, reason=reason, detail=detail)


def _why_it_came(proven: ValidTask, sets: tuple[SetName, ...], new: Release, old: Release) -> tuple[str, str]:
    name = proven.id
    if "anchor" in sets and new.manifest.anchor:
        return "drawn", f"It was drawn for the anchor in {new.manifest.anchor.drawn_in}."
    if name in old.manifest.left_out or any(one.id == name for one in old.manifest.retired):
        return "returned", "It fits the frontier now."
    return "new", f"It was first public on {show(proven.change.first_public_at)}."


def _why_it_went(proven: ValidTask, sets: tuple[SetName, ...], old: Release, new: Release) -> tuple[str, str]:
    own = [one for one in new.manifest.retired if one.id == proven.id and set(one.sets) & set(sets)]
    if own:
        return own[-1].reason, f"In {own[-1].release}: {own[-1].detail}"
    return "not_recorded", f"{new.manifest.version} does not follow {old.manifest.version}."


def _changed(old: Release, new: Release) -> Iterator[Changed]:
    for name in sorted(old.by_id.keys() & new.by_id.keys()):
        before, after = old.dated(old.by_id[name]), new.dated(new.by_id[name])
        if len({stable_digest(one.model_dump(mode="json")) for one in (before, after)}) > 1:
            parts = tuple(part for part, of in _PARTS.items() if of(before) != of(after)) or ("evidence",)
            differs = old.contents[name] != new.contents[name]
            yield Changed(id=name, repo=after.repo, parts=parts, affects_scores=differs)
