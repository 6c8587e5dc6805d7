"""`freshbench clean`."""

from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.output import emit, say
from freshbench.pipeline.clean import DiskUsage, free_space
from freshbench.store import Workspace

_PARTS_SHOWN = 4


def command(
    images: Annotated[
        bool, typer.Option("--images", help="Also remove the images of valid tasks. They are remade on demand.")
    ] = False,
    cache: Annotated[
        bool, typer.Option("--cache", help="Also remove what no workspace uses from the shared cache.")
    ] = False,
    inherited: Annotated[
        bool, typer.Option("--inherited", help="Also remove images that a copy of this workspace may still use.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the disk use, and what can be freed.")] = False,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """The command shows the disk use, and removes the containers, images and layers that no task or release needs.

    Example: freshbench clean --dry-run
    """
    is_optional = (cache or dry_run) and workspace == options.WORKSPACE
    store = None if is_optional and not Workspace(workspace).exists() else Workspace.open(workspace)
    done = free_space(store, images=images, cache=cache, inherited=inherited, dry_run=dry_run)
    if json:
        emit(done)
        return
    if dry_run:
        say(f"`freshbench clean` would free {_megabytes(done.freed_bytes)} in the workspace.")
        say(f"`freshbench clean --cache` would also free {_megabytes(done.cache_freed_bytes)} in the cache.")
    elif store:
        say(f"Freed {_megabytes(done.freed_bytes)} in the workspace.")
        if done.docker_objects is None:
            say("No Docker engine answers, so no container or image was looked at.")
        else:
            say(f"Containers, networks and images removed: {done.docker_objects}.")
    if cache and not dry_run:
        say(f"Freed {_megabytes(done.cache_freed_bytes)} in the cache.")
    if done.inherited_images:
        say(
            f"Images that may belong to another copy of this workspace, and were kept: {done.inherited_images}. "
            "If there is no other copy, `freshbench clean --inherited` removes them."
        )
    for name, usage in (("workspace", done.workspace), ("cache", done.cache)):
        if usage:
            say(_usage_text(name, usage))


def _usage_text(name: str, usage: DiskUsage) -> str:
    largest = ", ".join(f"{part} {_megabytes(size)}" for part, size in list(usage.parts.items())[:_PARTS_SHOWN])
    return f"The {name} at {usage.path} takes {_megabytes(usage.bytes)}" + (f": {largest}." if largest else ".")


def _megabytes(size: int) -> str:
    return f"{size / 2**20:,.0f} MB"
