"""Drops from PASS_TO_PASS the tests that any task of the same repository has shown to be flaky."""

from collections.abc import Sequence

from freshbench.ecosystems.runners import runner_of
from freshbench.ecosystems.variants import Reference
from freshbench.model.task import CandidateTask, Task, ValidTask
from freshbench.pipeline.build.build_run import BuildRun
from freshbench.pipeline.build.records import open_candidates
from freshbench.validate.stability_pool import StabilityPool

FLAKY_ELSEWHERE = "it is flaky in another task of this repository"


def without_flaky_tests(build: BuildRun, task: ValidTask) -> ValidTask:
    """First adds the task's own findings to the workspace's pool, because a Dask worker has a pool of its own."""
    validation = task.validation
    StabilityPool(build.workspace.steps, task).add_flaky(validation.flaky_tests)
    flaky = _required_flaky_tests(build, task)
    changes = {
        "pass_to_pass": tuple(test for test in validation.pass_to_pass if test not in flaky),
        "dropped": validation.dropped | dict.fromkeys(sorted(flaky), FLAKY_ELSEWHERE),
    }
    return task.updated(validation=validation.model_copy(update=changes))


def requiring_flaky_tests(build: BuildRun, changes: Sequence[Task]) -> list[CandidateTask]:
    """The candidates whose tasks were finished before one of their tests turned out to be flaky."""
    outdated = []
    for candidate in open_candidates(changes):
        task = build.workspace.task(candidate.id)
        if isinstance(task, ValidTask) and _required_flaky_tests(build, task):
            outdated.append(candidate.updated(inputs=task.inputs))
    return outdated


def _required_flaky_tests(build: BuildRun, task: ValidTask) -> set[str]:
    """The change's own tests stay. They have passed all runs in this snapshot, and later code may be to blame."""
    pool, validation = StabilityPool(build.workspace.steps, task), task.validation
    suspects = (set(validation.pass_to_pass) & set(pool.ever_flaky())) - set(validation.own_pass_to_pass)
    if not suspects:
        return set()
    reference = Reference(build.git_of(task), task.change, task.candidate)
    return pool.flaky(runner_of(task.snapshot.tests).test_versions(reference, suspects))
