"""`freshbench bundle`."""

from pathlib import Path
from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.output import emit, say
from freshbench.cli.progress import shown
from freshbench.pipeline.release.snapshots import bundle


def command(
    release: options.ReleaseName,
    file: Annotated[Path, typer.Argument(help="The tar file to create.")],
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Any command that takes a release also takes its bundle. The file is an OCI image layout too.

    Example: freshbench bundle 2026.1 bench-2026.1.tar
    """
    with shown() as progress:
        bundle(workspace, release, file, progress)
    if json:
        emit({"path": file.absolute(), "bytes": file.stat().st_size})
    else:
        say(f"Wrote {file} ({file.stat().st_size / 2**20:.0f} MB).")
