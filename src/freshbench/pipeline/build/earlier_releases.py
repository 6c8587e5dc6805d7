"""Screening new candidates against the tasks of earlier releases."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from freshbench.model.decide import decide
from freshbench.model.screening import CorpusScreening
from freshbench.model.task import Task, ValidTask
from freshbench.pipeline.build.repositories import Mined
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.screen import scan
from freshbench.release.lineage import Lineage
from freshbench.screen.corpus.material import of_task
from freshbench.screen.corpus.sources.documents import Document, Reading, Shard, Source
from freshbench.screen.corpus.sources.rows import documents_of
from freshbench.store import Workspace

_PRIVATE = "a task of a holdout"


def gate_on_releases(workspace: Workspace, found: Sequence[Mined], jobs: int | None, progress: Progress) -> list[Mined]:
    """Each is screened only once, so that no task ever meets itself. Retired tasks count too."""
    passed = [task for task in workspace.tasks() if task.release_screening or task.inputs]
    results = {task.change.fix_commit: task.release_screening for task in passed}
    candidates = [(mined.source.repo, task) for mined in found for task in mined.tasks if task.unfinished]
    new = [(repo, task) for repo, task in candidates if task.change.fix_commit not in results]
    lineage = Lineage(workspace.releases)
    editions = [*lineage.editions(), *(edition for edition, _ in lineage.private)] if new else []
    released = {proven.change.fix_commit: proven for edition in editions for proven in edition.tasks}
    results = {commit: proven.release_screening for commit, proven in released.items()} | results
    if released and (new := [(repo, task) for repo, task in new if task.change.fix_commit not in released]):
        progress.say(f"Screening {len(new)} new candidates against {len(released)} tasks of earlier releases.")
        materials, hits = [of_task(repo, task) for repo, task in new], workspace.scans / "releases.parquet"
        private = {name for edition, is_shown in lineage.private if not is_shown for name in edition.by_id}
        corpus = _corpus([released[commit] for commit in sorted(released)], private)
        scanned = scan(workspace, materials, [corpus], hits=hits, jobs=jobs, progress=Progress())
        results |= {task.change.fix_commit: _discreet(scanned[task.id]) for _, task in new}
    return [
        replace(mined, tasks=[_gated(task, results.get(task.change.fix_commit)) for task in mined.tasks])
        for mined in found
    ]


def _corpus(tasks: Sequence[ValidTask], private: set[str]) -> Source:
    def read(reading: Reading) -> Iterator[Document]:
        for proven in tasks:
            texts = {"patch": proven.candidate.fix_patch, "test_patch": proven.candidate.test_patch}
            name = _PRIVATE if proven.id in private else f"the released task {proven.id}"
            yield from documents_of(texts, name, 0, reading)

    return Source("earlier releases", [Shard(read, None)])


def _discreet(result: CorpusScreening) -> CorpusScreening:
    """It may be published, so it must neither quote nor name a task that is private, or may become so."""
    matches = (
        one.model_copy(update={"location": _PRIVATE, "excerpt": ""}) if one.location.startswith(_PRIVATE) else one
        for one in result.matches
    )
    return result.model_copy(update={"matches": tuple(matches), "near_duplicate": None})


def _gated(task: Task, result: CorpusScreening | None) -> Task:
    return decide(task.updated(release_screening=result)) if result and task.unfinished else task
