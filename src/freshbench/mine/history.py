"""The first half of mining: all that git alone can say about each change in a window. The result can be cached."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from pydantic import AfterValidator

from freshbench.ecosystems import ecosystem_named
from freshbench.git import Repository
from freshbench.git.diffs import read_edits
from freshbench.git.history import read_history, resolve
from freshbench.git.repository import WatchedRepository
from freshbench.mine import commit_messages
from freshbench.mine.changes import Landing, change_of, find_landings, landed_in
from freshbench.mine.passages import changelog_of
from freshbench.mine.profile import Profiler
from freshbench.mine.public_dates.git_dates import GitDates
from freshbench.mine.public_dates.issue_numbers import NumberTimeline
from freshbench.mine.reverts_and_duplicates import RevertsAndDuplicates
from freshbench.mine.split import ChangeSplitter
from freshbench.model.config import Sizes
from freshbench.model.dates import Window
from freshbench.model.decide import decide
from freshbench.model.errors import InputError, Rejection, storable
from freshbench.model.freshness import Gate, PublicDate
from freshbench.model.record import Value, digest_of
from freshbench.model.status import Reason, Status
from freshbench.model.task import AnyTask, Task
from freshbench.model.tracker import ForgeFacts

MINE_VERSION = 1
"""Raise it with every change that alters what `mine_history` returns, or caches will serve the old result."""


class MiningRequest(Value):
    """What to mine. It holds no secret, so it may be sent to a worker."""

    name: str
    """The repository's name, such as "pallets/click"."""
    tip: str
    window: Window
    sizes: Sizes = Sizes()
    ecosystem: str = "python"
    """The name of the ecosystem that tells which files are tests. The next two fields come from the recipe."""
    test_paths: tuple[str, ...] = ()
    runner_files: tuple[str, ...] = ()
    only: Annotated[tuple[str, ...], AfterValidator(lambda commits: tuple(sorted(commits)))] = ()
    """Keeps just the changes that hold one of these commits. It alters no verdict."""
    gate: Gate = Gate()
    former_tips: tuple[str, ...] = ()
    """Tips that a force-push has replaced. Their commits date the copies that replaced them."""
    forge: ForgeFacts = ForgeFacts()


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
    if repo.text("rev-parse", "--is-shallow-repository") == "true":
        raise InputError(f"The clone of {request.name} is shallow.", "Give a repository with full history.")
    refs = refs_digest(repo)
    watched = WatchedRepository(repo.git_dir)
    miner = _Miner(watched, request)
    miner.split_changes()
    miner.search_other_refs()
    return MinedHistory(
        request=request,
        tasks=tuple(miner.tasks.values()),
        evidence=miner.evidence,
        numbers=miner.numbers,
        is_cacheable=miner.is_repeatable and not watched.missing_blobs,
        refs=refs,
        resolved=miner.resolved,
    )


def apply_cutoff(task: Task) -> Task:
    """Reject the task if it is too old. It keeps its candidate if only an issue is old, as the funnel counts those."""
    task = decide(task)
    return task if task.unfinished or task.has_only_an_old_issue else task.without_candidate()


def as_failed(task: Task) -> Task:
    """The task with the exception that is being handled. One odd change must not stop the mining of the others."""
    return task.without_candidate().updated(
        status=Status.ERROR,
        reason="mining failed",
        detail="This change could not be read.",
        log=storable(traceback.format_exc()),
    )


class _Miner:
    """The state of one call of `mine_history`."""

    def __init__(self, repo: Repository, request: MiningRequest) -> None:
        self._repo = repo
        self._request = request
        self._history = read_history(repo, request.tip)
        tip = next(reversed(self._history))
        find_layout = ecosystem_named(request.ecosystem).layout_finder(repo, request.test_paths, request.runner_files)
        self._layout = find_layout(repo.entries(tip))
        self._splitter = ChangeSplitter(repo, find_layout, request.sizes)
        self._landings = find_landings(
            repo,
            self._history,
            self._layout,
            name=request.name,
            window=request.window,
            rebased_from=request.forge.rebased_from,
        )
        self._changelogs: dict[Landing, dict[str, str]] = {}
        self.tasks = dict(_tasks_in_window(self._landings, request))
        self.evidence: dict[str, GitEvidence] = {}
        self.numbers = NumberTimeline()
        self.resolved: dict[str, str | None] = {request.tip: tip}
        self.is_repeatable = True

    def split_changes(self) -> None:
        """Give each change that is not rejected yet a candidate and a profile, or the reason why it has none."""
        wanted = [landing for landing, task in self.tasks.items() if task.unfinished]
        if not wanted:
            return
        window = self._request.window
        recent = [landing for landing in self._landings if landing.is_recent(window) and not landing.not_one_change]
        repeats = RevertsAndDuplicates(
            self._repo, self._history, self._layout, everything=self._landings, recent=recent, wanted=wanted
        )
        edits = read_edits(self._repo, (landing.span for landing in wanted))
        profiler = Profiler(self._repo, self._request.forge.licence)
        for landing in wanted:
            with self._isolated(landing):
                repeats.reject_if_revert(landing)
                candidate, files = self._splitter.split(landing.span, edits[landing.span])
                self._changelogs[landing] = changelog_of(files)
                repeats.reject_if_duplicate(landing)
                task = self.tasks[landing].with_candidate(candidate)
                self.tasks[landing] = task.updated(profile=profiler.profile(task.change, candidate, landing.commits))

    def search_other_refs(self) -> None:
        """Find each change's pull request ref and its copies. Rejected changes are dated too."""
        wanted = [landing for landing in self.tasks if not landing.not_one_change]
        if not wanted:
            return
        dates = GitDates(
            self._repo,
            self._history,
            self._layout,
            everything=self._landings,
            wanted=wanted,
            former_tips=self._request.former_tips,
        )
        for landing in wanted:
            with self._isolated(landing):
                self.evidence[landing.last.oid] = self._evidence(landing, dates)
        self.numbers = dates.number_timeline()
        self.resolved |= dates.cherry_pick_origins()

    def _evidence(self, landing: Landing, dates: GitDates) -> GitEvidence:
        named = landing.pull_number
        number = dates.pull_number(landing, named) or named
        possible = [number, *self._request.forge.pull_numbers(commit.oid for commit in landing.commits)]
        return GitEvidence(
            pull_number=number,
            is_pull_number=commit_messages.lands_pull_request(landing.last)
            or dates.pull_number(landing, number) == number,
            pull_commits=tuple(commit.oid for commit in dates.pull_commits(landing, number)),
            changelog=self._changelogs.get(landing, {}),
            dates={given or "": tuple(dates.public_dates(landing, given)) for given in dict.fromkeys(possible)},
        )

    @contextmanager
    def _isolated(self, landing: Landing) -> Iterator[None]:
        """Record a rejection or a failure on the change's own task, and go on with the next change."""
        try:
            yield
        except Rejection as rejection:
            self.tasks[landing] = self.tasks[landing].rejected(rejection)
            # This reason may lie with the clone or the machine, and not with the change.
            if rejection.reason == Reason.ENVIRONMENT:
                self.is_repeatable = False
        except Exception:
            self.tasks[landing] = as_failed(self.tasks[landing])
            self.is_repeatable = False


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
        yield landing, apply_cutoff(task)
