"""The Prefect flow of a build. Prefect schedules, retries and shows the work; the workspace holds the results."""

import threading
from collections.abc import Callable

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import as_completed
from prefect.task_runners import ThreadPoolTaskRunner


def run_flow(
    task_ids: list[str],
    make: Callable[[str], None],
    fail: Callable[[str, BaseException], None],
    stop: Callable[[], None],
    jobs: int,
) -> None:
    """Call `make` for each id, in parallel and with one retry. `fail` gets those that raise twice."""
    stopping = threading.Event()

    @task(name="seal-and-validate", task_run_name="{task_id}", retries=1, cache_policy=NO_CACHE)
    def make_task(task_id: str) -> None:
        if not stopping.is_set():
            make(task_id)

    @flow(name="freshbench-build", task_runner=ThreadPoolTaskRunner(max_workers=jobs))
    def build_flow() -> None:
        try:
            futures = {make_task.submit(task_id): task_id for task_id in task_ids}
            for future in as_completed(list(futures)):
                if isinstance(error := future.result(raise_on_failure=False), BaseException):
                    fail(futures[future], error)
        except BaseException:
            # Prefect waits for its threads and cannot interrupt them, so their sandboxes are ended here.
            stopping.set()
            stop()
            raise

    build_flow()
