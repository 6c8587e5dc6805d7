"""Where a snapshot has the command that starts its services, and when it may run."""

from freshbench.model.errors import InputError
from freshbench.model.network import NetworkPolicy
from freshbench.sandbox.runtime import Runtime

SERVICES = "/opt/services"
START_SERVICES = f"{SERVICES}/bin/start-services"


def require_own_loopback(runtime: Runtime, network: NetworkPolicy) -> None:
    """Services ask for no password, and two sandboxes cannot listen on the same port."""
    if runtime.name == "local" and network.mode == "open":
        raise InputError(
            "This task has services, and with an open network the local runtime would start them on the host's ports.",
            "Use --runtime docker, or another network policy.",
        )
