"""Create, start and remove Docker containers and networks, and leave none behind after an interrupt or a crash."""

import secrets
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from socket import SHUT_RDWR
from types import FrameType
from typing import Any

import docker
from docker.errors import DockerException, NotFound
from docker.types import LogConfig
from docker.utils.socket import STDOUT, frames_iter

from freshbench.host.leftovers import owner
from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import UID
from freshbench.sandbox.docker.engine import engine_errors
from freshbench.sandbox.oci import LABEL
from freshbench.sandbox.process import Process
from freshbench.sandbox.runtime import HOSTNAME, KILLED, pack_files

_ENDED = KILLED, 255
"""The statuses of a container that was killed, or whose engine was restarted."""
_NETWORK_REMEDY = "If its address pools are used up, run fewer sandboxes at a time, or `freshbench clean`."
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_NOT_REMOVED: set[str] = set()
"""The containers that could not be removed while the engine was down. The next `clean` tries again."""


def unique_name() -> str:
    """Return a name for a container or network that tells which process owns it."""
    return f"freshbench-{owner()}-{secrets.token_hex(6)}"


@contextmanager
def scratch_container(
    api: docker.APIClient, image: str, command: Sequence[str], label: str, **options: Any
) -> Iterator[str]:
    """Create a container that is used to make an image, and remove it afterwards. It is not a sandbox."""
    container = api.create_container(image, list(command), name=unique_name(), labels={LABEL: label}, **options)["Id"]
    try:
        yield container
    finally:
        api.remove_container(container, v=True, force=True)


def send_files(
    api: docker.APIClient, container: str, files: Mapping[str, bytes], archives: Sequence[Path] = ()
) -> None:
    """Copy files into a container. A mount would not work, because the engine may be on another machine."""
    with tempfile.TemporaryDirectory() as folder:
        packed = Path(folder, "job.tar")
        pack_files(files, packed)
        for archive in (packed, *archives):
            with archive.open("rb") as file:
                api.put_archive(container, "/", file)


class DockerResources:
    """The containers and networks of sandboxes. They are labelled, unprivileged, and removed after use."""

    def __init__(self, api: docker.APIClient, label: str) -> None:
        self.api = api
        self.label = label
        self._containers: set[str] = set()
        self._networks: set[str] = set()
        self._stopped = False

    @contextmanager
    def container(self, image: str, command: Sequence[str], host: Mapping[str, Any], **options: Any) -> Iterator[str]:
        """Create a container without starting it. It has no network unless the host configuration `host` gives one."""
        self.refuse_if_stopped()
        config = self.api.create_host_config(
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            **{"network_mode": "none", "log_config": LogConfig(type="none"), **host},
        )
        with engine_errors("run a container"), ExitStack() as made:
            with uninterrupted():
                container: str = self.api.create_container(
                    image,
                    list(command),
                    name=unique_name(),
                    hostname=HOSTNAME,
                    user=f"{UID}:{UID}",
                    host_config=config,
                    labels={LABEL: self.label},
                    use_config_proxy=False,
                    **options,
                )["Id"]
                self._containers.add(container)
                made.callback(self._containers.discard, container)
                made.callback(self._remove_container, container)
            self.refuse_if_stopped()
            yield container

    @contextmanager
    def started(self, container: str, *, has_input: bool = False) -> Iterator[Process]:
        """Start a container with its streams attached. The engine closes its input when we hang up or are killed."""

        def wait() -> int | None:
            status: int = self.api.wait(container)["StatusCode"]
            self.refuse_if_stopped()
            # Only the memory limit can kill the first process from inside.
            if status in _ENDED and not self.api.inspect_container(container)["State"]["OOMKilled"]:
                return None
            return status

        streams = {"stdin": int(has_input), "stdout": 1, "stderr": 1, "stream": 1}
        with closing(self.api.attach_socket(container, streams)) as attached:
            socket: Any = getattr(attached, "_sock", attached)
            frames = frames_iter(attached, tty=False)
            output = ((data, b"") if stream == STDOUT else (b"", data) for stream, data in frames)
            try:
                self.api.start(container)
                yield Process(output, socket.sendall, lambda: self.kill(container), wait)
            finally:
                # We hang up first, because the engine cannot end a container whose output is unread.
                with suppress(OSError), socket:
                    socket.shutdown(SHUT_RDWR)

    @contextmanager
    def network(self, driver: str = "bridge", **options: Any) -> Iterator[str]:
        """Yield the name of a new network."""
        self.refuse_if_stopped()
        name = unique_name()
        self._networks.add(name)
        try:
            with engine_errors(f"make a {driver} network", _NETWORK_REMEDY), uninterrupted():
                self.api.create_network(name, driver=driver, labels={LABEL: self.label}, **options)
            yield name
        finally:
            self._remove_network(name)
            self._networks.discard(name)

    def kill(self, container: str, signal: str = "SIGKILL") -> None:
        with suppress(DockerException, OSError):
            self.api.kill(container, signal)

    def stop(self) -> None:
        """Remove what is in use, and refuse to make more."""
        self._stopped = True
        for container in list(self._containers):
            self._remove_container(container)
        for network in list(self._networks):
            self._remove_network(network)

    def refuse_if_stopped(self) -> None:
        if self._stopped:
            raise InfrastructureError("The run was interrupted.")

    def clean(self, which: Callable[[str], bool] = lambda _: True) -> int:
        """Remove all with our label whose name passes `which`, whichever process made it. Return the count."""
        ours: dict[str, Any] = {"label": f"{LABEL}={self.label}"}
        found = self.api.containers(all=True, filters=ours)
        containers = [entry["Id"] for entry in found if which(str(entry["Names"])) or entry["Id"] in _NOT_REMOVED]
        removed = sum(map(self._remove_container, containers))
        return removed + sum(self._remove_network(n["Id"]) for n in self.api.networks(filters=ours) if which(n["Name"]))

    def _remove_container(self, container: str) -> bool:
        with suppress(DockerException, OSError), uninterrupted():
            _NOT_REMOVED.add(container)
            with suppress(NotFound):
                self.api.remove_container(container, v=True, force=True)
            _NOT_REMOVED.discard(container)
            return True
        return False

    def _remove_network(self, network: str) -> bool:
        with suppress(DockerException, OSError), uninterrupted():
            self.api.remove_network(network)
            return True
        return False


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay a signal until the block ends. A second signal acts at once, because the engine may hang.

    The engine finishes a request whose sender has hung up, so we would not know what it had made.
    """
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS} if is_main else {}
    usual = {number: handler for number, handler in handlers.items() if callable(handler)}
    pending: list[int] = []

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def defer(number: int, _: FrameType | None) -> None:
        pending.append(number)
        restore()

    try:
        for number in usual:
            signal.signal(number, defer)
        yield
    finally:
        restore()
        if pending:
            signal.raise_signal(pending[0])
