"""`freshbench shell`."""

import sys
from typing import Annotated

import typer

from freshbench.cli import options
from freshbench.cli.options import Allow, Network
from freshbench.cli.output import emit, say
from freshbench.model.network import NetworkPolicy
from freshbench.pipeline.shell import ShellOptions, run_shell


def command(
    name: options.TaskName,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND]", help="The command to run. The default is bash.")
    ] = None,
    network: Network = "none",
    allow: Allow = None,
    runtime: options.Runtime = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    release: options.Release = None,
) -> None:
    """The repository is in /testbed at the base commit, without the fix or the hidden tests. The network is off unless
    you allow it, and changes are discarded when the shell exits.

    Example: freshbench shell fb-1a2b -- pytest -q
    """
    request = ShellOptions(
        workspace=workspace,
        task=name,
        command=command or (),
        release=release,
        network=NetworkPolicy.parse(network, allow or ()),
        runtime=options.runtime_name(runtime),
        capture=json,
    )
    outcome = run_shell(request, warn=lambda message: say(message, sys.stderr))
    if isinstance(outcome, int):
        raise typer.Exit(outcome)
    streams = {"stdout": outcome.stdout.decode(errors="replace"), "stderr": outcome.log}
    emit({"status": outcome.status, **streams, "isolation": outcome.isolation, "refused": outcome.refused})
    raise typer.Exit(outcome.status)
