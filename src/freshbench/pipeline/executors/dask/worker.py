"""What runs on a worker. It has a workspace and a runtime of its own."""

import os
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal
from weakref import WeakSet

from distributed import get_worker

from freshbench.git import Repository
from freshbench.git.source import empty_mirror
from freshbench.host.leftovers import owner
from freshbench.model.audit import Audit
from freshbench.model.config import Config, Recipe, RuntimeName
from freshbench.model.errors import InfrastructureError
from freshbench.model.record import Value
from freshbench.model.status import Reason
from freshbench.model.task import AnyTask
from freshbench.pipeline.audit import audit_task
from freshbench.pipeline.build.candidate import Tester
from freshbench.pipeline.executors.dask.connection import code_digest
from freshbench.pipeline.executors.dask.mirrors import objects_of, unpack_mirror
from freshbench.pipeline.sandboxes import context_of, runtime_of
from freshbench.sandbox import Layers, Runtime
from freshbench.sandbox.oci import Blob
from freshbench.sandbox.registry import Registry
from freshbench.seal import System
from freshbench.seal.interpreter import Toolchain
from freshbench.store import Workspace, cache_folder
from freshbench.store.steps import StepCache

CHUNK_BYTES = 8 << 20
_RESULTS = ("snapshot", "validation", "strictness", "battery", "sensitivity")
_stopped: set[str] = set()
_running = defaultdict[str, WeakSet[Runtime]](WeakSet)


class Order(Value):
    do: Literal["validate", "prove"]
    build: str
    """Names the sender."""
    task: AnyTask
    config: Config
    runtime: RuntimeName
    recipe: Recipe
    system: System
    interpreters: dict[str, Toolchain]
    mirror: str
    retry: tuple[Reason, ...]
    """The stored rejections that are to be tried again."""


class Done(Value):
    task: AnyTask
    audit: Audit | None
    steps: dict[str, str]
    """By their paths, so that the sender can go on without us."""


class _Noted(StepCache):
    def __init__(self, folder: Path, retry: Collection[Reason]) -> None:
        super().__init__(folder, retry)
        self.used: set[Path] = set()

    def _path(self, name: str, inputs: object) -> Path:
        path = super()._path(name, inputs)
        if name in _RESULTS:
            self.used.add(path)
        return path


def _workspace() -> Workspace:
    return Workspace.create(Path(os.environ.get("FRESHBENCH_WORKER_DIR") or cache_folder() / "worker"))


def _layers() -> Layers:
    return Layers(_workspace().layers)


def hello(runtime: str) -> tuple[str, tuple[str, list[str]]]:
    """The digest of its code, the name of its disk, and the repositories there. Raises if it lacks the runtime."""
    (workspace := _workspace()).sweep()
    runtime_of(workspace, runtime)
    return code_digest(), (workspace.label, [path.name for path in workspace.repos.glob("*")])


def lacking(names: list[str]) -> list[str]:
    return [name for name in names if not _layers().is_intact(name)]


def take(name: str, blob: Blob, offset: int, data: bytes) -> None:
    """The pieces of a layer come in order. It is kept after the last, if it is the one that was promised."""
    (layers := _layers()).folder.mkdir(exist_ok=True)
    with (inbox := layers.folder / f".{owner()}.{name}.partial").open("r+b" if offset else "w+b") as file:
        file.seek(offset)
        file.write(data)
        if file.tell() < blob.size:
            return
        file.seek(0)
        is_whole = layers.receive(name, blob.sha256, blob.size, iter(lambda: file.read(CHUNK_BYTES), b""))
    inbox.unlink()
    if not is_whole:
        raise InfrastructureError(f"The layer {name[:12]} was damaged on its way to a worker.", "Run it again.")


def give(name: str, offset: int) -> bytes:
    with _layers().existing(name).open("rb") as file:
        file.seek(offset)
        return file.read(CHUNK_BYTES)


def pull(via: str, name: str, blob: Blob) -> None:
    with Registry(via) as registry:
        registry.pull(name, blob, _layers())


def push(via: str, name: str, blob: Blob) -> None:
    with Registry(via) as registry:
        registry.upload(blob, lambda: _layers().chunks(name))


def objects(mirror: str) -> list[str]:
    return list(objects_of(empty_mirror(_workspace().repos / mirror)))


def adopt(mirror: str, name: str) -> None:
    unpack_mirror(_layers().existing(name), Repository(_workspace().repos / mirror))
    _layers().remove(name)


def work(sent: str) -> str:
    """From an Order to what is Done, as JSON: Prefect would walk through every field of a record."""
    order, workspace = Order.model_validate_json(sent), _workspace()
    workspace.steps = steps = _Noted(workspace.steps.folder, order.retry)
    with workspace.sandboxes(), _while_awaited(order.build):
        _running[order.build].add(runtime := runtime_of(workspace, order.runtime))
        # Prefect tries a task again that was cut off.
        if order.build in _stopped:
            raise InfrastructureError("The run was interrupted.")
        context, repo = context_of(workspace, runtime, order.config.limits), Repository(workspace.repos / order.mirror)
        tester = Tester(context, order.system, order.config, repo, order.recipe, order.interpreters)
        task = tester.validated(order.task) if order.do == "validate" else tester.proven(order.task)
        # Of an image it has only the files, and not the layers.
        is_whole = not order.system.stack.base.is_image
        audit = audit_task(workspace, task) if order.do == "prove" and is_whole and task.validation else None
    kept = {str(path.relative_to(steps.folder)): path.read_text() for path in steps.used if path.exists()}
    return Done(task=task, audit=audit, steps=kept).model_dump_json()


@contextmanager
def _while_awaited(build: str) -> Iterator[None]:
    """Dask cannot end a thread. It only marks the task of a sender that has gone, as after kill -9."""
    worker, ended = get_worker(), threading.Event()
    task = worker.state.tasks[worker.get_current_task()]

    def watch() -> None:
        while not ended.wait(1):
            if task.state == "cancelled":
                stop(build)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def stop(build: str) -> None:
    _stopped.add(build)
    for runtime in list(_running.pop(build, ())):
        runtime.stop()
