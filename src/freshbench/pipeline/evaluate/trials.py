"""Runs and grades the trials of one agent run, and stores each finished step so that the run can be resumed."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from freshbench.audit import AUDIT_VERSION
from freshbench.evaluate.agents.inputs import as_exposures
from freshbench.evaluate.agents.trial import PATCH, ConfiguredAgent, with_input_audit
from freshbench.grade import Grade, grade
from freshbench.host.leftovers import sweep
from freshbench.model.audit import Audit
from freshbench.model.errors import InfrastructureError, InputError, storable
from freshbench.model.record import Record
from freshbench.model.results import RESULTS, AgentAttempt, RunSetup, TrialResult
from freshbench.model.words import some
from freshbench.pipeline.audit import answer_of
from freshbench.pipeline.evaluate.task_lists import metadata_of
from freshbench.pipeline.progress import Progress
from freshbench.pipeline.release.select import Selection
from freshbench.pipeline.release.snapshots import RunnableTask, SnapshotSources, fetch_or_rebuild
from freshbench.pipeline.sandboxes import in_sandboxes
from freshbench.sandbox import Layers, Runtime
from freshbench.store import Workspace
from freshbench.store.files import locked, read_record, write_file, write_record

MAX_ERRORS_IN_A_ROW = 3
"""After this many, the cause is unlikely to be the task, and no further trial starts."""

# The records in a trial's folder, runs/RUN/TASK/TRIAL.
ATTEMPT = "attempt.json"
GRADE = "grade.json"
INPUT_AUDIT = "handover.json"
ERROR = "error.txt"

R = TypeVar("R", bound=Record)


def run_folder(workspace: Workspace, setup: RunSetup) -> Path:
    return workspace.runs / setup.run[:16]


def write_results(path: Path, results: Sequence[TrialResult]) -> None:
    write_file(path, b"".join(result.model_dump_json().encode() + b"\n" for result in results))


class TrialRunner:
    def __init__(
        self,
        workspace: Workspace,
        selection: Selection,
        agent: ConfiguredAgent,
        setup: RunSetup,
        runtime: Runtime,
        progress: Progress,
    ) -> None:
        self.workspace = workspace
        self.selection = selection
        self.agent = agent
        self.setup = setup
        self.runtime = runtime
        self.progress = progress
        self.folder = run_folder(workspace, setup)
        self.new_trials = 0
        self._input_audits: dict[str, Audit] = {}
        self._errors_in_a_row = 0
        self._no_new_trials = threading.Event()
        self._stopped = threading.Event()

    def run(self, trials: int, snapshots: SnapshotSources, jobs: int, *, retry_crashed: bool) -> list[TrialResult]:
        with self._lock(), self.workspace.sandboxes():
            # Trials that have already run stay in the results, or a user could keep only the best ones.
            trials = max([trials, *(int(path.parent.name) for path in self._started())])
            rows = self._save_results(trials)
            due = [row for row in rows if row.status in ("not_run", "error") or (retry_crashed and row.crashed)]
            unaudited = [row for row in rows if _needs_input_audit(self._folder_of(row))]
            release = self.selection.release
            needed = [release.by_id[name] for name in dict.fromkeys(row.instance_id for row in (*due, *unaudited))]
            supplied = fetch_or_rebuild(self.workspace, release, needed, snapshots, self.runtime, self.progress)
            by_id = {item.task.id: item for item in supplied}
            try:
                self._audit_inputs(supplied)
                for row in unaudited:
                    _update_input_audit(self._folder_of(row), self._input_audits[row.instance_id])
                self._save_results(trials)
                self.progress.doing("Running the agent", len(due))
                in_sandboxes(lambda row: self._try_trial(by_id[row.instance_id], row, retry_crashed), due, self, jobs)
            finally:
                results = self._save_results(trials)
        return results

    def _audit_inputs(self, supplied: Sequence[RunnableTask]) -> None:
        """Before any trial starts, search everything that the agent is given for the answer to each task."""
        if not supplied:
            return
        self.progress.doing("Searching the agent's inputs for answers", len(supplied))
        layers = Layers(self.workspace.layers)
        gaps: dict[str, str] = {}
        with self.agent.inputs.indexed(self.agent.agent.texts) as inputs:
            for task in (item.task for item in supplied):
                audit = inputs.audit(task.id, task.snapshot.stack, layers, answer_of(task), self.workspace.indexes)
                audit = self._input_audits[task.id] = as_exposures(audit, self.agent.masks)
                if audit.findings:
                    exposure = f"{task.id}: the agent can read the answer in {audit.findings[0].location}."
                    self.progress.say(f"{exposure} A success counts as assisted.")
                gaps.update((gap.location, gap.reason) for gap in audit.not_checked)
                self.progress.advance()
        if gaps:
            listed = some(f"{location} ({reason})" for location, reason in gaps.items())
            self.progress.say(f"Some trials will not count as audited, because the search could not check {listed}.")

    def stop(self) -> None:
        """End the running trials, and start no others."""
        self._no_new_trials.set()
        self._stopped.set()
        self.runtime.stop()
        self.agent.agent.stop()

    def _try_trial(self, supplied: RunnableTask, row: TrialResult, retry_crashed: bool) -> None:
        """An infrastructure error is recorded with the trial, and the next call repeats that trial."""
        if self._no_new_trials.is_set():
            return
        folder = self._folder_of(row)
        try:
            self._run_trial(supplied, row.trial, folder, retry_crashed)
            (folder / ERROR).unlink(missing_ok=True)
            self._errors_in_a_row = 0
        except InfrastructureError as error:
            if self._stopped.is_set():  # We ended the sandbox ourselves, so the error says nothing about the system.
                return
            write_file(folder / ERROR, storable(str(error)).encode())
            self._errors_in_a_row += 1
            # Trials that are already running may finish, because they have cost money.
            if self._errors_in_a_row >= MAX_ERRORS_IN_A_ROW:
                self._no_new_trials.set()
        except BaseException:
            # The pool would notice this failure only after all earlier trials had ended.
            self.stop()
            raise
        self.progress.advance()

    def _run_trial(self, supplied: RunnableTask, trial: int, folder: Path, retry_crashed: bool) -> None:
        task = supplied.task
        earlier = _stored(folder / ATTEMPT, AgentAttempt)
        if earlier and not (retry_crashed and earlier.crashed) and self._regrade(earlier, supplied, folder):
            return
        attempt, patch = self.agent.attempt(self.runtime, task, answer_of(task), trial, folder)
        (folder / GRADE).unlink(missing_ok=True)
        write_record(folder / INPUT_AUDIT, self._input_audits[task.id])
        write_record(folder / ATTEMPT, attempt.model_copy(update={"retries": earlier.retries + 1 if earlier else 0}))
        self.new_trials += 1
        if attempt.no_patch is None:
            write_record(folder / GRADE, self._grade(supplied, patch))

    def _regrade(self, attempt: AgentAttempt, supplied: RunnableTask, folder: Path) -> bool:
        """Grade the stored diff. Returns False if a masked secret makes it unfit to stand for the agent's own diff."""
        earlier = _stored(folder / GRADE, Grade)
        if attempt.patch_masked and earlier is None:
            return False
        # An interrupted retry may have left its diff beside the record of the crash.
        graded = self._grade(supplied, b"" if attempt.crashed else (folder / PATCH).read_bytes())
        if attempt.patch_masked and earlier and earlier.status != graded.status:
            return False
        write_record(folder / GRADE, graded)
        return True

    def _grade(self, supplied: RunnableTask, patch: bytes) -> Grade:
        graded = grade(supplied.task, patch.decode(errors="surrogateescape"), self.setup.system, self.runtime)
        mask = self.agent.masks.text
        if graded.status == "error":
            raise InfrastructureError(mask(graded.detail))
        update = {
            "detail": mask(graded.detail),
            "log": mask(graded.log),
            "discarded": tuple(map(mask, graded.discarded)),
            "tampering": tuple(map(mask, graded.tampering)),
            "graded_by": self.setup.graded_by,
            "slice": self.setup.slice,
            "rebuilt": bool(supplied.differing),
        }
        return graded.model_copy(update=update)

    def _save_results(self, trials: int) -> list[TrialResult]:
        """Write a row for every trial, finished or not, so that an interrupted run cannot pass for a complete one."""
        metadata = {task.id: dict(metadata_of(self.selection.release, task)) for task in self.selection.tasks}
        results = []
        for trial in range(1, trials + 1):
            for task_id in metadata:
                outcome = self._stored_outcome(self.folder / task_id / str(trial))
                fields = {**dict(self.setup), **metadata[task_id], **outcome}
                results.append(TrialResult(instance_id=task_id, trial=trial, **fields))
        write_results(self.folder / RESULTS, results)
        return results

    def _stored_outcome(self, folder: Path) -> dict[str, Any]:
        attempt = _stored(folder / ATTEMPT, AgentAttempt)
        input_audit = _stored(folder / INPUT_AUDIT, Audit)
        if attempt and input_audit:
            attempt = with_input_audit(attempt, input_audit)
        fields = dict(attempt) if attempt else {}
        if attempt and attempt.no_patch is not None:
            return {**fields, "status": "patch_failed", "detail": f"No diff could be taken: {attempt.no_patch}"}
        graded = _stored(folder / GRADE, Grade) if attempt else None
        if graded and graded.graded_by == self.setup.graded_by:
            verdict = graded.model_dump(include={"status", "detail", "rebuilt"})
            return {**fields, **verdict, "resolved": graded.status == "resolved"}
        if (folder / ERROR).exists():
            return {**fields, "status": "error", "detail": (folder / ERROR).read_text("utf-8", "replace")}
        return {**fields, "status": "not_run"}

    def _folder_of(self, row: TrialResult) -> Path:
        return self.folder / row.instance_id / str(row.trial)

    @contextmanager
    def _lock(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.folder / ".lock", wait=False))
            except BlockingIOError:
                raise InputError("The same run is in progress in another process.", "Wait for it to end.") from None
            sweep(self.folder, depth=4)
            try:
                yield
            finally:
                # A run that started no trial, say because its command does not exist, must not appear in reports.
                if not self._started():
                    (self.folder / RESULTS).unlink(missing_ok=True)

    def _started(self) -> list[Path]:
        return [*self.folder.glob(f"*/*/{ATTEMPT}"), *self.folder.glob(f"*/*/{ERROR}")]


def _needs_input_audit(folder: Path) -> bool:
    """Whether the agent has run, but its inputs were not searched by the current version of the audit."""
    audit = _stored(folder / INPUT_AUDIT, Audit)
    return (folder / ATTEMPT).exists() and (audit is None or audit.version < AUDIT_VERSION)


def _update_input_audit(folder: Path, audit: Audit) -> None:
    """Earlier findings are kept, because a secret can change without starting a new run."""
    earlier = _stored(folder / INPUT_AUDIT, Audit)
    findings = dict.fromkeys((*(earlier.findings if earlier else ()), *audit.findings))
    write_record(folder / INPUT_AUDIT, audit.model_copy(update={"findings": tuple(findings)}))


def _stored(path: Path, kind: type[R]) -> R | None:
    return read_record(path, kind) if path.exists() else None
