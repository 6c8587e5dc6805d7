"""The functions that run on a Dask worker. A worker has a workspace and a runtime of its own."""

import ast
import os
import re
import shutil
import tarfile
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from distributed import get_worker

from freshbench.git.mirror import empty_mirror
from freshbench.git.repository import Repository
from freshbench.host.leftovers import owner, replacing
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.record import Value
from freshbench.model.status import Reason
from freshbench.pipeline.executors.base import Machine
from freshbench.pipeline.executors.dask.connection import code_digest
from freshbench.pipeline.sandboxes import context_of, runtime_of
from freshbench.sandbox import Archive, Layers, Runtime
from freshbench.sandbox.oci import Blob
from freshbench.sandbox.registry import Registry
from freshbench.store import Workspace, cache_folder
from freshbench.store.cache import StepCache

CHUNK_BYTES = 8 << 20
_stopped: set[str] = set()
_running = defaultdict[str, WeakSet[Runtime]](WeakSet)


class StepSettings(Value):
    build: str
    """Names the build that sent the step."""
    mirror: str
    runtime: str
    limits: Limits
    retry: tuple[Reason, ...]
    """The stored rejections that are to be tried again."""


class _RecordingCache(StepCache):
    """Notes the entries that a step asks for itself. Those that it needs on the way are of no use elsewhere."""

    def __init__(self, folder: Path, retry: Collection[Reason]) -> None:
        super().__init__(folder, retry)
        self.used: set[Path] = set()
        self._depth = 0

    def once(self, name: str, inputs: object, *args: Any, **kwargs: Any) -> Any:
        if self._depth == 0:
            self.used.add(self.path(name, inputs))
        self._depth += 1
        try:
            return super().once(name, inputs, *args, **kwargs)
        finally:
            self._depth -= 1


def _workspace() -> Workspace:
    return Workspace.create(Path(os.environ.get("FRESHBENCH_WORKER_DIR") or cache_folder() / "worker"))


def _layers() -> Layers:
    return Layers(_workspace().layers)


def hello(runtime: str) -> tuple[str, tuple[str, list[str]]]:
    """The digest of the worker's code, and its disk with the repositories there. Raises without the runtime."""
    workspace = _workspace()
    workspace.sweep()
    runtime_of(workspace, runtime)
    return code_digest(), (workspace.label, [path.name for path in workspace.repos.glob("*")])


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


def run_step(step: Callable[[Machine], object], settings: StepSettings) -> tuple[object, dict[str, bytes]]:
    """Returns the step's result or its rejection, and its cache entries by their paths."""
    workspace = _workspace()
    workspace.steps = cache = _RecordingCache(workspace.steps.folder, settings.retry)
    with workspace.sandboxes(), _while_awaited(settings.build):
        runtime = runtime_of(workspace, settings.runtime)
        _running[settings.build].add(runtime)
        # Prefect retries a task that was cut off.
        if settings.build in _stopped:
            raise InfrastructureError("The run was interrupted.")
        context = context_of(workspace, runtime, settings.limits)
        try:
            outcome = step(Machine(workspace, context, Repository(workspace.repos / settings.mirror)))
        except Rejection as rejection:
            outcome = rejection
    return outcome, {str(path.relative_to(cache.folder)): path.read_bytes() for path in cache.used if path.exists()}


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


REFS = "packed-refs"
_OBJECT = re.compile(r"objects/(?:[0-9a-f]{2}/[0-9a-f]{38}|pack/[\w-]+\.(?:pack|idx))")


def objects_of(repo: Repository) -> dict[str, Path]:
    """Includes the objects that it borrows from a clone. A file's name stands for its content."""
    lines = repo.run("-c", "core.quotePath=true", "count-objects", "-v").decode().splitlines()
    others = [line.partition(": ")[2] for line in lines if line.startswith("alternate: ")]
    folders = [Path(os.fsdecode(ast.literal_eval(f"b{name}")) if name[0] == '"' else name) for name in others]
    found = ((path, folder) for folder in (repo.git_dir / "objects", *folders) for path in folder.glob("*/*"))
    named = {f"objects/{path.relative_to(folder)}": path for path, folder in found}
    return {name: path for name, path in named.items() if _OBJECT.fullmatch(name)}


def pack_mirror(repo: Repository, archive: Archive, already_there: Collection[str]) -> None:
    # Git takes a pack for present once its index is.
    for name, path in sorted(objects_of(repo).items(), key=lambda item: (item[0].endswith(".idx"), item[0])):
        if name not in already_there:
            archive.add_tree(path.resolve(), f"/{name}")
    archive.add(f"/{REFS}", repo.run("for-each-ref", "--format=%(objectname) %(refname)"))


def unpack_mirror(archive: Path, repo: Repository) -> None:
    with tarfile.open(archive) as packed:
        for member in packed:
            content = packed.extractfile(member)
            if content and (member.name == REFS or _OBJECT.fullmatch(member.name)):
                target = repo.git_dir / member.name
                target.parent.mkdir(exist_ok=True)
                with replacing(target, within=repo.git_dir) as partial, partial.open("wb") as file:
                    shutil.copyfileobj(content, file)
