"""`freshbench shell`."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from freshbench.cli import options
from freshbench.cli.network import Allow, Network

if TYPE_CHECKING:
    pass


def command(
    name: options.TaskName,
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND]", help="Default: bash.")] = None,
    network: Network = "none",
    allow: Allow = None,
    runtime: options.Runtime = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
    release: options.Release = None,
) -> None:
    """Example: freshbench shell fb-1a2b -- pytest -q"""
    from freshbench.cli.output import emit, say
    from freshbench.grade import limits_of
    from freshbench.model.config import Limits
    from freshbench.model.errors import InputError
    from freshbench.model.network import NetworkPolicy
    from freshbench.pipeline.find_task import find_released, find_sealed
    from freshbench.pipeline.sandboxes import runtime_of
    from freshbench.sandbox import Job
    from freshbench.store import Workspace

    def tell(refused: Sequence[object]) -> None:
        for refusal in refused:
            say(f"Refused: {refusal}", sys.stderr)

    policy = NetworkPolicy.parse(network, allow or ())
    store = Workspace.open(workspace) if release is None else Workspace.create(workspace)
    task, snapshot = find_sealed(store, name) if release is None else find_released(store, release, name)
    if json and not command:
        raise InputError("--json needs a command to run.", "Add one after `--`.")
    limits = limits_of(task.validation) if task.validation else Limits()
    sandbox = runtime_of(store, options.runtime_name(runtime))
    # Through a shell, so that a command that does not exist fails in the same way in both runtimes.
    line = ["/bin/sh", "-c", 'exec "$@"', "sh", *(command or ["bash"])]
    with store.sandboxes():
        if policy.mode == "open":
            say("The network is open: whatever is done here is retrieval-assisted.", sys.stderr)
        if not json:
            raise typer.Exit(sandbox.shell(snapshot.stack, line, limits, policy, tell))
        outcome = sandbox.run(snapshot.stack, Job(line, limits, network=policy))
    stdout = outcome.stdout.decode(errors="replace")
    streams = {"stdout": stdout, "stderr": outcome.log}
    emit({"status": outcome.status, **streams, "isolation": outcome.isolation, "refused": outcome.refused})
    raise typer.Exit(outcome.status)
