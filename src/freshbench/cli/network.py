"""The options that choose a network policy, and the command that proves one."""

from typing import Annotated

import typer

from freshbench.cli import options

Network = Annotated[
    str,
    typer.Option(
        metavar="none|allowlist|open", help="What the sandbox may reach. open marks a result retrieval-assisted."
    ),
]
Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST[:PORT]", help="A host of the allowlist; repeat it for more. Default ports: 80, 443."),
]


def network(
    name: options.TaskName,
    network: Network = "none",
    allow: Allow = None,
    runtime: options.Runtime = None,
    html: options.Html = None,
    workspace: options.Workspace = options.WORKSPACE,
    json: options.Json = False,
) -> None:
    """Prove a network policy in a task's sandbox, against listeners that this command starts.

    Example: freshbench audit network fb-1a2b --network allowlist --allow api.example.com
    """
    from freshbench.audit.network import audit_network
    from freshbench.cli.audit_report import finish, in_workspace
    from freshbench.model.network import NetworkPolicy
    from freshbench.pipeline.find_task import find_sealed
    from freshbench.pipeline.sandboxes import runtime_of
    from freshbench.store import Workspace

    policy = NetworkPolicy.parse(network, allow or ())
    store = Workspace.open(workspace)
    task, snapshot = find_sealed(store, name)
    sandbox = runtime_of(store, options.runtime_name(runtime))
    with store.sandboxes():
        audit = audit_network(sandbox, snapshot.stack, policy, task=task.id)
    finish(in_workspace(audit, workspace), json=json, html=html)
