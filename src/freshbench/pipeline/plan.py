"""`freshbench plan`: mines and screens as a build does, and runs the build steps on one candidate of each repository.

It stores no task, no build and no settings. Its work waits in the cache, and evidence against a change is kept.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from freshbench.git.mirror import locate, without_login
from freshbench.model.config import Config
from freshbench.model.decide_status import decide
from freshbench.model.errors import FreshbenchError, InputError, storable
from freshbench.model.snapshot import Stack
from freshbench.model.task import CandidateTask, SealedTask, Task, ValidTask
from freshbench.pipeline.audit import current_audit
from freshbench.pipeline.build import flow, records
from freshbench.pipeline.build.build_run import BuildRun
from freshbench.pipeline.build.repositories import OpenRepo
from freshbench.pipeline.build.start import open_for_building
from freshbench.pipeline.estimate import Disk, FailedRepo, Plan, Probe, estimate_repo, estimate_total
from freshbench.pipeline.executors.base import SerialExecutor
from freshbench.pipeline.failures import group_failures, is_failure
from freshbench.pipeline.kept_evidence import share_dates
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.sandboxes import in_sandboxes
from freshbench.store.step_times import measuring

MOST_PROBES = 2
_SHARED_STEPS = ("interpreter", "packages", "layer", "linked", "audit")
"""Later candidates find these in the cache. Nearly all of the first audit goes into indexing the shared layers."""
_OWN_LAYER = "task"


class _Probed(NamedTuple):
    task: CandidateTask
    probe: Probe


class _Failures(list[FailedRepo]):
    def add(self, name: str, error: Exception) -> None:
        is_known = isinstance(error, FreshbenchError)
        text = storable(str(error) if is_known else f"{type(error).__name__}: {error}")
        self.append(FailedRepo(repo=without_login(name), error=text, exit_code=getattr(error, "exit_code", 3)))

    @contextmanager
    def of(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.add(name, error)


def plan(config: Config, root: Path, *, jobs: int | None = None, progress: Progress | None = None) -> Plan:
    """A repository that fails is listed in `Plan.failed`, and stops no other. The probes run on this machine."""
    failures = _Failures()
    config = _with_known_sources(config, failures).model_copy(update={"scheduler": None, "via": None})
    workspace = open_for_building(config, root)
    with workspace.writing():
        build = BuildRun(workspace, config, progress or Progress(), jobs=jobs, on_failure=failures.add)
        # The pool of the other executor would end all sandboxes when one repository fails.
        build.executor = SerialExecutor(workspace, build.context)
        try:
            return _plan(build, failures)
        finally:
            if build.model_writer:
                build.progress.say(build.model_writer.summary)


def _with_known_sources(config: Config, failures: _Failures) -> Config:
    """If no source is a repository, `open_for_building` refuses the first before it makes a workspace."""
    known = []
    for repo in config.repos:
        try:
            locate(repo.source)
            known.append(repo)
        except InputError as error:
            failures.add(repo.source, error)
    return config.model_copy(update={"repos": tuple(known)}) if known else config


def _plan(build: BuildRun, failures: _Failures) -> Plan:
    mined = []
    for repo in build.repos:
        with failures.of(repo.name):
            flow.find_changes(build.narrowed_to(repo))
            mined.append(repo)
    changes = share_dates(build.workspace, [task for repo in mined for task in repo.changes])
    changes = flow.choose_candidates(build, changes)

    stored = {task.id: task for task in build.workspace.tasks()}
    ready, finished = [], []
    for repo in mined:
        repo.changes = [task for task in changes if task.repo == repo.name]
        with failures.of(repo.name):
            flow.prepare_base_systems(build, repo.changes)
            finished += records.find_finished(build, repo.changes, stored, partial(flow.cached_result, build))[0]
            ready.append(repo)

    build.progress.doing("Probing each repository")
    probed = in_sandboxes(partial(_probe_repo, build), ready, build.context.runtime, build.jobs)
    plans, disks = [], {}
    for repo, results in zip(ready, probed, strict=True):
        done = {result.task.id: result.task for result in results if not result.task.failed}
        done |= {task.id: task for task in finished if task.repo == repo.name}
        stacks = [result.task.snapshot.stack for result in results if isinstance(result.task, SealedTask)]
        if stacks:
            disks[repo.name] = _disk_of(build, stacks[-1])
        plans.append(
            estimate_repo(
                repo.name,
                reasons=[task.reason for task in repo.changes],
                finished=list(done.values()),
                remaining=len(records.open_candidates(repo.changes)) - len(done),
                probes=[result.probe for result in results],
                disk=disks.get(repo.name),
                jobs=build.jobs,
            )
        )
    total = estimate_total(plans, disks, build.jobs)
    return Plan(jobs=build.jobs, repos=tuple(plans), failed=tuple(failures), total=total)


def most_typical_first(changes: Sequence[Task]) -> list[CandidateTask]:
    """The open candidates, by how far the size of each fix ranks from the median."""

    def size(task: CandidateTask) -> tuple[int, str]:
        return task.profile.size.added + task.profile.size.removed if task.profile else 0, task.change.fix_commit

    by_size = sorted(records.open_candidates(changes), key=size)
    middle = (len(by_size) - 1) / 2
    return [by_size[rank] for rank in sorted(range(len(by_size)), key=lambda rank: abs(rank - middle))]


def _probe_repo(build: BuildRun, repo: OpenRepo) -> list[_Probed]:
    results = []
    for candidate in most_typical_first(repo.changes)[:MOST_PROBES]:
        results.append(_probe(build, repo, candidate))
        if results[-1].probe.is_conclusive:
            break
    return results


def _probe(build: BuildRun, repo: OpenRepo, candidate: CandidateTask) -> _Probed:
    build.progress.say(f"Probing {repo.name} with {candidate.change.fix_commit[:10]}: {candidate.change.subject[:70]}")
    with measuring(with_cached=True) as times:
        try:
            task = flow.finish_candidate(build, build.local_worker(candidate), candidate)
            if isinstance(task, ValidTask):
                task = decide(task.updated(audit=current_audit(build.workspace, task)))
        except Exception as error:
            task = records.with_error(candidate, error)
    steps = times.by_step()
    shared = sum(steps.pop(name, 0) for name in _SHARED_STEPS)
    is_timed = times.is_complete and not task.failed
    probe = Probe(
        id=task.id,
        fix_commit=task.change.fix_commit,
        subject=task.change.subject,
        status=task.status,
        reason=task.reason,
        detail=task.detail,
        is_valid=isinstance(task, ValidTask) and not task.failed,
        seconds=round(sum(steps.values()), 1) if is_timed else None,
        shared_seconds=round(shared, 1) if is_timed else None,
        failure=group_failures([task], {repo.name: repo.recipe})[0] if is_failure(task.status, task.reason) else None,
    )
    return _Probed(task, probe)


def _disk_of(build: BuildRun, stack: Stack) -> Disk:
    shared = {layer.digest: layer.size for layer in stack.layers if layer.name != _OWN_LAYER}
    base = build.context.layers.path(stack.base.digest)
    if base.exists():
        shared[stack.base.digest] = base.stat().st_size
    return Disk(shared=shared, per_task=sum(layer.size for layer in stack.layers if layer.name == _OWN_LAYER))
