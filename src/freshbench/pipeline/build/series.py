"""Forms the series of a repository from its changes."""

from collections.abc import Sequence

from freshbench.ecosystems.detection import Layouts, ecosystem_asked_for
from freshbench.git.repository import Span
from freshbench.mine.series_grouping import group_between, new_groups, tagged_commits
from freshbench.mine.series_record import series_task
from freshbench.mine.split import ChangeSplitter
from freshbench.model.status import Reason
from freshbench.model.task import CandidateTask, Task
from freshbench.pipeline.build.build_run import BuildRun
from freshbench.pipeline.build.repositories import OpenRepo
from freshbench.release.series import ReleaseSeries
from freshbench.statement.review_flags import broad_flags


def form_series(build: BuildRun, repo: OpenRepo, members: Sequence[Task]) -> list[Task]:
    """A series that was built or released keeps its changes, so that new commits do not regroup them."""
    releases = ReleaseSeries(build.workspace.releases)
    spans = _earlier_spans(build, repo, [task for task in releases.all_tasks() if task.repo == repo.name])
    groups = list(filter(None, (group_between(members, span) for span in spans)))
    if "series" in build.config.kinds:
        used = {*releases.owners(), *(task.change.fix_commit for group in groups for task in group)}
        free = [task for task in members if used.isdisjoint(task.change.commits)]
        free = [task for task in free if not repo.decisions.rejection_among([task.change.fix_commit])]
        groups += new_groups(free, tagged_commits(repo.git), _too_much_for_one_task(repo), build.config.series)
    if build.only:
        groups = [group for group in groups if any(set(build.only) & set(task.change.commits) for task in group)]
    recipe = repo.recipe
    layouts = Layouts(repo.git, ecosystem_asked_for(recipe), recipe.test_paths, recipe.runner_files)
    splitter = ChangeSplitter(repo.git, layouts.of_change, build.config.sizes_for("series"))
    return [series_task(repo.git, splitter, group, build.id_salt) for group in groups]


def _earlier_spans(build: BuildRun, repo: OpenRepo, released: Sequence[Task]) -> list[Span]:
    workspace = build.workspace
    stored = workspace.tasks_of(row for row in workspace.rows() if row.repo == repo.name and row.kind == "series")
    built = [task for task in stored if isinstance(task, CandidateTask) and task.inputs]
    changes = [task.change for task in (*released, *built) if task.kind == "series"]
    return list(dict.fromkeys((change.base_commit, change.fix_commit) for change in changes))


def _too_much_for_one_task(repo: OpenRepo) -> set[str]:
    return {
        task.id
        for task in repo.changes
        if task.reason == Reason.TOO_LARGE or (isinstance(task, CandidateTask) and any(broad_flags(task)))
    }
