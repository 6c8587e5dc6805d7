"""Tasks that are kept private at first. A release commits to them with salted digests."""

import hashlib
import hmac
from collections.abc import Iterator, Sequence

from freshbench.model.audit import Finding
from freshbench.model.record import digest_of
from freshbench.model.task import Task
from freshbench.release.manifest import Manifest


def salt_of(secret: str, version: str, task_id: str) -> str:
    """Without it, whoever rebuilt a task from the public history could confirm that it is held out."""
    return hmac.new(secret.encode(), f"holdout {version} {task_id}".encode(), hashlib.sha256).hexdigest()


def pick(tasks: Sequence[Task], share: float, secret: str, version: str) -> list[Task]:
    """At least one, but never all. The secret decides, and not through the salts, which are revealed."""
    count = min(max(round(share * len(tasks)), 1), len(tasks) - 1) if share and tasks else 0
    return sorted(tasks, key=lambda task: salt_of(secret, f"{version} order", task.id))[:count]


def commitments(private: Manifest) -> tuple[str, ...]:
    return tuple(sorted(digest_of(private.salts.get(entry.id), entry.stable) for entry in private.tasks))


def mismatches(public: Manifest, private: Manifest) -> Iterator[Finding]:
    """All must be revealed, or a maintainer could keep back the tasks that spoil a score."""
    promised, shown = set(public.holdout), set(commitments(private))
    if private.holdout_of != public.named:
        yield Finding(kind="holdout", location="holdout_of", evidence=f"It is not the holdout of {public.version}.")
    for digest in sorted(promised - shown):
        yield Finding(kind="holdout", location=digest, evidence="No revealed task has this promised digest.")
    for digest in sorted(shown - promised):
        yield Finding(kind="holdout", location=digest, evidence="This revealed task was never promised.")
