"""The whole build, as one Prefect flow. Each `@stage` is a Prefect task, which by default has one retry.

    repository   read-issues -> mine -> link-issues -> screen-history
    all          screen-corpora (if there are any) -> screen-releases -> the filters -> prepare-base-systems
    candidate    seal <-> try-tests -> validate -> find-symptoms -> write-statement -> check-grader -> audit
    all          decide -> publish (if a version is given)

The record of a change gains fields on the way: Task, CandidateTask, SealedTask, ValidTask (model/task.py).

Repositories and candidates are worked on in parallel, in threads or on Dask. A stage that rejects a change records the
reason and does not fail. Prefect retries and shows the work, but the workspace holds all results, and each slow step
is cached under its inputs, so running a build again resumes it. start.py checks the input and starts this flow.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from freshbench import mine, seal
from freshbench.ecosystems.runners import Capability, runner_of
from freshbench.model.audit import Audit
from freshbench.model.config import Config
from freshbench.model.decide_status import decide
from freshbench.model.errors import FreshbenchError, Rejection
from freshbench.model.funnel import PLURALS, Funnel, funnel_text
from freshbench.model.task import CandidateTask, SealedTask, Task, ValidTask
from freshbench.model.validation import Validation
from freshbench.pipeline.build import records, second_environment, series, speedups, worker_steps
from freshbench.pipeline.build.build_run import BuildResult, BuildRun
from freshbench.pipeline.build.earlier_releases import screen_against_releases
from freshbench.pipeline.build.filters import apply_filters
from freshbench.pipeline.build.final_checks import run_final_checks
from freshbench.pipeline.build.flaky_tests import requiring_flaky_tests, without_flaky_tests
from freshbench.pipeline.build.repair_loop import Additions, RepairLoop
from freshbench.pipeline.build.repositories import OpenRepo, require_changes
from freshbench.pipeline.build.split_again import with_layout
from freshbench.pipeline.build.statement import add_statement
from freshbench.pipeline.difficulty import DifficultyEstimator
from freshbench.pipeline.executors.base import Batch, Worker
from freshbench.pipeline.executors.prefect_tasks import create_outcome_artifacts, create_release_artifact, flow, stage
from freshbench.pipeline.kept_evidence import recall_series_hits, share_dates
from freshbench.pipeline.release.publish import publish_records, records_to_publish
from freshbench.pipeline.screen import screen_against_corpora
from freshbench.release.publisher import PublishResult
from freshbench.store.cache import CacheMiss, cache_only
from freshbench.validate.trial_run import TrialRun


@flow("freshbench-build", "{build}")
def build_flow(build: BuildRun) -> BuildResult:
    # Find the candidates, and reject those that are old or that a model may have seen elsewhere.
    changes = find_changes(build)
    require_changes(build.repos, changes, build.commits)
    changes = choose_candidates(build, changes)
    new_changes = build.count_new(changes)

    # Record each change now, so that `status` shows it during the slow part, and see which still need work.
    prepare_base_systems(build, changes)
    pending = records.save_changes(build, changes, partial(cached_result, build))

    # The slow part: turn each candidate into a valid task, or find out why it cannot be one.
    build.progress.doing("Sealing and validating", len(pending))
    finish_candidates(build, pending)

    # A test that one task shows to be flaky leaves the earlier tasks too, whose graders are then checked again.
    outdated = requiring_flaky_tests(build, changes) if pending else []
    if outdated:
        build.progress.doing("Dropping flaky tests", len(outdated))
        finish_candidates(build, outdated)

    # Only now can a task be accepted, because a near-duplicate must yield to an older valid task.
    tasks = decide_statuses(build, changes)
    result = BuildResult.of(build.workspace, tasks, new_changes=new_changes, built=len(pending))
    if build.version is not None and not result.obstacle:
        return result.model_copy(update={"release": publish(build, build.version, result.funnel)})
    return result


def find_changes(build: BuildRun) -> list[Task]:
    """GitHub asks for one request at a time, so only the work on git runs in parallel."""
    for repo in build.repos:
        read_issues(build, repo)
    mine_and_screen(build, build.repos)
    for repo in build.repos:
        build.progress.say(repo.summary())
    for_members = [repo.for_members() for repo in build.repos if build.kinds_in(repo) - {"change"}]
    if for_members:
        mine_and_screen(build, for_members)
    for repo in for_members:
        form_other_kinds(build, repo)
    return share_dates(build.workspace, [task for repo in build.repos for task in repo.changes])


def mine_and_screen(build: BuildRun, repos: Sequence[OpenRepo]) -> None:
    build.progress.doing("Mining")
    histories = build.executor.map(Batch(partial(mine_history, build), repos, OpenRepo.git_of))
    for repo, history in zip(repos, histories, strict=True):
        link_issues(build, repo, history)
    build.progress.doing("Screening against older history")
    screenings = build.executor.map(Batch(screen_history, repos, OpenRepo.git_of))
    for repo, screening in zip(repos, screenings, strict=True):
        repo.add_evidence(build.workspace, screening.by_task)


def choose_candidates(build: BuildRun, changes: Sequence[Task]) -> list[Task]:
    """The filters come last, so that a screened-out change takes no place under the cap. A named commit passes them."""
    if build.corpora:
        changes = screen_corpora(build, changes)
    # The members of a released series would otherwise turn into its duplicates, and so change the funnel.
    changes = apply_filters(build.workspace, Config(kinds=build.config.kinds), changes)
    screened = screen_releases(build, changes)
    return screened if build.commits else apply_filters(build.workspace, build.config, screened)


def finish_candidates(build: BuildRun, candidates: Sequence[CandidateTask]) -> None:
    """The other kinds take longest, so they start first."""
    candidates = sorted(candidates, key=lambda task: task.kind == "change")
    save = partial(records.save_outcome, build)
    build.executor.map(Batch(partial(finish_candidate, build), candidates, repo_of=build.git_of, on_outcome=save))


def finish_candidate(build: BuildRun, worker: Worker, candidate: CandidateTask) -> CandidateTask:
    """Returns a `ValidTask`, or the record of a rejected candidate."""
    task = seal_and_validate(build, worker, candidate)
    if isinstance(task, ValidTask):
        task = describe_and_check(build, worker, task)
    if isinstance(task, ValidTask):
        task = task.updated(image=build.context.runtime.image(task.snapshot.stack))
        audit(build, worker, task)
    return task


def seal_and_validate(build: BuildRun, worker: Worker, candidate: CandidateTask) -> CandidateTask:
    """An environment is a toolchain version, such as "3.12". Each attempt is slow, so at most two are made."""

    def attempt(environment: str) -> CandidateTask:
        stages = (
            partial(seal_snapshot, build, worker, candidate, environment),
            partial(try_tests, worker),
            partial(validate_tests, build, worker),
        )
        return RepairLoop(build.workspace.steps, repo.git, repo.recipe, candidate, environment, *stages).run()

    repo = build.repo_of(candidate)
    first, *others = seal.environments(repo.git, candidate.change, candidate.candidate, repo.recipe)
    task = attempt(first)
    if others and second_environment.needs_another_attempt(task):
        return second_environment.better_attempt(task, attempt(others[0]))
    return task


def describe_and_check(build: BuildRun, worker: Worker, task: ValidTask) -> SealedTask:
    if task.kind == "series":
        try:
            task = find_requirements(build, worker, task)
        except Rejection as rejection:
            return task.without_validation().rejected(rejection)
    if task.kind != "speedup":
        task = find_symptoms(build, worker, task)
    return check_grader(build, worker, write_statement(build, task))


def cached_result(build: BuildRun, task: CandidateTask) -> CandidateTask | None:
    """What `finish_candidate` gives before its audit, if earlier builds have done all of that work."""
    worker = build.local_worker(task)
    with suppress(CacheMiss), cache_only():
        if isinstance(task, SealedTask):
            task = validate_tests(build, worker, task)
        else:
            task = seal_and_validate(build, worker, task)
        return describe_and_check(build, worker, task) if isinstance(task, ValidTask) else task
    return None


@stage("read-issues", "{repo.name}")
def read_issues(build: BuildRun, repo: OpenRepo) -> None:
    """Read the issues and pull requests of the window, from GitHub and from files."""
    build.progress.doing(f"Reading the issues of {repo.name}")
    repo.linker = mine.Linker(repo.issue_sources, name=repo.name, since=repo.record.window.start)


@stage("mine", "{repo.name}")
def mine_history(build: BuildRun, worker: Worker, repo: OpenRepo) -> mine.MinedHistory:
    """Divide the history into changes, split each into a fix and tests, and date it by its commits."""
    return worker.run(partial(worker_steps.mine_history, repo.mining_request(build.config, build.only), repo.refs))


@stage("link-issues", "{repo.name}")
def link_issues(build: BuildRun, repo: OpenRepo, history: mine.MinedHistory) -> None:
    """Give each change its issues, which may make it older, and the texts for its problem statement."""
    repo.changes = mine.link_issues(repo.git, history, repo.linker, build.id_salt)


@stage("screen-history", "{repo.name}")
def screen_history(worker: Worker, repo: OpenRepo) -> worker_steps.HistoryScreenings:
    """Search the repository's older code for each fix."""
    candidates = records.open_candidates(repo.changes)
    if not candidates:
        return worker_steps.HistoryScreenings(by_task={})
    before = repo.record.window.start + candidates[0].gate.margin
    step = partial(worker_steps.screen_history, candidates, repo.source.tip, before, repo.refs, repo.excluded_refs)
    return worker.run(step)


@stage("form-other-kinds", "{for_members.name}")
def form_other_kinds(build: BuildRun, for_members: OpenRepo) -> None:
    """Add a series for each large run of fresh changes, and a speed-up for each change that claims to be one."""
    repo = next(repo for repo in build.repos if repo.name == for_members.name)
    members = share_dates(build.workspace, for_members.changes)
    formed: list[Task] = []
    for kind, form in (("series", series.form_series), ("speedup", speedups.form_speedups)):
        if kind in build.kinds_in(repo):
            found = recall_series_hits(build.workspace, repo.source, form(build, repo, members))
            counts = f"{PLURALS[kind]}: {len(found)}, candidates: {len(records.open_candidates(found))}"
            build.progress.say(f"{repo.name}: {counts}")
            formed += found
    repo.changes = [*repo.changes, *formed]


@stage("screen-corpora", retries=0)
def screen_corpora(build: BuildRun, changes: Sequence[Task]) -> list[Task]:
    """Search the training corpora for the candidates of all repositories, in one pass."""
    candidates = [(build.git_of(task), task) for task in records.open_candidates(changes)]
    screened = screen_against_corpora(
        build.workspace,
        candidates,
        build.corpora,
        columns=build.config.corpus_columns,
        jobs=build.jobs,
        progress=build.progress,
        scheduler=build.config.scheduler,
    )
    return records.replaced(changes, screened)


@stage("screen-releases")
def screen_releases(build: BuildRun, changes: Sequence[Task]) -> list[Task]:
    """Reject a candidate whose fix repeats a task of an earlier release."""
    candidates = [(build.git_of(task), task) for task in records.open_candidates(changes)]
    screened = screen_against_releases(build.workspace, candidates, jobs=build.jobs, progress=build.progress)
    return records.replaced(changes, screened)


@stage("prepare-base-systems", retries=0)
def prepare_base_systems(build: BuildRun, changes: Sequence[Task]) -> None:
    """Pull or make the operating system under the snapshots of each repository that has candidates."""
    build.progress.doing("Preparing the base system")
    for name in dict.fromkeys(task.repo for task in records.open_candidates(changes)):
        build.prepare_system(name)


@stage("seal", "{task.id} ({environment})")
def seal_snapshot(
    build: BuildRun, worker: Worker, task: CandidateTask, environment: str, additions: Additions
) -> CandidateTask:
    """Make a snapshot of the base commit with its dependencies, and with nothing of its future."""
    recipe, system = build.repo_of(task).recipe, build.systems[task.repo]
    try:
        # Chosen here, because conda-forge gives other builds on other days and all workers need the same one.
        whole_recipe = recipe.with_additions(additions)
        toolchain = seal.toolchain(build.context, system, environment, whole_recipe, task.candidate.layout)
        linked = seal.linked_files(build.context, build.git_of(task), task.change.base_commit)
        inputs = task, system, recipe, environment, toolchain, linked, build.config.history, additions
        step = partial(worker_steps.seal_snapshot, *inputs)
        return task.with_snapshot(worker.run(step, needs=system.stack.plus(toolchain.layer, *linked.layers)))
    except Rejection as rejection:
        return task.rejected(rejection)


@stage("try-tests", "{task.id}")
def try_tests(worker: Worker, task: SealedTask) -> TrialRun | None:
    """Collect the suite and run the change's own tests, to see what the environment lacks."""
    if Capability.SELECT_TESTS not in runner_of(task.snapshot.tests).capabilities:
        return None
    return worker.run(partial(worker_steps.try_tests, task), needs=task.snapshot.stack)


@stage("validate", "{task.id}")
def validate_tests(build: BuildRun, worker: Worker, task: SealedTask) -> SealedTask:
    """Run the tests repeatedly with and without the fix, to find FAIL_TO_PASS and PASS_TO_PASS.

    A speed-up is measured first, because most fail there, and that costs less.
    """
    try:
        while task.unfinished:
            measuring = partial(worker_steps.find_speedup, task, build.config.speedup)
            speedup = worker.run(measuring, needs=task.snapshot.stack) if task.kind == "speedup" else None
            found = worker.run(partial(worker_steps.validate_tests, task), needs=task.snapshot.stack)
            if isinstance(found, Validation):
                found = found.model_copy(update={"speedup": speedup})
                return without_flaky_tests(build, task.with_validation(found))
            task = with_layout(build, worker, task, found)
    except Rejection as rejection:
        return task.rejected(rejection)
    return task


@stage("find-requirements", "{task.id}")
def find_requirements(build: BuildRun, worker: Worker, task: ValidTask) -> ValidTask:
    """Run the tests at each member of a series, to see which members must be described and which tests they explain."""
    step = partial(worker_steps.find_requirements, task, build.config.sizes_for("series"))
    found = worker.run(step, needs=task.snapshot.stack)
    return task.updated(validation=found)


@stage("find-symptoms", "{task.id}")
def find_symptoms(build: BuildRun, worker: Worker, task: ValidTask) -> ValidTask:
    """Run scripts made from the failing tests with and without the fix, to find examples for the problem statement."""
    return worker.run(partial(worker_steps.find_symptoms, task), needs=task.snapshot.stack)


@stage("write-statement", "{task.id}")
def write_statement(build: BuildRun, task: ValidTask) -> ValidTask:
    """Write the problem statement. This never runs on a worker, because it reads the maintainer's files."""
    repo = build.repo_of(task)
    task = task.updated(min_sensitivity=build.config.min_sensitivity)
    return add_statement(build.workspace.steps, build.config, repo.decisions, repo.git, task, build.model_writer)


@stage("check-grader", "{task.id}")
def check_grader(build: BuildRun, worker: Worker, task: ValidTask) -> SealedTask:
    """Try the tests on the cheat suite, on mutants and on rewrites of the fix, and choose the held-out checks."""
    step = partial(worker_steps.check_grader, task, build.config.max_variants)
    try:
        return decide(worker.run(step, needs=task.snapshot.stack))
    except Rejection as rejection:
        return task.without_validation().rejected(rejection)


@stage("audit", "{task.id}")
def audit(build: BuildRun, worker: Worker, task: ValidTask) -> Audit | None:
    """Search every layer of the snapshot for the fix and the hidden tests. The result waits in the cache."""
    step = partial(worker_steps.audit_snapshot, task)
    if not task.snapshot.stack.base.is_image:
        return worker.run(step, needs=task.snapshot.stack)
    # A worker has the files of a base image, but not the layers in which a deleted file could survive.
    with build.local_cores:
        return build.local_worker(task).run(step)


@stage("decide")
def decide_statuses(build: BuildRun, changes: Sequence[Task]) -> list[Task]:
    """Add the audits, reject near-duplicates, and give each task its final status."""
    ids = {task.id for task in changes}
    tasks = [task for task in run_final_checks(build.workspace, build.progress) if task.id in ids]
    create_outcome_artifacts(tasks)
    return tasks


@stage("publish", "{version}", retries=0)
def publish(build: BuildRun, version: str, funnel: Funnel) -> PublishResult:
    """Write the accepted tasks as an immutable release."""
    try:
        tasks = records_to_publish(build.workspace, final_checks=False)
        estimator = DifficultyEstimator(build.workspace, build.progress)
        release = publish_records(
            build.workspace, tasks, version, build.config.release, estimator, progress=build.progress
        )
    except FreshbenchError:
        # The funnel often says why there is nothing to publish.
        build.progress.say(funnel_text(funnel))
        raise
    create_release_artifact(release)
    return release
