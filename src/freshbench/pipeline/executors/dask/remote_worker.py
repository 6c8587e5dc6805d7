"""A Dask worker as the build sees it: what is sent to it for a step, and what comes back."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from freshbench.git.repository import Repository
from freshbench.host.leftovers import owner, scratch_in
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.snapshot import Snapshot, Stack
from freshbench.pipeline.executors.base import Machine
from freshbench.pipeline.executors.dask import worker
from freshbench.pipeline.executors.dask.connection import Cluster
from freshbench.pipeline.executors.dask.mirror_transfer import pack_mirror
from freshbench.sandbox import Layers
from freshbench.sandbox.base_archives import base_archive
from freshbench.sandbox.docker.images import export_base
from freshbench.sandbox.oci import Blob, blobs_of
from freshbench.sandbox.registry import Registry
from freshbench.store import Workspace
from freshbench.store.cache import CacheMiss, cache_only

R = TypeVar("R")


class RemoteWorker:
    def __init__(self, link: "WorkerLink", here: Machine) -> None:
        self._link = link
        self._here = here

    def run(self, step: Callable[[Machine], R], needs: Stack | None = None) -> R:
        """The result and its cache entries come back here, so a later build can go on without the cluster."""
        with suppress(CacheMiss), cache_only():
            return step(self._here)
        context = self._here.context
        self._link.send_inputs(self._here.repo, needs)
        mirror = self._here.repo.git_dir.name
        outcome = self._link.call(
            worker.run_step, step, mirror, context.runtime.name, context.limits, context.steps.retry
        )
        if isinstance(outcome, Snapshot):
            self._link.fetch(outcome.stack)
        # Replay the step from our cache, and copy each entry that it lacks from the worker's.
        # So a rejection that is stored here outweighs a pass on the worker, which may have been luck.
        copied = set()
        while True:
            try:
                with cache_only():
                    return step(self._here)
            except CacheMiss as miss:
                content = None if miss.entry in copied else self._link.call(worker.cache_entry, miss.entry)
                if content is None:
                    break
                context.steps.adopt(miss.entry, content)
                copied.add(miss.entry)
        if isinstance(outcome, Rejection):
            raise outcome
        return cast(R, outcome)


class WorkerLink:
    """Moves layers and repositories between this machine and one worker. Each is sent once."""

    def __init__(self, cluster: Cluster, address: str, disk: str, workspace: Workspace, via: str | None) -> None:
        self._cluster = cluster
        self.address = address
        self.disk = disk
        self.workspace = workspace
        self._via = via
        self._layers = Layers(workspace.layers)
        self._lock = threading.Lock()
        self._sent: set[object] = set()

    def call(self, work: Callable[..., Any], *args: Any) -> Any:
        return self._cluster.call(self.address, work, *args)

    def send_inputs(self, repo: Repository, stack: Stack | None) -> None:
        """Every worker gets our base system and toolchains, because two that are made separately differ."""
        with self._lock:
            if stack and stack.digest not in self._sent:
                export_base(self._layers, self.workspace.label, stack.base)
                blobs = blobs_of(stack, base_archive(stack.base, self._layers))
                for name in self.call(worker.missing_layers, list(blobs)):
                    self._send(name, blobs[name], self._layers, self._via)
                self._sent.add(stack.digest)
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
            pieces = (self.call(worker.read_piece, name, offset) for offset in range(0, blob.size, worker.CHUNK_BYTES))
            if not self._layers.receive(name, blob.sha256, blob.size, pieces):
                raise InfrastructureError(f"The layer {name[:12]} was damaged on its way here.", "Run it again.")

    def _send_mirror(self, repo: Repository) -> None:
        """A repository never goes through a registry, because it holds every fix."""
        theirs = set(self.call(worker.mirror_objects, repo.git_dir.name))
        with scratch_in(self.workspace.root) as scratch:
            packed = Layers(scratch).write("mirror", (), lambda archive: pack_mirror(repo, archive, theirs))
            name = f"{packed.digest}-{owner()}-{id(self)}"
            Layers(scratch).keep(Layers(scratch).path(packed.digest), name)
            self._send(name, Blob(sha256=packed.digest, size=packed.size), Layers(scratch), None)
        self.call(worker.update_mirror, repo.git_dir.name, name)

    def _send(self, name: str, blob: Blob, layers: Layers, via: str | None) -> None:
        if via:
            with Registry(via) as registry:
                registry.upload(blob, lambda: layers.chunks(name))
            self.call(worker.pull, via, name, blob)
            return
        with layers.existing(name).open("rb") as file:
            for offset in range(0, blob.size, worker.CHUNK_BYTES):
                self.call(worker.receive_piece, name, blob, offset, file.read(worker.CHUNK_BYTES))
