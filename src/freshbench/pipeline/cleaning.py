"""Freeing disk space without losing a task."""

import shutil
from pathlib import Path

from freshbench.model.errors import InfrastructureError
from freshbench.model.leftovers import sweep
from freshbench.model.record import Value
from freshbench.model.task import Task
from freshbench.pipeline.sandboxes import runtime_of
from freshbench.sandbox.docker_runtime import DockerRuntime
from freshbench.store import Workspace
from freshbench.store.files import read_record


class Cleaned(Value):
    freed_bytes: int
    docker_objects: int | None
    """Containers, networks and images removed; None if no engine answered."""


def clean(workspace: Workspace, *, all_images: bool) -> Cleaned:
    """Keep the layers of every valid or released task. An image can be made again from its layers."""
    with workspace.writing(), workspace.sandboxes(alone=True):
        folders = workspace.releases, workspace.holdouts
        released = [read_record(path, Task) for folder in folders for path in folder.glob("[!.]*/evidence/*.json")]
        tasks = [task for task in (*workspace.tasks(), *released) if task.validation]
        stacks = [task.snapshot.stack for task in tasks if task.snapshot]
        used = {digest for s in stacks for digest in (s.base.digest, *(layer.digest for layer in s.layers))}
        unused = [
            *(path for path in workspace.layers.glob("*") if path.stem not in used),
            *workspace.repos.glob("*/objects/pack/tmp_*"),
            workspace.unpacked,
            workspace.indexes,
            workspace.prefect,
        ]
        sweep(workspace.root, depth=3, foreign=True)
        freed = sum(map(_remove, unused))
        try:
            runtime = runtime_of(workspace, "docker")
        except InfrastructureError:
            return Cleaned(freed_bytes=freed, docker_objects=None)
        assert isinstance(runtime, DockerRuntime)
        keep = set() if all_images else {runtime.images.name(stack) for stack in stacks}
        return Cleaned(freed_bytes=freed, docker_objects=runtime.clean(keep))


def _remove(path: Path) -> int:
    if not path.exists():
        return 0
    size = sum(file.lstat().st_size for file in (path, *path.rglob("*")))
    if path.is_dir():
        for folder in (path, *path.rglob("*")):
            if folder.is_dir() and not folder.is_symlink():
                folder.chmod(0o700)
        shutil.rmtree(path)
    else:
        path.unlink()
    return size
