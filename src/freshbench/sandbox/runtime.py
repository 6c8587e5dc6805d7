"""The interface of a sandbox runtime, and the job and outcome that pass through it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from freshbench.host.shipped import scripts
from freshbench.model.config import Limits
from freshbench.model.network import NO_NETWORK, NetworkPolicy, Refusal
from freshbench.model.snapshot import PYTHON, Base, Isolation, Stack
from freshbench.sandbox.conversation import LOG_BYTES, Conversation
from freshbench.sandbox.layers import Archive

JOB = "/job"
HOSTNAME = "localhost"
KILLED = 137

RefusalCallback = Callable[[Sequence[Refusal]], None]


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


class OutputCapture:
    """Collects a job's output within its limit."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.stdout = bytearray()
        self.stderr = b""
        self.room = limits.output_mb * 2**20
        self.exceeded: Literal["time", "output"] | None = None

    def take(self, stdout: bytes | None, stderr: bytes | None) -> bool:
        """Add output, and return whether the job is still within its limit."""
        self.room -= len(stdout or b"") + len(stderr or b"")
        if self.room < 0:
            self.exceeded = "output"
            return False
        self.stdout += stdout or b""
        self.stderr = (self.stderr + (stderr or b""))[-LOG_BYTES:]
        return True

    def outcome(
        self,
        status: int,
        runtime: Literal["docker", "local"],
        network: NetworkPolicy = NO_NETWORK,
        refused: tuple[Refusal, ...] = (),
    ) -> Outcome:
        isolation = Isolation(
            runtime=runtime,
            network=network.mode,
            allowed=tuple(map(str, network.allow)),
            memory_mb=self.limits.memory_mb,
            processes=self.limits.processes,
            output_mb=self.limits.output_mb,
            seconds=self.limits.run_seconds,
        )
        log = self.stderr.decode(errors="replace")
        return Outcome(status, bytes(self.stdout), log, self.exceeded, isolation, refused)


class Runtime(Protocol):
    name: Literal["docker", "local"]

    def image(self, stack: Stack) -> str | None:
        """Make the stack ready to start, and return its image's name if this runtime has images."""

    def fetch_base(self, base: Base) -> None:
        """Put the files of a base image among the layers, unless they are there and intact."""

    def check_policy(self, network: NetworkPolicy) -> None:
        """Raise if this runtime cannot enforce the policy, as `run` and `shell` do."""

    def run(self, stack: Stack, job: Job) -> Outcome: ...

    def converse(self, stack: Stack, job: Job) -> AbstractContextManager[Conversation]:
        """Start a job that reads its input. It has no limit on time, and is ended with the context."""

    def shell(
        self,
        stack: Stack,
        command: Sequence[str],
        limits: Limits,
        network: NetworkPolicy = NO_NETWORK,
        told: RefusalCallback | None = None,
    ) -> int:
        """Run with our own standard streams and no time limit. `told` is called with any refused requests."""

    def stop(self) -> None:
        """End every running job, and refuse new ones."""
