"""Warm build caches: what a compiler makes of the base commit, kept in read-only layers.

The compiler's own cache is a folder of the task's layer that starts with links into those layers. So a sandbox copies
none of it, and a run compiles only what a patch touches.
"""

import tarfile
from collections.abc import Callable, Sequence

from freshbench.ecosystems.base import InstallRequest
from freshbench.model.snapshot import BUILD_CACHE, PROJECT, Layer, Stack
from freshbench.sandbox import Archive

MayLink = Callable[[tarfile.TarInfo], bool]
"""False for a file that the compiler may open for writing, which would fail on a link. The cache gets a copy of it."""


def warm_cache_layer(
    request: InstallRequest,
    stack: Stack,
    name: str,
    command: str,
    *,
    below: Sequence[Layer] = (),
    may_link: MayLink = bool,
) -> Layer:
    """The layer of the files that `command` adds to the cache, which starts with the layers `below`.

    The command sees the base commit and nothing of the fix. If it fails, the task is rejected.
    """
    context, root = request.context, f"/opt/build-cache-{name}"
    with context.layers.scratch() as links:
        with Archive(links) as archive:
            archive.add_folder(PROJECT)
            link_cache(archive, request, below, may_link)
        output = context.run_script(
            "warm_cache.py",
            {"command": command, "cache": BUILD_CACHE},
            stack.plus(*below),
            failure="The project does not compile at the base commit.",
            archives=[*request.checkout, links],
        )

    def fill(archive: Archive) -> None:
        archive.add_folder(root)
        output.copy_files(archive, root)

    return context.layers.write("build cache", [root], fill)


def link_cache(archive: Archive, request: InstallRequest, layers: Sequence[Layer], may_link: MayLink = bool) -> None:
    """Adds the compiler's cache to a task's layer. Where two layers have a file, the later counts."""
    archive.add_folder(BUILD_CACHE)
    for layer in reversed(layers):
        with tarfile.open(request.context.layers.existing(layer.digest)) as tar:
            for member in filter(tarfile.TarInfo.isreg, tar):
                path = BUILD_CACHE + f"/{member.name}".removeprefix(layer.roots[0])
                if may_link(member):
                    archive.add_link(path, f"/{member.name}")
                else:
                    archive.add_member(path, member, tar)
