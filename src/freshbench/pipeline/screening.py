"""Screening against corpora: of any file of tasks, and as a gate of the build."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from freshbench.git import Repository
from freshbench.git.source import open_source
from freshbench.model.corpus import CorpusScreening
from freshbench.model.errors import InputError, Rejection, storable
from freshbench.model.status import VALID, Reason
from freshbench.model.task import Task
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.sandboxes import default_jobs
from freshbench.pipeline.survey import Mined
from freshbench.screen.corpus.material import Base, Material, of_patches, of_task
from freshbench.screen.corpus.sources import open_corpus
from freshbench.screen.corpus.sources.documents import Source
from freshbench.screen.corpus.sources.files import is_workspace, release_table
from freshbench.store import Steps, Workspace
from freshbench.store.rows import SHAPE, task_rows

MOST_TASKS, MOST_PATCH_MB = 100_000, 16
_NO_HUNKS = re.compile(r"(?s)(.*\n)?diff --git [^\n]*\n\w")
"""A diff may only rename files, or change binary ones."""


def open_corpora(workspace: Workspace, corpora: Sequence[str]) -> list[Source]:
    return [open_corpus(given, workspace.scans / "repos") for given in dict.fromkeys(corpora)]


def read_tasks(path: Path, clones: Sequence[Repository] = ()) -> list[Material]:
    """From a file of rows, a release, or a workspace's valid tasks. `clones` may hold the rows' base commits."""
    if is_workspace(path):
        return _of_workspace(Workspace.open(path))
    table = release_table(path) if path.is_dir() else path
    if table is None:
        raise InputError(f"{path} is neither a release nor a workspace.", SHAPE)
    found: dict[str, Material] = {}
    for row in task_rows(table):
        name = storable(row["instance_id"])
        if len(found) == MOST_TASKS:
            raise InputError(f"{path} has over {MOST_TASKS:,} tasks.", "Split it.")
        if max(map(len, row.values())) > MOST_PATCH_MB << 20:
            raise InputError(f"{name} has a patch or a statement of over {MOST_PATCH_MB} MB.", "Leave that task out.")
        material = of_patches(name, row["patch"], row["test_patch"], row["problem_statement"])
        for column, edits in (("patch", material.fix), ("test_patch", material.tests)):
            if not edits and row[column].strip() and not _NO_HUNKS.match(row[column]):
                raise InputError(f'{path}: the "{column}" of {name} is not a diff.', "Give what `git diff` prints.")
        material = material._replace(base=_base(row["base_commit"].strip(), clones))
        if found.setdefault(name, material) != material:
            raise InputError(f"{path} has two different rows for {name}.", "Keep one of them.")
    if clones and not any(material.base for material in found.values()):
        raise InputError(f"No --repo has the base_commit of any task in {path}.", "Give their clones, or none.")
    return list(found.values())


def open_clones(workspace: Workspace, sources: Sequence[str]) -> list[Repository]:
    return [open_source(source, workspace.scans / "repos").repo for source in sources]


def _base(commit: str, clones: Sequence[Repository]) -> Base | None:
    is_hash = len(commit) >= 7 and commit.isalnum() and commit.isascii()
    return next((Base(repo, full) for repo in clones if is_hash and (full := repo.commit(commit))), None)


def _of_workspace(workspace: Workspace) -> list[Material]:
    mirrors = {build.repo: Repository(workspace.mirror(build)) for build in workspace.builds()}
    if not (tasks := workspace.tasks(*VALID)):
        raise InputError(f"{workspace.root} has no accepted or held task.", "Run `freshbench build` first.")
    return [of_task(mirrors[task.repo], task) for task in sorted(tasks, key=lambda task: task.change.first_public_at)]


def scan(
    workspace: Workspace,
    materials: Sequence[Material],
    sources: Sequence[Source],
    *,
    columns: Sequence[str] = (),
    decoys: Sequence[Material] | None = None,
    hits: Path | None = None,
    jobs: int | None,
    progress: Progress,
    scheduler: str | None = None,
) -> dict[str, CorpusScreening]:
    progress.doing("Indexing the tasks")
    from freshbench.screen.corpus.screening import Screen

    index = Screen(materials, decoys, columns)
    progress.doing("Scanning the shards of the corpora", sum(len(source.shards) for source in sources))
    steps, elsewhere = Steps(workspace.scans), None
    if scheduler:
        from freshbench.pipeline.cluster.scanning import scanned_on

        elsewhere = partial(scanned_on, scheduler)
    found = index.run(
        sources,
        steps=steps,
        hits=hits or workspace.hits,
        jobs=jobs or default_jobs(),
        advance=progress.advance,
        elsewhere=elsewhere,
    )
    if index.left_to_us:
        progress.say(f"Shards that the workers could not read, and that were scanned here: {index.left_to_us}.")
    for line in scan_notes(next(iter(found.values()))):
        progress.say(line)
    return found


def scan_notes(result: CorpusScreening) -> list[str]:
    """What all results of one scan have in common."""
    effects = {"read": "read", "skipped": "skipped", "lost": "skipped, so no task is clean"}
    lines = []
    for corpus in result.corpora:
        lines.append(f"{corpus.name}: documents: {corpus.documents:,}, {corpus.bytes / 1e6:,.1f} MB, {corpus.digest}")
        lines += [f"  {effects[one.effect]}: {one.kind}: {one.count:,}, first {one.first}" for one in corpus.flaws]
    alarms = result.false_alarms
    rate = f"{alarms.flagged} of {alarms.decoys} decoys, so at most {alarms.at_most:.1%} with 95% confidence"
    return [*lines, f"False alarms: {rate if alarms.decoys else 'not estimated, as no decoy is large enough'}."]


def gate_on_corpora(
    workspace: Workspace,
    found: Sequence[Mined],
    sources: Sequence[Source],
    columns: Sequence[str],
    jobs: int | None,
    progress: Progress,
    scheduler: str | None = None,
) -> list[Mined]:
    """One scan for the candidates of all repositories, before any is sealed."""
    candidates = [(mined.source.repo, task) for mined in found for task in mined.tasks if task.unfinished]
    if not sources or not candidates:
        return list(found)
    candidates.sort(key=lambda one: (one[1].change.first_public_at, one[1].id))
    materials = [of_task(repo, task) for repo, task in candidates]
    results = scan(workspace, materials, sources, columns=columns, jobs=jobs, progress=progress, scheduler=scheduler)
    return [replace(mined, tasks=[_gated(task, results.get(task.id)) for task in mined.tasks]) for mined in found]


def _gated(task: Task, result: CorpusScreening | None) -> Task:
    task = task.updated(corpus_screening=result)
    if not (result and task.is_in_a_corpus):
        return task
    return task.rejected(Rejection(Reason.OVERLAP, result.detail, result.matches[0].excerpt))
