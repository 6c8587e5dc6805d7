"""What every part of sealing works with."""

import io
import json
import tarfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from freshbench.host.shipped import scripts_digest
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError, Rejection, refuse_if_disk_was_full
from freshbench.model.snapshot import PYTHON, Layer, Stack
from freshbench.model.status import Reason
from freshbench.sandbox import Archive, Job, Layers, Runtime
from freshbench.seal.gaps import IndexGaps
from freshbench.store.steps import StepCache

SEAL_VERSION = 1
"""Raise it when the same inputs would give another snapshot."""
LOCK_VERSION = 1
"""Raise it when the same inputs would give another lock, or fail to give one. Shared layers are kept."""


def seal_version() -> tuple[int, str]:
    return SEAL_VERSION, scripts_digest("sealing")


class Reply:
    """What a sealing script sent out. It is data from a sandbox: read, never unpacked on the host."""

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


@dataclass(frozen=True)
class Context:
    runtime: Runtime
    layers: Layers
    steps: StepCache
    cache: Path
    """Shared by all workspaces."""
    wheels: Path
    limits: Limits

    @property
    def own_limits(self) -> Limits:
        """The user's limits are meant for tests, and may be too small to install anything."""
        names = ("memory_mb", "processes", "output_mb", "run_seconds")
        return Limits(**{name: max(getattr(self.limits, name), getattr(Limits(), name)) for name in names})

    @cached_property
    def gaps(self) -> IndexGaps:
        return IndexGaps(self.steps.folder / "index-gaps")

    @property
    def lock_version(self) -> object:
        return seal_version(), LOCK_VERSION, self.gaps.filled

    def layer(self, inputs: object, make: Callable[[], Layer]) -> Layer:
        return self.steps.once("layer", (seal_version(), inputs), Layer, make, self.layers.has)

    def call(
        self,
        script: str,
        orders: Mapping[str, object],
        stack: Stack,
        *,
        failure: str | None,
        files: Mapping[str, bytes] | None = None,
        archives: Sequence[Path] = (),
        python: str = PYTHON,
    ) -> Reply:
        """Run a script of graders/sealing.

        `failure` is the rejection's wording if it fails; None if only our own code runs, and the fault is ours.
        """
        inputs = {**(files or {}), "orders.json": json.dumps(orders).encode()}
        outcome = self.runtime.run(stack, Job.of_script(f"sealing/{script}", self.own_limits, inputs, archives, python))
        try:
            if outcome.status == 0 and not outcome.exceeded:
                return Reply(outcome.stdout)
        except (tarfile.TarError, KeyError, ValueError):
            pass
        refuse_if_disk_was_full(outcome.log)
        limit = f" It passed the limit on {outcome.exceeded}." if outcome.exceeded else ""
        if failure is None:
            raise InfrastructureError(
                f"{script} failed in the sandbox with status {outcome.status}.{limit} {outcome.log[-1500:]}",
                "If you set base_image, it needs glibc 2.28 or later, sh and tar.",
            )
        raise Rejection(Reason.ENVIRONMENT, failure + limit, outcome.log)
