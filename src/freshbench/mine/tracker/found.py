"""The links of one change, and the dates that they give."""

from collections.abc import Sequence
from datetime import datetime

from freshbench.mine.tracker.holdings import Held
from freshbench.model.freshness import PublicDate
from freshbench.model.tracker import Link, Missing, PullCommit, PullRequest, Ref


class Found:
    """A post keeps the first way in which it was found."""

    def __init__(self) -> None:
        self.links: dict[tuple[Ref, str, datetime], Link] = {}
        self.sightings: dict[PublicDate, None] = {}
        self.unread: dict[Ref, Missing] = {}

    def lack(self, missing: Missing) -> None:
        self.unread.setdefault(missing.ref, missing)
        if missing.created_at:
            what = f"creation of issue {missing.ref}, which has gone since"
            self.sightings[PublicDate(at=missing.created_at, kind="issue", what=what, solution=False)] = None

    def add(self, held: Held, found_by: str, commits: Sequence[PullCommit] | None = None) -> None:
        ref, source, post = held
        link = Link(
            ref=ref, kind=post.kind, source=source, found_by=found_by, created_at=post.created_at, labels=post.labels
        )
        self.links.setdefault((ref, source, post.created_at), link)
        what = f"creation of {post.kind} {ref} in {source}"
        if post.kind == "issue":
            self.sightings[PublicDate(at=post.created_at, kind="issue", what=what, solution=False)] = None
            return
        self.sightings[PublicDate(at=post.created_at, kind="pull_request", what=what)] = None
        if commits is None:
            commits = post.commits if isinstance(post, PullRequest) else ()
        for commit in commits:
            for role, at in (("author", commit.authored_at), ("committer", commit.committed_at)):
                what = f"{role} date of {commit.oid[:12]} in pull request {ref}"
                self.sightings[PublicDate(at=at, kind="pull_request", what=what)] = None
