"""Running an agent on a list of tasks. Each finished step is stored, so the same call resumes."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from freshbench.audit import AUDIT_VERSION
from freshbench.evaluate.agents.exposure import handover_search, with_exposures
from freshbench.evaluate.agents.trial import PATCH, Solver
from freshbench.grade import Grade, grade
from freshbench.host.leftovers import sweep
from freshbench.model.audit import Audit
from freshbench.model.errors import InfrastructureError, InputError, storable
from freshbench.model.record import Record
from freshbench.model.results import RESULTS, Attempt, Result, Setup
from freshbench.model.words import some
from freshbench.pipeline.audit import answer_of
from freshbench.pipeline.evaluate.facts import facts_of
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.fetch_snapshots import Places, Supplied, supply
from freshbench.pipeline.release.select import Selection
from freshbench.sandbox import Layers, Runtime
from freshbench.store import Workspace
from freshbench.store.files import locked, read_record, write_file, write_record

MOST_ERRORS = 3
"""In a row. Then the cause is not the task."""
ATTEMPT, GRADE, HANDOVER, ERROR = "attempt.json", "grade.json", "handover.json", "error.txt"
R = TypeVar("R", bound=Record)


def folder_of(workspace: Workspace, setup: Setup) -> Path:
    return workspace.runs / setup.run[:16]


class Trials:
    def __init__(self, workspace: Workspace, selection: Selection, solver: Solver, setup: Setup, count: int) -> None:
        self.workspace, self.selection, self.solver, self.setup = workspace, selection, solver, setup
        self.folder = folder_of(workspace, setup)
        self.count, self.ran = count, 0
        self._handovers: dict[str, Audit] = {}
        self._in_a_row, self._halted = 0, threading.Event()

    def run(self, places: Places, runtime: Runtime, jobs: int, progress: Progress, *, retry: bool) -> list[Result]:
        """`retry` runs the agent again where it crashed."""
        with self._alone(), self.workspace.sandboxes():
            rows = self._save()
            due = [row for row in rows if row.status in ("not_run", "error") or (retry and row.crashed)]
            unsearched = [row for row in rows if self._is_unsearched(self._place(row.instance_id, row.trial))]
            names = dict.fromkeys(row.instance_id for row in (*due, *unsearched))
            needed = [self.selection.edition.by_id[name] for name in names]
            supplied = supply(self.workspace, self.selection.edition, needed, places, runtime, progress)
            try:
                self._search(supplied, progress)
                for row in unsearched:
                    self._correct(self._place(row.instance_id, row.trial), self._handovers[row.instance_id])
                self._save()
                progress.doing("Running the agent", len(due))
                self._all(due, {own.task.id: own for own in supplied}, runtime, jobs, progress, retry)
            finally:
                results = self._save()
        return results

    def _search(self, supplied: Sequence[Supplied], progress: Progress) -> None:
        """Search all that the agent is given for the answer to each task, before any trial starts."""
        if not supplied:
            return
        progress.doing("Searching what the agent is given", len(supplied))
        layers, gaps = Layers(self.workspace.layers), dict[str, str]()
        with handover_search(self.solver) as search:
            for task, *_ in supplied:
                audit = self._handovers[task.id] = search.audit(task, answer_of(task), layers, self.workspace.indexes)
                if audit.findings:
                    place = audit.findings[0].location
                    progress.say(f"{task.id}: the agent can read the answer in {place}. A success counts as assisted.")
                gaps.update((gap.location, gap.reason) for gap in audit.not_checked)
                progress.advance()
        if gaps:
            listed = some(f"{location} ({reason})" for location, reason in gaps.items())
            progress.say(f"Some trials will not count as audited, because the search could not judge {listed}.")

    @staticmethod
    def _is_unsearched(folder: Path) -> bool:
        """Whether the agent has run, and no search as good as today's has covered what it was given."""
        audit = _stored(folder / HANDOVER, Audit)
        return (folder / ATTEMPT).exists() and (audit is None or audit.version < AUDIT_VERSION)

    @staticmethod
    def _correct(folder: Path, audit: Audit) -> None:
        """Earlier findings stay: a secret may have changed since, without making a new run."""
        earlier = _stored(folder / HANDOVER, Audit)
        findings = dict.fromkeys((*(earlier.findings if earlier else ()), *audit.findings))
        write_record(folder / HANDOVER, audit.model_copy(update={"findings": tuple(findings)}))

    def _all(
        self,
        due: Sequence[Result],
        tasks: dict[str, Supplied],
        runtime: Runtime,
        jobs: int,
        progress: Progress,
        retry: bool,
    ) -> None:
        stopped = threading.Event()

        def run_trial(name: str, trial: int) -> None:
            if self._halted.is_set():
                return
            try:
                self._trial(tasks[name], trial, runtime, retry)
                (self._place(name, trial) / ERROR).unlink(missing_ok=True)
                self._in_a_row = 0
            except InfrastructureError as error:
                if stopped.is_set():  # Its sandbox was ended by us, which says nothing about the system.
                    return
                write_file(self._place(name, trial) / ERROR, storable(str(error)).encode())
                self._in_a_row += 1
                # Trials that are under way go on: they have cost money.
                if self._in_a_row >= MOST_ERRORS:
                    self._halted.set()
            except BaseException:
                self._halted.set()
                raise
            progress.advance()

        pool = ThreadPoolExecutor(jobs)
        try:
            for future in as_completed([pool.submit(run_trial, row.instance_id, row.trial) for row in due]):
                future.result()
        except BaseException:
            self._halted.set()
            stopped.set()
            runtime.stop()
            self.solver.agent.stop()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def _trial(self, supplied: Supplied, trial: int, runtime: Runtime, retry: bool) -> None:
        task, folder = supplied.task, self._place(supplied.task.id, trial)
        attempt = _stored(folder / ATTEMPT, Attempt)
        if attempt and not (retry and attempt.crashed) and self._regrade(attempt, supplied, folder, runtime):
            return
        retries = attempt.retries + 1 if attempt else 0
        attempt, patch = self.solver.attempt(runtime, task, answer_of(task), trial, folder)
        (folder / GRADE).unlink(missing_ok=True)
        write_record(folder / HANDOVER, self._handovers[task.id])
        write_record(folder / ATTEMPT, attempt.model_copy(update={"retries": retries}))
        self.ran += 1
        if attempt.no_patch is None:
            write_record(folder / GRADE, self._graded(supplied, patch, runtime))

    def _regrade(self, attempt: Attempt, supplied: Supplied, folder: Path, runtime: Runtime) -> bool:
        """Grade the stored diff. False if that cannot stand for the agent's own, because a secret is masked in it."""
        earlier = _stored(folder / GRADE, Grade)
        if attempt.patch_masked and earlier is None:
            return False
        # A retry that was cut off may have left its diff beside the record of the crash.
        graded = self._graded(supplied, b"" if attempt.crashed else (folder / PATCH).read_bytes(), runtime)
        if attempt.patch_masked and earlier and earlier.status != graded.status:
            return False
        write_record(folder / GRADE, graded)
        return True

    def _graded(self, supplied: Supplied, patch: bytes, runtime: Runtime) -> Grade:
        graded = grade(supplied.task, patch.decode(errors="surrogateescape"), self.setup.system, runtime)
        mask = self.solver.masks.text
        if graded.status == "error":
            raise InfrastructureError(mask(graded.detail))
        said = {"detail": mask(graded.detail), "log": mask(graded.log)}
        lists = {key: tuple(map(mask, getattr(graded, key))) for key in ("discarded", "tampering")}
        known = {"graded_by": self.setup.graded_by, "slice": self.setup.slice, "rebuilt": bool(supplied.differing)}
        return graded.model_copy(update={**said, **lists, **known})

    def _save(self) -> list[Result]:
        """A row for every trial, finished or not, so that a run which was cut short cannot pass for a whole one."""
        edition, results = self.selection.edition, []
        facts = {proven.id: dict(facts_of(edition, proven)) for proven in self.selection.tasks}
        for trial in range(1, self.count + 1):
            for name in facts:
                row = {**dict(self.setup), **facts[name], **self._outcome(name, trial)}
                results.append(Result(instance_id=name, trial=trial, **row))
        write_file(self.folder / RESULTS, as_lines(results))
        return results

    def _outcome(self, name: str, trial: int) -> dict[str, Any]:
        folder = self._place(name, trial)
        attempt, handover = _stored(folder / ATTEMPT, Attempt), _stored(folder / HANDOVER, Audit)
        if attempt and handover:
            attempt = with_exposures(attempt, handover)
        known = dict(attempt) if attempt else {}
        if attempt and attempt.no_patch is not None:
            return {**known, "status": "patch_failed", "detail": f"No diff could be taken: {attempt.no_patch}"}
        graded = _stored(folder / GRADE, Grade) if attempt else None
        if graded and graded.graded_by == self.setup.graded_by:
            verdict = graded.model_dump(include={"status", "detail", "rebuilt"})
            return {**known, **verdict, "resolved": graded.status == "resolved"}
        if (folder / ERROR).exists():
            return {**known, "status": "error", "detail": (folder / ERROR).read_text("utf-8", "replace")}
        return {**known, "status": "not_run"}

    def _place(self, name: str, trial: int) -> Path:
        return self.folder / name / str(trial)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Trials that have run stay in the results: to drop some would let one pick the best."""
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.folder / ".lock", wait=False))
            except BlockingIOError:
                raise InputError("This very run is going on in another process.", "Wait for it to end.") from None
            sweep(self.folder, depth=4)
            done = (int(path.parent.name) for path in self._started())
            self.count = max(self.count, *done, 1)
            try:
                yield
            finally:
                # A call that was refused, such as one whose command does not exist, is no system to report on.
                if not self._started():
                    (self.folder / RESULTS).unlink(missing_ok=True)

    def _started(self) -> list[Path]:
        return [*self.folder.glob(f"*/*/{ATTEMPT}"), *self.folder.glob(f"*/*/{ERROR}")]


def _stored(path: Path, kind: type[R]) -> R | None:
    return read_record(path, kind) if path.exists() else None


def as_lines(results: Sequence[Result]) -> bytes:
    return b"".join(one.model_dump_json().encode() + b"\n" for one in results)
