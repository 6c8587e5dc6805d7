"""Running an agent on a list of tasks. Each finished step is stored, so the same call resumes."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from freshbench.evaluate.agents.trial import PATCH, Solver
from freshbench.grade import Grade, grade
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.leftovers import sweep
from freshbench.model.results import RESULTS, Attempt, Result, Setup
from freshbench.pipeline.auditing import answer_of
from freshbench.pipeline.facts import facts_of
from freshbench.pipeline.finding import Selection
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.supplying import Places, Supplied, supply
from freshbench.sandbox import Runtime
from freshbench.store import Workspace
from freshbench.store.files import locked, read_record, write_file, write_record

MOST_ERRORS = 3
"""In a row. Then the cause is not the task."""


class Trials:
    def __init__(self, workspace: Workspace, selection: Selection, solver: Solver, setup: Setup, count: int) -> None:
        self.workspace, self.selection, self.solver, self.setup = workspace, selection, solver, setup
        self.folder = workspace.runs / setup.run[:16]
        self.count, self.ran = count, 0
        self._errors: dict[tuple[str, int], str] = {}
        self._in_a_row, self._halted = 0, threading.Event()

    def run(self, places: Places, runtime: Runtime, jobs: int, progress: Progress, *, retry: bool) -> list[Result]:
        """`retry` runs the agent again where it crashed."""
        with self._alone(), self.workspace.sandboxes():
            due = [one for one in self._save() if one.status == "not_run" or (retry and one.crashed)]
            needed = [self.selection.edition.by_id[name] for name in dict.fromkeys(one.instance_id for one in due)]
            supplied = supply(self.workspace, self.selection.edition, needed, places, runtime, progress)
            progress.doing("Running the agent", len(due))
            try:
                self._all(due, {one.task.id: one for one in supplied}, runtime, jobs, progress, retry)
            finally:
                results = self._save()
        return results

    def _all(
        self,
        due: Sequence[Result],
        tasks: dict[str, Supplied],
        runtime: Runtime,
        jobs: int,
        progress: Progress,
        retry: bool,
    ) -> None:
        def one(name: str, trial: int) -> None:
            if self._halted.is_set():
                return
            try:
                self._trial(tasks[name], trial, runtime, retry)
                self._in_a_row = 0
            except InfrastructureError as error:
                self._errors[name, trial] = str(error)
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
            for future in as_completed([pool.submit(one, row.instance_id, row.trial) for row in due]):
                future.result()
        except BaseException:
            self._halted.set()
            runtime.stop()
            self.solver.agent.stop()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def _trial(self, supplied: Supplied, trial: int, runtime: Runtime, retry: bool) -> None:
        task, folder = supplied.task, self._place(supplied.task.id, trial)
        attempt, patch = self._attempt(folder), None
        if attempt is None or (retry and attempt.crashed):
            retries = attempt.retries + 1 if attempt else 0
            attempt, patch = self.solver.attempt(runtime, task, answer_of(task), trial, folder)
            (folder / "grade.json").unlink(missing_ok=True)
            write_record(folder / "attempt.json", attempt.model_copy(update={"retries": retries}))
            self.ran += 1
        if attempt.no_patch is not None:
            return
        caveat = " The stored diff was graded, in which a secret is masked." * (attempt.patch_masked and patch is None)
        if patch is None:
            # A retry that was cut off may have left its diff beside the record of the crash.
            patch = b"" if attempt.crashed else (folder / PATCH).read_bytes()
        graded = grade(task, patch.decode(errors="surrogateescape"), self.setup.system, runtime)
        mask = self.solver.masks.text
        if graded.status == "error":
            raise InfrastructureError(mask(graded.detail))
        said = {"detail": (mask(graded.detail) + caveat).strip(), "log": mask(graded.log)}
        lists = {key: tuple(map(mask, getattr(graded, key))) for key in ("discarded", "tampering")}
        known = {
            **said,
            **lists,
            "graded_by": self.setup.graded_by,
            "slice": self.setup.slice,
            "rebuilt": bool(supplied.differing),
        }
        write_record(folder / "grade.json", graded.model_copy(update=known))

    def _save(self) -> list[Result]:
        """A row for every trial, finished or not, so that a run which was cut short cannot pass for a whole one."""
        edition, results = self.selection.edition, []
        facts = {proven.task.id: dict(facts_of(edition, proven)) for proven in self.selection.tasks}
        for trial in range(1, self.count + 1):
            for name in facts:
                row = {**dict(self.setup), **facts[name], **self._outcome(name, trial)}
                results.append(Result(instance_id=name, trial=trial, **row))
        write_file(self.folder / RESULTS, as_lines(results))
        return results

    def _outcome(self, name: str, trial: int) -> dict[str, Any]:
        folder = self._place(name, trial)
        attempt = self._attempt(folder)
        known = dict(attempt) if attempt else {}
        if attempt and attempt.no_patch is not None:
            return {**known, "status": "patch_failed", "detail": f"No diff could be taken: {attempt.no_patch}"}
        graded = read_record(folder / "grade.json", Grade) if attempt and (folder / "grade.json").exists() else None
        if graded and graded.graded_by == self.setup.graded_by:
            verdict = graded.model_dump(include={"status", "detail", "rebuilt"})
            return {**known, **verdict, "resolved": graded.status == "resolved"}
        error = self._errors.get((name, trial))
        return {**known, "status": "error" if error else "not_run", "detail": error or ""}

    def _place(self, name: str, trial: int) -> Path:
        return self.folder / name / str(trial)

    @staticmethod
    def _attempt(folder: Path) -> Attempt | None:
        return read_record(folder / "attempt.json", Attempt) if (folder / "attempt.json").exists() else None

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Trials that have run stay in the results: to drop some would let one pick the best."""
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.folder / ".lock", wait=False))
            except BlockingIOError:
                raise InputError("This very run is going on in another process.", "Wait for it to end.") from None
            sweep(self.folder, depth=4)
            done = (int(path.parent.name) for path in self.folder.glob("*/*/attempt.json"))
            self.count = max(self.count, *done, 1)
            try:
                yield
            finally:
                if not any(self.folder.glob("*/*/attempt.json")):
                    (self.folder / RESULTS).unlink(missing_ok=True)


def as_lines(results: Sequence[Result]) -> bytes:
    return b"".join(one.model_dump_json().encode() + b"\n" for one in results)
