"""`freshbench push`."""

from typing import Annotated

import typer

from freshbench.cli import options


def command(
    release: options.ReleaseName,
    registry: Annotated[str, typer.Argument(metavar="REGISTRY/NAME", help="Credentials are those of `docker login`.")],
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    from freshbench.cli.output import emit, say
    from freshbench.cli.progress import shown
    from freshbench.pipeline.release import push as shipping
    from freshbench.pipeline.release.select import find_release
    from freshbench.store import Workspace

    edition, store = find_release(Workspace(workspace), release), Workspace.create(workspace)
    with shown() as progress, store.sandboxes():
        images = shipping.push(store, edition, registry, progress)
    if json:
        emit({"images": images})
    else:
        say(f"Images pushed: {len(images)}. Others name the place with --registry {registry}")
