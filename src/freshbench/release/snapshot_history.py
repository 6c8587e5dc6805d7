"""The git history that published snapshots hold, for an auditor who has no clone."""

import re
import shutil
import tarfile
from collections.abc import Sequence
from pathlib import Path

from freshbench.git import Repository
from freshbench.git.source import empty_mirror
from freshbench.model.snapshot import TESTBED
from freshbench.model.task import ValidTask
from freshbench.release.bundle import take_layers
from freshbench.sandbox import Layers
from freshbench.sandbox.oci import Blob

_PACK = re.compile(rf"/?{TESTBED[1:]}/\.git/objects/pack/(pack-[0-9a-f]{{40}}\.(?:pack|idx))")
_BRANCH = f"{TESTBED[1:]}/.git/refs/heads/main"


def gather_history(
    tasks: Sequence[ValidTask], folders: Sequence[Path], bundles: Sequence[Path], scratch: Path
) -> tuple[Repository, dict[str, str]]:
    """One repository in `scratch` with the objects of every snapshot that is here whole, and each task's HEAD."""
    stacks = {proven.id: [layer for layer in proven.snapshot.stack.layers if layer.writable] for proven in tasks}
    wanted = {layer.digest: Blob(sha256=layer.digest, size=layer.size) for stack in stacks.values() for layer in stack}
    layers = Layers(scratch / "layers")
    for source in map(Layers, folders):
        for name, blob in wanted.items():
            if source.is_intact(name) and not layers.path(name).exists():
                layers.receive(name, blob.sha256, blob.size, source.chunks(name))
    for bundle in bundles:
        take_layers(bundle, {name: blob for name, blob in wanted.items() if not layers.path(name).exists()}, layers)
    repo = empty_mirror(scratch / "history.git")
    whole = {task_id: stack for task_id, stack in stacks.items() if layers.has(*stack)}
    digests = {layer.digest for stack in whole.values() for layer in stack}
    heads = {digest: _take_packs(layers.path(digest), repo) for digest in digests}
    return repo, {task_id: head for task_id, stack in whole.items() for layer in stack if (head := heads[layer.digest])}


def _take_packs(layer: Path, repo: Repository) -> str | None:
    """Returns the commit that the layer checks out, if it does."""
    head = None
    with tarfile.open(layer) as archive:
        for member in archive:
            pack = _PACK.fullmatch(member.name)
            content = archive.extractfile(member) if member.isreg() else None
            if content and pack:
                with (repo.git_dir / "objects/pack" / pack[1]).open("wb") as file:
                    shutil.copyfileobj(content, file)
            elif content and member.name.lstrip("/") == _BRANCH:
                head = content.read(40).decode(errors="replace")
    return head
