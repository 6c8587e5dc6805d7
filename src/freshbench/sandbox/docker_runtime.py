"""Sandboxes as Docker containers."""

import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import docker
from docker.errors import APIError, DockerException
from docker.types import LogConfig, Ulimit

from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.snapshot import TESTBED, UID, Stack
from freshbench.sandbox.archive import Layers
from freshbench.sandbox.engine import LABEL, engine_errors
from freshbench.sandbox.images import Images
from freshbench.sandbox.runtime import HOSTNAME, Capture, Job, Outcome

KILLED = 137


class DockerRuntime:
    name: Literal["docker", "local"] = "docker"

    def __init__(self, api: docker.APIClient, layers: Layers, label: str) -> None:
        self.api, self.label = api, label
        self.images = Images(api, layers, label)
        self._running: set[str] = set()
        self._stopped = False

    def image(self, stack: Stack) -> str:
        return self.images.ensure(stack)

    def run(self, stack: Stack, job: Job) -> Outcome:
        capture = Capture(job.limits)
        with self._container(stack, job.command, job.limits) as container:
            self._send(container, job)

            def out_of_time() -> None:
                capture.exceeded = "time"
                self._kill(container)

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
        self._refuse_if_stopped()
        return capture.outcome(status, self.name)

    def shell(self, stack: Stack, command: Sequence[str], limits: Limits) -> int:
        client = shutil.which("docker")
        if client is None:
            raise InfrastructureError(
                "A shell in a container needs the `docker` command.", "Install it, or use --runtime local."
            )
        terminal = sys.stdin.isatty() and sys.stdout.isatty()
        with self._container(stack, command, limits, stdin_open=True, tty=terminal) as container:
            return subprocess.call([client, "start", "--attach", "--interactive", container])

    def stop(self) -> None:
        self._stopped = True
        for container in list(self._running):
            self._remove(container)

    def clean(self, keep: Collection[str]) -> int:
        """Remove this workspace's containers, and its images but those named. Return how many went."""
        ours: dict[str, Any] = {"label": f"{LABEL}={self.label}"}
        removed = 0
        with engine_errors("remove what we made"):
            for container in self.api.containers(all=True, filters=ours):
                self._remove(container["Id"])
                removed += 1
            tags = [tag for image in self.api.images(filters=ours) for tag in image.get("RepoTags") or ()]
            # A user's own image that is built on ours inherits the label, but not the name.
            for tag in (tag for tag in tags if tag.startswith(f"freshbench/{self.label}:") and tag not in keep):
                with suppress(APIError):
                    self.api.remove_image(tag)
                    removed += 1
        return removed

    @contextmanager
    def _container(self, stack: Stack, command: Sequence[str], limits: Limits, **streams: Any) -> Iterator[str]:
        image = self.image(stack)
        self._refuse_if_stopped()
        size = limits.output_mb * 2**20
        host = self.api.create_host_config(
            network_mode="none",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mem_limit=f"{limits.memory_mb}m",
            memswap_limit=f"{limits.memory_mb}m",
            pids_limit=limits.processes,
            ulimits=[Ulimit(name="fsize", soft=size, hard=size), Ulimit(name="core", soft=0, hard=0)],
            tmpfs={"/tmp": f"exec,mode=1777,size={limits.memory_mb}m"},
            log_config=LogConfig(type="none"),
        )
        with engine_errors("run a container"):
            container: str = self.api.create_container(
                image,
                list(command),
                hostname=HOSTNAME,
                user=f"{UID}:{UID}",
                working_dir=TESTBED,
                host_config=host,
                labels={LABEL: self.label},
                use_config_proxy=False,
                **streams,
            )["Id"]
            self._running.add(container)
            try:
                self._refuse_if_stopped()
                yield container
            finally:
                self._remove(container)
                self._running.discard(container)

    def _send(self, container: str, job: Job) -> None:
        """Copied, not mounted: the engine may be on another machine."""
        with tempfile.TemporaryDirectory() as folder:
            packed = Path(folder, "job.tar")
            job.pack(packed)
            for archive in (packed, *job.archives):
                with archive.open("rb") as file:
                    self.api.put_archive(container, "/", file)

    def _refuse_if_stopped(self) -> None:
        if self._stopped:
            raise InfrastructureError("The run was interrupted.")

    def _kill(self, container: str) -> None:
        with suppress(DockerException, OSError):
            self.api.kill(container)

    def _remove(self, container: str) -> None:
        with suppress(DockerException, OSError):
            self.api.remove_container(container, v=True, force=True)
