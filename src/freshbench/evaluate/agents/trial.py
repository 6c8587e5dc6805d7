"""One trial, from the sandbox's start to the files that it leaves."""

import gzip
import re
import shutil
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path, PurePosixPath

from freshbench.audit import Answer
from freshbench.evaluate.agents.command import HOW_TO_PASS, NOT_STARTED
from freshbench.evaluate.agents.desk import MAX_LOG_MB, TRAJECTORY, USAGE, Agent, Left, Ran, opened
from freshbench.evaluate.agents.handover import Handover
from freshbench.evaluate.agents.masking import Masks
from freshbench.evaluate.agents.usage import usage_in
from freshbench.model.audit import NotChecked
from freshbench.model.errors import FreshbenchError, InputError
from freshbench.model.network import NetworkPolicy
from freshbench.model.results import Attempt
from freshbench.model.task import Task
from freshbench.sandbox import Runtime
from freshbench.store.files import write_file
from freshbench.trajectory import audit_trajectories

PATCH, STDOUT, STDERR, LOGS = "patch.diff", "stdout.log", "stderr.log", "trajectory"


@dataclass(frozen=True)
class Solver:
    agent: Agent
    given: Handover
    network: NetworkPolicy
    logs: Sequence[str] = ()
    """More paths in the sandbox that hold its trajectory."""

    @cached_property
    def masks(self) -> Masks:
        return Masks([*self.given.secrets, *self.given.guessed, *self.agent.secrets])

    def attempt(self, runtime: Runtime, task: Task, answer: Answer, trial: int, folder: Path) -> tuple[Attempt, bytes]:
        """Nothing is written before it is masked. Also returns the diff as the agent left it, which is what counts."""
        mask = self.masks.text
        try:
            with opened(runtime, task, trial, self.network, self.given) as desk:
                started = time.monotonic()
                ran = self.agent.work(desk)
                seconds = round(time.monotonic() - started, 2)
                inside = self.masks if ran.trajectory is None else Masks([*self.given.secrets, *self.given.guessed])
                left = desk.leave([USAGE, TRAJECTORY, *self.logs], inside)
        except FreshbenchError as error:
            raise type(error)(mask(error.cause), error.remedy) from None
        if ran.status in NOT_STARTED and not (ran.timed_out or left.patch or left.files or ran.stdout):
            said = mask(ran.stderr.decode(errors="replace")).strip()[-500:]
            raise InputError(f"The agent did not start: {said or f'status {ran.status}'}", HOW_TO_PASS)
        logs, lost = self._store(ran, left, folder)
        attempt = Attempt(
            **dict(usage_in([folder / "usage.json"], logs, [folder / STDOUT])),
            seconds=seconds,
            agent_status=ran.status,
            timed_out=ran.timed_out,
            crashed=ran.status != 0 and ran.trajectory is None and not (ran.timed_out or left.patch or left.no_patch),
            no_patch=left.no_patch and mask(left.no_patch),
            patch_masked=self.masks.patch(left.patch) != left.patch,
            left_out=tuple(map(mask, left.left_out)),
            refused=tuple(
                one.model_copy(update={"host": _host(one.host, self.masks), "method": mask(one.method)})
                for one in desk.conversation.refused
            ),
        )
        return _audited(attempt, folder, bool(logs), lost, answer), left.patch

    def _store(self, ran: Ran, left: Left, folder: Path) -> tuple[list[Path], list[str]]:
        """Returns the files of the trajectory, and the names of any that were not kept."""
        shutil.rmtree(folder / LOGS, ignore_errors=True)
        (folder / "usage.json").unlink(missing_ok=True)
        write_file(folder / PATCH, self.masks.patch(left.patch))
        write_file(folder / STDOUT, self.masks.data(ran.stdout))
        write_file(folder / STDERR, self.masks.data(ran.stderr))
        if ran.trajectory is not None:
            # Its commands could write a log of their own, which must not count.
            write_file(path := folder / LOGS / "mini.traj.json", self.masks.data(ran.trajectory))
            return [path], []
        logs, lost = [], list(map(self.masks.text, left.not_taken))
        for name, content in left.files.items():
            path = folder / "usage.json" if name == USAGE else folder / LOGS / _harmless(self.masks.text(name))
            try:
                if (text := _as_text(content)) is None or path.exists():
                    raise FileExistsError
                write_file(path, self.masks.data(text))
                logs += [path] * (name != USAGE)
            except (FileExistsError, NotADirectoryError):
                lost.append(self.masks.text(name))
        return logs, lost


def _host(host: str, masks: Masks) -> str:
    """The proxy logs names in small letters."""
    return masks.plus(secret.lower() for secret in masks.secrets).text(host)


def _harmless(path: str) -> Path:
    """The sandbox chose it."""
    parts = [re.sub(r"^\.|[^\w.-]", "_", part, flags=re.ASCII)[-100:] for part in PurePosixPath(path).parts[1:][-20:]]
    return Path(*parts).with_suffix(PurePosixPath(parts[-1]).suffix.replace(".gz", "") or ".json")


def _as_text(content: bytes) -> bytes | None:
    """A secret can be masked only in plain text."""
    with suppress(OSError, EOFError, zlib.error):
        content = gzip.GzipFile(fileobj=BytesIO(content)).read(MAX_LOG_MB * 2**20 + 1)
    return None if b"\0" in content or len(content) > MAX_LOG_MB * 2**20 else content


def _audited(attempt: Attempt, folder: Path, has_logs: bool, lost: list[str], answer: Answer) -> Attempt:
    """Without a trajectory, standard output may be one. Places are given from the trial's folder."""

    def local(text: str) -> str:
        return text.replace(f"{folder}/", "")

    gaps = [NotChecked(location=name, reason=f"It is not text, or is over {MAX_LOG_MB} MB.") for name in lost[:20]]
    findings = []
    try:
        audit = audit_trajectories([folder / (LOGS if has_logs else STDOUT)], lambda _: answer)
        gaps += [one.model_copy(update={"location": local(one.location)}) for one in audit.not_checked]
        findings = [
            one.model_copy(update={"location": local(one.location), "command": local(one.command)})
            for one in audit.findings
        ]
    except InputError as error:
        if not (has_logs or lost):
            return attempt
        gaps.append(NotChecked(location=LOGS, reason=local(error.cause)))
    verdict = "findings" if findings else "incomplete" if gaps else "clean"
    return attempt.model_copy(update={"audit": verdict, "findings": tuple(findings), "not_checked": tuple(gaps)})
