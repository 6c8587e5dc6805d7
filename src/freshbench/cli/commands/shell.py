"""`freshbench shell`."""

import sys
from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.output import emit, say
from freshbench.model.network import NetworkPolicy
from freshbench.pipeline.shell import run_shell


def command(
    name: options.TaskName,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND]", help="The command to run. The default is bash.")
    ] = None,
    network: options.Network = "none",
    allow: options.Allow = None,
    runtime: options.Runtime = "auto",
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    release: options.Release = None,
) -> None:
    """The repository is in /testbed at the base commit, without the fix or the hidden tests. The network is off unless
    you allow it, and changes are discarded when the shell exits.

    Example: freshbench shell fb-1a2b -- pytest -q
    """
    outcome = run_shell(
        workspace,
        name,
        command or (),
        release_name=release,
        network=NetworkPolicy.parse(network, allow or ()),
        runtime_name=runtime,
        capture=json,
        warn=lambda message: say(message, sys.stderr),
    )
    if isinstance(outcome, int):
        raise typer.Exit(outcome)
    streams = {"stdout": outcome.stdout.decode(errors="replace"), "stderr": outcome.log}
    emit({"status": outcome.status, **streams, "isolation": outcome.isolation, "refused": outcome.refused})
    raise typer.Exit(outcome.status)
