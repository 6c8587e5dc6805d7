"""Turns a landing into the record of a change: its kind and its dates."""

import hashlib
import hmac
from datetime import datetime
from typing import Literal

from freshbench.git.history import Commit
from freshbench.mine import messages
from freshbench.mine.graph import Landing
from freshbench.model.change import Change
from freshbench.model.dates import Window
from freshbench.model.freshness import PublicDate


def landed_in(landing: Landing, window: Window) -> datetime | None:
    """When it landed, if that is in the window.

    Older work that a merge carries in during the window counts too, so that its fate is on record.
    """
    own = landing.last.committer.at
    moment = landing.carried_at if own < window.start and landing.carried_at else own
    return moment if moment in window else None


def describe(landing: Landing, landed_at: datetime) -> Change:
    """Dated by its own commits alone."""
    dates = [date for commit in landing.commits for date in _dates(commit)]
    return Change(
        kind=_kind(landing),
        fix_commit=landing.last.oid,
        base_commit=landing.base,
        commits=tuple(commit.oid for commit in landing.commits),
        subject=landing.last.subject,
        landed_at=landed_at,
        first_public_at=dates[0].at,
        dated_by=dates[0].what,
        pull_number=pull_number(landing),
    ).seen(dates)


def pull_number(landing: Landing) -> str | None:
    return messages.pull_number(landing.last, alone=len(landing.commits) == 1)


def _dates(commit: Commit) -> list[PublicDate]:
    return [
        PublicDate(at=commit.author.at, kind="author", what=f"author date of {commit.oid[:12]}"),
        PublicDate(at=commit.committer.at, kind="committer", what=f"committer date of {commit.oid[:12]}"),
    ]


def _kind(landing: Landing) -> Literal["merge", "squash", "series", "direct"]:
    if landing.last.is_merge:
        return "merge"
    if len(landing.commits) > 1:
        return "series"
    return "squash" if messages.lands_pull_request(landing.last) else "direct"


def task_id(salt: str, fix_commit: str) -> str:
    """The id is keyed with a secret salt, so that nobody can find the commit by hashing a public history."""
    return "fb-" + hmac.new(salt.encode(), fix_commit.encode(), hashlib.sha256).hexdigest()[:12]
