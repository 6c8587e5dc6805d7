"""Run sandboxes as Docker containers."""

import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from socket import SHUT_RDWR
from typing import Any, Literal

import docker
from docker.errors import APIError
from docker.types import Ulimit
from docker.utils.socket import demux_adaptor, frames_iter

from freshbench.host.leftovers import is_abandoned
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.network import NO_NETWORK, NetworkPolicy
from freshbench.model.snapshot import TESTBED, Base, Stack
from freshbench.sandbox.base_archives import platform_of, require_platform
from freshbench.sandbox.conversation import Conversation
from freshbench.sandbox.docker import network_allowlist
from freshbench.sandbox.docker.engine import DockerResources, engine_errors, send_files
from freshbench.sandbox.docker.images import Images
from freshbench.sandbox.layers import Layers
from freshbench.sandbox.oci import LABEL
from freshbench.sandbox.runtime import KILLED, Job, Outcome, OutputCapture, RefusalCallback

_ENDED = KILLED, 255
"""The statuses of a container that was killed, or whose engine was restarted."""
ProxyBase = Callable[[Layers], Base]
"""Supplies a system that has squid. It is called only for an allowlist."""


class DockerRuntime:
    name: Literal["docker", "local"] = "docker"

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

    def run(self, stack: Stack, job: Job) -> Outcome:
        capture = OutputCapture(job.limits)
        with self._sandbox(stack, job) as (container, proxy):
            send_files(self.api, container, job.files, job.archives)

            def out_of_time() -> None:
                capture.exceeded = "time"
                self.owned.kill(container)

            timer = threading.Timer(job.limits.run_seconds, out_of_time)
            timer.daemon = True
            with closing(self.api.attach(container, stream=True, demux=True)) as output:
                self.api.start(container)
                timer.start()
                try:
                    # Past the limit we hang up first: the engine cannot end a container whose output is unread.
                    within = all(capture.take(stdout, stderr) for stdout, stderr in output)
                    status = self.api.wait(container, job.limits.run_seconds + 60)["StatusCode"] if within else KILLED
                finally:
                    timer.cancel()
            if status in _ENDED and not capture.exceeded:
                self.owned.refuse_if_stopped()
                # Only the memory limit can kill the first process from inside.
                if not self.api.inspect_container(container)["State"]["OOMKilled"]:
                    cause = f"A container was ended from outside, with status {status}."
                    raise InfrastructureError(cause, "Run it again.")
            refused = proxy.finish() if proxy else ()
        self.owned.refuse_if_stopped()
        return capture.outcome(status, self.name, job.network, refused)

    @contextmanager
    def converse(self, stack: Stack, job: Job) -> Iterator[Conversation]:
        # The engine closes the job's input when we hang up, also if we are killed.
        with self._sandbox(stack, job, stdin_open=True) as (container, proxy):
            send_files(self.api, container, job.files, job.archives)
            streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
            with closing(self.api.attach_socket(container, streams)) as attached:
                socket: Any = getattr(attached, "_sock", attached)
                self.api.start(container)
                output = (demux_adaptor(*frame) for frame in frames_iter(attached, tty=False))
                conversation = Conversation(socket.sendall, output, job.limits.output_mb * 2**20)
                try:
                    yield conversation
                finally:
                    with suppress(OSError):
                        socket.shutdown(SHUT_RDWR)
                    self.owned.kill(container)
            conversation.refused = proxy.finish() if proxy else ()
        self.owned.refuse_if_stopped()

    def shell(
        self,
        stack: Stack,
        command: Sequence[str],
        limits: Limits,
        network: NetworkPolicy = NO_NETWORK,
        told: RefusalCallback | None = None,
    ) -> int:
        client = shutil.which("docker")
        if client is None:
            raise InfrastructureError(
                "A shell in a container needs the `docker` command.", "Install it, or use --runtime local."
            )
        terminal = sys.stdin.isatty() and sys.stdout.isatty()
        job = Job(command, limits, network=network)
        with self._sandbox(stack, job, stdin_open=True, tty=terminal) as (container, proxy):
            status = subprocess.call([client, "start", "--attach", "--interactive", container])
            if proxy and told:
                told(proxy.finish())
        return status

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
    def _sandbox(
        self, stack: Stack, job: Job, **options: Any
    ) -> Iterator[tuple[str, network_allowlist.SquidProxy | None]]:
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
            proxy = None
            if job.network.mode == "allowlist":
                starting = network_allowlist.start_proxy(self.owned, self._proxy_image(), job.network.allow, job.hosts)
                proxy = made.enter_context(starting)
                host_settings, options["environment"] = proxy.sandbox_settings()
                host |= host_settings
            with self.owned.container(image, job.command, host, working_dir=TESTBED, **options) as container:
                yield container, proxy

    def _proxy_image(self) -> str:
        network_allowlist.check_engine(self.api)
        if self.proxy_base is None:
            raise InfrastructureError(
                "This runtime has no proxy, so it cannot enforce an allowlist.", "Open it with a `proxy_base`."
            )
        return self.image(Stack(base=self.proxy_base(self.images.layers)))
