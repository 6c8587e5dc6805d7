"""`freshbench push`."""

from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.output import emit, say
from freshbench.cli.progress import shown
from freshbench.pipeline.release.snapshots import push


def command(
    release: options.ReleaseName,
    registry: Annotated[str, typer.Argument(metavar="REGISTRY/NAME", help="The image repository to push to.")],
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Each snapshot becomes an image with the digest that the release's manifest lists. The credentials are those of
    `docker login`.

    Example: freshbench push 2026.1 registry.example.com/team/bench
    """
    with shown() as progress:
        images = push(workspace, release, registry, progress)
    if json:
        emit({"images": images})
    else:
        say(f"Images pushed: {len(images)}. Others can pull them with --registry {registry}")
