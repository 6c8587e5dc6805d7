"""The second half of mining: adds issues, their dates and the draft statement to what git showed."""

from collections.abc import Mapping, Sequence

from freshbench.git import Repository
from freshbench.git.diffs import read_edits
from freshbench.git.history import Commit, read_commits
from freshbench.mine.category import with_labels
from freshbench.mine.changes import task_id
from freshbench.mine.history import GitEvidence, MinedHistory, apply_cutoff, as_failed, mine_history
from freshbench.mine.issues.linker import ChangeToLink, Linker, LinkResult
from freshbench.mine.passages import draft, gather, solutions_in, template_lines
from freshbench.mine.public_dates.issue_numbers import NumberTimeline
from freshbench.model.change import Change
from freshbench.model.freshness import PublicDate
from freshbench.model.task import CandidateTask, Task
from freshbench.model.tracker import IssueRef, UnreadIssue


def link_issues(repo: Repository, history: MinedHistory, linker: Linker, salt: str) -> list[Task]:
    """The finished tasks of a mined history, oldest first. A history that is not current is mined again first."""
    if not history.is_current(repo):
        history = mine_history(repo, history.request)
    tasks = {task.change.fix_commit: task for task in history.tasks}
    to_link = _changes_to_link(repo, history)
    links = dict(zip(to_link, linker.link(list(to_link.values())), strict=True))
    evidence = _evidence_for(repo, history, links)
    described = [_described_commits(change) for fix, change in to_link.items() if isinstance(tasks[fix], CandidateTask)]
    drafter = _StatementDrafter(repo, history.request.tip, [commit for commits in described for commit in commits])
    for fix, linked in links.items():
        try:
            task = apply_cutoff(_with_dates(repo, tasks[fix], evidence[fix], linked, history.numbers))
            tasks[fix] = drafter.describe(task, to_link[fix], linked) if isinstance(task, CandidateTask) else task
        except Exception:
            tasks[fix] = as_failed(tasks[fix])
    named = [task.updated(id=task_id(salt, fix)) for fix, task in tasks.items()]
    return sorted(named, key=lambda task: task.change.landed_at)


def _changes_to_link(repo: Repository, history: MinedHistory) -> dict[str, ChangeToLink]:
    """By fix commit, what the linker needs to know about each change."""
    changes = [task.change for task in history.tasks if task.change.fix_commit in history.evidence]
    oids = {oid for change in changes for oid in (*change.commits, *history.evidence[change.fix_commit].pull_commits)}
    commits = read_commits(repo, oids)
    to_link = {}
    for change in changes:
        evidence = history.evidence[change.fix_commit]
        to_link[change.fix_commit] = ChangeToLink(
            commits=[commits[oid] for oid in change.commits],
            pull_commits=[commits[oid] for oid in evidence.pull_commits],
            changelog=evidence.changelog,
            number=evidence.pull_number,
            landed_at=change.landed_at,
        )
    return to_link


def _pull_number(evidence: GitEvidence, linked: LinkResult) -> str | None:
    """An issue source knows the number better than git does."""
    return linked.pull_request.ref.key.removeprefix("!") if linked.pull_request else evidence.pull_number


def _evidence_for(repo: Repository, history: MinedHistory, links: Mapping[str, LinkResult]) -> dict[str, GitEvidence]:
    """The evidence of the history, with dates for every pull request that was linked.

    In rare cases a look-up finds a pull request that the request did not list. Its change is then mined again.
    """
    unlisted = {}
    for fix, linked in links.items():
        number = _pull_number(history.evidence[fix], linked) or ""
        if number not in history.evidence[fix].dates:
            unlisted[fix] = (number,)
    if not unlisted:
        return history.evidence
    forge = history.request.forge.model_copy(update={"merged_as": unlisted})
    again = mine_history(repo, history.request.model_copy(update={"forge": forge, "only": tuple(unlisted)}))
    return history.evidence | again.evidence


def _with_dates(
    repo: Repository, task: Task, evidence: GitEvidence, linked: LinkResult, numbers: NumberTimeline
) -> Task:
    number = _pull_number(evidence, linked)
    change = task.change.with_dates([*evidence.dates[number or ""], *linked.dates])
    if isinstance(task, CandidateTask) and linked.issues:
        change = change.with_dates(solutions_in(linked.issues, repo, change, task.candidate))
    change = _dated_by_pull_number(change, evidence, linked, numbers).model_copy(update={"pull_number": number})
    unread = tuple(_dated_by_number(issue, numbers) for issue in linked.tracking.unread)
    tracking = linked.tracking.model_copy(update={"unread": unread})
    return task.updated(change=change, tracking=tracking).bounded_by_issue_numbers()


def _dated_by_pull_number(change: Change, evidence: GitEvidence, linked: LinkResult, numbers: NumberTimeline) -> Change:
    """A squash is dated when it lands, so only its number shows that the pull request was open long before."""
    number = evidence.pull_number
    if number is None or not evidence.is_pull_number:
        return change
    was_read = any(link.ref == IssueRef(key=number) for link in linked.tracking.links)
    opened_by = numbers.opened_by(number)
    if was_read or opened_by is None:
        return change
    return change.with_earlier_dates([PublicDate.by_number(f"pull request #{number}", opened_by, solution=True)])


def _dated_by_number(issue: UnreadIssue, numbers: NumberTimeline) -> UnreadIssue:
    opened_by = None if issue.ref.repo else numbers.opened_by(issue.ref.key)
    return issue.model_copy(update={"opened_by": opened_by}) if opened_by else issue


def _described_commits(change: ChangeToLink) -> Sequence[Commit]:
    """A merge's title comes first. A rebased series is a copy of its branch, so the branch adds nothing."""
    *earlier, last = change.commits
    if last.is_merge:
        return [last, *earlier]
    return change.commits if earlier else [last, *change.pull_commits]


class _StatementDrafter:
    def __init__(self, repo: Repository, tip: str, commits: Sequence[Commit]) -> None:
        self._template = template_lines(repo, tip)
        self._edits = read_edits(repo, (commit.span for commit in commits if not commit.is_merge))

    def describe(self, task: CandidateTask, change: ChangeToLink, linked: LinkResult) -> CandidateTask:
        """The task with its passages, its draft statement, and the category that its labels give."""
        passages = gather(
            task.change,
            task.candidate,
            issues=linked.issues,
            pull_request=linked.pull_request,
            commits=[(commit, self._paths(commit)) for commit in _described_commits(change)],
            changelog=change.changelog,
            template=self._template,
        )
        labels = [label for link in task.tracking.links for label in link.labels]
        profile = with_labels(task.profile, labels) if task.profile else None
        return task.updated(passages=passages, candidate=draft(task.candidate, passages), profile=profile)

    def _paths(self, commit: Commit) -> list[str]:
        return [edit.path for edit in self._edits.get(commit.span, ())]
