"""Hands the items of a batch to Dask workers, and copes with workers that are lost or faulty.

Dask only carries each call. It does not know which disk has a repository's layers, so the placement is ours.
"""

import contextvars
import queue
import threading
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, NamedTuple, TypeVar

from freshbench.model.errors import InfrastructureError
from freshbench.pipeline.executors.base import Batch, Machine
from freshbench.pipeline.executors.dask import worker
from freshbench.pipeline.executors.dask.connection import Cluster, WorkerLost, connect
from freshbench.pipeline.executors.dask.remote_worker import RemoteWorker, WorkerLink
from freshbench.pipeline.progress import Progress
from freshbench.seal import Context
from freshbench.store import Workspace

T = TypeVar("T")
R = TypeVar("R")

MOST_LOSSES = 3
"""An item that has lost this many workers may be what kills them."""
MOST_ERRORS = 3
"""A worker is faulty once it has failed this many items in a row that another worker then finished."""
WORTH_A_COPY = 4
"""When this many items of a repository wait, an idle worker makes its own copy of the repository's layers."""


class Placement:
    """Which disk takes which item. A repository stays on the disk that has its layers."""

    def __init__(self) -> None:
        self._waiting: dict[str, deque[int]] = {}
        self._repos_on: dict[str, set[str]] = {}

    def add(self, item: int, repo: str) -> None:
        self._waiting.setdefault(repo, deque()).append(item)

    def put_back(self, item: int, repo: str) -> None:
        self._waiting[repo].appendleft(item)

    def join(self, disk: str, repos: Iterable[str]) -> None:
        self._repos_on.setdefault(disk, set()).update(repos)

    def leave(self, disk: str) -> None:
        self._repos_on.pop(disk, None)

    def take(self, disk: str) -> int | None:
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


@contextmanager
def dask_executor(
    scheduler: str, via: str | None, workspace: Workspace, context: Context, progress: Progress
) -> Iterator["DaskExecutor"]:
    with connect(scheduler) as cluster:
        try:
            yield DaskExecutor(cluster, via, workspace, context, progress)
        finally:
            # After Ctrl-C the workers' sandboxes would run on. A scheduler that is gone must not delay the exit.
            stopping = threading.Thread(target=_stop_sandboxes, args=(cluster,), daemon=True)
            stopping.start()
            stopping.join(1.5)


def _stop_sandboxes(cluster: Cluster) -> None:
    with suppress(Exception):
        cluster.client.run(worker.stop, cluster.token, on_error="ignore")


class DaskExecutor:
    def __init__(
        self, cluster: Cluster, via: str | None, workspace: Workspace, context: Context, progress: Progress
    ) -> None:
        self.workspace = workspace
        self.context = context
        self.placement = Placement()
        self.links: dict[str, WorkerLink] = {}
        """The workers that can be used, by address."""
        self._cluster = cluster
        self._via = via
        self._progress = progress
        self._barred: dict[str, str] = {}

    def map(self, batch: Batch[T, R]) -> list[R]:
        return _RunningBatch(self, batch).results()

    def usable_threads(self) -> dict[str, int]:
        """Greets new workers and forgets those that have gone. Returns the threads of each usable one."""
        threads = self._cluster.threads()
        for address in self.links.keys() - threads.keys():
            self.bar(address, "It has gone.")
        # A worker that is started again may have its old address.
        self._barred = {address: cause for address, cause in self._barred.items() if address in threads}
        for address in sorted(threads.keys() - self.links.keys() - self._barred.keys()):
            self._greet(address)
        if threads and not self.links:
            raise InfrastructureError(f"No worker can be used. {self._barred[min(threads)]}")
        return {address: threads[address] for address in self.links}

    def bar(self, address: str, cause: str) -> None:
        self._barred[address] = f"The worker {address} gets no tasks. {cause}"
        self._progress.say(self._barred[address])
        link = self.links.pop(address, None)
        if link and all(other.disk != link.disk for other in self.links.values()):
            self.placement.leave(link.disk)

    def _greet(self, address: str) -> None:
        try:
            disk, repos = self._cluster.greet(address, worker.hello, self.context.runtime.name)
        except InfrastructureError as error:
            self.bar(address, str(error))
            return
        self.links[address] = WorkerLink(self._cluster, address, disk, self.workspace, self._via)
        self.placement.join(disk, repos)


class _FailedAttempt(NamedTuple):
    link: WorkerLink
    error: Exception


class _RunningBatch(Generic[T, R]):
    """One thread here stands for each thread of a worker, and sees one item through. Items go by their index."""

    def __init__(self, executor: DaskExecutor, batch: Batch[T, R]) -> None:
        self._executor = executor
        self._batch = batch
        self._outcomes: dict[int, R | Exception] = {}
        self._ended = queue.Queue[tuple[WorkerLink, int, R | Exception]]()
        self._busy = Counter[str]()
        self._errors_in_a_row = Counter[str]()
        self._losses = Counter[int]()
        self._first_failures: dict[int, _FailedAttempt] = {}
        self._to_retry: list[int] = []

    def results(self) -> list[R]:
        indexes = range(len(self._batch.items))
        for index in indexes:
            self._executor.placement.add(index, self._repo(index))
        while len(self._outcomes) < len(indexes):
            self._hand_out()
            with suppress(queue.Empty):
                self._settle(*self._ended.get(timeout=0.5))
        outcomes = [self._outcomes[index] for index in indexes]
        return [outcome for outcome in outcomes if not isinstance(outcome, Exception)]

    def _repo(self, index: int) -> str:
        return self._batch.repo_of(self._batch.items[index]).git_dir.name

    def _hand_out(self) -> None:
        threads = self._executor.usable_threads()
        disks = {link.disk for link in self._executor.links.values()}
        for index in list(self._to_retry):
            if disks == {self._first_failures[index].link.disk}:
                self._to_retry.remove(index)
                self._finish(index, self._first_failures[index].error)
        for address, link in self._executor.links.items():
            while self._busy[address] < threads[address] and (next_index := self._take(link.disk)) is not None:
                self._busy[address] += 1
                in_flow_run = contextvars.copy_context().run
                threading.Thread(target=in_flow_run, args=(self._work, link, next_index), daemon=True).start()

    def _take(self, disk: str) -> int | None:
        for index in self._to_retry:
            if self._first_failures[index].link.disk != disk:
                self._to_retry.remove(index)
                return index
        return self._executor.placement.take(disk)

    def _work(self, link: WorkerLink, index: int) -> None:
        item = self._batch.items[index]
        here = Machine(self._executor.workspace, self._executor.context, self._batch.repo_of(item))
        try:
            self._ended.put((link, index, self._batch.work(RemoteWorker(link, here), item)))
        except Exception as error:
            self._ended.put((link, index, error))

    def _settle(self, link: WorkerLink, index: int, outcome: R | Exception) -> None:
        """Only a second try, on another disk, tells an item's fault from its worker's."""
        self._busy[link.address] -= 1
        if not isinstance(outcome, Exception):
            self._errors_in_a_row[link.address] = 0
            self._finish(index, outcome)
            if index in self._first_failures:
                self._blame(self._first_failures[index])
        elif isinstance(outcome, WorkerLost):
            self._losses[index] += 1
            if self._losses[index] < MOST_LOSSES:
                self._executor.placement.put_back(index, self._repo(index))
            else:
                self._finish(index, outcome)
        elif link.address not in self._executor.links:
            self._executor.placement.put_back(index, self._repo(index))
        elif index in self._first_failures:
            self._finish(index, outcome)
        else:
            self._first_failures[index] = _FailedAttempt(link, outcome)
            self._to_retry.append(index)

    def _blame(self, failure: _FailedAttempt) -> None:
        address = failure.link.address
        self._errors_in_a_row[address] += 1
        if self._errors_in_a_row[address] >= MOST_ERRORS and address in self._executor.links:
            self._executor.bar(address, f"It failed {MOST_ERRORS} in a row that others finished: {failure.error}")

    def _finish(self, index: int, outcome: R | Exception) -> None:
        """This runs in the build's own thread, so that nothing is saved after the build has ended."""
        self._outcomes[index] = outcome
        self._batch.report(self._batch.items[index], outcome)
