"""Run sandboxes as Docker containers."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import docker
from docker.errors import APIError
from docker.types import Ulimit

from freshbench.host.leftovers import is_abandoned
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.network import NetworkPolicy
from freshbench.model.snapshot import TESTBED, Base, Stack
from freshbench.sandbox.base_archives import platform_of, require_platform
from freshbench.sandbox.docker import network_allowlist
from freshbench.sandbox.docker.containers import DockerResources, send_files
from freshbench.sandbox.docker.engine import engine_errors
from freshbench.sandbox.docker.images import Images
from freshbench.sandbox.layers import Layers
from freshbench.sandbox.oci import LABEL
from freshbench.sandbox.process import Process
from freshbench.sandbox.runtime import Job, RefusalCallback, Runtime

ProxyBase = Callable[[Layers], Base]
"""Supplies a system that has squid. It is called only for an allowlist."""


class DockerRuntime(Runtime):
    name = "docker"

    def __init__(self, api: docker.APIClient, layers: Layers, label: str, proxy_base: ProxyBase | None = None) -> None:
        self.api = api
        self.label = label
        self.proxy_base = proxy_base
        self.images = Images(api, layers, label)
        self.owned = DockerResources(api, label)
        with engine_errors("list its containers"):
            self._swept = self.owned.clean(is_abandoned)
            self.platform = platform_of(api.info()["Architecture"])

    def image(self, stack: Stack) -> str:
        return self.images.ensure(stack)

    def fetch_base(self, base: Base) -> None:
        if base.is_image and not self.images.layers.can_start(base):
            self.images.export(base)

    def check_policy(self, network: NetworkPolicy) -> None:
        if network.mode == "allowlist":
            self._proxy_image()

    @contextmanager
    def start(self, stack: Stack, job: Job, told: RefusalCallback, *, has_input: bool = False) -> Iterator[Process]:
        with self._container(stack, job, told, stdin_open=has_input) as container:
            send_files(self.api, container, job.files, job.archives)
            with self.owned.started(container, has_input=has_input) as process:
                yield process
        self.owned.refuse_if_stopped()

    def shell(
        self, stack: Stack, command: Sequence[str], limits: Limits, network: NetworkPolicy, told: RefusalCallback
    ) -> int:
        client = shutil.which("docker")
        if client is None:
            raise InfrastructureError(
                "A shell in a container needs the `docker` command.", "Install it, or use --runtime local."
            )
        terminal = sys.stdin.isatty() and sys.stdout.isatty()
        job = Job(command, limits, network=network)
        with self._container(stack, job, told, stdin_open=True, tty=terminal) as container:
            return subprocess.call([client, "start", "--attach", "--interactive", container])

    def stop(self) -> None:
        self.owned.stop()

    def clean(self, keep: Collection[str]) -> int:
        """Remove this workspace's containers and networks, and its images except `keep`. Return the count."""
        ours: dict[str, Any] = {"label": f"{LABEL}={self.label}"}
        with engine_errors("remove what we made"):
            removed = self._swept + self.owned.clean()
            self._swept = 0
            tags = [tag for image in self.api.images(filters=ours) for tag in image.get("RepoTags") or ()]
            # A user's own image that is built on ours inherits the label, but not the name.
            for tag in (tag for tag in tags if tag.startswith(f"freshbench/{self.label}:") and tag not in keep):
                with suppress(APIError):
                    self.api.remove_image(tag)
                    removed += 1
        return removed

    @contextmanager
    def _container(self, stack: Stack, job: Job, told: RefusalCallback, **options: Any) -> Iterator[str]:
        require_platform(stack.base, self.platform)
        image = self.image(stack)
        limits = job.limits
        size = limits.output_mb * 2**20
        host = {
            "network_mode": "bridge" if job.network.mode == "open" else "none",
            "extra_hosts": dict(job.hosts),
            "mem_limit": f"{limits.memory_mb}m",
            "memswap_limit": f"{limits.memory_mb}m",
            "pids_limit": limits.processes,
            "ulimits": [Ulimit(name="fsize", soft=size, hard=size), Ulimit(name="core", soft=0, hard=0)],
            "tmpfs": {"/tmp": f"exec,mode=1777,size={limits.memory_mb}m"},
        }
        with ExitStack() as made:
            if job.network.mode == "allowlist":
                proxy = network_allowlist.start_proxy(self.owned, self._proxy_image(), job, told)
                host_settings, options["environment"] = made.enter_context(proxy)
                host |= host_settings
            yield made.enter_context(self.owned.container(image, job.command, host, working_dir=TESTBED, **options))

    def _proxy_image(self) -> str:
        network_allowlist.check_engine(self.api)
        if self.proxy_base is None:
            raise InfrastructureError(
                "This runtime has no proxy, so it cannot enforce an allowlist.", "Open it with a `proxy_base`."
            )
        return self.image(Stack(base=self.proxy_base(self.images.layers)))
