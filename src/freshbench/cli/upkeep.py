"""The commands that look after the machine."""

from typing import Annotated

import typer

from freshbench.cli import options


def doctor(workspace: options.Workspace = options.WORKSPACE, json: options.Json = False) -> None:
    """Check that this machine can build tasks, and say what is missing."""
    from freshbench.cli.output import columns, emit, say
    from freshbench.pipeline.doctor import diagnose

    found = diagnose(workspace)
    if json:
        emit(found)
    else:
        say(columns(("ok" if f.ok else "no", f.name, f"{f.detail} {f.remedy}") for f in found.findings))
        say(f"\nReady, with the {found.runtime} runtime unless you choose another." if found.ready else "\nNot ready.")
    raise typer.Exit(0 if found.ready else 3)


def clean(
    images: Annotated[
        bool, typer.Option("--images", help="The images of valid tasks too. They are made again when needed.")
    ] = False,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Remove the containers, images and layers that no task or release needs."""
    from freshbench.cli.output import emit, say
    from freshbench.pipeline import cleaning
    from freshbench.store import Workspace

    done = cleaning.clean(Workspace.open(workspace), all_images=images)
    if json:
        emit(done)
        return
    say(f"Freed {done.freed_bytes / 2**20:.0f} MB in the workspace.")
    if done.docker_objects is None:
        say("No Docker engine answers, so no container or image was looked at.")
    else:
        say(f"Containers, networks and images removed: {done.docker_objects}.")
