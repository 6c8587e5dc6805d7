"""Start servers of our own outside a sandbox, so that an audit can test whether the sandbox reaches them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from freshbench.host.shipped_files import shipped
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.record import Value
from freshbench.model.snapshot import Stack
from freshbench.sandbox.docker.containers import send_files
from freshbench.sandbox.docker.runtime import DockerRuntime
from freshbench.sandbox.process import Process, host_process
from freshbench.sandbox.runtime import Job, Runtime

_SCRIPT = "network/listener.py"


class Sockets(Value):
    port: int
    other_port: int
    udp_port: int
    namespace: str


@dataclass(frozen=True)
class Listener:
    address: str
    sockets: Sockets
    finish: Callable[[], list[str]]
    """Stops the listener, and returns the tags of the requests that reached it."""


@dataclass(frozen=True)
class Listeners:
    outside: Listener | None
    """It stands for any other machine. It is None for the local runtime."""
    host: Listener | None
    """It is on the machine that runs the sandboxes. It is None if the engine lets no container listen there."""


@contextmanager
def listening(runtime: Runtime, stack: Stack, secret: str) -> Iterator[Listeners]:
    """The listeners record only requests that hold `secret`. In Docker they run on the Python of `stack`."""
    with ExitStack() as started:
        if not isinstance(runtime, DockerRuntime):
            line = [sys.executable, "-IS", str(shipped("graders") / _SCRIPT), "127.0.0.1", secret]
            _, process = started.enter_context(host_process(line))
            yield Listeners(None, _listener(process, "127.0.0.1"))
            return
        outside, gateway = started.enter_context(_in_container(runtime, stack, secret, "bridge"))
        host = None
        with suppress(InfrastructureError):
            host, _ = started.enter_context(_in_container(runtime, stack, secret, "host", gateway))
        yield Listeners(outside, host)


@contextmanager
def _in_container(
    runtime: DockerRuntime, stack: Stack, secret: str, network: str, address: str = ""
) -> Iterator[tuple[Listener, str]]:
    """Yield the listener and its gateway. It binds all addresses, as the sandbox's network does not exist yet."""
    api = runtime.api
    job = Job.of_script(_SCRIPT, Limits(), {})
    host = {"network_mode": network, "mem_limit": "256m", "pids_limit": 256}
    with runtime.owned.container(runtime.image(stack), [*job.command, "0.0.0.0", secret], host) as container:
        send_files(api, container, job.files)
        with runtime.owned.started(container) as process:
            settings = api.inspect_container(container)["NetworkSettings"]["Networks"][network]
            yield _listener(process, address or settings["IPAddress"]), settings["Gateway"]


def _listener(process: Process, address: str) -> Listener:
    """The process prints its sockets, and then nothing until a request arrives."""

    def remaining_output() -> str:
        process.kill()
        return b"".join(stdout + stderr for stdout, stderr in process.output).decode(errors="replace")

    first = b"".join(next(process.output, ())).decode(errors="replace")
    try:
        return Listener(address, Sockets.model_validate_json(first), lambda: remaining_output().split())
    except ValueError:
        cause = f"The audit's listener did not start. {(first + remaining_output())[-1000:]}"
        raise InfrastructureError(cause, "Run `freshbench doctor`.") from None
