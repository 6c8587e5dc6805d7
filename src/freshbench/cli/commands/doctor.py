"""`freshbench doctor`."""

import typer

from freshbench.cli import options
from freshbench.cli.output import emit, say
from freshbench.formats.terminal import columns
from freshbench.pipeline.doctor import diagnose


def command(workspace: options.Workspace = options.WORKSPACE, json: options.Json = False) -> None:
    """The command checks git, Docker, bubblewrap, the tools that make a base system, and the free disk space.

    Example: freshbench doctor
    """
    found = diagnose(workspace)
    if json:
        emit(found)
    else:
        say(columns(("ok" if f.ok else "no", f.name, f"{f.detail} {f.remedy}") for f in found.findings))
        say(f"\nReady, with the {found.runtime} runtime unless you choose another." if found.ready else "\nNot ready.")
    raise typer.Exit(0 if found.ready else 3)
