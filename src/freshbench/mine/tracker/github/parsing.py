"""From GitHub's shapes to our own. Where a history is in doubt, an early text is unknown and never a later one."""

import re
from collections.abc import Collection
from datetime import timedelta

from freshbench.mine.tracker.github.replies import Closer, Commit, Issue, Named, Pull, Text
from freshbench.model.tracker import Post, PullCommit, Ref, Revision

# A post and its first revision are separate rows, so their times can fall either side of a second.
_SAME_MOMENT = timedelta(seconds=1)


def ref_in(repository: Named, number: int, names: Collection[str]) -> Ref:
    name = repository.name_with_owner.lower()
    return Ref(repo="" if name in names else name, key=str(number))


def post_of(node: Issue | Pull, ref: Ref, names: Collection[str]) -> Post:
    closers = [event.closer for event in node.closings.readable] if isinstance(node, Issue) else []
    return Post(
        ref=ref,
        kind="issue" if isinstance(node, Issue) else "pull request",
        created_at=node.created_at,
        titles=_titles(node),
        bodies=_bodies(node),
        labels=tuple(dict.fromkeys(label.name for label in node.labels.readable)) if node.labels else (),
        fixed_by=tuple(dict.fromkeys(fix for closer in closers if (fix := _fix(closer, names)))),
    )


def commit_of(commit: Commit) -> PullCommit:
    # GitHub's own headline is cut at about 70 characters. This is git's subject.
    paragraph = re.split(r"\n\s*\n", commit.message.strip(), maxsplit=1)[0]
    subject = " ".join(line.rstrip() for line in paragraph.split("\n"))
    return PullCommit(
        oid=commit.oid, subject=subject, authored_at=commit.authored_date, committed_at=commit.committed_date
    )


def _fix(closer: Closer | None, names: Collection[str]) -> str | None:
    if not (closer and closer.repository and closer.repository.name_with_owner.lower() in names):
        return None
    return f"#{closer.number}" if closer.number else closer.oid


def _titles(node: Text) -> tuple[Revision, ...]:
    renames = sorted(node.renames.readable, key=lambda rename: rename.created_at)
    later = [Revision(at=max(rename.created_at, node.created_at), text=rename.current_title) for rename in renames]
    if len(renames) < len(node.renames.nodes):
        today = Revision(at=max(node.updated_at, node.created_at, *(each.at for each in later)), text=node.title)
        return (Revision(at=node.created_at, text=None), *later, today)
    return (Revision(at=node.created_at, text=renames[0].previous_title if renames else node.title), *later)


def _bodies(node: Text) -> tuple[Revision, ...]:
    """The schema calls `diff` a summary. In practice it is the whole text after the edit, newest first, and the
    oldest is the text as posted. None of that is promised, so each part is checked before it is relied on.
    """
    if node.last_edited_at is None and not (node.edits and node.edits.nodes):
        return (Revision(at=node.created_at, text=node.body),)
    edits = sorted(node.edits.readable[::-1] if node.edits else [], key=lambda edit: edit.edited_at)
    known = [
        Revision(at=max(edit.edited_at, node.created_at), text=None if edit.deleted_at else edit.diff) for edit in edits
    ]
    unknown = Revision(at=node.created_at, text=None)
    if not known or known[-1].text is None or _lines(known[-1].text) != _lines(node.body):
        last = max(node.last_edited_at or node.updated_at, node.created_at, *(each.at for each in known))
        return (unknown, Revision(at=last, text=node.body))
    if node.includes_created_edit and len(known) > 1 and known[0].at - node.created_at <= _SAME_MOMENT:
        return (Revision(at=node.created_at, text=known[0].text), *known[1:])
    return (unknown, *known)


def _lines(text: str) -> str:
    return text.replace("\r\n", "\n").strip()
