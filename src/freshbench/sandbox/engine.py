"""Reaching the Docker engine, and turning its failures into ours."""

import secrets
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import docker
from docker.errors import DockerException

from freshbench.host.leftovers import owner
from freshbench.model.errors import InfrastructureError
from freshbench.sandbox.pulse import Pulse, patience
from freshbench.sandbox.runtime import pack_files

LABEL = "org.freshbench.workspace"
"""On every container, network and image that we make. Nothing without it is ever removed."""


@contextmanager
def engine_errors(doing: str, remedy: str = "Check that `docker info` works and the disk has room.") -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:
        cause = getattr(error, "explanation", None) or error
        raise InfrastructureError(f"Docker failed to {doing}: {cause}", remedy) from None


def connect() -> docker.APIClient:
    try:
        api = docker.from_env(timeout=patience(), max_pool_size=64).api
        info, parts, api.timeout = api.info(), api.version().get("Components") or (), 600
        # Its connection would not be among those that are watched.
        api.close()
        Pulse(api)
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


def own_name() -> str:
    """For a container or a network."""
    return f"freshbench-{owner()}-{secrets.token_hex(6)}"


def send_files(
    api: docker.APIClient, container: str, files: Mapping[str, bytes], archives: Sequence[Path] = ()
) -> None:
    """Copied, not mounted: the engine may be on another machine."""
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
