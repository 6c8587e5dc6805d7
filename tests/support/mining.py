"""The first part of a build, without Prefect."""

from freshbench.pipeline.build.flow import find_candidates
from freshbench.pipeline.build.state import BuildRun
from freshbench.pipeline.executors.base import LocalWorker
from freshbench.pipeline.progress import Progress


def mined_repos(workspace, config):
    """Each repository, mined and screened against its history. No record is saved."""
    build = BuildRun(workspace, config, Progress())
    return [find_candidates(build, LocalWorker(build.machine(repo)), repo) for repo in build.repos]
