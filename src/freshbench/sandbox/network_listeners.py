"""Start servers of our own outside a sandbox, so that an audit can test whether the sandbox reaches them."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, cast

from docker.types import LogConfig

from freshbench.host.shipped import shipped
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.record import Value
from freshbench.model.snapshot import Stack
from freshbench.sandbox.docker.engine import send_files
from freshbench.sandbox.docker.runtime import DockerRuntime
from freshbench.sandbox.runtime import Job, Runtime

_SCRIPT = "network/listener.py"
_TIMEOUT_SECONDS = 60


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
            yield Listeners(None, started.enter_context(_on_loopback(secret)))
            return
        outside, gateway = started.enter_context(_in_container(runtime, stack, secret, "bridge"))
        host = None
        with suppress(InfrastructureError):
            host, _ = started.enter_context(_in_container(runtime, stack, secret, "host", gateway))
        yield Listeners(outside, host)


@contextmanager
def _on_loopback(secret: str) -> Iterator[Listener]:
    line = [sys.executable, "-IS", str(shipped("graders") / _SCRIPT), "127.0.0.1", secret]
    with subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        output = cast(IO[str], process.stdout)

        def finish() -> list[str]:
            process.kill()
            return str(output.read()).split()

        try:
            yield Listener("127.0.0.1", _sockets(output.readline()), finish)
        finally:
            process.kill()


@contextmanager
def _in_container(
    runtime: DockerRuntime, stack: Stack, secret: str, network: str, address: str = ""
) -> Iterator[tuple[Listener, str]]:
    """Yield the listener and its gateway. It binds all addresses, as the sandbox's network does not exist yet."""
    api = runtime.api
    job = Job.of_script(_SCRIPT, Limits(), {})
    host = {"network_mode": network, "log_config": LogConfig(type="json-file"), "mem_limit": "256m", "pids_limit": 256}
    with runtime.owned.container(runtime.image(stack), [*job.command, "0.0.0.0", secret], host) as container:

        def lines() -> list[str]:
            return str(api.logs(container).decode(errors="replace")).splitlines()

        def finish() -> list[str]:
            runtime.owned.kill(container)
            api.wait(container, _TIMEOUT_SECONDS)
            return lines()[1:]

        send_files(api, container, job.files)
        api.start(container)
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not lines() and time.monotonic() < deadline:
            time.sleep(0.1)
        sockets = _sockets("\n".join(lines()))
        settings = api.inspect_container(container)["NetworkSettings"]["Networks"][network]
        yield Listener(address or settings["IPAddress"], sockets, finish), settings["Gateway"]


def _sockets(output: str) -> Sockets:
    try:
        return Sockets.model_validate_json(output)
    except ValueError:
        raise InfrastructureError(
            f"The audit's listener did not start. {output[-1000:]}", "Run `freshbench doctor`."
        ) from None
