"""Connect to the Docker engine, notice when it stops answering, and turn its failures into our errors."""

import os
import secrets
import socket
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.auth import resolve_repository_name
from docker.errors import APIError, DockerException
from docker.utils import parse_repository_tag

from freshbench.host.leftovers import owner
from freshbench.host.remote import NO_REMOTE, may_contact
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.sandbox.oci import LABEL
from freshbench.sandbox.runtime import pack_files

TIMEOUT_VARIABLE = "FRESHBENCH_ENGINE_SECONDS"
DEFAULT_TIMEOUT_SECONDS = 60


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
