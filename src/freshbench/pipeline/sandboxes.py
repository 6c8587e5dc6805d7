"""Opens a workspace's sandbox runtime, and runs work in several sandboxes at once."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from typing import Protocol, TypeVar

from freshbench.model.config import Limits
from freshbench.pipeline.proxy_image import proxy_base
from freshbench.sandbox import Layers, Runtime, open_runtime
from freshbench.seal import Context
from freshbench.store import Workspace, cache_folder

T = TypeVar("T")
R = TypeVar("R")


def runtime_of(workspace: Workspace, name: str) -> Runtime:
    return open_runtime(name, Layers(workspace.layers), workspace.unpacked, workspace.label, proxy_base)


def context_of(workspace: Workspace, runtime: Runtime, limits: Limits) -> Context:
    return Context(runtime, Layers(workspace.layers), workspace.steps, cache_folder(), workspace.wheels, limits)


class Stoppable(Protocol):
    def stop(self) -> None: ...


def in_sandboxes(work: Callable[[T], R], items: Sequence[T], runtime: Stoppable, jobs: int) -> list[R]:
    """The one worker pool. It returns the results in order, and its threads belong to the caller's Prefect run.

    A thread cannot be interrupted, so after a failure or Ctrl-C the pool ends the sandboxes that its threads wait for.
    """
    context = copy_context()
    with ThreadPoolExecutor(jobs) as pool:
        try:
            futures = [pool.submit(context.copy().run, work, item) for item in items]
            for future in as_completed(futures):
                future.result()
            return [future.result() for future in futures]
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            runtime.stop()
            raise


def default_jobs() -> int:
    """One for each core that we may use: more would slow tests down and turn them into timeouts."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
