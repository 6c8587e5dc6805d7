"""One worker as the build sees it: what is sent there, and what comes back."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from freshbench.git import Repository
from freshbench.host.leftovers import owner, scratch_in
from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import Stack
from freshbench.model.task import Task
from freshbench.pipeline.audit import keep_audit
from freshbench.pipeline.build.candidate import Tester
from freshbench.pipeline.executors.dask import worker
from freshbench.pipeline.executors.dask.connection import Crew
from freshbench.pipeline.executors.dask.mirrors import pack_mirror
from freshbench.sandbox import Layers
from freshbench.sandbox.base import base_archive
from freshbench.sandbox.images import export_base
from freshbench.sandbox.oci import Blob, blobs_of
from freshbench.sandbox.registry import Registry
from freshbench.seal.interpreter import Toolchain
from freshbench.store import Workspace
from freshbench.store.files import write_file


class Link:
    def __init__(self, crew: Crew, address: str, workspace: Workspace, via: str | None) -> None:
        self.crew, self.address, self.workspace, self._via = crew, address, workspace, via
        self._layers, self._lock, self._sent = Layers(workspace.layers), threading.Lock(), set[object]()

    def call(self, work: Callable[..., Any], *args: Any) -> Any:
        return self.crew.call(self.address, work, *args)

    def prepare(self, system: Stack, repo: Repository) -> None:
        """Every worker gets our base system and interpreters, since two that are made apart differ."""
        with self._lock:
            if system.digest not in self._sent:
                export_base(self._layers, self.workspace.label, system.base)
                blobs = blobs_of(system, base_archive(system.base, self._layers))
                for name in self.call(worker.lacking, list(blobs)):
                    self._send(name, blobs[name], self._layers, self._via)
                self._sent.add(system.digest)
            if repo not in self._sent:
                self._send_mirror(repo)
                self._sent.add(repo)

    def fetch(self, stack: Stack) -> None:
        for name, blob in blobs_of(stack, None).items():
            if self._layers.is_intact(name):
                continue
            if self._via:
                self.call(worker.push, self._via, name, blob)
                with Registry(self._via) as registry:
                    registry.pull(name, blob, self._layers)
                continue
            pieces = (self.call(worker.give, name, offset) for offset in range(0, blob.size, worker.CHUNK_BYTES))
            if not self._layers.receive(name, blob.sha256, blob.size, pieces):
                raise InfrastructureError(f"The layer {name[:12]} was damaged on its way here.", "Run it again.")

    def _send_mirror(self, repo: Repository) -> None:
        """Never through a registry, as it holds every answer."""
        theirs = set(self.call(worker.objects, repo.git_dir.name))
        with scratch_in(self.workspace.root) as scratch:
            packed = Layers(scratch).write("mirror", (), lambda archive: pack_mirror(repo, archive, theirs))
            name = f"{packed.digest}-{owner()}-{id(self)}"
            Layers(scratch).keep(Layers(scratch).path(packed.digest), name)
            self._send(name, Blob(sha256=packed.digest, size=packed.size), Layers(scratch), None)
        self.call(worker.adopt, repo.git_dir.name, name)

    def _send(self, name: str, blob: Blob, layers: Layers, via: str | None) -> None:
        if via:
            with Registry(via) as registry:
                registry.upload(blob, lambda: layers.chunks(name))
            self.call(worker.pull, via, name, blob)
            return
        with layers.existing(name).open("rb") as file:
            for offset in range(0, blob.size, worker.CHUNK_BYTES):
                self.call(worker.take, name, blob, offset, file.read(worker.CHUNK_BYTES))


@dataclass(frozen=True)
class Remote:
    """Does there what `tester` would do here."""

    link: Link
    tester: Tester
    work: Callable[[str, str], str]
    """`worker.work` as a task of Prefect."""

    def validated(self, task: Task) -> Task:
        pythons = self.tester.interpreters_for(task)
        self.link.prepare(self.tester.system.stack.plus(*(one.layer for one in pythons.values())), self.tester.repo)
        task = self._done("validate", task, pythons).task
        if task.snapshot:
            self.link.fetch(task.snapshot.stack)
        runtime = self.tester.context.runtime
        return task.updated(image=runtime.image(task.snapshot.stack)) if task.snapshot and task.validation else task

    def proven(self, task: Task) -> Task:
        done = self._done("prove", task, {})
        if done.audit:
            keep_audit(self.link.workspace, done.task, done.audit)
        return done.task

    def _done(self, do: Literal["validate", "prove"], task: Task, pythons: dict[str, Toolchain]) -> worker.Done:
        own = self.tester
        order = worker.Order(
            do=do,
            build=self.link.crew.token,
            task=task,
            config=own.config.model_copy(update={"repos": (), "id_salt": None, "statement_command": None}),
            runtime=own.context.runtime.name,
            recipe=own.recipe,
            system=own.system,
            interpreters=pythons,
            mirror=own.repo.git_dir.name,
            retry=own.context.steps.retry,
        )
        done = worker.Done.model_validate_json(self.link.call(self.work, task.id, order.model_dump_json()))
        for name, text in done.steps.items():
            if re.fullmatch(r"[a-z]+/[0-9a-f]{64}\.json", name):
                write_file(own.context.steps.folder / name, text.encode())
        return done
