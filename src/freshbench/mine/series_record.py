"""Makes one task from consecutive changes. It has all their dates, issues and screenings."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import get_args

from freshbench.git.repository import Repository, read_edits
from freshbench.mine.category_and_size import size_of
from freshbench.mine.changes import task_id
from freshbench.mine.split import ChangeSplitter
from freshbench.model.change import Change, Member, Profile, Size
from freshbench.model.decide_status import decide
from freshbench.model.errors import Rejection
from freshbench.model.kept_evidence import earliest_of_each_kind
from freshbench.model.screening import Screening, Verdict
from freshbench.model.status import Reason
from freshbench.model.task import CandidateTask, Task
from freshbench.model.tracker import Tracking


def series_task(repo: Repository, splitter: ChangeSplitter, group: Sequence[Task], salt: str) -> Task:
    """`group` was mined `as_members`, and screened against history."""
    first, change = group[0], _change(group)
    task = Task(
        id=task_id(salt, change.key),
        repo=first.repo,
        change=change,
        cutoff=first.cutoff,
        gate=first.gate,
        tracking=_tracking([each.tracking for each in group]),
    )
    task = decide(task)
    if not task.unfinished:
        return task
    for each in group:
        if not isinstance(each, CandidateTask) and each.reason != Reason.NO_SOURCE:
            detail = f"It holds the change {each.change.fix_commit[:12]}. {each.detail}"
            return task.updated(status=each.status, reason=each.reason, detail=detail, log=each.log)
    members = [each for each in group if isinstance(each, CandidateTask)]
    span = change.base_commit, change.fix_commit
    try:
        candidate, files = splitter.split(span, read_edits(repo, [span])[span])
    except Rejection as rejection:
        return task.rejected(rejection)
    size = size_of([file for file in files if file.edits_any(candidate.source_files)])
    return decide(
        task.with_candidate(candidate).updated(
            members=tuple(
                Member(change=each.change, candidate=each.candidate, passages=each.passages) for each in members
            ),
            passages=tuple(passage for each in members for passage in each.passages),
            profile=_profile([each.profile for each in members if each.profile], size),
            screening=_gravest([each.screening for each in members]),
        )
    )


def _change(group: Sequence[Task]) -> Change:
    changes = [task.change for task in group]
    subjects = [task.change.subject for task in group if isinstance(task, CandidateTask)] or [changes[0].subject]
    fields = {
        "base_commit": changes[0].base_commit,
        "commits": tuple(commit for change in changes for commit in change.commits),
        "combines": tuple(change.fix_commit for change in changes),
        "subject": subjects[0] if len(subjects) == 1 else f"{len(subjects)} changes, from: {subjects[0]}",
        "pull_number": changes[0].pull_number if len(changes) == 1 else None,
        "dates": (),
    }
    dates = earliest_of_each_kind(date for change in changes for date in change.dates)
    return changes[-1].model_copy(update=fields).with_dates(dates)


def _tracking(parts: Sequence[Tracking]) -> Tracking:
    states = {part.state for part in parts}
    return Tracking(
        state=states.pop() if len(states) == 1 else "partial",
        sources=tuple(dict.fromkeys(chain.from_iterable(part.sources for part in parts))),
        links=tuple(dict.fromkeys(chain.from_iterable(part.links for part in parts))),
        unread=tuple(dict.fromkeys(chain.from_iterable(part.unread for part in parts))),
        cut_short=any(part.cut_short for part in parts),
    )


def _profile(parts: Sequence[Profile], size: Size) -> Profile:
    """A licence may change within a series, and then each applies to a part of it."""
    lines = Counter[str]()
    for part in parts:
        lines[part.category] += part.size.added + part.size.removed
    licences = list(dict.fromkeys(part.licence for part in parts))
    licence = (
        licences[0]
        if len(licences) == 1
        else None
        if None in licences
        else " AND ".join(f"({each})" for each in licences)
    )
    fields = {"category": lines.most_common(1)[0][0], "category_from": "the most lines among its changes"}
    return parts[-1].model_copy(update={**fields, "size": size, "licence": licence})


def _gravest(screenings: Sequence[Screening | None]) -> Screening | None:
    """Screening the series as a whole would hide one old change among new ones. None if a member was not screened."""
    done = [screening for screening in screenings if screening]
    if len(done) < len(screenings):
        return None
    return min(done, key=lambda screening: get_args(Verdict).index(screening.verdict))
