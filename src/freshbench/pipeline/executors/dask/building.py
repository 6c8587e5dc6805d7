"""The flow of a build, with its tasks on Dask."""

import contextvars
import os
import queue
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect_dask import DaskTaskRunner

from freshbench.host.web import is_loopback
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.task import Task
from freshbench.pipeline.build.candidate import Maker
from freshbench.pipeline.executors.dask import worker
from freshbench.pipeline.executors.dask.connection import CLIENT, Crew, WorkerLost, checked_address, scheduler_errors
from freshbench.pipeline.executors.dask.link import Link, Remote
from freshbench.pipeline.executors.dask.placement import Placement
from freshbench.pipeline.progress import Progress
from freshbench.store import Workspace

MOST_LOSSES = 3
"""Then it may be the task that kills its workers."""
MOST_ERRORS = 3
"""In a row, of tasks that another worker then finished. So it is the worker that is at fault."""
_current = contextvars.ContextVar["Spread"]("spread")


# Prefect sends the flow to the workers too, so these two must be importable and hold nothing.
def _build() -> None:
    _current.get().run()


def _work(task_id: str, order: str) -> str:
    return worker.work(order)


class _Failure(NamedTuple):
    address: str
    disk: str
    error: Exception


class Spread:
    """A thread of ours stands for each thread of a worker, and sees one candidate at a time through."""

    def __init__(
        self,
        address: str,
        via: str | None,
        workspace: Workspace,
        pending: Mapping[str, tuple[Maker, Task]],
        finish: Callable[[Task], None],
        fail: Callable[[str, BaseException], None],
        progress: Progress,
    ) -> None:
        self._address, self._via, self._workspace = checked_address(address), via, workspace
        self._pending, self._finish, self._fail, self._progress = pending, finish, fail, progress
        self._placement = Placement((name, self._repo(name)) for name in pending)
        self._disks: dict[str, tuple[str, Link]] = {}
        self._busy, self._losses = Counter[str](), Counter[str]()
        self._left, self._faults = set(pending), Counter[str]()
        self._failed: dict[str, _Failure] = {}
        self._to_retry: list[str] = []
        self._barred: dict[str, str] = {}
        self._ended = queue.Queue[tuple[str, str, Task | Exception]]()
        self._task: Any = task(name="seal-and-validate", task_run_name="{task_id}", retries=1, cache_policy=NO_CACHE)(
            _work
        )

    def __call__(self) -> None:
        _current.set(self)
        runner: Any = DaskTaskRunner(address=self._address, client_kwargs=CLIENT)
        flow(name="freshbench-build", task_runner=runner)(_build)()

    def run(self) -> None:
        context: Any = FlowRunContext.get()
        with scheduler_errors(self._address):
            crew = Crew(context.task_runner.client, self._address)
        try:
            while self._left:
                self._hand_out(crew, crew.threads())
                with suppress(queue.Empty):
                    self._settle(*self._ended.get(timeout=0.5))
        finally:
            stopping = threading.Thread(target=_stop, args=(crew,), daemon=True)
            stopping.start()
            stopping.join(1.5)

    def _repo(self, name: str) -> str:
        return self._pending[name][0].tester.repo.git_dir.name

    def _hand_out(self, crew: Crew, threads: dict[str, int]) -> None:
        for address in self._disks.keys() - threads.keys():
            self._drop(address, "It has gone.")
        # One that is started again may have its old address.
        self._barred = {address: cause for address, cause in self._barred.items() if address in threads}
        for address in sorted(threads.keys() - self._disks.keys() - self._barred.keys()):
            self._welcome(crew, address)
        if threads and threads.keys() <= self._barred.keys():
            raise InfrastructureError(f"No worker can be used. {self._barred[min(threads)]}")
        disks = {disk for disk, _ in self._disks.values()}
        for alone in [one for one in self._to_retry if disks == {self._failed[one].disk}]:
            self._to_retry.remove(alone)
            self._give_up(alone, self._failed[alone].error)
        for address, (disk, link) in self._disks.items():
            while self._busy[address] < threads[address] and (name := self._take(disk)):
                self._busy[address] += 1
                run = contextvars.copy_context().run
                threading.Thread(target=run, args=(self._make, link, name), daemon=True).start()

    def _take(self, disk: str) -> str | None:
        for name in self._to_retry:
            if self._failed[name].disk != disk:
                self._to_retry.remove(name)
                return name
        return self._placement.take(disk)

    def _welcome(self, crew: Crew, address: str) -> None:
        if not (os.environ.get("PREFECT_API_URL") or all(map(is_loopback, crew.hosts()))):
            raise InputError(
                "Workers on other machines cannot reach the build's private Prefect server.",
                "Set PREFECT_API_URL to one that they can, such as that of infra/compose.yaml.",
            )
        runtime = next(iter(self._pending.values()))[0].tester.context.runtime.name
        try:
            disk, repos = crew.greet(address, worker.hello, runtime)
        except InfrastructureError as error:
            self._drop(address, str(error))
            return
        self._disks[address] = disk, Link(crew, address, self._workspace, self._via)
        self._placement.join(disk, repos)

    def _drop(self, address: str, cause: str) -> None:
        self._barred[address] = f"The worker {address} gets no tasks. {cause}"
        self._progress.say(self._barred[address])
        disk, _ = self._disks.pop(address, ("", None))
        if all(other != disk for other, _ in self._disks.values()):
            self._placement.leave(disk)

    def _make(self, link: Link, name: str) -> None:
        maker, candidate = self._pending[name]
        try:
            self._ended.put((link.address, name, maker.make(candidate, Remote(link, maker.tester, self._task))))
        except Exception as error:
            self._ended.put((link.address, name, error))

    def _settle(self, address: str, name: str, outcome: Task | Exception) -> None:
        """Only a second try, on another disk, tells a task's fault from its worker's."""
        self._busy[address] -= 1
        if isinstance(outcome, Task):
            self._faults[address] = 0
            self._left.discard(name)
            self._finish(outcome)
            if name in self._failed:
                self._blame(self._failed[name])
        elif isinstance(outcome, WorkerLost):
            self._losses[name] += 1
            if self._losses[name] < MOST_LOSSES:
                self._placement.put_back(name, self._repo(name))
            else:
                self._give_up(name, outcome)
        elif address not in self._disks:
            self._placement.put_back(name, self._repo(name))
        elif name in self._failed:
            self._give_up(name, outcome)
        else:
            self._failed[name] = _Failure(address, self._disks[address][0], outcome)
            self._to_retry.append(name)

    def _blame(self, failure: _Failure) -> None:
        self._faults[failure.address] += 1
        if self._faults[failure.address] >= MOST_ERRORS and failure.address in self._disks:
            self._drop(failure.address, f"It failed {MOST_ERRORS} in a row that others finished: {failure.error}")

    def _give_up(self, name: str, error: Exception) -> None:
        self._left.discard(name)
        self._fail(name, error)


def _stop(crew: Crew) -> None:
    """After Ctrl-C their sandboxes would run on."""
    with suppress(Exception):
        crew.client.run(worker.stop, crew.token, on_error="ignore")
