"""The base class of each runner's supervisor. It runs the build step and the test command within their limits."""

from __future__ import annotations

import contextlib
import os
import resource
import select
import signal
import subprocess
import sys
import time
from typing import Any, Callable

from file_watch import FileWatch
from journal import Journal
from resource_limits import ResourceMonitor

LOG_END_BYTES = 24_000
"""How much is kept of each end of the output."""
OTHER_ZONE = "Pacific/Marquesas"
"""Nine and a half hours behind UTC, so a midnight in UTC falls on another day."""
START_SERVICES = "/opt/services/bin/start-services"


class Supervisor:
    def __init__(self, plan: dict[str, Any], monitor: ResourceMonitor | None = None) -> None:
        self.plan = plan
        self.journal = Journal(plan)
        self.deadline = time.monotonic() + plan["run_seconds"]
        self.monitor = monitor or ResourceMonitor(plan["processes"], plan["disk_mb"])
        self.exceeded: str | None = None
        self.restarts_at_limit: list[str] = []
        self.head = self.tail = b""
        self.seconds = 0.0
        self.needs_services = False

    def run(self) -> dict[str, Any]:
        self.prepare_files()
        self.watch = FileWatch(self.plan)
        build_failed = False
        if self.plan["build"]:
            build_failed = self.shell(self.plan["build"], {}, lambda: False) != 0
            # A patch may start a build that the reference does not start, so only another text counts.
            self.watch.check(counts_same_text=False)
        if not build_failed:
            self.needs_services = bool(self.plan["services"])
            self.run_tests()
            self.watch.check(counts_same_text=True)
        self.journal.runner_changes.update(self.watch.changes)
        log = self.head + (b"\n[...]\n" if len(self.tail) == LOG_END_BYTES else b"") + self.tail
        return {
            **self.journal.report(),
            "build_failed": build_failed,
            "timed_out": self.exceeded == "time" or self.journal.stalled,
            "exceeded": self.exceeded,
            "restarts_at_limit": self.restarts_at_limit,
            "test_seconds": self.seconds,
            "log": log.decode(errors="replace"),
        }

    def prepare_files(self) -> None:
        """The grader's last chance to touch a test file."""

    def run_tests(self) -> None:
        """Runs the test command, and records the results in `self.journal`."""
        raise NotImplementedError

    def shell(self, command: str, env: dict[str, str], overdue: Callable[[], bool]) -> int | None:
        """The command's exit status, or None if we had to kill it."""
        if self.needs_services:
            start_services()
        started, process = time.monotonic(), start(command, env, self.plan)
        assert process.stdout
        output = process.stdout.fileno()
        status = None
        while status is None and not overdue():
            self.check_limits()
            if self.exceeded:
                break
            select.select([output], [], [], 0.1)
            is_quiet = self.keep_output(output) < 4096
            # Most runs are short, so their end is looked for often.
            for _ in range(5 if is_quiet else 1):
                status = reap(process.pid)
                if status is not None or not is_quiet:
                    break
                time.sleep(0.004)
        self.seconds += time.monotonic() - started
        self.exceeded = self.exceeded or self.monitor.exceeded()
        kill_all(process.pid)
        self.keep_output(output)
        process.stdout.close()
        return status

    def check_limits(self) -> None:
        self.exceeded = "time" if time.monotonic() > self.deadline else self.monitor.exceeded()

    def keep_output(self, output: int) -> int:
        try:
            data = os.read(output, 2**20)
        except BlockingIOError:
            return 0
        self.keep_log(data)
        return len(data)

    def keep_log(self, data: bytes) -> None:
        room = LOG_END_BYTES - len(self.head)
        self.head += data[:room]
        self.tail = (self.tail + data[room:])[-LOG_END_BYTES:]


def start_services() -> None:
    """Each start of the tests gets new services, because the end of a command ends every process.

    The command limits its own time. If it fails, tests would fail through no fault of the code, so there is no report.
    """
    done = subprocess.run([START_SERVICES], stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != 0:
        cause, _, log = done.stderr.decode(errors="replace").partition("\n")
        sys.exit(f"{cause[:400]}\n{log[-1000:]}")


def start(command: str, env: dict[str, str], plan: dict[str, Any]) -> subprocess.Popen[bytes]:
    def limit_memory() -> None:
        """Below the sandbox's own limit, so that a runaway test gets a MemoryError and the rest go on."""
        limit = plan["memory_mb"] * 2**20 * 3 // 4
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    zone = _other_zone() if "time zone" in plan["conditions"] else {}
    process = subprocess.Popen(
        ["/bin/sh", "-c", command],
        env={**os.environ, "PYTHONHASHSEED": str(plan["hash_seed"]), **zone, **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        preexec_fn=limit_memory,
    )
    assert process.stdout
    os.set_blocking(process.stdout.fileno(), False)
    return process


def _other_zone() -> dict[str, str]:
    """The zone is given by name where the zone files are installed, because some libraries know no other form."""
    zones = os.path.join(sys.prefix, "share", "zoneinfo")
    return {"TZ": OTHER_ZONE, "TZDIR": zones} if os.path.exists(f"{zones}/{OTHER_ZONE}") else {"TZ": "MART+9:30"}


def reap(wanted: int) -> int | None:
    """The status of `wanted`, once it has ended. As process 1 we must also reap orphans, which tests may wait for."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid in (0, wanted):
            return status if pid else None


def kill_all(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        # Only the first process of a namespace can be sure that "all others" means the sandbox.
        os.kill(-1 if os.getpid() == 1 else -group, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
