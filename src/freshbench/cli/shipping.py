"""The commands that send the snapshots of a release elsewhere."""

from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options


def push(
    release: options.ReleaseName,
    registry: Annotated[str, typer.Argument(metavar="REGISTRY/NAME", help="Credentials are those of `docker login`.")],
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Push the snapshots of a release that exists."""
    from freshbench.cli.output import emit, say
    from freshbench.cli.terminal import shown
    from freshbench.pipeline import shipping
    from freshbench.pipeline.finding import find_release
    from freshbench.store import Workspace

    edition, store = find_release(Workspace(workspace), release), Workspace.create(workspace)
    with shown() as progress, store.sandboxes():
        images = shipping.push(store, edition, registry, progress)
    if json:
        emit({"images": images})
    else:
        say(f"Images pushed: {len(images)}. Others name the place with --registry {registry}")


def bundle(
    release: options.ReleaseName,
    file: Annotated[Path, typer.Argument(help="A new tar archive.")],
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Write a release that exists and its snapshots as one file, for use with no network."""
    from freshbench.cli.output import emit, say
    from freshbench.cli.terminal import shown
    from freshbench.pipeline import shipping
    from freshbench.pipeline.finding import find_release
    from freshbench.store import Workspace

    edition, store = find_release(Workspace(workspace), release), Workspace.create(workspace)
    with shown() as progress, store.sandboxes():
        shipping.bundle(store, edition, file, progress)
    if json:
        emit({"path": file.absolute(), "bytes": file.stat().st_size})
    else:
        say(f"Wrote {file} ({file.stat().st_size / 2**20:.0f} MB).")
