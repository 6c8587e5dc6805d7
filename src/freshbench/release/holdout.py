"""Tasks that are kept private at first. A release commits to them with salted digests."""

import hashlib
import hmac
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set

from freshbench.model.audit import Finding
from freshbench.model.record import digest_of
from freshbench.model.task import Task
from freshbench.release.edition import Release
from freshbench.release.manifest import Manifest


def salt_of(secret: str, version: str, task_id: str) -> str:
    """Without it, whoever rebuilt a task from the public history could confirm that it is held out."""
    return hmac.new(secret.encode(), f"holdout {version} {task_id}".encode(), hashlib.sha256).hexdigest()


def pick(
    tasks: Sequence[Task], share: float, secret: str, version: str, shown_by: Callable[[Task], Set[str]]
) -> list[Task]:
    """That share of `tasks`, at least one and never all, such that no task outside the choice shows one inside.

    `shown_by` gives the ids of the tasks that show one. So each repository gives the end of its history, in
    proportion to its size. The secret breaks ties, and not through the salts, which are revealed.
    """
    count = min(max(round(share * len(tasks)), 1), len(tasks) - 1) if share and tasks else 0
    ordered = sorted(tasks, key=lambda task: salt_of(secret, f"{version} order", task.id))
    by_id, sizes = {task.id: task for task in ordered}, Counter(task.repo for task in tasks)

    def group_of(task: Task) -> set[str]:
        """It, the tasks that show it, and those that show them."""
        group, pending = {task.id}, [task]
        while pending and group <= by_id.keys():
            new = shown_by(pending.pop()) - group
            group |= new
            pending += [by_id[name] for name in new if name in by_id]
        return group

    def share_after(step: set[str]) -> float:
        """The part of the step's repository that would be private."""
        repo = by_id[min(step)].repo
        return sum(by_id[name].repo == repo for name in held | step) / sizes[repo]

    groups = [group for group in map(group_of, ordered if count else ()) if group < by_id.keys()]
    held = set[str]()
    while len(held) < count:
        steps = [group - held for group in groups if not group <= held and len(group | held) < len(tasks)]
        if not steps:
            break
        fewest = min(map(len, steps))
        if held and len(held) + fewest > count:
            break
        held |= min((step for step in steps if len(step) == fewest), key=share_after)
    return [task for task in ordered if task.id in held]


def commitments(private: Manifest) -> tuple[str, ...]:
    return tuple(sorted(digest_of(private.salts.get(entry.id), entry.stable) for entry in private.tasks))


def named_in(public: Manifest, private: Release) -> Iterator[Finding]:
    """Private tasks that a list of the manifest names, by their id or their commit."""
    named = {*public.left_out, *public.corrected, *(entry.id for entry in public.tasks)}
    named |= {name for retired in public.retired for name in (retired.id, retired.fix_commit)}
    for task in (proven for proven in private.tasks):
        if not named.isdisjoint((task.id, task.change.fix_commit)):
            yield Finding(kind="holdout", location=task.id, evidence=f"The manifest of {public.version} names it.")


def mismatches(public: Manifest, private: Manifest) -> Iterator[Finding]:
    """All must be revealed, or a maintainer could keep back the tasks that spoil a score."""
    promised, shown = set(public.holdout), set(commitments(private))
    if private.holdout_of != public.named:
        yield Finding(kind="holdout", location="holdout_of", evidence=f"It is not the holdout of {public.version}.")
    for digest in sorted(promised - shown):
        yield Finding(kind="holdout", location=digest, evidence="No revealed task has this promised digest.")
    for digest in sorted(shown - promised):
        yield Finding(kind="holdout", location=digest, evidence="This revealed task was never promised.")
