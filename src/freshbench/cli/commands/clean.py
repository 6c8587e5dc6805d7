"""`freshbench clean`."""

from typing import TYPE_CHECKING, Annotated

import typer

from freshbench.cli import options

if TYPE_CHECKING:
    from freshbench.pipeline.clean import Usage

_PARTS_SHOWN = 4


def command(
    images: Annotated[
        bool, typer.Option("--images", help="The images of valid tasks too. They are made again when needed.")
    ] = False,
    cache: Annotated[
        bool, typer.Option("--cache", help="Also what no workspace uses in the cache that all workspaces share.")
    ] = False,
    inherited: Annotated[
        bool, typer.Option("--inherited", help="Also the images from before it was copied. Its original may use them.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the disk use, and what can be freed.")] = False,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    from freshbench.cli.output import emit, say
    from freshbench.pipeline import clean as cleaning
    from freshbench.store import Workspace, cache_folder

    is_optional = (cache or dry_run) and workspace == options.WORKSPACE
    store = None if is_optional and not Workspace(workspace).exists() else Workspace.open(workspace)
    if dry_run:
        done = cleaning.preview(store)
    else:
        done = cleaning.Cleaned(freed_bytes=0, docker_objects=None)
        if store:
            done = cleaning.clean(store, all_images=images, inherited=inherited)
        if cache:
            done = done.model_copy(update={"cache_freed_bytes": cleaning.clean_cache(store)})
    used = {"workspace": cleaning.usage(store.root) if store else None, "cache": cleaning.usage(cache_folder())}
    if json:
        emit({**dict(done), **used})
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
    for name, usage in used.items():
        if usage:
            say(_usage_text(name, usage))


def _usage_text(name: str, usage: "Usage") -> str:
    largest = ", ".join(f"{part} {_megabytes(size)}" for part, size in list(usage.parts.items())[:_PARTS_SHOWN])
    return f"The {name} at {usage.path} takes {_megabytes(usage.bytes)}" + (f": {largest}." if largest else ".")


def _megabytes(size: int) -> str:
    return f"{size / 2**20:,.0f} MB"
