"""Screening against corpora: of any file of tasks, and as a gate of the build."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from freshbench.git import Repository
from freshbench.model.errors import InputError
from freshbench.model.kept_evidence import ChangeKey
from freshbench.model.screening import CorpusScreening
from freshbench.model.task import CandidateTask
from freshbench.pipeline.build.repositories import Mined
from freshbench.pipeline.kept_evidence import own_tasks, recall_hits
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.sandboxes import default_jobs
from freshbench.screen.corpus.material import Material, of_task
from freshbench.screen.corpus.sources import open_corpus
from freshbench.screen.corpus.sources.documents import Source
from freshbench.screen.corpus.sources.files import is_workspace
from freshbench.store import Workspace
from freshbench.store.steps import StepCache


def open_corpora(workspace: Workspace, corpora: Sequence[str]) -> list[Source]:
    return [open_corpus(given, workspace.scans / "repos") for given in dict.fromkeys(corpora)]


def workspace_of(tasks: Path) -> Workspace | None:
    """The workspace that `tasks` is, or lies in."""
    path = tasks.absolute()
    return next((Workspace.open(folder) for folder in (path, *path.parents) if is_workspace(folder)), None)


def with_own_bases(workspace: Workspace, materials: Sequence[Material]) -> list[Material]:
    """A row of the workspace's own task is screened as a build would screen it, against its whole base tree."""
    mirrors = {build.repo: Repository(workspace.mirror(build)) for build in workspace.builds()}
    lacking = [material for material in materials if material.base is None]
    own = own_tasks(workspace, lacking) if mirrors and lacking else {}
    whole = {
        task.id: of_task(mirrors[task.repo], task)
        for task in own.values()
        if task.repo in mirrors and mirrors[task.repo].commit(task.change.fix_commit)
    }
    return [whole.get(material.id, material) for material in materials]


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
    steps, elsewhere = StepCache(workspace.scans), None
    if scheduler:
        from freshbench.pipeline.executors.dask.scanning import scanned_on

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


def screen_against_corpora(
    workspace: Workspace,
    candidates: Sequence[tuple[Repository, CandidateTask]],
    sources: Sequence[Source],
    *,
    columns: Sequence[str],
    jobs: int | None,
    progress: Progress,
    scheduler: str | None = None,
) -> list[CandidateTask]:
    """Return the unfinished `candidates` in order, each with its `corpus_screening` and its new status."""
    tasks = [task for _, task in candidates]
    if not sources or not tasks:
        return tasks
    oldest_first = sorted(candidates, key=lambda pair: (pair[1].change.first_public_at, pair[1].id))
    materials = [of_task(repo, task) for repo, task in oldest_first]
    results = scan(workspace, materials, sources, columns=columns, jobs=jobs, progress=progress, scheduler=scheduler)
    for task in tasks:
        workspace.evidence.keep_scan(ChangeKey.of(task), results[task.id])
    require_whole_corpora(results)
    screened = recall_hits(workspace, [task.updated(corpus_screening=results[task.id]) for task in tasks])
    return cast(list[CandidateTask], screened)


def gate_on_corpora(
    workspace: Workspace,
    found: Sequence[Mined],
    sources: Sequence[Source],
    columns: Sequence[str],
    jobs: int | None,
    progress: Progress,
    scheduler: str | None = None,
) -> list[Mined]:
    pairs = [(m.source.repo, t) for m in found for t in m.tasks if t.unfinished and isinstance(t, CandidateTask)]
    tasks = screen_against_corpora(
        workspace, pairs, sources, columns=columns, jobs=jobs, progress=progress, scheduler=scheduler
    )
    screened = {task.id: task for task in tasks}
    return [replace(mined, tasks=[screened.get(task.id, task) for task in mined.tasks]) for mined in found]


def require_whole_corpora(results: Mapping[str, CorpusScreening]) -> None:
    for corpus in next(iter(results.values())).corpora:
        if not corpus.is_whole:
            flaw = next(flaw for flaw in corpus.flaws if flaw.effect == "lost")
            raise InputError(
                f"Part of the corpus {corpus.name} could not be read ({flaw.kind}: {flaw.first}), so no task is clean.",
                "Repair that file, or name only the readable files. Running the command again resumes the scan.",
            )
