"""Add PostgreSQL and Redis to a snapshot, with the command that starts them."""

from collections.abc import Sequence
from typing import NamedTuple

from freshbench.ecosystems.base import CondaLayer, Context
from freshbench.ecosystems.toolchain import conda_layer
from freshbench.host.shipped_files import scripts, scripts_digest
from freshbench.model.config import Service
from freshbench.model.errors import Rejection
from freshbench.model.snapshot import PYTHON, Environment, Layer, Stack
from freshbench.model.status import Reason
from freshbench.sandbox import Archive, Job
from freshbench.sandbox.services import SERVICES, START_SERVICES

_PACKAGES: dict[Service, str] = {"postgresql": "postgresql", "redis": "redis-server"}
# Some builds of libpq look for the socket here, and conda-forge's looks in /tmp.
_SOCKET_FOLDER = "/run/postgresql"


class Services(NamedTuple):
    names: tuple[Service, ...] = ()
    servers: tuple[CondaLayer, ...] = ()
    layers: tuple[Layer, ...] = ()
    """The servers, and then the layer with `start-services`."""

    def on_path(self, stack: Stack) -> Stack:
        """Their programs come last, because a server's folder also has programs such as openssl."""
        if not self.names:
            return stack
        ours = [f"{SERVICES}/bin", *(f"/opt/{name}/bin" for name in self.names)]
        others = [folder for folder in stack.env["PATH"].split(":") if folder not in ours]
        return stack.model_copy(update={"env": {**stack.env, "PATH": ":".join([*others, *ours])}})

    def require_start(self, context: Context, stack: Stack) -> None:
        if not self.names:
            return
        outcome = context.runtime.run(stack, Job([START_SERVICES], context.install_limits))
        if outcome.status != 0:
            cause = outcome.log.strip().partition("\n")[0] or f"Cannot start {' and '.join(self.names)}."
            remedy = "Check `services` and `env` in the recipe."
            raise Rejection(Reason.ENVIRONMENT, f"{cause.rstrip('.')}. {remedy}", outcome.log)


def service_layers(context: Context, stack: Stack, wanted: Sequence[Service], locked: Environment | None) -> Services:
    """`stack` is the base system and a toolchain. Tasks with the same system and services share the layers."""
    names = tuple(sorted(set(wanted)))
    if not names:
        return Services()
    servers = tuple(conda_layer(context, stack.base.platform, name, [_PACKAGES[name]], locked) for name in names)
    layers = [server.layer for server in servers]
    inputs = "services", scripts_digest("services"), stack.base.digest, layers
    starter = context.cached_layer(inputs, lambda: _starter_layer(context, stack.plus(*layers), names))
    return Services(names, servers, (*layers, starter))


def _starter_layer(context: Context, stack: Stack, names: Sequence[Service]) -> Layer:
    """The cluster is made now, because copying it is several times as fast as initdb."""
    roots = [SERVICES]
    postgresql = None
    if "postgresql" in names:
        failure = "The service postgresql cannot make its cluster."
        postgresql = context.run_script("postgresql.py", {}, stack, failure=failure)
        roots += [_SOCKET_FOLDER, *postgresql.answer["roots"]]

    def fill(archive: Archive) -> None:
        script = f"{SERVICES}/start_services.py"
        archive.add(script, scripts("services")["start_services.py"])
        command = f"#!/bin/sh\nexec {PYTHON}/bin/python -BIS {script} {' '.join(names)}\n"
        archive.add(START_SERVICES, command.encode(), executable=True)
        if postgresql:
            postgresql.copy_files(archive, "")
            archive.add_link(_SOCKET_FOLDER, "../tmp")

    return context.layers.write("services", roots, fill)
