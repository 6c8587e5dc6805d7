"""`freshbench bundle`."""

from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options


def command(
    release: options.ReleaseName,
    file: Annotated[Path, typer.Argument(help="A new tar archive.")],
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
        shipping.bundle(store, edition, file, progress)
    if json:
        emit({"path": file.absolute(), "bytes": file.stat().st_size})
    else:
        say(f"Wrote {file} ({file.stat().st_size / 2**20:.0f} MB).")
