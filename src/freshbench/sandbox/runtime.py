"""The interface of a sandbox runtime, and how any runtime runs a job within its limits on time and output."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from freshbench.host.shipped_files import scripts
from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.network import NO_NETWORK, NetworkPolicy, Refusal
from freshbench.model.snapshot import PYTHON, Base, Isolation, Stack
from freshbench.sandbox.layers import Archive
from freshbench.sandbox.line_exchange import Conversation
from freshbench.sandbox.process import LOG_BYTES, Process

JOB = "/job"
HOSTNAME = "localhost"
KILLED = 137

RefusalCallback = Callable[[Sequence[Refusal]], None]
"""Called when a sandbox with an allowlist has ended, with the requests that its proxy refused."""


def pack_files(files: Mapping[str, bytes], path: Path) -> None:
    with Archive(path) as archive:
        archive.add_folder(JOB)
        for name, content in files.items():
            archive.add(f"{JOB}/{name}", content)


@dataclass(frozen=True)
class Job:
    """One command in a fresh sandbox. It is the first process there, and starts in the work tree."""

    command: Sequence[str]
    limits: Limits
    files: Mapping[str, bytes] = field(default_factory=dict)
    """They are put under /job."""
    archives: Sequence[Path] = ()
    """They are unpacked at the root. They may hold only /job, /testbed and /opt/project."""
    network: NetworkPolicy = NO_NETWORK
    hosts: Mapping[str, str] = field(default_factory=dict)
    """Entries of /etc/hosts for the sandbox and its proxy. They do not widen the network policy."""

    @classmethod
    def of_script(
        cls,
        script: str,
        limits: Limits,
        files: Mapping[str, bytes],
        archives: Sequence[Path] = (),
        python: str = PYTHON,
    ) -> "Job":
        """Run a script of graders/, with no variable or start-up file of the snapshot in effect."""
        kind = script.partition("/")[0]
        shipped = {f"{kind}/{name}": content for name, content in scripts(kind).items()}
        command = [f"{python}/bin/python", "-BESs", f"{JOB}/{script}"]
        return cls(command, limits, {**shipped, **files}, archives)

    def isolation(self, runtime: Literal["docker", "local"]) -> Isolation:
        return Isolation(
            runtime=runtime,
            network=self.network.mode,
            allowed=tuple(map(str, self.network.allow)),
            memory_mb=self.limits.memory_mb,
            processes=self.limits.processes,
            output_mb=self.limits.output_mb,
            seconds=self.limits.run_seconds,
        )


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: bytes
    log: str
    """The end of standard error."""
    exceeded: Literal["time", "output"] | None
    isolation: Isolation
    refused: tuple[Refusal, ...] = ()
    """The requests that the allowlist's proxy refused."""


class Runtime(Protocol):
    """A runtime extends this class, and inherits `run` and `converse`."""

    name: Literal["docker", "local"]

    def image(self, stack: Stack) -> str | None:
        """Make the stack ready to start, and return its image's name if this runtime has images."""

    def fetch_base(self, base: Base) -> None:
        """Put the files of a base image among the layers, unless they are there and intact."""

    def check_policy(self, network: NetworkPolicy) -> None:
        """Raise if this runtime cannot enforce the policy, as `run` and `shell` do."""

    def start(
        self, stack: Stack, job: Job, told: RefusalCallback, *, has_input: bool = False
    ) -> AbstractContextManager[Process]:
        """Start a job with no limit on its time or output. It is ended with the context."""

    def shell(
        self, stack: Stack, command: Sequence[str], limits: Limits, network: NetworkPolicy, told: RefusalCallback
    ) -> int:
        """Run with our own standard streams and no time limit."""

    def stop(self) -> None:
        """End every running job, and refuse new ones."""

    def run(self, stack: Stack, job: Job) -> Outcome:
        limits = job.limits
        stdout, log = bytearray(), b""
        room = limits.output_mb * 2**20
        exceeded: Literal["time", "output"] | None = None
        refused: list[Refusal] = []

        def out_of_time() -> None:
            nonlocal exceeded
            exceeded = "time"
            process.kill()

        timer = threading.Timer(limits.run_seconds, out_of_time)
        timer.daemon = True
        with self.start(stack, job, refused.extend) as process:
            try:
                timer.start()
                for more_stdout, more_log in process.output:
                    room -= len(more_stdout) + len(more_log)
                    if room < 0:
                        exceeded = "output"
                    else:
                        stdout += more_stdout
                        log = (log + more_log)[-LOG_BYTES:]
                    if exceeded:
                        break
                status = None if exceeded else process.wait()
            finally:
                timer.cancel()
        if status is None:
            if not exceeded:
                raise InfrastructureError("A sandbox was ended from outside.", "Run it again.")
            status = KILLED
        isolation = job.isolation(self.name)
        return Outcome(status, bytes(stdout), log.decode(errors="replace"), exceeded, isolation, tuple(refused))

    @contextmanager
    def converse(self, stack: Stack, job: Job) -> Iterator[Conversation]:
        """Start a job that reads its input. It has no limit on time, and is ended with the context."""
        refused: list[Refusal] = []
        with self.start(stack, job, refused.extend, has_input=True) as process:
            conversation = Conversation(process, job.limits.output_mb * 2**20)
            yield conversation
        conversation.refused = tuple(refused)
