"""What a workspace has learnt about the tasks of a release since it was published."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from freshbench.model.decide import decide
from freshbench.model.kept_evidence import ChangeKey, EarliestDates, Hit, with_dates, with_hits
from freshbench.model.lineage import Notice
from freshbench.model.status import Status
from freshbench.model.task import Task
from freshbench.release.edition import Release
from freshbench.release.standing import correction_from, notice_from
from freshbench.store import Workspace

E = TypeVar("E", bound=Hit | EarliestDates)


class Standing(NamedTuple):
    edition: Release
    """With the earliest dates that are known. It is for choosing and scoring tasks, and its digests do not verify."""
    notices: dict[str, Notice]
    """For the tasks that are now known to be broken or leaked."""


def standing_of(workspace: Workspace, edition: Release) -> Standing:
    """The published records are judged again, so this also covers a task that the workspace no longer builds."""
    if edition.path is None:
        return Standing(edition, {})
    hits = workspace.evidence.hits().all
    dates = [entry for repo in workspace.evidence.dates() for entry in repo.changes]
    hits_on, dates_of = _indexed(hits), _indexed(dates)
    commits = {proven.change.fix_commit for proven in edition.tasks}
    records = workspace.records.tasks_of(row for row in workspace.rows() if row.commits[-1] in commits)
    latest = {task.change.fix_commit: task for task in records}
    retiring = {name: notice for name, notice in workspace.notices().items() if notice.reason in ("broken", "leaked")}

    corrected, notices = dict(edition.manifest.corrected), {}
    for proven in edition.tasks:
        released, change = proven, ChangeKey.of(proven)
        current = latest.get(released.change.fix_commit)
        kept_dates = (date for entry in dates_of(change) for date in entry.dates)
        judged = with_dates(released.bounded_by_issue_numbers(), kept_dates)
        judged = decide(with_hits(judged, [hit for hit in hits_on(change) if _is_news(hit, released)]))
        if notice := retiring.get(released.id) or _notice(released, judged, current):
            notices[released.id] = notice
        for other in filter(None, (judged, current)):
            known = corrected[released.id].of(released) if released.id in corrected else released
            if correction := correction_from(known, other):
                corrected[released.id] = correction
    manifest = edition.manifest.model_copy(update={"corrected": corrected})
    return Standing(replace(edition, manifest=manifest), notices)


def _indexed(evidence: Sequence[E]) -> Callable[[ChangeKey], list[E]]:
    """Finds evidence by content too, since a force-push gives a published change another commit."""
    places = defaultdict[str, list[int]](list)
    for place, entry in enumerate(evidence):
        for name in (*entry.change.commits, *entry.change.fingerprints):
            places[name].append(place)

    def find(change: ChangeKey) -> list[E]:
        named = sorted({place for name in (*change.commits, *change.fingerprints) for place in places[name]})
        return [evidence[place] for place in named if evidence[place].change.is_like(change)]

    return find


def _is_news(hit: Hit, released: Task) -> bool:
    """A release records the overlaps that were approved, though not the text of the corpus."""
    if hit.corpus is None or released.corpus_screening is None:
        return True
    return hit.corpus.without_excerpts().matches[0] not in released.corpus_screening.without_excerpts().matches


def _notice(released: Task, judged: Task, latest: Task | None) -> Notice | None:
    """A maintainer's approval of a doubt that arose after the release is on the latest record alone."""
    if latest and (notice := notice_from(released, latest)):
        return notice
    is_approved = latest is not None and (latest.status, judged.status) == (Status.ACCEPTED, Status.HELD)
    return None if is_approved else notice_from(released, judged)
