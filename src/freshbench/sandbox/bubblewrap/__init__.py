"""The `local` runtime. It starts sandboxes with bubblewrap, needs no daemon, and limits their time and memory."""

import os
import pty
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal

import psutil

from freshbench.model.config import Limits
from freshbench.model.errors import InfrastructureError
from freshbench.model.network import NO_NETWORK, NetworkPolicy
from freshbench.model.snapshot import TESTBED, UID, Base, Stack
from freshbench.sandbox.base_archives import host_platform, require_platform
from freshbench.sandbox.bubblewrap.rootfs import UnpackedLayers, base_mounts, resolver_files, with_etc
from freshbench.sandbox.conversation import Conversation, read_pipes, talking_to
from freshbench.sandbox.layers import WRITABLE
from freshbench.sandbox.runtime import HOSTNAME, KILLED, Job, Outcome, OutputCapture, RefusalCallback, pack_files

_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
NOBODY = 65534
ARCHIVES = "/.archives"
SETUP_FAILED = "freshbench: the sandbox could not be set up"
_SYSTEM = {"bin", "dev", "etc", "lib", "lib64", "proc", "usr"}

# The limits come after unpacking, which they must not stop. bash calls the process limit -u and dash -p.
_START = f"""
fail() {{ echo "{SETUP_FAILED}" >&2; exit 125; }}
for archive in {ARCHIVES}/*; do
    [ -e "$archive" ] || continue
    tar -x -f "$archive" -C / --no-overwrite-dir --no-same-owner || fail
done
{{ ulimit -u "$1" 2>/dev/null || ulimit -p "$1"; }} && ulimit -f "$2" && ulimit -c 0 || fail
shift 2
exec "$@"
"""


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
    host = [(path, str(path)) for path in map(Path, ("/usr", "/bin", "/lib", "/lib64")) if path.exists()]
    line = command_line(host, (), {"PATH": "/usr/bin:/bin"}, Limits(), ["true"])
    done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode != 0:
        cause = done.stderr.decode(errors="replace").strip()
        raise InfrastructureError(f"bubblewrap cannot make a sandbox here ({cause}).", _remedy())


class LocalRuntime:
    name: Literal["docker", "local"] = "local"

    def __init__(self, rootfs: UnpackedLayers) -> None:
        self.rootfs = rootfs
        self._running: set[subprocess.Popen[bytes]] = set()
        self._stopped = False

    def image(self, stack: Stack) -> None:
        return None

    def fetch_base(self, base: Base) -> None:
        self.rootfs.export(base)

    def check_policy(self, network: NetworkPolicy) -> None:
        if network.mode == "allowlist":
            raise InfrastructureError(
                "The local runtime cannot enforce an allowlist: its sandboxes have all of the host's network or none.",
                "Use --runtime docker, or --network none.",
            )

    def run(self, stack: Stack, job: Job) -> Outcome:
        capture = OutputCapture(job.limits)
        with tempfile.TemporaryDirectory() as folder:
            line = self._command_line(stack, job, Path(folder))
            with subprocess.Popen(
                line,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            ) as process:
                self._running.add(process)
                try:
                    with _memory_limit(process.pid, job.limits) as over_memory:
                        if not self._stopped:
                            _collect(process, capture)
                finally:
                    process.kill()
                    self._running.discard(process)
        outcome = capture.outcome(process.returncode, self.name, job.network)
        self._refuse_if_stopped()
        # Nothing inside can kill the first process. The host's out-of-memory killer can.
        if (outcome.status < 0 or (outcome.status == KILLED and not over_memory.is_set())) and not outcome.exceeded:
            raise InfrastructureError(
                f"A sandbox was ended from outside, with status {outcome.status}.", "Run it again."
            )
        if outcome.status != 0 and (outcome.log.startswith("bwrap: ") or SETUP_FAILED in outcome.log):
            raise InfrastructureError(
                f"The sandbox did not start: {outcome.log.strip()[-1000:]}",
                "Run `freshbench doctor`. A work tree must fit in limits.memory_mb.",
            )
        return outcome

    @contextmanager
    def converse(self, stack: Stack, job: Job) -> Iterator[Conversation]:
        with tempfile.TemporaryDirectory() as folder:
            line = self._command_line(stack, job, Path(folder))
            with talking_to(line, job.limits.output_mb * 2**20) as (process, conversation):
                self._running.add(process)
                try:
                    self._refuse_if_stopped()
                    with _memory_limit(process.pid, job.limits):
                        yield conversation
                finally:
                    self._running.discard(process)
        self._refuse_if_stopped()

    def shell(
        self,
        stack: Stack,
        command: Sequence[str],
        limits: Limits,
        network: NetworkPolicy = NO_NETWORK,
        told: RefusalCallback | None = None,
    ) -> int:
        # A sandbox that shared our terminal could type into it, so it gets one of its own.
        terminal = sys.stdin.isatty() and sys.stdout.isatty()
        if terminal:
            columns, lines = shutil.get_terminal_size()
            stack = stack.model_copy(update={"env": {**stack.env, "TERM": "xterm"}})
            command = ["/bin/sh", "-c", f'stty cols {columns} rows {lines}; exec "$@"', "sh", *command]
        with tempfile.TemporaryDirectory() as folder:
            line = self._command_line(stack, Job(command, limits, network=network), Path(folder), own_terminal=terminal)
            with _memory_limit(os.getpid(), limits):
                return os.waitstatus_to_exitcode(pty.spawn(line)) if terminal else subprocess.call(line)

    def stop(self) -> None:
        self._stopped = True
        for process in list(self._running):
            process.kill()

    def _refuse_if_stopped(self) -> None:
        if self._stopped:
            raise InfrastructureError("The run was interrupted.")

    def _command_line(self, stack: Stack, job: Job, scratch: Path, own_terminal: bool = False) -> list[str]:
        self.check_policy(job.network)
        require_platform(stack.base, host_platform())
        mounts = with_etc(base_mounts(self.rootfs.base(stack.base)), resolver_files(job, scratch))
        for layer in (layer for layer in stack.layers if not layer.writable):
            folder = self.rootfs.unpacked(layer.digest)
            mounts += [(folder / root[1:], root) for root in layer.roots]
            if not all((folder / root[1:]).resolve().is_relative_to(folder.resolve()) for root in layer.roots):
                raise InfrastructureError(f"The layer {layer.digest[:12]} leads out of its folder.", "Do not use it.")
        writable = [self.rootfs.layers.existing(layer.digest) for layer in stack.layers if layer.writable]
        pack_files(job.files, scratch / "job.tar")
        return command_line(
            mounts,
            [*writable, scratch / "job.tar", *job.archives],
            stack.env,
            job.limits,
            job.command,
            own_terminal=own_terminal,
            host_network=job.network.mode == "open",
        )


def _collect(process: subprocess.Popen[bytes], capture: OutputCapture) -> None:
    """Return when the job has ended or passed a limit."""
    deadline = time.monotonic() + capture.limits.run_seconds
    for stdout, stderr in read_pipes(process, deadline):
        if not capture.take(stdout, stderr):
            return
    try:
        process.wait(max(0, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        capture.exceeded = "time"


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


def program(name: str, package: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise InfrastructureError(
            f"The local runtime needs {name}, which is not installed.",
            f"Run `sudo apt-get install {package}`.",
        )
    return found


@cache
def _can_size_tmpfs(bwrap: str) -> bool:
    return b"--size" in subprocess.run([bwrap, "--help"], capture_output=True, check=False).stdout


def command_line(
    mounts: Sequence[tuple[Path, str]],
    archives: Sequence[Path],
    env: Mapping[str, str],
    limits: Limits,
    command: Sequence[str],
    *,
    own_terminal: bool = False,
    host_network: bool = False,
) -> list[str]:
    """`mounts` are read-only; `archives` are unpacked into the writable folders, which live in memory."""
    bwrap = program("bwrap", "bubblewrap")
    line = [bwrap, "--unshare-all", "--unshare-user", "--uid", str(UID), "--gid", str(UID), "--cap-drop", "ALL"]
    line += ["--die-with-parent", "--as-pid-1", "--hostname", HOSTNAME]
    if not own_terminal:
        line.append("--new-session")
    if host_network:
        line.append("--share-net")
    outer: list[str] = []
    numbered = [(archive, f"{ARCHIVES}/{number:03}") for number, archive in enumerate(archives)]
    for number, (source, target) in enumerate([*mounts, *numbered]):
        if source.is_symlink():
            line += ["--symlink", os.readlink(source), target]
        elif os.geteuid() == 0:
            outer += ["--ro-bind", str(source), f"/tmp/{number}"]
            line += ["--ro-bind", f"/tmp/{number}", target]
        else:
            line += ["--ro-bind", str(source), target]
    line += ["--proc", "/proc", "--dev", "/dev"]
    size = ["--size", str(limits.memory_mb * 2**20)] if _can_size_tmpfs(bwrap) else []
    for folder in (*WRITABLE, "/tmp", "/dev/shm"):
        line += [*size, "--tmpfs", folder]
    line += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", TESTBED, "--clearenv"]
    for name, value in env.items():
        line += ["--setenv", name, value]
    blocks = limits.output_mb * 2**20 // 512
    line += ["--", "/bin/sh", "-c", _START, "sh", str(limits.processes), str(blocks), *command]
    return [*_as_nobody(bwrap, outer), *line] if os.geteuid() == 0 else line


def _as_nobody(bwrap: str, mounts: Sequence[str]) -> list[str]:
    """A sandbox that root starts is root to the kernel, whatever it is called inside, and has no process limit.

    So root only puts the layers where anyone can reach them, and hands over to an unprivileged user. The
    signal for a parent's death does not cross between users; the end of the outer process namespace does.
    """
    setpriv, unshare = program("setpriv", "util-linux"), program("unshare", "util-linux")
    return [
        *(bwrap, "--die-with-parent", "--unshare-pid", *_host_folders([bwrap, setpriv, unshare])),
        *("--tmpfs", "/tmp", "--chdir", "/", *mounts),
        # Not bwrap's own --proc: it masks parts of /proc, and then no unprivileged user may mount another.
        *("--", unshare, "--mount-proc"),
        *("--", setpriv, f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--"),
    ]


def _host_folders(programs: Sequence[str]) -> list[str]:
    """Return options that bind only the top folders of the host that these programs need.

    bubblewrap fails if a mount below a folder ends while it binds that folder, as Docker's do under /var and /run.
    """
    needed = set(_SYSTEM)
    for path in map(Path, programs):
        needed |= {path.absolute().parts[1], path.resolve().parts[1]}
    options = []
    for entry in sorted(Path("/").iterdir()):
        if entry.is_symlink():
            options += ["--symlink", os.readlink(entry), str(entry)]
        elif entry.name in needed:
            options += ["--dev-bind", str(entry), str(entry)]
    return options
