"""The interface through which the build runs its slow steps, and its implementation for this machine."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from freshbench.git.repository import Repository
from freshbench.model.snapshot import Stack
from freshbench.pipeline.sandboxes import in_sandboxes
from freshbench.seal import Context
from freshbench.store import Workspace

T = TypeVar("T")
R = TypeVar("R")


class Machine(NamedTuple):
    """What a step has where it runs. On a Dask worker these are the worker's own."""

    workspace: Workspace
    context: Context
    repo: Repository

    def run(self, step: Callable[["Machine"], R], needs: Stack | None = None) -> R:
        """As the `Worker` of a build without a cluster."""
        return step(self)


class Worker(Protocol):
    def run(self, step: Callable[[Machine], R], needs: Stack | None = None) -> R:
        """Run a function of pipeline/build/worker_steps.py. `needs` names the layers that it starts or reads."""


@dataclass(frozen=True)
class Batch(Generic[T, R]):
    """The same work for each of several items."""

    work: Callable[[Worker, T], R]
    items: Sequence[T]
    repo_of: Callable[[T], Repository]
    on_outcome: Callable[[T, R | Exception], None] | None = None
    """Gets each result as it comes, or the error of an item that has failed for good."""

    def report(self, item: T, outcome: R | Exception) -> None:
        """Without `on_outcome`, an error ends the batch."""
        if self.on_outcome:
            self.on_outcome(item, outcome)
        elif isinstance(outcome, Exception):
            raise outcome


class Executor(Protocol):
    def map(self, batch: Batch[T, R]) -> list[R]:
        """Work on the items in parallel, each with one worker. Returns the successful results in order."""


class SerialExecutor(NamedTuple):
    """For a build that only reads the cache. It lets every exception pass."""

    workspace: Workspace
    context: Context

    def map(self, batch: Batch[T, R]) -> list[R]:
        results = []
        for item in batch.items:
            results.append(batch.work(Machine(self.workspace, self.context, batch.repo_of(item)), item))
            batch.report(item, results[-1])
        return results


class LocalExecutor:
    def __init__(self, workspace: Workspace, context: Context, jobs: int) -> None:
        self._workspace = workspace
        self._context = context
        self._jobs = jobs
        self._stopped = threading.Event()

    def map(self, batch: Batch[T, R]) -> list[R]:
        def attempt(item: T) -> R | Exception:
            outcome: R | Exception
            try:
                outcome = batch.work(Machine(self._workspace, self._context, batch.repo_of(item)), item)
            except Exception as error:
                # Work that an interrupt cut off has not failed.
                if self._stopped.is_set():
                    raise
                outcome = error
            batch.report(item, outcome)
            return outcome

        outcomes = in_sandboxes(attempt, batch.items, self, self._jobs)
        return [outcome for outcome in outcomes if not isinstance(outcome, Exception)]

    def stop(self) -> None:
        self._stopped.set()
        self._context.runtime.stop()
