"""Connect to the Docker engine, check that it can enforce limits, and find or pull its images."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import docker
from docker.auth import resolve_repository_name
from docker.errors import APIError, DockerException, NotFound
from docker.utils import parse_repository_tag

from freshbench.host.no_remote import NO_REMOTE, may_contact
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.sandbox.docker.watchdog import EngineWatchdog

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
        EngineWatchdog(api, engine_timeout())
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


def _root_cause(error: BaseException) -> str:
    while error.__context__ is not None:
        error = error.__context__
    return getattr(error, "strerror", None) or str(error)


def engine_timeout() -> int:
    given = os.environ.get(TIMEOUT_VARIABLE, "").strip() or str(DEFAULT_TIMEOUT_SECONDS)
    if not (given.isascii() and given.isdigit() and 0 < int(given[:9]) <= 86_400):
        raise InputError(f"{TIMEOUT_VARIABLE} is {given!r}.", "Give a whole number of seconds, up to 86400.")
    return int(given)
