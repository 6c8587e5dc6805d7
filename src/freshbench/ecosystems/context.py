"""The sandbox, caches and limits with which a snapshot is built, and how a script of graders/sealing is run."""

import io
import json
import tarfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from freshbench.host.shipped import scripts_digest
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError, Rejection, refuse_if_disk_was_full
from freshbench.model.record import Value
from freshbench.model.snapshot import PYTHON, Layer, Stack
from freshbench.model.status import Reason
from freshbench.sandbox import Archive, Job, Layers, Runtime
from freshbench.store.cache import StepCache

SEAL_VERSION = 1
"""Raise it when the same inputs would give another snapshot."""
LOCK_VERSION = 1
"""Raise it when the same inputs would give another lock, or fail to give one. Shared layers are kept."""


def seal_version() -> tuple[int, str]:
    return SEAL_VERSION, scripts_digest("sealing")


def lock_version(index_revision: int) -> object:
    """The part of the cache key that every result which depends on a lock must have."""
    return seal_version(), LOCK_VERSION, index_revision


class System(Value):
    """The base system with the sandbox's user added."""

    stack: Stack
    has_git: bool


class ScriptOutput:
    """The tar stream that a sealing script wrote. It is untrusted, so it is never unpacked on the host."""

    def __init__(self, stream: bytes) -> None:
        self._tar = tarfile.open(fileobj=io.BytesIO(stream), mode="r:")  # noqa: SIM115
        self.answer: dict[str, Any] = json.loads(self.read("answer.json"))

    def read(self, name: str) -> bytes:
        member = self._tar.getmember(name)
        content = self._tar.extractfile(member) if member.isreg() else None
        return content.read() if content else b""

    def names(self, folder: str) -> list[str]:
        prefix = f"{folder}/"
        return sorted(name.removeprefix(prefix) for name in self._tar.getnames() if name.startswith(prefix))

    def copy_files(self, archive: Archive, destination: str, keep: Callable[[str], bool] = lambda _: True) -> None:
        for member in sorted(self._tar.getmembers(), key=lambda member: member.name):
            path = destination + member.name.removeprefix("files")
            if member.name.startswith("files/") and keep(path):
                archive.add_member(path, member, self._tar)


@dataclass(frozen=True, eq=False)
class Context:
    """One build's access to the sandbox and the caches."""

    runtime: Runtime
    layers: Layers
    steps: StepCache
    cache: Path
    """The folder that all workspaces on this machine share."""
    wheels: Path
    limits: Limits

    @property
    def install_limits(self) -> Limits:
        """The user's limits are for tests and may be too small for an installation, so the defaults are a floor."""
        names = ("memory_mb", "processes", "output_mb", "run_seconds")
        return Limits(**{name: max(getattr(self.limits, name), getattr(Limits(), name)) for name in names})

    def cached_layer(self, inputs: object, make: Callable[[], Layer]) -> Layer:
        return self.steps.once("layer", (seal_version(), inputs), Layer, make, self.layers.has)

    def run_script(
        self,
        script: str,
        options: Mapping[str, object],
        stack: Stack,
        *,
        failure: str | None,
        files: Mapping[str, bytes] | None = None,
        archives: Sequence[Path] = (),
        python: str = PYTHON,
    ) -> ScriptOutput:
        """Run a script of graders/sealing in a sandbox.

        If the script fails, the task is rejected with the text `failure`. Pass None for a script that runs no code of
        the project: its failure is an infrastructure error.
        """
        inputs = {**(files or {}), "orders.json": json.dumps(options).encode()}
        job = Job.of_script(f"sealing/{script}", self.install_limits, inputs, archives, python)
        outcome = self.runtime.run(stack, job)
        if outcome.status == 0 and not outcome.exceeded:
            with suppress(tarfile.TarError, KeyError, ValueError):
                return ScriptOutput(outcome.stdout)
        refuse_if_disk_was_full(outcome.log)
        limit = f" It passed the limit on {outcome.exceeded}." if outcome.exceeded else ""
        if failure is None:
            raise InfrastructureError(
                f"{script} failed in the sandbox with status {outcome.status}.{limit} {outcome.log[-1500:]}",
                "If you set base_image, it needs glibc 2.28 or later, sh and tar.",
            )
        raise Rejection(Reason.ENVIRONMENT, failure + limit, outcome.log)
