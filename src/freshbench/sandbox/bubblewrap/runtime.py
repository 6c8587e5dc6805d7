"""Run sandboxes with bubblewrap, and limit their memory."""

import os
import pty
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.network import NetworkPolicy
from freshbench.model.snapshot import Base, Stack
from freshbench.sandbox.base_archives import host_platform, require_platform
from freshbench.sandbox.bubblewrap.command_line import SETUP_FAILED, command_line
from freshbench.sandbox.bubblewrap.rootfs import UnpackedLayers
from freshbench.sandbox.docker.images import export_base
from freshbench.sandbox.layers import Layers
from freshbench.sandbox.process import Process, host_process
from freshbench.sandbox.runtime import KILLED, Job, Outcome, RefusalCallback, Runtime, pack_files

_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


def _remedy() -> str:
    if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
        return (
            "AppArmor restricts user namespaces here. Use Docker, or allow them for bubblewrap alone and run "
            "freshbench as an ordinary user:\n"
            "  sudo apt-get install apparmor-profiles\n"
            "  sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/\n"
            "  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict\n"
            "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` allows them for all programs, until a reboot."
        )
    return "The local runtime needs unprivileged user namespaces. Enable them, or use Docker."


def check_bubblewrap() -> None:
    """Start an empty sandbox over the host's own programs, so that nothing is built for a runtime that fails."""
    host = {path: Path(path) for path in ("/usr", "/bin", "/lib", "/lib64") if os.path.exists(path)}
    line = command_line(host, (), {"PATH": "/usr/bin:/bin"}, Limits(), ["true"])
    done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode != 0:
        cause = done.stderr.decode(errors="replace").strip()
        raise InfrastructureError(f"bubblewrap cannot make a sandbox here ({cause}).", _remedy())


class LocalRuntime(Runtime):
    name = "local"

    def __init__(self, layers: Layers, unpacked: Path, label: str) -> None:
        self.rootfs = UnpackedLayers(layers, unpacked, label)
        self._running: set[subprocess.Popen[bytes]] = set()
        self._stopped = False

    def image(self, stack: Stack) -> None:
        return None

    def fetch_base(self, base: Base) -> None:
        export_base(self.rootfs.layers, self.rootfs.label, base)

    def check_policy(self, network: NetworkPolicy) -> None:
        if network.mode == "allowlist":
            raise InfrastructureError(
                "The local runtime cannot enforce an allowlist: its sandboxes have all of the host's network or none.",
                "Use --runtime docker, or --network none.",
            )

    def run(self, stack: Stack, job: Job) -> Outcome:
        outcome = super().run(stack, job)
        if outcome.status != 0 and (outcome.log.startswith("bwrap: ") or SETUP_FAILED in outcome.log):
            raise InfrastructureError(
                f"The sandbox did not start: {outcome.log.strip()[-1000:]}",
                "Run `freshbench doctor`. A work tree must fit in limits.memory_mb.",
            )
        return outcome

    @contextmanager
    def start(self, stack: Stack, job: Job, told: RefusalCallback, *, has_input: bool = False) -> Iterator[Process]:
        with (
            self._command_line(stack, job) as line,
            host_process(line, has_input=has_input) as (child, process),
            _memory_limit(child.pid, job.limits) as over_memory,
        ):

            def wait() -> int | None:
                status = child.wait()
                # Nothing inside can kill the first process. The host's out-of-memory killer can.
                return None if status < 0 or (status == KILLED and not over_memory.is_set()) else status

            self._running.add(child)
            try:
                self._refuse_if_stopped()
                yield process._replace(wait=wait)
            finally:
                self._running.discard(child)
        self._refuse_if_stopped()

    def shell(
        self, stack: Stack, command: Sequence[str], limits: Limits, network: NetworkPolicy, told: RefusalCallback
    ) -> int:
        # A sandbox that shared our terminal could type into it, so it gets one of its own.
        terminal = sys.stdin.isatty() and sys.stdout.isatty()
        if terminal:
            columns, lines = shutil.get_terminal_size()
            stack = stack.model_copy(update={"env": {**stack.env, "TERM": "xterm"}})
            command = ["/bin/sh", "-c", f'stty cols {columns} rows {lines}; exec "$@"', "sh", *command]
        job = Job(command, limits, network=network)
        with self._command_line(stack, job, own_terminal=terminal) as line, _memory_limit(os.getpid(), limits):
            return os.waitstatus_to_exitcode(pty.spawn(line)) if terminal else subprocess.call(line)

    def stop(self) -> None:
        self._stopped = True
        for process in list(self._running):
            process.kill()

    def _refuse_if_stopped(self) -> None:
        if self._stopped:
            raise InfrastructureError("The run was interrupted.")

    @contextmanager
    def _command_line(self, stack: Stack, job: Job, own_terminal: bool = False) -> Iterator[list[str]]:
        """The command names temporary files, which last as long as the context."""
        self.check_policy(job.network)
        require_platform(stack.base, host_platform())
        writable = [self.rootfs.layers.existing(layer.digest) for layer in stack.layers if layer.writable]
        with tempfile.TemporaryDirectory() as folder:
            files = Path(folder, "job.tar")
            pack_files(job.files, files)
            yield command_line(
                self.rootfs.mounts(stack, job, Path(folder)),
                [*writable, files, *job.archives],
                stack.env,
                job.limits,
                job.command,
                own_terminal=own_terminal,
                host_network=job.network.mode == "open",
            )


@contextmanager
def _memory_limit(pid: int, limits: Limits) -> Iterator[threading.Event]:
    """Stand in for a cgroup: if the processes below `pid` pass the limit, kill the largest and set the event."""
    done = threading.Event()
    passed = threading.Event()
    limit = limits.memory_mb * 2**20

    def watch() -> None:
        while not done.wait(0.5):
            with suppress(psutil.Error):
                sizes = {child: _size(child, False) for child in psutil.Process(pid).children(recursive=True)}
                # Resident sizes count shared pages many times; proportional ones are slow to read.
                if sum(sizes.values()) > limit and sum(_size(child, True) for child in sizes) > limit:
                    passed.set()
                    max(sizes, key=lambda child: sizes[child]).kill()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield passed
    finally:
        done.set()


def _size(process: psutil.Process, proportional: bool) -> int:
    if proportional:
        with suppress(psutil.Error):
            return process.memory_full_info().pss
    with suppress(psutil.Error):
        return process.memory_info().rss
    return 0
