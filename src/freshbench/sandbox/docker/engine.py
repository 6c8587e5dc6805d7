"""Connect to the Docker engine, watch that it answers, and create and remove its containers and networks."""

import os
import secrets
import signal
import socket
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

import docker
from docker.auth import resolve_repository_name
from docker.errors import APIError, DockerException, NotFound
from docker.types import LogConfig
from docker.utils import parse_repository_tag

from freshbench.host.leftovers import owner
from freshbench.host.remote import NO_REMOTE, may_contact
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.snapshot import UID
from freshbench.sandbox.oci import LABEL
from freshbench.sandbox.runtime import HOSTNAME, pack_files

TIMEOUT_VARIABLE = "FRESHBENCH_ENGINE_SECONDS"
DEFAULT_TIMEOUT_SECONDS = 60
_NETWORK_REMEDY = "If its address pools are used up, run fewer sandboxes at a time, or `freshbench clean`."
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_NOT_REMOVED: set[str] = set()
"""The containers that could not be removed while the engine was down. The next `clean` tries again."""


@contextmanager
def engine_errors(doing: str, remedy: str = "Check that `docker info` works and the disk has room.") -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:
        cause = getattr(error, "explanation", None) or error
        raise InfrastructureError(f"Docker failed to {doing}: {cause}", remedy) from None


def connect() -> docker.APIClient:
    try:
        api = docker.from_env(timeout=engine_timeout(), max_pool_size=64).api
        info = api.info()
        parts = api.version().get("Components") or ()
        api.timeout = 600
        # The watchdog sees only connections that are opened after it starts.
        api.close()
        EngineWatchdog(api)
    except (DockerException, OSError) as error:
        raise InfrastructureError(
            f"No Docker engine answers ({_root_cause(error)}).",
            "Start Docker, or set DOCKER_HOST, or join the docker group.",
        ) from None
    if any("podman" in part["Name"].lower() for part in parts):
        raise InfrastructureError(
            "The Docker socket belongs to Podman, which freshbench does not support.",
            "Set DOCKER_HOST to a Docker engine, or use --runtime local.",
        )
    # Docker only warns about a limit that it cannot enforce, and runs the container without it.
    lacking = [limit for limit in ("MemoryLimit", "PidsLimit") if not info.get(limit)]
    if info.get("OSType") != "linux" or lacking:
        raise InfrastructureError(
            f"The Docker engine cannot enforce {' or '.join(lacking) or 'a Linux sandbox'}.",
            "Use a Linux engine with the memory and pids cgroup controllers.",
        )
    return api


def unique_name() -> str:
    """Return a name for a container or network that tells which process owns it."""
    return f"freshbench-{owner()}-{secrets.token_hex(6)}"


def find_image(api: docker.APIClient, name: str) -> dict[str, Any] | None:
    try:
        return dict(api.inspect_image(name))
    except NotFound:
        return None


def pull(api: docker.APIClient, reference: str, for_platform: str | None = None) -> None:
    repository, tag = parse_repository_tag(reference)
    registry = resolve_repository_name(repository)[0]
    if not may_contact(registry if registry.endswith("]") else registry.rsplit(":", 1)[0]):
        raise InfrastructureError(
            f"{NO_REMOTE} is set, so {reference} cannot be pulled.", "Unset it, or load the image yourself."
        )
    try:
        for message in api.pull(repository, tag or "latest", stream=True, decode=True, platform=for_platform):
            if "error" in message:
                raise APIError(message["error"])
    except (DockerException, OSError) as error:
        raise InfrastructureError(
            f"Cannot pull {reference}: {getattr(error, 'explanation', None) or error}",
            "Check the image's name, and that `docker pull` can fetch it.",
        ) from None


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


def _root_cause(error: BaseException) -> str:
    while error.__context__ is not None:
        error = error.__context__
    return getattr(error, "strerror", None) or str(error)


def engine_timeout() -> int:
    given = os.environ.get(TIMEOUT_VARIABLE, "").strip() or str(DEFAULT_TIMEOUT_SECONDS)
    if not (given.isascii() and given.isdigit() and 0 < int(given[:9]) <= 86_400):
        raise InputError(f"{TIMEOUT_VARIABLE} is {given!r}.", "Give a whole number of seconds, up to 86400.")
    return int(given)


class EngineWatchdog:
    """Pings the engine, and fails all current and later calls if it stays silent.

    A call can rightly take minutes, so the timeout of the call itself cannot detect a dead engine.
    """

    def __init__(self, api: docker.APIClient) -> None:
        self._sockets = weakref.WeakSet[socket.socket]()
        self._seconds = engine_timeout()
        self._is_lost = False
        self._track_sockets(api.get_adapter(api.base_url))
        threading.Thread(target=self._watch, args=(weakref.ref(api),), daemon=True).start()

    def _track_sockets(self, adapter: Any) -> None:
        """The SDK has no way to cancel a call, so we note each socket that its pools open."""
        pool_for = adapter.get_connection_with_tls_context

        def tracked_pool(*args: Any, **options: Any) -> Any:
            if self._is_lost:
                raise ConnectionError(f"the engine has not answered for {self._seconds} s")
            pool = pool_for(*args, **options)
            if "_new_conn" not in vars(pool):
                make = pool._new_conn
                pool._new_conn = lambda: self._tracked(make())
            return pool

        adapter.get_connection_with_tls_context = tracked_pool

    def _tracked(self, connection: Any) -> Any:
        def connect() -> None:
            type(connection).connect(connection)
            self._sockets.add(connection.sock)

        connection.connect = connect
        return connection

    def _watch(self, held: weakref.ref[docker.APIClient]) -> None:
        failures = 0
        while failures < 3:
            time.sleep(self._seconds / 12)
            api = held()
            if api is None:
                return
            try:
                api.get(f"{api.base_url}/_ping", timeout=self._seconds / 4)
                failures = 0
            except (DockerException, OSError):
                failures += 1
            del api
        self._is_lost = True
        for connection in list(self._sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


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
