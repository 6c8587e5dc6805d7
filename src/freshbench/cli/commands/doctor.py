"""`freshbench doctor`."""

from typing import TYPE_CHECKING

import typer

from freshbench.cli import options

if TYPE_CHECKING:
    pass


def command(workspace: options.Workspace = options.WORKSPACE, json: options.Json = False) -> None:
    from freshbench.cli.output import columns, emit, say
    from freshbench.pipeline.doctor import diagnose

    found = diagnose(workspace)
    if json:
        emit(found)
    else:
        say(columns(("ok" if f.ok else "no", f.name, f"{f.detail} {f.remedy}") for f in found.findings))
        say(f"\nReady, with the {found.runtime} runtime unless you choose another." if found.ready else "\nNot ready.")
    raise typer.Exit(0 if found.ready else 3)
