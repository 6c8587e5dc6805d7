"""Hands the items of a batch to Dask workers, and copes with workers that are lost or faulty.

Dask only carries each call. It does not know which disk has a repository's layers, so the placement is ours.
"""

import time
from collections import Counter, deque
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from freshbench.model.errors import InfrastructureError
from freshbench.pipeline.executors.base import Batch, Machine
from freshbench.pipeline.executors.dask import worker
from freshbench.pipeline.executors.dask.connection import Cluster, WorkerLost, in_thread
from freshbench.pipeline.executors.dask.remote_worker import RemoteWorker, WorkerLink
from freshbench.pipeline.progress import Progress
from freshbench.seal import Context
from freshbench.store import Workspace

T = TypeVar("T")
R = TypeVar("R")

POLL_SECONDS = 0.5
MOST_LOSSES = 3
"""An item that has lost this many workers may be what kills them."""
MOST_ERRORS = 3
"""A worker is faulty once it has failed this many items in a row that another worker then finished."""
WORTH_A_COPY = 4
"""When this many items of a repository wait, an idle worker makes its own copy of the repository's layers."""


class Placement(Generic[T]):
    """Which disk takes which item. A repository stays on the disk that has its layers."""

    def __init__(self) -> None:
        self._waiting: dict[str, deque[T]] = {}
        self._repos_on: dict[str, set[str]] = {}

    def add(self, item: T, repo: str) -> None:
        self._waiting.setdefault(repo, deque()).append(item)

    def put_back(self, item: T, repo: str) -> None:
        self._waiting[repo].appendleft(item)

    def join(self, disk: str, repos: Iterable[str]) -> None:
        self._repos_on.setdefault(disk, set()).update(repos)

    def leave(self, disk: str) -> None:
        self._repos_on.pop(disk, None)

    def take(self, disk: str) -> T | None:
        own = self._repos_on.get(disk)
        if own is None:
            return None
        waiting = [repo for repo, items in self._waiting.items() if items]
        waiting.sort(key=lambda repo: -len(self._waiting[repo]))
        on_any_disk = set().union(*self._repos_on.values())
        choices = [repo for repo in waiting if repo in own]
        choices += [repo for repo in waiting if repo not in on_any_disk]
        choices += [repo for repo in waiting[:1] if len(self._waiting[repo]) >= WORTH_A_COPY]
        if not choices:
            return None
        own.add(choices[0])
        return self._waiting[choices[0]].popleft()


@dataclass(eq=False)
class _Job:
    item: Any
    here: Machine
    outcome: Any = None
    """The result or the error of its latest attempt."""
    losses: int = 0
    failed_on: WorkerLink | None = None

    @property
    def repo(self) -> str:
        return self.here.repo.git_dir.name


class DaskExecutor:
    """One thread here stands for each thread of a worker, and sees one item through."""

    def __init__(
        self, cluster: Cluster, via: str | None, workspace: Workspace, context: Context, progress: Progress
    ) -> None:
        self._cluster = cluster
        self._via = via
        self._workspace = workspace
        self._context = context
        self._progress = progress
        self._placement = Placement[_Job]()
        self._to_retry: dict[_Job, str] = {}
        """The jobs that have failed once, each with the disk on which it did."""
        self._links: dict[str, WorkerLink] = {}
        """The workers that can be used, by address."""
        self._barred: dict[str, str] = {}
        self._errors_in_a_row = Counter[WorkerLink]()

    def map(self, batch: Batch[T, R]) -> list[R]:
        """Outcomes are reported in the build's own thread, so that nothing is saved after the build has ended."""
        jobs = [_Job(item, Machine(self._workspace, self._context, batch.repo_of(item))) for item in batch.items]
        for job in jobs:
            self._placement.add(job, job.repo)
        running: dict[Future[R], tuple[WorkerLink, _Job]] = {}
        unfinished = len(jobs)
        while unfinished:
            busy = Counter(link.address for link, _ in running.values())
            for link, threads in self._usable_workers():
                for next_job in filter(None, (self._take(link.disk) for _ in range(threads - busy[link.address]))):
                    running[in_thread(batch.work, RemoteWorker(link, next_job.here), next_job.item)] = link, next_job
            finished = self._without_another_disk()
            if not running and not finished:
                time.sleep(POLL_SECONDS)
            for future in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                link, job = running.pop(future)
                error = future.exception()
                if self._is_final(link, job, error if isinstance(error, Exception) else future.result()):
                    finished.append(job)
            for job in finished:
                batch.report(job.item, job.outcome)
            unfinished -= len(finished)
        return [job.outcome for job in jobs if not isinstance(job.outcome, Exception)]

    def _take(self, disk: str) -> _Job | None:
        for job, failed_on in self._to_retry.items():
            if failed_on != disk:
                del self._to_retry[job]
                return job
        return self._placement.take(disk)

    def _without_another_disk(self) -> list[_Job]:
        """Gives up the jobs that have failed on the only disk."""
        disks = {link.disk for link in self._links.values()}
        jobs = [job for job, disk in self._to_retry.items() if disks == {disk}]
        for job in jobs:
            del self._to_retry[job]
        return jobs

    def _is_final(self, link: WorkerLink, job: _Job, outcome: object) -> bool:
        """Otherwise the job is queued again. Only a second try, on another disk, tells its fault from its worker's."""
        if not isinstance(outcome, Exception):
            self._errors_in_a_row[link] = 0
            if job.failed_on:
                self._blame(job.failed_on, job.outcome)
            job.outcome = outcome
            return True
        if isinstance(outcome, WorkerLost):
            job.losses += 1
        is_workers_fault = isinstance(outcome, WorkerLost) or link.address not in self._links
        if is_workers_fault and job.losses < MOST_LOSSES:
            self._placement.put_back(job, job.repo)
            return False
        job.outcome = outcome
        if is_workers_fault or job.failed_on:
            return True
        job.failed_on = link
        self._to_retry[job] = link.disk
        return False

    def _blame(self, link: WorkerLink, error: Exception) -> None:
        self._errors_in_a_row[link] += 1
        if self._errors_in_a_row[link] >= MOST_ERRORS and link.address in self._links:
            self._bar(link.address, f"It failed {MOST_ERRORS} in a row that others finished: {error}")

    def _usable_workers(self) -> list[tuple[WorkerLink, int]]:
        """Greets new workers and forgets those that have gone. Returns each usable one with its threads."""
        threads = self._cluster.threads()
        for address in self._links.keys() - threads.keys():
            self._bar(address, "It has gone.")
        # A worker that is started again may have its old address.
        self._barred = {address: cause for address, cause in self._barred.items() if address in threads}
        for address in sorted(threads.keys() - self._links.keys() - self._barred.keys()):
            try:
                self._cluster.require_our_code(address)
                disk, repos = self._cluster.call(address, worker.describe_disk, self._context.runtime.name)
            except InfrastructureError as error:
                self._bar(address, str(error))
                continue
            self._links[address] = WorkerLink(self._cluster, address, disk, self._workspace, self._via)
            self._placement.join(disk, repos)
        if threads and not self._links:
            raise InfrastructureError(f"No worker can be used. {self._barred[min(threads)]}")
        return [(link, threads[address]) for address, link in self._links.items()]

    def _bar(self, address: str, cause: str) -> None:
        self._barred[address] = f"The worker {address} gets no tasks. {cause}"
        self._progress.say(self._barred[address])
        link = self._links.pop(address, None)
        if link and all(other.disk != link.disk for other in self._links.values()):
            self._placement.leave(link.disk)
