"""The containers and networks that we make in Docker: labelled, unprivileged, and removed after use."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import docker
from docker.errors import DockerException, NotFound
from docker.types import LogConfig

from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import UID
from freshbench.sandbox.engine import LABEL, engine_errors, own_name
from freshbench.sandbox.interrupts import uninterrupted
from freshbench.sandbox.runtime import HOSTNAME

_NETWORK_REMEDY = "If its address pools are used up, run fewer sandboxes at a time, or `freshbench clean`."
_NOT_REMOVED: set[str] = set()
"""A process that outlives an outage of the engine tries them again."""


class Owned:
    def __init__(self, api: docker.APIClient, label: str) -> None:
        self.api, self.label = api, label
        self._containers: set[str] = set()
        self._networks: set[str] = set()
        self._stopped = False

    @contextmanager
    def container(self, image: str, command: Sequence[str], host: Mapping[str, Any], **options: Any) -> Iterator[str]:
        """Created, not started. It has no network unless `host`, its host configuration, gives it one."""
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
                    name=own_name(),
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
        name = own_name()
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
        """Remove what has our label and such a name, whichever process made it. Return how many went."""
        ours: dict[str, Any] = {"label": f"{LABEL}={self.label}"}
        found = self.api.containers(all=True, filters=ours)
        containers = [one for one in found if which(str(one["Names"])) or one["Id"] in _NOT_REMOVED]
        removed = sum(self._remove_container(one["Id"]) for one in containers)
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
