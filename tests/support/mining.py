"""The first part of a build, without Prefect."""

from freshbench.pipeline.build.build_run import BuildRun
from freshbench.pipeline.build.flow import find_changes
from freshbench.pipeline.executors.base import SerialExecutor
from freshbench.pipeline.progress import Progress


def mined_repos(workspace, config):
    """Each repository, mined and screened against its history. No record is saved."""
    build = BuildRun(workspace, config, Progress())
    build.executor = SerialExecutor(workspace, build.context)
    find_changes(build)
    return build.repos
