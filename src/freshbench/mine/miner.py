"""Mines a repository in two halves: `mine_history` reads git alone, and `link_issues` adds issues and statements."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated, TypeVar

from pydantic import AfterValidator

from freshbench.ecosystems.detection import Layouts
from freshbench.git.history import Commit, read_commits, read_history, resolve
from freshbench.git.repository import Repository, WatchedRepository, read_edits
from freshbench.mine import merge_markers
from freshbench.mine.category_and_size import profile_of, with_labels
from freshbench.mine.changes import Landing, change_of, find_landings, landed_in, task_id
from freshbench.mine.dates_from_numbers import NumberTimeline, dated_by_numbers, number_timeline
from freshbench.mine.git_dates import GitDates
from freshbench.mine.issues.linker import ChangeToLink, Linker, LinkResult
from freshbench.mine.licence import LicenceFinder
from freshbench.mine.other_refs import OtherRefs
from freshbench.mine.patch_similarity import DeltaCache
from freshbench.mine.reverts_and_duplicates import RevertsAndDuplicates
from freshbench.mine.split import ChangeSplitter
from freshbench.mine.statement_sources import changelog_of, solutions_in, template_lines, with_passages
from freshbench.model.config import Sizes
from freshbench.model.dates import Gate, PublicDate, Window
from freshbench.model.decide_status import decide
from freshbench.model.errors import InputError, Rejection, storable
from freshbench.model.record import Value, digest_of, omitted_if_empty
from freshbench.model.status import Reason, Status
from freshbench.model.task import AnyTask, CandidateTask, Task
from freshbench.model.tracker import ForgeFacts

K = TypeVar("K")

MINE_VERSION = 6
"""Raise it with every change that alters what `mine_history` returns, or caches will serve the old result."""
_FAILED = "mining failed"


class MiningRequest(Value):
    """What to mine. It holds no secret, so it may be sent to a worker."""

    name: str
    """The repository's name, such as "pallets/click"."""
    tip: str
    window: Window
    sizes: Sizes = Sizes()
    ecosystem: str | None = None
    """Without it, the ecosystem is detected for each change. Like the next two fields, it comes from the recipe."""
    test_paths: tuple[str, ...] = ()
    runner_files: tuple[str, ...] = ()
    only: Annotated[tuple[str, ...], AfterValidator(lambda commits: tuple(sorted(commits)))] = ()
    """Keeps just the changes that hold one of these commits. It alters no verdict."""
    gate: Gate = Gate()
    former_tips: tuple[str, ...] = ()
    """Tips that a force-push has replaced. Their commits date the copies that replaced them."""
    forge: ForgeFacts = ForgeFacts()
    as_members: bool = omitted_if_empty(False)
    """For series, in which a change without tests is dated, screened and described like any candidate."""


class GitEvidence(Value):
    """What git shows about a change beyond its own commits. `link_issues` combines it with the issues."""

    pull_number: str | None
    """The number of the change's pull request according to git. It may really be the number of an issue."""
    is_pull_number: bool
    """Whether git proves that `pull_number` belongs to a pull request."""
    pull_commits: tuple[str, ...]
    """The commits on the pull request's ref that were squashed or rebased, oldest first."""
    changelog: dict[str, str]
    """The text that the change adds to each changelog, by path."""
    dates: dict[str, tuple[PublicDate, ...]]
    """The dates from other refs, for each number that the pull request may turn out to have ("" for no number)."""


class MinedHistory(Value):
    """The result of `mine_history`. Its tasks are not fully dated until they have passed through `link_issues`."""

    request: MiningRequest
    tasks: tuple[AnyTask, ...]
    """Parents first. The id of each is still its fix commit."""
    evidence: dict[str, GitEvidence]
    """By fix commit. A root commit and a merge that only carries other changes have none."""
    numbers: NumberTimeline
    is_cacheable: bool
    """False if a change failed, or the clone lacked an object, so that another run may give another result."""
    refs: str
    """The `refs_digest` of the repository that was mined."""
    resolved: dict[str, str | None]
    """The commit that the tip and each hash in a "cherry picked from" line meant. No ref need reach such a commit."""

    def is_current(self, repo: Repository) -> bool:
        """Whether mining `repo` now would read the same commits. It takes two quick calls to git."""
        found = {name: commit for name, commit in self.resolved.items() if commit}
        return self.refs == refs_digest(repo) and resolve(repo, self.resolved) == found


def refs_digest(repo: Repository) -> str:
    return digest_of(repo.run("for-each-ref", "--format=%(objectname) %(refname)").hex())


def mine_history(repo: Repository, request: MiningRequest) -> MinedHistory:
    """Make one task for each change that is reachable from the tip and landed in the window."""
    if repo.is_shallow():
        raise InputError(f"The clone of {request.name} is shallow.", "Give a repository with full history.")
    refs = refs_digest(repo)
    repo = WatchedRepository(repo.git_dir)
    history = read_history(repo, request.tip)
    tip = next(reversed(history))
    layouts = Layouts(repo, request.ecosystem, request.test_paths, request.runner_files)
    deltas = DeltaCache(repo, layouts.of_each_file(repo.entries(tip)))
    landings = find_landings(deltas, history, request.name, request.window, request.forge)
    tasks = dict(_tasks_in_window(landings, request))
    evidence = {}
    numbers = NumberTimeline()
    resolved: dict[str, str | None] = {request.tip: tip}
    changes = [landing for landing in tasks if not landing.not_one_change]
    if changes:
        splitter = ChangeSplitter(repo, layouts.of_change, request.sizes, needs_tests=not request.as_members)
        _compare_all_candidates(changes, splitter, deltas)
        other_refs = OtherRefs(repo, history, request.former_tips)
        dates = GitDates(other_refs, deltas, landings, changes)
        repeats = RevertsAndDuplicates(history, landings, deltas, request.window)
        changelogs = _split_changes(tasks, splitter, repeats, deltas, LicenceFinder(repo, request.forge.licence))
        for landing in changes:  # Rejected changes are dated too.
            with _isolated(tasks, landing):
                evidence[landing.last.oid] = _evidence(landing, dates, request.forge, changelogs.get(landing, {}))
        numbers = number_timeline(other_refs)
        resolved |= {name: commit.oid if commit else None for name, commit in dates.origins.items()}
    # These reasons may lie with the clone or the machine, and not with the change.
    has_faults = any(task.reason in (_FAILED, Reason.ENVIRONMENT) for task in tasks.values())
    return MinedHistory(
        request=request,
        tasks=tuple(tasks.values()),
        evidence=evidence,
        numbers=numbers,
        is_cacheable=not (has_faults or repo.missing_blobs),
        refs=refs,
        resolved=resolved,
    )


def _compare_all_candidates(changes: Sequence[Landing], splitter: ChangeSplitter, deltas: DeltaCache) -> None:
    """Only a change with source is searched for older copies, and the tip's layout may differ from the change's own."""
    deltas.load_edits(landing.span for landing in changes)
    for span in (landing.span for landing in changes):
        if not deltas.has_source(span) and len(deltas.edits(span)) > 1:
            with suppress(Exception):  # The change is split again later, and any failure is then recorded.
                deltas.count_as_source(splitter.split(span, deltas.edits(span))[0].source_files)


def _split_changes(
    tasks: dict[Landing, Task],
    splitter: ChangeSplitter,
    repeats: RevertsAndDuplicates,
    deltas: DeltaCache,
    licences: LicenceFinder,
) -> dict[Landing, dict[str, str]]:
    """Give each open task a candidate and a profile, or the reason why it has none. Returns their changelogs."""
    changelogs = {}
    wanted = [landing for landing, task in tasks.items() if task.unfinished]
    deltas.load_deltas(span for landing in wanted for span in repeats.spans_to_read(landing))
    for landing in wanted:
        with _isolated(tasks, landing):
            repeats.reject_if_revert(landing)
            candidate, files = splitter.split(landing.span, deltas.edits(landing.span))
            changelogs[landing] = changelog_of(files)
            repeats.reject_if_duplicate(landing)
            task = tasks[landing].with_candidate(candidate)
            profile = profile_of(deltas.repo, licences, task.change, candidate, landing.commits)
            tasks[landing] = task.updated(profile=profile)
    return changelogs


def _evidence(landing: Landing, dates: GitDates, forge: ForgeFacts, changelog: dict[str, str]) -> GitEvidence:
    number = dates.pulls.find(landing, landing.pull_number).number or landing.pull_number
    pull = dates.pulls.find(landing, number)
    possible = [number, *forge.pull_numbers(commit.oid for commit in landing.commits)]
    return GitEvidence(
        pull_number=number,
        is_pull_number=merge_markers.lands_pull_request(landing.last) or pull.number == number,
        pull_commits=tuple(commit.oid for commit in pull.commits),
        changelog=changelog,
        dates={given or "": tuple(dates.public_dates(landing, given)) for given in dict.fromkeys(possible)},
    )


def _apply_cutoff(task: Task) -> Task:
    """Reject the task if it is too old. It keeps its candidate if only an issue is old, as the funnel counts those."""
    task = decide(task)
    return task if task.unfinished or task.has_only_an_old_issue else task.without_candidate()


@contextmanager
def _isolated(tasks: dict[K, Task], key: K) -> Iterator[None]:
    """Record a rejection or a failure on one task. One odd change must not stop the mining of the others."""
    try:
        yield
    except Rejection as rejection:
        tasks[key] = tasks[key].rejected(rejection)
    except Exception:
        log = storable(traceback.format_exc())
        task = tasks[key].without_candidate()
        tasks[key] = task.updated(status=Status.ERROR, reason=_FAILED, detail="This change could not be read.", log=log)


def _tasks_in_window(landings: Sequence[Landing], request: MiningRequest) -> Iterator[tuple[Landing, Task]]:
    """The tasks, with the verdicts that need only the graph and the dates of their own commits."""
    only = set(request.only)
    for landing in landings:
        landed_at = landed_in(landing, request.window)
        if landed_at is None or (only and only.isdisjoint(commit.oid for commit in landing.commits)):
            continue
        change = change_of(landing, landed_at)
        task = Task(
            id=change.fix_commit, repo=request.name, change=change, cutoff=request.window.start, gate=request.gate
        )
        if landing.not_one_change:
            task = task.rejected(Rejection(Reason.NOT_ONE_CHANGE, landing.not_one_change))
        yield landing, _apply_cutoff(task)


def link_issues(repo: Repository, history: MinedHistory, linker: Linker, salt: str) -> list[Task]:
    """The finished tasks of a mined history, oldest first. A history that is not current is mined again first."""
    if not history.is_current(repo):
        history = mine_history(repo, history.request)
    tasks: dict[str, Task] = {task.change.fix_commit: task for task in history.tasks}
    to_link = _changes_to_link(repo, history)
    links = dict(zip(to_link, linker.link(list(to_link.values())), strict=True))
    evidence = _evidence_for(repo, history, links)
    described = [_described_commits(change) for fix, change in to_link.items() if isinstance(tasks[fix], CandidateTask)]
    template = template_lines(repo, history.request.tip)
    edits = read_edits(repo, (commit.span for commits in described for commit in commits if not commit.is_merge))
    for fix, linked in links.items():
        with _isolated(tasks, fix):
            task = _apply_cutoff(_with_dates(repo, tasks[fix], evidence[fix], linked, history.numbers))
            if isinstance(task, CandidateTask):
                commits = [(commit, edits.get(commit.span, [])) for commit in _described_commits(to_link[fix])]
                task = with_passages(task, linked, commits, to_link[fix].changelog, template)
                labels = [label for link in task.tracking.links for label in link.labels]
                task = task.updated(profile=with_labels(task.profile, labels) if task.profile else None)
            tasks[fix] = task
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
    return linked.pull_request.ref.number if linked.pull_request else evidence.pull_number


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
    task = task.updated(change=change.model_copy(update={"pull_number": number}), tracking=linked.tracking)
    return dated_by_numbers(task, numbers, evidence.pull_number if evidence.is_pull_number else None)


def _described_commits(change: ChangeToLink) -> Sequence[Commit]:
    """A merge's title comes first. A rebased series is a copy of its branch, so the branch adds nothing."""
    *earlier, last = change.commits
    if last.is_merge:
        return [last, *earlier]
    return change.commits if earlier else [last, *change.pull_commits]
