"""The functions that run on a Dask worker. A worker has a workspace and a runtime of its own."""

import os
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from distributed import get_worker

from freshbench.git.mirror import empty_mirror
from freshbench.git.repository import Repository
from freshbench.host.leftovers import owner
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.status import Reason
from freshbench.pipeline.executors.base import Machine
from freshbench.pipeline.executors.dask.mirror_transfer import objects_of, unpack_mirror
from freshbench.pipeline.sandboxes import context_of, runtime_of
from freshbench.sandbox import Layers, Runtime
from freshbench.sandbox.oci import Blob
from freshbench.sandbox.registry import Registry
from freshbench.store import Workspace, cache_folder
from freshbench.store.cache import StepCache

CHUNK_BYTES = 8 << 20


def _workspace() -> Workspace:
    return Workspace.create(Path(os.environ.get("FRESHBENCH_WORKER_DIR") or cache_folder() / "worker"))


def _layers() -> Layers:
    return Layers(_workspace().layers)


def describe_disk(runtime: str) -> tuple[str, list[str]]:
    """The name of the worker's disk, and the repositories there. Raises if the worker lacks the runtime."""
    workspace = _workspace()
    workspace.sweep()
    runtime_of(workspace, runtime)
    return workspace.label, [path.name for path in workspace.repos.glob("*")]


def missing_layers(names: list[str]) -> list[str]:
    return [name for name in names if not _layers().is_intact(name)]


def receive_piece(name: str, blob: Blob, offset: int, data: bytes) -> None:
    """The pieces of a layer come in order. After the last piece, the layer is kept if its digest is right."""
    layers = _layers()
    layers.folder.mkdir(exist_ok=True)
    inbox = layers.folder / f".{owner()}.{name}.partial"
    with inbox.open("r+b" if offset else "w+b") as file:
        file.seek(offset)
        file.write(data)
        if file.tell() < blob.size:
            return
        file.seek(0)
        is_whole = layers.receive(name, blob.sha256, blob.size, iter(lambda: file.read(CHUNK_BYTES), b""))
    inbox.unlink()
    if not is_whole:
        raise InfrastructureError(f"The layer {name[:12]} was damaged on its way to a worker.", "Run it again.")


def read_piece(name: str, offset: int) -> bytes:
    with _layers().existing(name).open("rb") as file:
        file.seek(offset)
        return file.read(CHUNK_BYTES)


def pull(via: str, name: str, blob: Blob) -> None:
    with Registry(via) as registry:
        registry.pull(name, blob, _layers())


def push(via: str, name: str, blob: Blob) -> None:
    with Registry(via) as registry:
        registry.upload(blob, lambda: _layers().chunks(name))


def mirror_objects(mirror: str) -> list[str]:
    return list(objects_of(empty_mirror(_workspace().repos / mirror)))


def update_mirror(mirror: str, name: str) -> None:
    unpack_mirror(_layers().existing(name), Repository(_workspace().repos / mirror))
    _layers().remove(name)


def cache_entry(name: str) -> bytes | None:
    path = _workspace().steps.folder / name
    return path.read_bytes() if path.exists() else None


def run_step(
    step: Callable[[Machine], object], mirror: str, runtime_name: str, limits: Limits, retry: Collection[Reason]
) -> object:
    """Returns the step's result or its rejection. Stored rejections with a reason in `retry` are tried again."""
    workspace = _workspace()
    workspace.steps = StepCache(workspace.steps.folder, retry)
    with workspace.sandboxes(), _stopped_if_cancelled(runtime_of(workspace, runtime_name)) as runtime:
        context = context_of(workspace, runtime, limits)
        try:
            return step(Machine(workspace, context, Repository(workspace.repos / mirror)))
        except Rejection as rejection:
            return rejection


@contextmanager
def _stopped_if_cancelled(runtime: Runtime) -> Iterator[Runtime]:
    """Dask cannot end a thread. It only marks the task of a build that has gone, as after Ctrl-C or kill -9."""
    worker, ended = get_worker(), threading.Event()
    task = worker.state.tasks[worker.get_current_task()]

    def watch() -> None:
        while not ended.wait(0.25):
            if task.state == "cancelled":
                runtime.stop()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield runtime
    finally:
        ended.set()
